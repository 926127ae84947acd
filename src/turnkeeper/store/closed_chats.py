"""The direct chats of deleted users. They get no deliveries, until their account is served again. Names are hashed."""

from collections.abc import Iterable

from turnkeeper.store.keys import hashed
from turnkeeper.store.protocol import Db


async def add(db: Db, chat: str, account: str) -> None:
    query = "INSERT INTO closed_chats (chat, account) VALUES ($chat, $account) ON CONFLICT DO NOTHING"
    await db.run(query, chat=hashed(chat), account=hashed(account))


async def has(db: Db, chat: str) -> bool:
    return bool(await db.run("SELECT 1 FROM closed_chats WHERE chat = $chat", chat=hashed(chat)))


async def reopen(db: Db, chat: str) -> bool:
    """Returns whether the chat was closed."""
    return bool(await db.count_changed("DELETE FROM closed_chats WHERE chat = $chat", chat=hashed(chat)))


async def reopen_for(db: Db, accounts: Iterable[str]) -> None:
    for account in set(await db.column("SELECT account FROM closed_chats")).intersection(map(hashed, accounts)):
        await db.run("DELETE FROM closed_chats WHERE account = $account", account=account)
