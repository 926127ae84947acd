"""The observers' cursors: which entries they have not been told of yet."""

from typing import Literal

from msgspec import Struct

from turnkeeper.store.protocol import Db, News

TOPIC = "unobserved"


class Cursor(Struct, frozen=True):
    turn: str
    n: int
    seq: int
    is_ours: bool


async def watch(db: Db, n: int, session: str) -> None:
    """Whoever watches a turn first tells of it for as long as it lives, so no event is told twice."""
    query = "INSERT INTO unobserved (turn, session, owner) VALUES ($1, $2, $3) ON CONFLICT (turn) DO NOTHING"
    await db.run(query, n, session, db.me)


async def oldest(db: Db, session: str) -> Cursor | Literal["blocked"] | None:
    """A session's events go out in order, so only its oldest unobserved turn is ever read."""
    rows = await db.run(
        """SELECT id, n, unobserved.seq, unobserved.owner, ended_at, turns.owner FROM unobserved JOIN turns ON n = turn
           WHERE unobserved.session = $1 ORDER BY turn""",
        session,
    )
    for turn, n, seq, owner, ended_at, runner in rows[:1]:
        is_our_concern = db.hosting or ended_at is not None or runner == db.me
        if owner == db.me or (is_our_concern and not await db.is_alive(owner)):
            return Cursor(turn, n, seq, owner == db.me)
        if any(row[3] == db.me for row in rows):
            return "blocked"
    return None


async def take_over(db: Db, n: int) -> None:
    for (owner,) in await db.run("SELECT owner FROM unobserved WHERE turn = $1", n):
        if not await db.is_alive(owner):
            await db.run("UPDATE unobserved SET owner = $3 WHERE turn = $1 AND owner = $2", n, owner, db.me)


async def move(db: Db, n: int, seq: int) -> bool:
    """False if another process has taken the cursor over."""
    return bool(
        await db.run("UPDATE unobserved SET seq = $2 WHERE turn = $1 AND owner = $3 RETURNING 1", n, seq, db.me)
    )


async def finish(db: Db, n: int) -> None:
    for (session,) in await db.run("DELETE FROM unobserved WHERE turn = $1 RETURNING session", n):
        if await db.run("SELECT 1 FROM unobserved WHERE session = $1 AND owner <> $2 LIMIT 1", session, db.me):
            db.announce(News(TOPIC, session))


async def write_off(db: Db, before: float) -> None:
    """Give up telling of turns that ended before then, and whose watcher is dead."""
    for (owner,) in await db.run("SELECT DISTINCT owner FROM unobserved"):
        if not await db.is_alive(owner):
            is_old = "EXISTS (SELECT 1 FROM turns WHERE n = turn AND ended_at < $2)"
            await db.run(f"DELETE FROM unobserved WHERE owner = $1 AND {is_old}", owner, before)


async def sessions_behind(db: Db) -> list[str]:
    """Sessions with entries that we should tell of: our own, and those that dead processes left behind."""
    rows = await db.run(
        """SELECT DISTINCT unobserved.session, unobserved.owner FROM unobserved JOIN turns ON n = turn
           WHERE unobserved.seq < turns.seq OR ended_at IS NOT NULL"""
    )
    others = {owner for owner in {owner for _, owner in rows} if owner != db.me and await db.is_alive(owner)}
    return [session for session, owner in rows if owner not in others]
