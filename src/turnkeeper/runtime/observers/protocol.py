"""What an observer is."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from msgspec import Struct

from turnkeeper.core.entries import Entry
from turnkeeper.core.turns import Turn
from turnkeeper.store.system_events import SystemEvent

CALLS_AT_ONCE = 8  # to one observer, each for another session
SYSTEM_EVENTS = ""  # stands where a session's name would, for what is in no journal

# It may hang, and may be cancelled. It raises only StoreError, to be called again.
ObserverCall = Callable[[], Awaitable[None]]


class Reader(Protocol):
    """Follows one turn for an observer. Secrets are masked in all that it gets."""

    def read(self, seq: int, entry: Entry, turn: Turn) -> Sequence[ObserverCall]:
        """Given each entry once, in order, with the turn as it stands now.

        What it returns is called only if the observer has not been told yet.
        """


class Observer(Struct, frozen=True, kw_only=True):
    name: str  # what it is owed is stored under this, such as "hook pager"
    timeout: float = 30  # a call that takes more seconds makes it count as stuck
    reader: Callable[[], Reader] | None = None
    hear: Callable[[SystemEvent], Sequence[ObserverCall]] | None = None
    flush: Callable[[], Awaitable[None]] | None = None  # at the end, once it has been told
    group: str | None = None  # those of a group are told in one order, for as long as each keeps up
