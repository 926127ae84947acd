"""The sessions with undelivered events for one observer. A bounded number are in memory, the rest in the store."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import Context

from turnkeeper.core.errors import StoreError
from turnkeeper.runtime.keyed_workers import WorkResult
from turnkeeper.runtime.observers.protocol import SYSTEM_EVENTS
from turnkeeper.store import cursors
from turnkeeper.store.protocol import Store

log = logging.getLogger(__name__)
_MOST_QUEUED = 2000


class Backlog:
    """Calls `advance` until a session is done: never twice at once for a session, and for at most `width` sessions."""

    def __init__(
        self, store: Store, observer: str, advance: Callable[[str], Awaitable[WorkResult]], width: int
    ) -> None:
        self.workers: dict[str, asyncio.Task[None]] = {}
        self.queued: dict[str, None] = {}  # an ordered set
        self.sweeping: asyncio.Task[None] | None = None
        self.is_blocked = False  # the store or another process is in the way, so retry later
        self._store, self._observer, self._advance, self._width = store, observer, advance, width
        self._woken: set[str] = set()  # sessions that were woken while their worker was running
        self._must_sweep = self._has_overflowed = self._is_closed = False
        self._changed = asyncio.Event()

    def wake(self, session: str) -> None:
        if self._is_closed:
            return
        if session in self.workers:
            self._woken.add(session)
        elif len(self.workers) < self._width:
            self.workers[session] = asyncio.create_task(self._drive(session), context=Context())
        elif len(self.queued) < _MOST_QUEUED or session in self.queued or session == SYSTEM_EVENTS:
            self.queued[session] = None
        else:
            if not self._has_overflowed:
                log.warning("The %s is over %d sessions behind. Its events wait.", self._observer, _MOST_QUEUED)
            self._has_overflowed = True
            self.sweep()

    def sweep(self) -> None:
        """Wake each session that the store says is behind, as fast as there is room."""
        self._must_sweep = True
        if not (self.sweeping or self._is_closed):
            self.sweeping = asyncio.create_task(self._sweep(), context=Context())

    def notify(self) -> None:
        self._changed.set()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for `condition`. It is checked again when a worker or a sweep ends, and after `notify`."""
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def cancel(self) -> None:
        self._is_closed = True
        if tasks := [task for task in (*self.workers.values(), self.sweeping) if task and task.cancel()]:
            await asyncio.wait(tasks)

    async def _drive(self, session: str) -> None:
        progress = await self._guarded(self._advance(session))
        del self.workers[session]
        if progress == "more" or session in self._woken:  # Requeue, so that a busy session starves no other.
            self._woken.discard(session)
            self.queued[session] = None
        if self.queued:
            del self.queued[first := next(iter(self.queued))]
            self.wake(first)
        self.notify()

    async def _sweep(self) -> None:
        while self._must_sweep:
            self._must_sweep = False
            for observer in (self._observer, cursors.EVERYBODY):
                await self._guarded(self._wake_sessions_behind(observer))
        self.sweeping, self._has_overflowed = None, False
        self.notify()

    async def _wake_sessions_behind(self, observer: str) -> WorkResult:
        after: str | None = ""
        while after is not None:
            await self.until(lambda: len(self.queued) < cursors.PAGE)
            sessions, after = await self._store.read(cursors.sessions_behind, observer, after)
            for session in sessions:
                self.wake(session)
        return "idle"

    async def _guarded(self, work: Awaitable[WorkResult]) -> WorkResult:
        progress: WorkResult = "blocked"
        try:
            progress = await work
        except StoreError as error:
            log.debug("%s", error)  # Writers report the outage themselves.
        except Exception:
            log.exception("Telling the %s met a bug, and will be taken up again", self._observer)
        self.is_blocked |= progress == "blocked"
        return progress
