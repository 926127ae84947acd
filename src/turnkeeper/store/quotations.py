"""Copies of a deleted user's words in other people's journals: summaries of a group's history, and steers."""

from msgspec.structs import replace

from turnkeeper.core.entries import Compacted, CompactionFailed, Entry, Purpose, Replied, Requested, Steered
from turnkeeper.core.messages import Assistant, User
from turnkeeper.store import journal
from turnkeeper.store.protocol import Db

ERASED = "[Erased with a deleted user.]"  # The database lets an entry change only to one that has this text.


async def erase(db: Db, n: int, user: str) -> None:
    """Call before deleting one of the user's turns. The history is then read from the turns that remain."""
    own = await db.one("SELECT n, id, session, history, coalesce(host, '') AS host FROM turns WHERE n = $n", n=n)
    query = """SELECT n FROM turns WHERE session = $own.session AND history = $own.history AND person <> $user
                 AND (id = $own.host OR compacted AND n > $own.n)"""
    for other in await db.column(query, own=own, user=user):
        is_compacting = False
        for seq, entry in enumerate(await journal.read(db, other)):
            if isinstance(entry, Requested):
                is_compacting = entry.purpose is Purpose.COMPACTION
            elif blank := _blanked(entry, own.id, is_compacting=is_compacting):
                update = "UPDATE entries SET body = $body WHERE turn = $turn AND seq = $seq"
                await db.run(update, body=db.vault.seal(blank), turn=other, seq=seq)
        await db.run("UPDATE turns SET compacted = FALSE WHERE n = $n", n=other)


def _blanked(entry: Entry, steer: str, *, is_compacting: bool) -> Entry | None:
    if isinstance(entry, Steered) and entry.turn == steer:
        return Steered(entry.at, steer, User(ERASED), outside=entry.outside)
    if isinstance(entry, Replied) and is_compacting:
        return Replied(entry.at, replace(entry.reply, message=Assistant(ERASED)))
    return CompactionFailed(entry.at, ERASED) if isinstance(entry, Compacted) else None
