"""What other sessions have delivered to a target, such as a job's reminder, on its way into that chat's history."""

from collections.abc import Sequence

from turnkeeper.core.entries import Accepted, Delivered, Ended
from turnkeeper.core.text import clip
from turnkeeper.store import journal
from turnkeeper.store.protocol import Db, Row

# One that is being sent counts, since a person may answer it before its receipt is stored.
ARRIVED = "is_news AND (status = 'sent' OR status = 'sending')"
_MOST = 10
_IN_ALL = 8000  # characters, which a small window has room for


async def take(db: Db, target: str) -> tuple[Delivered, ...]:
    """The latest ones, oldest first. From then on, none of them is news."""
    found: list[Delivered] = []
    for _, turn, body, at in sorted(map(tuple, await forget(db, target)), reverse=True)[:_MOST]:
        title, text = await _ending(db, turn) if turn else ("", db.vault.open(body, str))
        found += [Delivered(at, text, title)] if text else []
    longest = _fair_share(sorted(len(one.text) for one in found))
    return tuple(Delivered(one.at, clip(one.text, longest), one.title) for one in reversed(found))


def _fair_share(lengths: list[int]) -> int:
    """Short ones stay whole, and the long ones share the rest of the room."""
    room = _IN_ALL
    for place, length in enumerate(lengths):
        if length > (share := room // (len(lengths) - place)):
            return share
        room -= length
    return _IN_ALL


async def forget(db: Db, target: str) -> Sequence[Row]:
    """Returns what it forgets. A note's row is kept only for as long as it is news."""
    query = f"UPDATE deliveries SET is_news = FALSE WHERE target = $1 AND {ARRIVED} RETURNING n, turn, body, created_at"
    rows = await db.run(query, target)
    for n in (n for n, turn, *_ in rows if turn is None):
        await db.run("DELETE FROM deliveries WHERE n = $1 AND status = 'sent'", n)
    return rows


async def _ending(db: Db, turn: int) -> tuple[str, str]:
    """A turn that steered another was delivered with that one's ending, which retention may have deleted since."""
    for first, last in await db.run(
        """SELECT first.body, last.body FROM turns own
           JOIN turns ended ON ended.id = CASE WHEN own.joined THEN own.host ELSE own.id END
           JOIN entries first ON first.turn = ended.n AND first.seq = 0
           JOIN entries last ON last.turn = ended.n AND last.seq = ended.seq WHERE own.n = $1""",
        turn,
    ):
        accepted, ending = journal.decode(db, first), journal.decode(db, last)
        assert isinstance(accepted, Accepted) and isinstance(ending, Ended)
        return accepted.title, "\n\n".join(filter(None, (ending.answer.text if ending.answer else "", ending.notice)))
    return "", ""
