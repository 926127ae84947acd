"""Which space each session is in, and which session a user means by a name."""

from collections.abc import Iterable
from typing import NamedTuple

from turnkeeper.core.people import OWNER, session_key, user_of
from turnkeeper.store.protocol import Db, Row

# A chat may have a row before it has a turn, to guard the replies to its commands. That row is no session yet.
IS_SHOWN = "(only_from IS NOT NULL OR EXISTS (SELECT 1 FROM turns WHERE session = name))"


class Holder(NamedTuple):
    space: str
    account: str | None  # for a direct chat: who is in it. Empty if the platform calls it direct, and several are
    is_closed: bool = False  # that account is no longer served


def is_in_chat(column: str) -> str:
    """Returns the condition that a column names the session of `$chat`, or of one of its threads."""
    return f"({column} = $chat OR substr({column}, 1, length($chat) + 1) = $chat || ':')"


async def holder(db: Db, session: str) -> Holder | None:
    rows = await db.run("SELECT space, account, is_closed FROM sessions WHERE name = $session", session=session)
    return Holder(*rows[0]) if rows else None


async def session_named(db: Db, space: str, name: str, *, or_anothers: bool = False) -> str:
    """Returns the key of the space's session with that name, which may not exist yet.

    With `or_anothers`, a space with no such session gets another's chat, job, task or unnamed session of that name.
    """
    key = session_key(space, name)
    query = "SELECT name, space FROM sessions WHERE name = $key OR name = $name"
    spaces: dict[str, str] = dict(await db.run(query, key=key, name=name)) if key != name else {}
    is_plain = spaces.get(name) == space or (or_anothers and spaces.get(name, OWNER) != OWNER)
    return name if is_plain and key not in spaces else key


async def holds_turn(db: Db, space: str, session: str | None, turn: str) -> bool:
    """Whether the turn is in the space or the session. A user also has the turns that they sent in a group."""
    query = """SELECT 1 FROM turns JOIN sessions ON name = session
               WHERE id = $turn AND (space = $space OR person = $space OR session = $session)"""
    return bool(await db.run(query, turn=turn, space=space, session=session))


async def direct_chats(db: Db, channel: str) -> list[Row]:
    """Returns the name, the space, the account and `is_closed` of each."""
    query = """SELECT name, space, account, is_closed FROM sessions
               WHERE account IS NOT NULL AND substr(account, 1, length($prefix)) = $prefix"""
    return await db.run(query, prefix=f"{channel}:")


async def direct_chats_of(db: Db, user: str) -> list[str]:
    return await db.column("SELECT name FROM sessions WHERE space = $user AND account IS NOT NULL", user=user)


async def chats_of(db: Db, users: Iterable[str]) -> list[str]:
    """Returns the direct chat in which each user last wrote, if there is one."""
    query = f"""SELECT name FROM sessions WHERE space = $user AND account IS NOT NULL AND NOT is_closed AND {IS_SHOWN}
               ORDER BY updated_at DESC LIMIT 1"""
    return [chat for user in users for chat in await db.column(query, user=user)]


async def set_closed(db: Db, chat: str, is_closed: bool) -> None:
    await db.lock(chat)
    await db.run("UPDATE sessions SET is_closed = $is_closed WHERE name = $chat", chat=chat, is_closed=is_closed)


async def move(db: Db, session: str, space: str) -> None:
    await db.lock(session)
    await db.run("UPDATE sessions SET space = $space WHERE name = $session", session=session, space=space)


def past_of(chat: str, space: str) -> str:
    """Returns the session that keeps what a space said in a chat before other people came."""
    return session_key(space, f"{chat} (earlier)")


async def keep_with_its_past(db: Db, n: int, chat: str, space: str) -> None:
    """A turn that was open when other people came into its chat follows the chat's past once it has ended."""
    query = """SELECT name FROM sessions WHERE name = $past
               AND EXISTS (SELECT 1 FROM sessions WHERE name = $chat AND space <> $space)"""
    for past in await db.column(query, chat=chat, space=space, past=past_of(chat, space)):
        await db.lock(past)
        await db.run("UPDATE turns SET session = $past WHERE n = $n", n=n, past=past)
        await db.run("UPDATE deliveries SET space = $space WHERE turn = $n", n=n, space=space)
        await db.run("INSERT INTO mislabelled (turn) VALUES ($n) ON CONFLICT DO NOTHING", n=n)


async def users(db: Db) -> list[str]:
    """Returns the users who have a session, a turn or a key."""
    found = await db.column("SELECT DISTINCT person FROM api_keys")
    for table, column in (("sessions", "space"), ("turns", "person")):  # Each step skips all the rows of one name.
        query = f"""WITH RECURSIVE found (who) AS (
                        SELECT min({column}) FROM {table}
                        UNION ALL SELECT (SELECT min({column}) FROM {table} WHERE {column} > who) FROM found
                        WHERE who IS NOT NULL)
                    SELECT who FROM found WHERE who IS NOT NULL"""
        found += await db.column(query)
    return list(filter(user_of, dict.fromkeys(found)))
