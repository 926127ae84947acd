"""Pairing: a stranger on a chat platform gets a code, and is served once an admin has approved it."""

import secrets

from msgspec import Struct

from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import instant
from turnkeeper.store import deleted_chats, outbox, spaces
from turnkeeper.store.protocol import Db

VALID_SECONDS = 86_400
_MOST_AN_HOUR = 10  # new codes, on one channel
_LETTERS, _LENGTH = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789", 8  # none of them looks like another


class Pairing(Struct, frozen=True):
    code: str
    account: str
    expires_at: str


async def user_of(db: Db, account: str) -> str | None:
    return await db.value("SELECT person FROM pairings WHERE account = $account", account=account)


async def paired(db: Db) -> dict[str, str]:
    """Returns users by their accounts."""
    return dict(await db.run("SELECT account, person FROM pairings WHERE person IS NOT NULL"))


async def is_due(db: Db, account: str, now: float) -> bool:
    """False if the account has a code already, or if its channel has given out too many."""
    query = """SELECT count(*) AS given, coalesce(sum(CASE WHEN account = $account THEN 1 END), 0) AS own FROM pairings
               WHERE code IS NOT NULL AND (account = $account AND created_at > $oldest
                   OR created_at > $hour_ago AND substr(account, 1, length($channel)) = $channel)"""
    channel = account.partition(":")[0] + ":"
    row = await db.one(query, account=account, channel=channel, oldest=now - VALID_SECONDS, hour_ago=now - 3600)
    return not row.own and row.given < _MOST_AN_HOUR and await user_of(db, account) is None


async def issue(db: Db, account: str, chat: str, now: float) -> str | None:
    """Returns a new code, if one is due."""
    await db.lock("pairings")
    if not await is_due(db, account, now):
        return None
    await db.run("DELETE FROM pairings WHERE code IS NOT NULL AND created_at <= $oldest", oldest=now - VALID_SECONDS)
    code = "".join(secrets.choice(_LETTERS) for _ in range(_LENGTH))
    query = "INSERT INTO pairings (account, chat, code, created_at) VALUES ($account, $chat, $code, $now)"
    await db.run(query, account=account, chat=chat, code=code, now=now)
    return code


async def waiting(db: Db, now: float) -> list[Pairing]:
    query = "SELECT * FROM pairings WHERE code IS NOT NULL AND created_at > $oldest ORDER BY created_at"
    rows = await db.run(query, oldest=now - VALID_SECONDS)
    return [Pairing(row.code, row.account, instant(row.created_at + VALID_SECONDS)) for row in rows]


async def approve(db: Db, code: str, user: str | None, now: float) -> tuple[str, str]:
    """Returns the account and its user. Without `user`, the account becomes a member of its own."""
    query = """UPDATE pairings SET code = NULL, person = coalesce($user, account)
               WHERE code = $code AND created_at > $oldest RETURNING account, person, chat"""
    for row in await db.run(query, code=code.strip(" `").upper(), user=user, oldest=now - VALID_SECONDS):
        await deleted_chats.reopen(db, row.account, row.person)
        query = "SELECT name FROM sessions WHERE account = $row.account AND space = $row.person ORDER BY name"
        for chat in await db.column(query, row=row):  # Another user's chat stays closed until it is handed over.
            await spaces.set_closed(db, chat, False)
        await outbox.add_note(db, [row.chat], "You have been approved. Send your message again.", now)
        return row.account, row.person
    raise NotFoundError(f"There is no pairing code {one_line(code, 40)}. A code works once, within a day.")


async def unpair(db: Db, account: str) -> None:
    if not await db.count_changed("DELETE FROM pairings WHERE account = $it AND person IS NOT NULL", it=account):
        raise NotFoundError(f"The account {one_line(account, 80)} is not paired. List the users to see their accounts.")
    for chat in await db.column("SELECT name FROM sessions WHERE account = $account ORDER BY name", account=account):
        await spaces.set_closed(db, chat, True)
    await deleted_chats.close(db, account)


async def forget(db: Db, user: str) -> int:
    return await db.count_changed("DELETE FROM pairings WHERE person = $user OR account = $user", user=user)
