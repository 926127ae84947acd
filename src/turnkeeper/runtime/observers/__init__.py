"""Telling observers what happened, from the journal: at least once, in order within a session, each at its own pace."""

from turnkeeper.runtime.observers.hub import Observers
from turnkeeper.runtime.observers.protocol import CALLS_AT_ONCE, Observer, Reader, Telling

__all__ = ["CALLS_AT_ONCE", "Observer", "Observers", "Reader", "Telling"]
