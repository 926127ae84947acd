"""Tells a running gateway, whose settings still name a user, that the user has been deleted. Names are hashed."""

from turnkeeper.store.keys import hashed
from turnkeeper.store.protocol import Db


async def add(db: Db, user: str) -> None:
    await db.run("INSERT INTO deleted_users (digest) VALUES ($digest)", digest=hashed(user))


async def count(db: Db) -> int:
    return await db.value("SELECT max(n) FROM deleted_users") or 0


async def is_deleted_since(db: Db, user: str, count: int) -> bool:
    query = "SELECT 1 FROM deleted_users WHERE digest = $digest AND n > $count"
    return bool(await db.run(query, digest=hashed(user), count=count))
