"""The chat channels' inbox, and what they keep between starts."""

from collections.abc import Sequence

from msgspec import DecodeError, Struct

from turnkeeper.core.entries import Asked, Replied, Sender
from turnkeeper.features.channels.adapters.protocol import StoredMessage
from turnkeeper.store import journal, unread
from turnkeeper.store.feature_rows import FeatureRows
from turnkeeper.store.protocol import Db

_REPEATS_COME_FOR = 30 * 86_400
_ROUNDING = 1e-5  # seconds that sums of instants may be off by


class Received(Struct, frozen=True):
    n: int
    message: StoredMessage
    at: float


class OpenTurn(Struct, frozen=True):
    id: str
    status: str
    sender: str | None


async def receive(db: Db, channel: str, identity: str, session: str, message: object, now: float) -> bool:
    """False for a repeat."""
    added = await db.run(
        """INSERT INTO inbox (channel, identity, session, body, received_at) VALUES ($1, $2, $3, $4, $5)
           ON CONFLICT (channel, identity) DO NOTHING RETURNING 1""",
        *(channel, identity, session, db.vault.seal(message), now),
    )
    await db.run("DELETE FROM inbox WHERE received_at < $1 AND body IS NULL", now - _REPEATS_COME_FOR)
    return bool(added)


async def sessions_behind(db: Db, channel: str) -> list[str]:
    rows = await db.run("SELECT DISTINCT session FROM inbox WHERE body IS NOT NULL AND channel = $1", channel)
    return [session for (session,) in rows]


async def unhandled(db: Db, session: str) -> list[Received]:
    """Oldest first, and enough to hold the pieces of one message."""
    query = "SELECT n, body, received_at FROM inbox WHERE session = $1 AND body IS NOT NULL ORDER BY n LIMIT 200"
    return [Received(n, _message(db, body), at) for n, body, at in await db.run(query, session)]


def _message(db: Db, body: str) -> StoredMessage:
    """A damaged row reads as a message with no content, which is answered and so holds up no other."""
    try:
        return db.vault.open(body, StoredMessage)
    except DecodeError:
        return StoredMessage(id="", sender=Sender())


async def mark_handled(db: Db, rows: Sequence[int]) -> bool:
    """Mark the pieces of one message. False if it has been handled already."""
    mark = "UPDATE inbox SET body = NULL WHERE n = $1 AND body IS NOT NULL RETURNING 1"
    if is_new := bool(await db.run(mark, rows[0])):
        for n in rows[1:]:
            await db.run(mark, n)
    return is_new


async def has_history(db: Db, session: str) -> bool:
    """Whether a person has written since the session was last reset."""
    query = """SELECT 1 FROM turns JOIN sessions ON sessions.name = turns.session AND sessions.history = turns.history
               WHERE turns.session = $1 AND turns.sender IS NOT NULL LIMIT 1"""
    return bool(await db.run(query, session))


async def open_turns(db: Db, session: str) -> list[OpenTurn]:
    """Oldest first."""
    query = "SELECT id, status, sender FROM turns WHERE session = $1 AND ended_at IS NULL ORDER BY n"
    return [OpenTurn(*row) for row in await db.run(query, session)]


async def awaits_its_first_reply(db: Db, turn: str) -> bool:
    """It has started, and its model has yet to say anything, so no work would be lost with it."""
    for (n,) in await db.run("SELECT n FROM turns WHERE id = $1 AND started_at IS NOT NULL", turn):
        return not any(isinstance(entry, Replied) for entry in await journal.read(db, n))
    return False


async def waiting_since(db: Db, turn: str) -> float | None:
    """By the wall clock. None if the turn waits for nobody."""
    query = "SELECT n, seq, deadline FROM turns WHERE id = $1 AND status = 'waiting'"
    for n, seq, deadline in await db.run(query, turn):
        (asked,) = await journal.read(db, n, seq)
        assert isinstance(asked, Asked), "a waiting turn's journal ends on its question"
        # The row's deadline follows a step of the wall clock, and the journal's times do not.
        return float(deadline - (asked.deadline - asked.at) - _ROUNDING)
    return None


async def has_news_since_request(db: Db, turn: str, chat: str) -> bool:
    """Whether another session's delivery has reached the chat while the turn has been waiting."""
    for n, seq in await db.run("SELECT n, seq FROM turns WHERE id = $1 AND status = 'waiting'", turn):
        (asked,) = await journal.read(db, n, seq)
        since = min(asked.at, await waiting_since(db, turn) or asked.at)  # they differ after a step of the clock
        query = f"SELECT 1 FROM deliveries WHERE target = $1 AND {unread.ARRIVED} AND due_at >= $2 LIMIT 1"
        return bool(await db.run(query, chat, since))
    return False


async def recall(db: Db, channel: str, key: str) -> str | None:
    rows = await db.run("SELECT value FROM channel_state WHERE channel = $1 AND key = $2", channel, key)
    return rows[0][0] if rows else None


async def recall_all(db: Db, channel: str, prefix: str) -> dict[str, str]:
    query = "SELECT key, value FROM channel_state WHERE channel = $1 AND substr(key, 1, length($2)) = $2"
    return {row[0]: row[1] for row in await db.run(query, channel, prefix)}


async def remember(db: Db, channel: str, key: str, value: str | None) -> None:
    """None forgets."""
    if value is None:
        await db.run("DELETE FROM channel_state WHERE channel = $1 AND key = $2", channel, key)
    else:
        await db.run(
            """INSERT INTO channel_state (channel, key, value) VALUES ($1, $2, $3)
               ON CONFLICT (channel, key) DO UPDATE SET value = $3""",
            *(channel, key, value),
        )


class ChatRows(FeatureRows):
    async def forget_sessions(self, db: Db, sessions: Sequence[str]) -> None:
        """A handled message keeps its id, so that a repeat of it is still recognised."""
        ends_in_it = "length(key) > length($1) AND substr(key, length(key) - length($1)) = ' ' || $1"
        for session in sessions:
            await db.run("UPDATE inbox SET body = NULL, session = '' WHERE session = $1", session)
            await db.run(f"DELETE FROM channel_state WHERE {ends_in_it}", session)
