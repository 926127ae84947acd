"""What keeps other work's results from strangers in a private chat, once the chat's session is deleted.

A job may deliver to the chat for years. The session's guards are therefore kept, under hashed names, until somebody
writes in the chat again.
"""

from collections.abc import Iterable
from typing import NamedTuple

from turnkeeper.store.keys import hashed
from turnkeeper.store.protocol import Db


class Guards(NamedTuple):
    account: str | None  # hashed
    is_closed: bool
    private_until: int
    has_newcomers: bool

    def is_for_others_than(self, account: str | None) -> bool:
        return self.account is not None and (bool(self.has_newcomers) or self.account != hashed(account))


async def delete_session(db: Db, session: str, condition: str = "TRUE") -> None:
    """Deletes the row of a session of any kind, if it meets the condition."""
    for row in await db.run(f"DELETE FROM sessions WHERE name = $session AND {condition} RETURNING *", session=session):
        if row.account or row.private_until:
            query = """INSERT INTO deleted_chats (chat, room, channel, space, account, is_closed, private_until)
                       VALUES ($chat, $room, $channel, $space, $account, $row.is_closed, $row.private_until)"""
            names = {
                "chat": hashed(session),
                "space": hashed(row.space),
                "account": hashed(row.account) if row.account else None,
            }
            parts = session.split(":")
            for end in range(2, len(parts) + 1):
                await db.run(query, room=hashed(":".join(parts[:end])), channel=parts[0], row=row, **names)


async def guards(db: Db, chat: str) -> Guards | None:
    query = f"SELECT {', '.join(Guards._fields)} FROM deleted_chats WHERE chat = $chat AND room = $chat"
    return next((Guards(*row) for row in await db.run(query, chat=hashed(chat))), None)


async def take(db: Db, chat: str) -> Guards | None:
    """Returns the chat's guards for its new session, and forgets them."""
    if found := await guards(db, chat):
        await db.run("DELETE FROM deleted_chats WHERE chat = $chat", chat=hashed(chat))
    return found


async def become_group(db: Db, room: str) -> None:
    query = """UPDATE deleted_chats SET has_newcomers = TRUE
               WHERE chat IN (SELECT chat FROM deleted_chats WHERE room = $room AND account IS NOT NULL)"""
    await db.run(query, room=hashed(room))


async def close(db: Db, account: str) -> None:
    await _set_closed(db, hashed(account), True)


async def reopen(db: Db, account: str, user: str) -> None:
    query = "UPDATE deleted_chats SET is_closed = FALSE WHERE account = $account AND space = $user"
    await db.run(query, account=hashed(account), user=hashed(user))


async def serve_only(db: Db, channel: str, accounts: Iterable[str]) -> None:
    """Open the chats of these accounts, and close the channel's others."""
    served = set(map(hashed, accounts))
    query = "SELECT DISTINCT account, is_closed FROM deleted_chats WHERE channel = $channel AND account IS NOT NULL"
    for account, is_closed in await db.run(query, channel=channel):
        if bool(is_closed) == (account in served):
            await _set_closed(db, account, not is_closed)


async def _set_closed(db: Db, digest: str, is_closed: bool) -> None:
    query = "UPDATE deleted_chats SET is_closed = $is_closed WHERE account = $digest"
    await db.run(query, digest=digest, is_closed=is_closed)
