"""Choosing the process that runs a session's queued turn. `cluster/` has the dispatcher for several nodes."""

from typing import Protocol

from turnkeeper.runtime.pool import TurnPool
from turnkeeper.store import polling
from turnkeeper.store.notifications import TurnChanged
from turnkeeper.store.protocol import Store


class Dispatcher(Protocol):
    def dispatch(self, queued: TurnChanged) -> None:
        """See that some process's pool runs this turn."""

    async def catch_up(self) -> None:
        """Dispatch the turns whose notifications were missed."""


class LocalDispatcher:
    """Runs every turn in this process."""

    def __init__(self, pool: TurnPool, store: Store) -> None:
        self._pool, self._store = pool, store

    def dispatch(self, queued: TurnChanged) -> None:
        self._pool.workers.wake(queued.session)

    async def catch_up(self) -> None:
        for session in await self._store.read(polling.claimable_sessions):
            self._pool.workers.wake(session)
