"""Telling one observer, from its own cursors."""

import asyncio
import contextlib
from collections.abc import Sequence

from turnkeeper.core.endings import Status
from turnkeeper.core.entries import Ended
from turnkeeper.runtime.keyed_workers import WorkResult
from turnkeeper.runtime.observers.backlog import Backlog
from turnkeeper.runtime.observers.batching import Bookmark, Cursors, Unread
from turnkeeper.runtime.observers.calls import Calls
from turnkeeper.runtime.observers.protocol import CALLS_AT_ONCE, SYSTEM_EVENTS, Observer, Reader
from turnkeeper.store.cursors import Move

_LANES = 32  # each holds a journal in memory
_LANES_IN_A_GROUP = 1000  # with few, two observers could each wait for a session that the other has no lane for
_MOST_READERS = 1000
_KEEPING_UP_SECONDS = 1

_Position = tuple[int, int]  # a turn's number, and an entry's


class Follower:
    def __init__(self, observer: Observer, cursors: Cursors, group: Sequence["Follower"]) -> None:
        """`group` is empty, or will hold this one too."""
        self.observer = observer
        width = _LANES_IN_A_GROUP if observer.group else _LANES
        self.backlog = Backlog(cursors.store, observer.name, self._advance, width)
        self.calls = Calls(observer.name, observer.timeout, self.backlog.notify)
        self._cursors, self._group = cursors, group
        self._readers: dict[str, tuple[Reader, Bookmark]] = {}  # by session, so that a journal is read only once
        self._positions: dict[str, _Position] = {}  # of the lanes that have begun to read
        self._is_lagging = False

    async def drain(self) -> None:
        """Until it has been told everything, or all that is left waits for a call that has overrun."""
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
            return await self._tell_entries(
                session, unread, reader if reader and unread.first_seq else self.observer.reader()
            )
        finally:
            self._positions.pop(session, None)

    async def _tell_entries(self, session: str, unread: Unread, reader: Reader) -> WorkResult:
        n, saving, has_ended = unread.cursor.n, None, False
        for seq, entry in enumerate(unread.entries, unread.first_seq):
            tellings, has_ended = reader.read(seq, entry, unread.turn), isinstance(entry, Ended)
            if seq <= unread.cursor.seq:
                continue
            if tellings and self._group:
                await self._take_turns(session, (n, seq))
            for tell in tellings:
                await self.calls.make(session, tell)
            if tellings or has_ended:
                saving = self._cursors.move(self.observer.name, Move(session, n, None if has_ended else seq))
        next_seq = unread.first_seq + len(unread.entries)
        self._reach(session, (n, next_seq))
        if saving and not await asyncio.shield(saving):
            return "blocked"
        if unread.turn.status is Status.RUNNING:  # a waiting turn costs no memory
            self._readers[session] = reader, Bookmark(n, next_seq)
            if len(self._readers) > _MOST_READERS:
                del self._readers[next(iter(self._readers))]
        return "more" if has_ended else "idle"

    async def _deliver_system_event(self) -> WorkResult:
        if not (taken := await self._cursors.system_event(self.observer.name)):
            return "idle"
        n, system_event = taken
        for tell in self.observer.hear(system_event) if self.observer.hear else ():
            await self.calls.make(SYSTEM_EVENTS, tell)
        return "more" if await asyncio.shield(self._cursors.finish_system_event(n)) else "blocked"

    def _reach(self, session: str, position: _Position) -> None:
        self._positions[session] = position
        self.backlog.notify()

    async def _take_turns(self, session: str, position: _Position) -> None:
        """Wait for the group's calls that come before this one. One that lags is not waited for until it catches up."""
        self._reach(session, position)
        n, seq = position
        for place, other in enumerate(self._group):
            wanted = (n, seq + 1) if place < self._group.index(self) else position
            await other._has_reached(session, wanted)

    async def _has_reached(self, session: str, position: _Position) -> None:
        def lets_pass() -> bool:
            is_at_work = session in self.backlog.workers or session in self.backlog.queued
            return self._is_lagging or not is_at_work or self._positions.get(session, (0, 0)) >= position

        _, bookmark = self._readers.get(session, (None, Bookmark(0, 0)))
        if session not in self.backlog.workers and (bookmark.n, bookmark.next_seq) < position:
            self.backlog.wake(session)  # an entry can be read before it is announced
        while not lets_pass():
            # Only a slow call counts. A long queue does not, or a busy program would lose the order.
            if (seconds := _KEEPING_UP_SECONDS - self.calls.longest()) <= 0:
                self._is_lagging = True
                self.backlog.notify()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self.backlog.until(lets_pass)
