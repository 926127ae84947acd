"""What other sessions have delivered to a target, such as a reminder, until the target's own session has read it."""

from turnkeeper.core.endings import Answer
from turnkeeper.core.entries import Accepted, Delivered, Ended
from turnkeeper.core.text import clip
from turnkeeper.store import journal, quotations
from turnkeeper.store.protocol import Db, Row

# A delivery that is being sent counts, since a person may answer it before its receipt is stored. So does one
# that arrived in part, as when only a file of it was refused.
ARRIVED = "is_news AND (status = 'sent' OR status = 'sending' OR (status = 'dead' AND parts_sent > 0))"
_MOST = 10
_IN_ALL = 8000  # characters, few enough for a small context window


async def take(db: Db, target: str, reader: int, seq: int) -> tuple[Delivered, ...]:
    """Returns the latest unread deliveries for an entry of a turn, oldest first, and marks all of them as read."""
    found: list[Delivered] = []
    sources: list[Row] = []
    for row in sorted(await forget(db, target), key=lambda row: row.n, reverse=True)[:_MOST]:
        title, text = await _ending(db, row.turn) if row.turn else ("", db.vault.open(row.body, str))
        if text:
            found.append(Delivered(row.created_at, text, title))
            sources.append(row)
    for place, row in enumerate(reversed(sources)):
        await quotations.add(db, reader, seq, place, row.turn, row.session)
    longest = _fair_share(sorted(len(one.text) for one in found))
    return tuple(Delivered(one.at, clip(one.text, longest), one.title) for one in reversed(found))


def _fair_share(lengths: list[int]) -> int:
    """Returns the length to clip to, so that short texts stay whole and long texts share the rest of the room."""
    room = _IN_ALL
    for place, length in enumerate(lengths):
        if length > (share := room // (len(lengths) - place)):
            return share
        room -= length
    return _IN_ALL


async def forget(db: Db, target: str) -> list[Row]:
    """Marks the target's unread deliveries as read, and returns them. A note's row is kept only while it is unread."""
    query = f"UPDATE deliveries SET is_news = FALSE WHERE target = $target AND {ARRIVED}"
    rows = await db.run(f"{query} RETURNING n, turn, session, body, created_at", target=target)
    for note in (row for row in rows if row.turn is None):
        await db.run("DELETE FROM deliveries WHERE n = $n AND status = 'sent'", n=note.n)
    return rows


async def _ending(db: Db, turn: int) -> tuple[str, str]:
    """Returns a title and a text. A steer has the ending of the turn it joined, which may have been deleted since."""
    query = """SELECT first.body, last.body FROM turns own
               JOIN turns ended ON ended.id = CASE WHEN own.joined THEN own.host ELSE own.id END
               JOIN entries first ON first.turn = ended.n AND first.seq = 0
               JOIN entries last ON last.turn = ended.n AND last.seq = ended.seq WHERE own.n = $turn"""
    for first, last in await db.run(query, turn=turn):
        accepted, ending = journal.decode(db, first), journal.decode(db, last)
        assert isinstance(accepted, Accepted) and isinstance(ending, Ended)
        answer = ending.answer or Answer("", "partial")
        files = (f"[File: {one.file.filename}] {one.caption}".strip() for one in answer.sent)
        return accepted.title, "\n\n".join(filter(None, (answer.text, *files, ending.notice)))
    return "", ""
