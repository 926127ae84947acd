"""Delivers journal events to observers: at least once, in order within a session, and each at its own pace."""

from turnkeeper.runtime.observers.hub import Observers
from turnkeeper.runtime.observers.protocol import CALLS_AT_ONCE, Observer, ObserverCall, Reader

__all__ = ["CALLS_AT_ONCE", "Observer", "ObserverCall", "Observers", "Reader"]
