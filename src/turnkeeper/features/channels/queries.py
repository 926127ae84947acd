"""The chat channels' inbox, and what they keep between starts."""

from collections.abc import Sequence

from msgspec import DecodeError, Struct

from turnkeeper.core.entries import Asked, Replied, Sender
from turnkeeper.features.channels.adapters.protocol import StoredMessage
from turnkeeper.store import journal, spaces, unread
from turnkeeper.store.feature_rows import Documents, FeatureRows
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
    """Stores a message. Returns False if it is a repeat."""
    query = """INSERT INTO inbox (channel, identity, session, body, received_at)
               VALUES ($channel, $id, $session, $body, $now) ON CONFLICT (channel, identity) DO NOTHING"""
    body = db.vault.seal(message)
    added = await db.count_changed(query, channel=channel, id=identity, session=session, body=body, now=now)
    await db.run("DELETE FROM inbox WHERE received_at < $before AND body IS NULL", before=now - _REPEATS_COME_FOR)
    return bool(added)


async def sessions_behind(db: Db, channel: str) -> list[str]:
    query = "SELECT DISTINCT session FROM inbox WHERE body IS NOT NULL AND channel = $channel"
    return await db.column(query, channel=channel)


async def unhandled(db: Db, session: str) -> list[Received]:
    """Returns the oldest unhandled messages, enough of them to hold all the pieces of one long message."""
    query = "SELECT n, body, received_at FROM inbox WHERE session = $name AND body IS NOT NULL ORDER BY n LIMIT 200"
    return [Received(row.n, _message(db, row.body), row.received_at) for row in await db.run(query, name=session)]


def _message(db: Db, body: str) -> StoredMessage:
    """A damaged row reads as a message with no content, which is answered and so holds up no other."""
    try:
        return db.vault.open(body, StoredMessage)
    except DecodeError:
        return StoredMessage(id="", sender=Sender())


async def mark_handled(db: Db, rows: Sequence[int]) -> bool:
    """Mark the pieces of one message. False if it has been handled already."""
    mark = "UPDATE inbox SET body = NULL WHERE n = $n AND body IS NOT NULL"
    if is_new := bool(await db.count_changed(mark, n=rows[0])):
        for n in rows[1:]:
            await db.run(mark, n=n)
    return is_new


async def overtake(db: Db, chat: str) -> None:
    """Mark the unhandled messages of a chat and its threads. This waits for one that is being handled."""
    query = f"UPDATE inbox SET is_overtaken = TRUE WHERE body IS NOT NULL AND {spaces.is_in_chat('session')}"
    await db.run(query, chat=chat)


async def is_overtaken(db: Db, n: int) -> bool:
    return bool(await db.value("SELECT is_overtaken FROM inbox WHERE n = $n", n=n))


async def has_history(db: Db, session: str) -> bool:
    """Whether a person has written since the session was last reset."""
    query = """SELECT 1 FROM turns JOIN sessions ON sessions.name = turns.session AND sessions.history = turns.history
               WHERE turns.session = $session AND turns.sender IS NOT NULL LIMIT 1"""
    return bool(await db.run(query, session=session))


async def open_turns(db: Db, session: str) -> list[OpenTurn]:
    """Returns the session's open turns, oldest first."""
    query = "SELECT id, status, sender FROM turns WHERE session = $session AND ended_at IS NULL ORDER BY n"
    return [row.into(OpenTurn) for row in await db.run(query, session=session)]


async def awaits_its_first_reply(db: Db, turn: str) -> bool:
    """Whether the turn has started and its model has yet to reply, so that stopping the turn would lose no work."""
    for n in await db.column("SELECT n FROM turns WHERE id = $turn AND started_at IS NOT NULL", turn=turn):
        return not any(isinstance(entry, Replied) for entry in await journal.read(db, n))
    return False


async def waiting_since(db: Db, turn: str) -> float | None:
    """Returns when the turn began to wait for a person, by the wall clock. None if it waits for nobody."""
    query = "SELECT n, seq, deadline FROM turns WHERE id = $turn AND status = 'waiting'"
    for row in await db.run(query, turn=turn):
        (asked,) = await journal.read(db, row.n, row.seq)
        assert isinstance(asked, Asked), "a waiting turn's journal ends on its question"
        # The row's deadline follows a step of the wall clock, and the journal's times do not.
        return float(row.deadline - (asked.deadline - asked.at) - _ROUNDING)
    return None


async def has_news_since_request(db: Db, turn: str, chat: str) -> bool:
    """Whether another session's delivery has reached the chat while the turn has been waiting."""
    for n, seq in await db.run("SELECT n, seq FROM turns WHERE id = $turn AND status = 'waiting'", turn=turn):
        (asked,) = await journal.read(db, n, seq)
        since = min(asked.at, await waiting_since(db, turn) or asked.at)  # they differ after a step of the clock
        query = f"SELECT 1 FROM deliveries WHERE target = $chat AND {unread.ARRIVED} AND due_at >= $since LIMIT 1"
        return bool(await db.run(query, chat=chat, since=since))
    return False


async def recall(db: Db, channel: str, key: str) -> str | None:
    query = "SELECT value FROM channel_state WHERE channel = $channel AND key = $key"
    return await db.value(query, channel=channel, key=key)


async def recall_all(db: Db, channel: str, prefix: str) -> dict[str, str]:
    has_prefix = "substr(key, 1, length($prefix)) = $prefix"
    query = f"SELECT key, value FROM channel_state WHERE channel = $channel AND {has_prefix}"
    return dict(await db.run(query, channel=channel, prefix=prefix))


async def remember(db: Db, channel: str, key: str, value: str | None) -> None:
    """A value of None deletes the key."""
    query = """INSERT INTO channel_state (channel, key, value) VALUES ($channel, $key, $value)
               ON CONFLICT (channel, key) DO UPDATE SET value = $value"""
    if value is None:
        query = "DELETE FROM channel_state WHERE channel = $channel AND key = $key"
    await db.run(query, channel=channel, key=key, value=value)


class ChatRows(FeatureRows):
    def documents(self) -> Documents:
        return {"inbox.body": StoredMessage}

    async def forget_sessions(self, db: Db, sessions: Sequence[str]) -> None:
        """A handled message keeps its id, so that a repeat of it is still recognised."""
        ends_in_it = "length(key) > length($name) AND substr(key, length(key) - length($name)) = ' ' || $name"
        for session in sessions:
            await db.run("UPDATE inbox SET body = NULL, session = '' WHERE session = $name", name=session)
            await db.run(f"DELETE FROM channel_state WHERE {ends_in_it}", name=session)
