"""Copies of a user's words in other people's journals, which deleting the user blanks.

They are the summaries of a group's history, steers, what the user's jobs and tasks delivered to a chat, and their
jobs' answers that were given to other people's runs.
"""

from msgspec.structs import replace

from turnkeeper.core.entries import (
    Accepted,
    Compacted,
    CompactionFailed,
    Delivered,
    Entry,
    Purpose,
    Replied,
    Requested,
    Started,
    Steered,
)
from turnkeeper.core.messages import Assistant, User
from turnkeeper.store import journal
from turnkeeper.store.blobs import rows as blobs
from turnkeeper.store.protocol import Db

ERASED = "[Erased with a deleted user.]"  # The database lets an entry change only to one that has this text.
_IN_THE_CONTEXT = -1  # as a place
_DROP_CACHES = "UPDATE deletions SET turns = turns + 1"  # Every process then reads its histories anew.


async def add(db: Db, reader: int, seq: int, place: int, turn: int | None, session: str) -> None:
    """A turn has been told of a delivery. A note has no turn, and counts for its session's latest."""
    query = """INSERT INTO quotations (turn, seq, place, person)
               SELECT $reader, $seq, $place, person FROM turns
               WHERE n = coalesce($turn, (SELECT max(n) FROM turns WHERE session = $session))
                 AND person <> (SELECT space FROM sessions JOIN turns ON session = name WHERE n = $reader)"""
    await db.run(query, reader=reader, seq=seq, place=place, turn=turn, session=session)


async def add_to_context(db: Db, reader: str, quoted: str) -> None:
    """The context of one turn's message holds another turn's answer."""
    query = """INSERT INTO quotations (turn, seq, place, person)
               SELECT reader.n, 0, $place, quoted.person FROM turns reader, turns quoted
               WHERE reader.id = $reader AND quoted.id = $quoted AND quoted.person <> reader.person
               ON CONFLICT DO NOTHING"""
    await db.run(query, reader=reader, quoted=quoted, place=_IN_THE_CONTEXT)


async def erase_recorded(db: Db, user: str, most: int) -> int:
    """Blanks a batch of the deliveries and summaries that are known to quote the user, and returns its size."""
    query = """SELECT session, n, quotations.seq, place FROM quotations JOIN turns ON n = turn
               WHERE quotations.person = $user LIMIT $most"""
    for session, n, seq, place in sorted(rows := await db.run(query, user=user, most=most)):
        await db.lock(session)
        if isinstance(entry := (await journal.read(db, n, seq))[0], Started | Steered):
            told = (Delivered(one.at, ERASED) if at == place else one for at, one in enumerate(entry.delivered))
            await _replace(db, n, seq, replace(entry, delivered=tuple(told)))
        elif isinstance(entry, Accepted) and place == _IN_THE_CONTEXT:
            await _replace(db, n, seq, replace(entry, context=ERASED, exposure=replace(entry.exposure, urls=())))
        await _erase_summaries(db, n)
        query = "DELETE FROM quotations WHERE turn = $n AND seq = $seq AND place = $place AND person = $user"
        await db.run(query, n=n, seq=seq, place=place, user=user)
        await db.run(_DROP_CACHES)
    return len(rows)


async def erase_turn(db: Db, session: str, n: int) -> None:
    """Call before deleting a turn from a session that stays."""
    await db.lock(session)
    query = "SELECT host.n, own.id FROM turns own JOIN turns host ON host.id = own.host WHERE own.n = $n"
    for host, steer in await db.run(query, n=n):
        for seq, entry in enumerate(await journal.read(db, host)):
            if isinstance(entry, Steered) and entry.turn == steer:
                await _replace(db, host, seq, replace(entry, message=User(ERASED), context=""))
        await _erase_summaries(db, host)
    await _erase_summaries(db, n)


async def _erase_summaries(db: Db, since: int) -> None:
    """Drops the summaries of a turn's history from that turn on. The history is then read from its turns again."""
    own = await db.one("SELECT n, session, history FROM turns WHERE n = $n", n=since)
    in_the_history = "session = $own.session AND history = $own.history"
    for n in await db.column(f"SELECT n FROM turns WHERE {in_the_history} AND has_summary AND n >= $own.n", own=own):
        await erase_summaries_in(db, n)
    # A running turn has the history in memory, and may yet summarise it. Its ending then erases that summary too.
    is_running = "ended_at IS NULL AND claim IS NOT NULL"
    await db.run(f"UPDATE turns SET is_stale = TRUE WHERE {in_the_history} AND {is_running}", own=own)


async def erase_summaries_in(db: Db, n: int) -> None:
    is_compacting = False
    for seq, entry in enumerate(await journal.read(db, n)):
        if isinstance(entry, Requested):
            is_compacting = entry.purpose is Purpose.COMPACTION
        elif isinstance(entry, Replied) and is_compacting:
            await _replace(db, n, seq, Replied(entry.at, replace(entry.reply, message=Assistant(ERASED))))
        elif isinstance(entry, Compacted):
            await _replace(db, n, seq, CompactionFailed(entry.at, ERASED))
    await db.run("UPDATE turns SET compacted = FALSE, has_summary = FALSE WHERE n = $n", n=n)
    await db.run(_DROP_CACHES)


async def _replace(db: Db, turn: int, seq: int, entry: Entry) -> None:
    named = set(blobs.named_in((await journal.read(db, turn, seq))[0]))
    query = "UPDATE entries SET body = $body WHERE turn = $turn AND seq = $seq"
    await db.run(query, body=db.vault.seal(entry), turn=turn, seq=seq)
    if named:
        still_named = {name for one in await journal.read(db, turn) for name in blobs.named_in(one)}
        await blobs.drop_from_turn(db, turn, sorted(named - still_named))
