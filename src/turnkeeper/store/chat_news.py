"""What other sessions have delivered to a chat, such as a job's reminder, on its way into that chat's history."""

import msgspec

from turnkeeper.core.entries import Accepted, Delivered, Ended
from turnkeeper.core.text import clip
from turnkeeper.store import journal
from turnkeeper.store.protocol import Db

# One that is being sent counts, since a person may answer it before its receipt is stored.
ARRIVED = "is_news AND (status = 'sent' OR status = 'sending')"
_MOST = 10
_LONGEST = 8000
_IN_ALL = 16_000  # characters


async def take(db: Db, chat: str) -> tuple[Delivered, ...]:
    """The latest ones, oldest first. From then on, none of them is news."""
    rows = await db.run(
        f"""SELECT turn, body, created_at FROM deliveries WHERE target = $1 AND {ARRIVED}
            ORDER BY n DESC LIMIT {_MOST}""",
        chat,
    )
    found: list[Delivered] = []
    room = _IN_ALL
    for turn, body, at in rows:
        title, text = await _ending(db, turn) if turn else ("", msgspec.json.decode(db.vault.open(body)))
        if text and room > 0:
            found.insert(0, Delivered(at, clip(text, _LONGEST), title))
            room -= len(found[0].text)
    await forget(db, chat)
    return tuple(found)


async def forget(db: Db, chat: str) -> None:
    await db.run("DELETE FROM deliveries WHERE target = $1 AND is_news AND status = 'sent' AND turn IS NULL", chat)
    await db.run(f"UPDATE deliveries SET is_news = FALSE WHERE target = $1 AND {ARRIVED}", chat)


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
