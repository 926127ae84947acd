"""Indexing the turns from before an upgrade, and relabelling those that have changed hands.

Both go newest first, in transactions that are short and can be repeated.
"""

import asyncio
import time

from turnkeeper.core.errors import DamageError
from turnkeeper.store import damaged_journals
from turnkeeper.store.damage import unless_damaged
from turnkeeper.store.protocol import Db, Row, Store, T, Transaction
from turnkeeper.store.search import index

_AT_ONCE = 40
_BEFORE_A_SEARCH = 1000  # turns
_RELABELLING_SECONDS = 0.1  # in one transaction
_PAUSE = 2  # times as long as a batch took


async def catch_up(store: Store) -> None:
    """Does a bounded part of the work, since a home may never run a gateway."""
    if await store.read(_mislabelled):
        await store.write(_relabel_some)
    if await store.read(index.unindexed_up_to):
        for _ in range(_BEFORE_A_SEARCH // _AT_ONCE):
            if not await store.write(_index_some):
                await store.scrub()
                return


async def work_off(store: Store) -> None:
    """Does all of the work, and leaves the store to live turns for most of the time."""
    if is_left := bool(await store.read(index.unindexed_up_to)):
        await store.scrub()  # The new index can then use the old one's pages.
    while is_left:
        is_left = await _gently(store, _index_some)
    while await store.read(_mislabelled):
        await _gently(store, _relabel_some)


async def _gently(store: Store, work: Transaction[[], T]) -> T:
    began = time.monotonic()
    result = await store.write(work)
    await asyncio.sleep((time.monotonic() - began) * _PAUSE)
    return result


async def _mislabelled(db: Db) -> list[Row]:
    query = "SELECT n, session FROM mislabelled JOIN turns ON n = turn ORDER BY turn DESC LIMIT $most"
    return await db.run(query, most=_BEFORE_A_SEARCH)


async def _relabel_some(db: Db) -> None:
    until = time.monotonic() + _RELABELLING_SECONDS
    await db.lock("the search index")
    for n, session in await _mislabelled(db):
        await db.lock(session)
        await db.run("DELETE FROM mislabelled WHERE turn = $n", n=n)
        await unless_damaged(db, index.relabel, n)
        if time.monotonic() > until:
            return


async def _index_some(db: Db) -> bool:
    """Returns whether any turn is left. What is damaged is skipped, or it would hold up every older turn."""
    await db.lock("the search index")
    up_to = await index.unindexed_up_to(db)
    if isinstance(turns := await unless_damaged(db, _batch, up_to), DamageError):
        turns, up_to = [], up_to - _AT_ONCE
    else:
        up_to = turns[-1].n - 1 if len(turns) == _AT_ONCE else 0
    for session in sorted({turn.session for turn in turns}):  # No turn of these can now end, or be deleted.
        await db.lock(session)
    for turn in reversed(turns):  # SQLite writes its index out whenever a row is older than the last.
        await unless_damaged(db, _index, turn.n)
    await db.run("UPDATE unindexed SET up_to = $up_to" if up_to > 0 else "DELETE FROM unindexed", up_to=up_to)
    return up_to > 0


async def _batch(db: Db, up_to: int) -> list[Row]:
    query = "SELECT n, session FROM turns WHERE n <= $up_to ORDER BY n DESC LIMIT $most"
    return await db.run(query, up_to=up_to, most=_AT_ONCE)


async def _index(db: Db, n: int) -> None:
    """A turn that was open at the upgrade is indexed when it ends."""
    query = """SELECT seq, tool_calls FROM turns
               WHERE n = $n AND ended_at IS NOT NULL AND NOT EXISTS (SELECT 1 FROM texts WHERE rowid = $n)"""
    for seq, calls in await db.run(query, n=n):
        first, last = [await damaged_journals.entry(db, n, place, masked=True) for place in (0, seq)]
        has_searched = calls > 0 and await unless_damaged(db, _has_searched, n) is True
        await index.add(db, n, first, last, has_searched=has_searched)


async def _has_searched(db: Db, n: int) -> bool:
    query = "SELECT 1 FROM entries WHERE turn = $n AND body LIKE $call LIMIT 1"
    return bool(await db.run(query, n=n, call=f'%"name":"{index.TOOL}"%'))
