"""The console's sign-in tickets. They are stored, so that a link works at any node of a cluster, and only once."""

from turnkeeper.store.protocol import Db

SECONDS = 900


async def add(db: Db, digest: str, now: float) -> None:
    await db.run("DELETE FROM tickets WHERE expires_at <= $1", now)
    await db.run("INSERT INTO tickets (digest, expires_at) VALUES ($1, $2)", digest, now + SECONDS)


async def is_valid(db: Db, digest: str, now: float) -> bool:
    return bool(await db.run("SELECT 1 FROM tickets WHERE digest = $1 AND expires_at > $2", digest, now))


async def spend(db: Db, digest: str) -> bool:
    """False if another request has just spent it."""
    return bool(await db.run("DELETE FROM tickets WHERE digest = $1 RETURNING 1", digest))
