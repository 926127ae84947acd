"""Delivers events to one observer, starting from its own cursors."""

import asyncio
import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from turnkeeper.core.endings import Status
from turnkeeper.core.entries import Ended
from turnkeeper.core.people import unique_session
from turnkeeper.runtime.keyed_workers import WorkResult
from turnkeeper.runtime.observers.backlog import Backlog
from turnkeeper.runtime.observers.batching import Bookmark, Cursors, Unread
from turnkeeper.runtime.observers.calls import Calls
from turnkeeper.runtime.observers.protocol import CALLS_AT_ONCE, SYSTEM_EVENTS, Observer, Reader
from turnkeeper.store.cursors import Move

_WORKERS = 32  # each holds a journal in memory
_WORKERS_IN_A_GROUP = 1000  # with few workers, two observers could deadlock, each waiting for the other's queue
_MOST_READERS = 1000
_KEEPING_UP_SECONDS = 1


class Follower:
    def __init__(self, observer: Observer, cursors: Cursors, group: Sequence["Follower"]) -> None:
        """`group` is empty for an observer without a group. Otherwise the caller adds this follower to it."""
        self.observer = observer
        width = _WORKERS_IN_A_GROUP if observer.group else _WORKERS
        self.backlog = Backlog(cursors.store, observer.name, self._advance, width)
        self.calls = Calls(observer.name, observer.timeout, self.backlog.notify)
        self._cursors, self._group = cursors, group
        self._readers: dict[str, tuple[Reader, Bookmark]] = {}  # by session, so that a journal is read only once
        self._positions: dict[str, Bookmark] = {}  # by session, for the workers that have begun to read
        self._is_lagging = False

    async def drain(self) -> None:
        """Wait until every event is delivered, or all the remaining ones are behind a stuck call."""
        backlog, stuck = self.backlog, self.calls.stuck
        await backlog.until(
            lambda: len(stuck) >= CALLS_AT_ONCE or (len(stuck) == len(backlog.workers) and not backlog.sweeping)
        )

    async def _advance(self, session: str) -> WorkResult:
        if session == SYSTEM_EVENTS:
            return await self._deliver_system_event()
        reader, bookmark = self._readers.pop(session, (None, None))
        unread = await self._cursors.unread(self.observer.name, session, bookmark)
        if not isinstance(unread, Unread):
            self._is_lagging &= len(self.backlog.workers) > 1
            return unread or "idle"
        assert self.observer.reader
        try:
            reader = reader if reader and unread.first_seq else self.observer.reader()
            return await self._deliver_entries(session, unread, reader)
        finally:
            self._positions.pop(session, None)

    async def _deliver_entries(self, session: str, unread: Unread, reader: Reader) -> WorkResult:
        n, saving, has_ended = unread.cursor.n, None, False
        turn = (
            replace(unread.turn, session=unique_session(session)) if self.observer.qualifies_sessions else unread.turn
        )
        for seq, entry in enumerate(unread.entries, unread.first_seq):
            calls, has_ended = reader.read(seq, entry, turn), isinstance(entry, Ended)
            if seq <= unread.cursor.seq:
                continue
            if calls and self._group:
                await self._wait_for_group(session, Bookmark(n, seq))
            for call in calls:
                await self.calls.make(session, call)
            if calls or has_ended:
                saving = self._cursors.move(self.observer.name, Move(session, n, None if has_ended else seq))
        bookmark = Bookmark(n, unread.first_seq + len(unread.entries))
        self._reach(session, bookmark)
        if saving and not await asyncio.shield(saving):
            return "blocked"
        if unread.turn.status is Status.RUNNING:  # Readers of waiting turns are dropped, to save memory.
            self._readers[session] = reader, bookmark
            if len(self._readers) > _MOST_READERS:
                del self._readers[next(iter(self._readers))]
        return "more" if has_ended else "idle"

    async def _deliver_system_event(self) -> WorkResult:
        if not (taken := await self._cursors.system_event(self.observer.name)):
            return "idle"
        n, system_event = taken
        for call in self.observer.on_system_event(system_event) if self.observer.on_system_event else ():
            await self.calls.make(SYSTEM_EVENTS, call)
        return "more" if await asyncio.shield(self._cursors.finish_system_event(n)) else "blocked"

    def _reach(self, session: str, position: Bookmark) -> None:
        self._positions[session] = position
        self.backlog.notify()

    async def _wait_for_group(self, session: str, position: Bookmark) -> None:
        """Wait for the group's calls that come before this one. A lagging observer is skipped until it catches up."""
        self._reach(session, position)
        for place, other in enumerate(self._group):
            wanted = Bookmark(position.n, position.next_seq + 1) if place < self._group.index(self) else position
            await other._wait_until_reached(session, wanted)

    async def _wait_until_reached(self, session: str, position: Bookmark) -> None:
        def may_proceed() -> bool:
            is_at_work = session in self.backlog.workers or session in self.backlog.queued
            return self._is_lagging or not is_at_work or self._positions.get(session, (0, 0)) >= position

        _, bookmark = self._readers.get(session, (None, Bookmark(0, 0)))
        if session not in self.backlog.workers and bookmark < position:
            self.backlog.wake(session)  # The entry's notification may not have arrived yet.
        while not may_proceed():
            # Only a slow call counts as lagging. If a long queue counted too, a busy program would lose the ordering.
            if (seconds := _KEEPING_UP_SECONDS - self.calls.longest()) <= 0:
                self._is_lagging = True
                self.backlog.notify()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self.backlog.until(may_proceed)
