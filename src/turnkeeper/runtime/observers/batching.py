"""Reads and saves observers' cursors. Concurrent ones share a transaction, so an extra hook costs little."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextvars import Context
from typing import Literal, NamedTuple

from msgspec import Struct

from turnkeeper.core.entries import Entry
from turnkeeper.core.errors import DamageError, StoreError
from turnkeeper.core.turns import Turn
from turnkeeper.runtime.outages import retry_on_outage
from turnkeeper.store import cursors, journal, lookups, system_events
from turnkeeper.store.cursors import Cursor, Move
from turnkeeper.store.protocol import Db, Store
from turnkeeper.store.system_events import SystemEvent

log = logging.getLogger(__name__)
_GATHERING_SECONDS = 0.005  # about as long as healthy hooks take, so that one commit serves them all


class Bookmark(NamedTuple):
    """How far a reader has read in a turn. This is past its cursor if the last entries produced no calls."""

    n: int
    next_seq: int


class Unread(Struct, frozen=True):
    cursor: Cursor
    first_seq: int
    entries: list[Entry]
    turn: Turn


_Found = Unread | Cursor | Literal["blocked"]
_Wanted = dict[str, Bookmark | None]


class _Batch(Struct):
    moves: dict[tuple[str, int], Move] = {}  # by observer and turn
    system_events: list[int] = []


class Cursors:
    def __init__(self, store: Store) -> None:
        self.readers: list[str] = []
        self.system_listeners: list[str] = []
        self.is_closing = False
        self.store = store
        self._reads: dict[str, tuple[_Wanted, asyncio.Task[dict[str, _Found]]]] = {}
        self._batch: _Batch | None = None
        self._saving: asyncio.Task[bool] | None = None
        self._joining: set[asyncio.Task[bool]] = set()

    async def unread(
        self, observer: str, session: str, bookmark: Bookmark | None
    ) -> Unread | Literal["blocked"] | None:
        """Return the unread entries of the session's oldest turn whose ending the observer has not received."""
        while True:
            if session not in self._reads:
                self._reads[session] = {}, asyncio.create_task(self._read(session))
            wanted, reading = self._reads[session]
            wanted[observer] = bookmark
            try:
                found = (await asyncio.shield(reading)).get(observer)
            except DamageError:  # The damaged turn may be one that only another observer is reading.
                found = await self._read_past_damage(observer, session)
            if not isinstance(found, Cursor):
                return found
            await self.store.write(cursors.take_over, found)

    async def system_event(self, observer: str) -> tuple[int, SystemEvent] | None:
        return await self.store.write(system_events.take, observer, self.system_listeners)

    def move(self, observer: str, move: Move) -> "asyncio.Task[bool]":
        """Queue a cursor's move. The task returns True once the move is saved, or False if saving fails."""
        batch, saving = self._open_batch()
        batch.moves[observer, move.n] = move
        return saving

    def finish_system_event(self, n: int) -> "asyncio.Task[bool]":
        batch, saving = self._open_batch()
        batch.system_events.append(n)
        return saving

    def watch_again(self) -> None:
        self._joining.add(task := asyncio.create_task(self._write(cursors.watch_again)))
        task.add_done_callback(self._joining.discard)

    async def saved(self) -> None:
        if tasks := [task for task in (self._saving, *self._joining) if task]:
            await asyncio.wait(tasks)

    async def _read(self, session: str) -> dict[str, _Found]:
        wanted, _ = self._reads.pop(session)
        return await self.store.read(_unread, session, wanted)

    async def _read_past_damage(self, observer: str, session: str) -> _Found | None:
        """Skip turns that cannot be read, since they would block the session's later turns for ever."""
        while True:
            try:
                return (await self.store.read(_unread, session, {observer: None})).get(observer)
            except DamageError as error:
                cursor = (await self.store.read(cursors.oldest, session, [observer])).get(observer)
                if not isinstance(cursor, Cursor):
                    return cursor
                log.error("The %s is not told of the rest of turn %s. %s", observer, cursor.turn, error)
                await self.store.write(cursors.save, {Move(session, cursor.n, None): [observer]}, self.readers)

    def _open_batch(self) -> tuple[_Batch, "asyncio.Task[bool]"]:
        if self._batch is None or self._saving is None:
            self._batch = _Batch()
            self._saving = asyncio.create_task(self._save(self._batch, after=self._saving), context=Context())
        return self._batch, self._saving

    async def _save(self, batch: _Batch, after: "asyncio.Task[bool] | None") -> bool:
        await asyncio.sleep(_GATHERING_SECONDS)
        if after and not after.done():  # Otherwise an earlier move could overwrite a later one.
            await asyncio.wait([after])
        self._batch = None
        return await self._write(lambda db: _save(db, batch, self.readers))

    async def _write(self, transaction: Callable[[Db], Awaitable[None]]) -> bool:
        try:
            # Retry until the cursors are saved: otherwise observers would get these events twice.
            await retry_on_outage(lambda: self.store.write(transaction), lambda: self.is_closing)
        except StoreError as error:
            log.warning("%s Hooks may be called again for some events.", error)
            return False
        return True


async def _unread(db: Db, session: str, wanted: Mapping[str, Bookmark | None]) -> dict[str, _Found]:
    """Read for each observer. A plain `Cursor` in the result must first be taken over from a dead process."""
    found = dict[str, _Found](await cursors.oldest(db, session, wanted))
    read: dict[Bookmark, tuple[list[Entry], Turn]] = {}
    for observer, cursor in found.items():
        if isinstance(cursor, Cursor) and cursor.is_ours:
            bookmark = wanted[observer]
            start = bookmark if bookmark and bookmark.n == cursor.n else Bookmark(cursor.n, 0)
            if start not in read:  # Read the turn last, so that it is never older than the entries.
                entries = await journal.read(db, cursor.n, start.next_seq, masked=True)
                read[start] = entries, await lookups.turn(db, cursor.turn, masked=True)
            entries, turn = read[start]
            found[observer] = Unread(cursor, start.next_seq, entries, turn)
    return found


async def _save(db: Db, batch: _Batch, everybody: list[str]) -> None:
    moves: dict[Move, list[str]] = {}
    for (observer, _), move in batch.moves.items():
        moves.setdefault(move, []).append(observer)
    await cursors.save(db, moves, everybody)
    for n in batch.system_events:
        await system_events.finish(db, n)
