"""The interface that an observer implements."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from msgspec import Struct

from turnkeeper.core.entries import Entry
from turnkeeper.core.turns import Turn
from turnkeeper.store.system_events import SystemEvent

CALLS_AT_ONCE = 8  # for one observer; each call is for a different session
SYSTEM_EVENTS = ""  # used in place of a session's name, for events that are in no journal

# A call may hang or be cancelled. It may raise only StoreError, and is then made again.
ObserverCall = Callable[[], Awaitable[None]]


class Reader(Protocol):
    """Follows one turn for an observer. Secrets are masked in all that it gets."""

    def read(self, seq: int, entry: Entry, turn: Turn) -> Sequence[ObserverCall]:
        """Called once for each entry, in order, with the turn's present state.

        The calls that it returns are made only if the entry has not been delivered to the observer before.
        """


class Observer(Struct, frozen=True, kw_only=True):
    name: str  # the key of its cursors in the store, such as "hook pager"
    timeout: float = 30  # the observer counts as stuck once a call takes this many seconds
    reader: Callable[[], Reader] | None = None
    on_system_event: Callable[[SystemEvent], Sequence[ObserverCall]] | None = None
    flush: Callable[[], Awaitable[None]] | None = None  # called at shutdown, after the last events are delivered
    qualifies_sessions: bool = True  # whether a user's session is shown to it as USER/NAME, which no other has
    group: str | None = None  # observers in a group are called in a fixed order, as long as each keeps up
