"""Ending a turn that damage keeps from going on."""

from turnkeeper.core.endings import Reason
from turnkeeper.core.errors import DamageError
from turnkeeper.store import damaged_journals, settling
from turnkeeper.store.notifications import TurnChanged
from turnkeeper.store.protocol import Db


async def next_turn(db: Db, session: str) -> str | None:
    """The session's oldest open turn, if this process is the one to run it. The caller must not be running it."""
    for turn, status, claim, owner, on_gateway in await db.run(
        """SELECT id, status, claim, owner, hosted FROM turns
           WHERE session = $1 AND ended_at IS NULL ORDER BY n LIMIT 1""",
        session,
    ):
        is_free = on_gateway and db.is_gateway and claim is None
        if (status == "queued" or claim is not None) and (owner == db.me or is_free or not await db.is_alive(owner)):
            return str(turn)
    return None


async def check_next(db: Db, session: str) -> None:
    """Raises DamageError if the journal of the session's next turn does not add up."""
    for (n,) in await db.run("SELECT n FROM turns WHERE id = $1", await next_turn(db, session)):
        await damaged_journals.whole(db, n)


async def end_next(db: Db, session: str, damage: DamageError, now: float) -> None:
    await db.lock(session)
    if turn := await next_turn(db, session):
        await _end(db, turn, damage, now)


async def end_unless_running(db: Db, turn: str, damage: DamageError, now: float) -> bool:
    for (session,) in await db.run("SELECT session FROM turns WHERE id = $1", turn):
        await db.lock(session)
    query = "SELECT claim, owner FROM turns WHERE id = $1 AND ended_at IS NULL AND NOT joined"
    for claim, owner in await db.run(query, turn):
        if claim is None or not await db.is_alive(owner):
            await _end(db, turn, damage, now)
            return True
    return False


async def _end(db: Db, turn: str, damage: DamageError, now: float) -> None:
    ((n,),) = await db.run("SELECT n FROM turns WHERE id = $1", turn)
    await settling.end_unclaimed(db, n, Reason.STORE_DAMAGED, now, damage)


async def rebuild_indexes(db: Db) -> None:
    """No turn can end while an index of `turns` is damaged, and an index holds nothing that its table lacks."""
    await db.rebuild_indexes("turns")


async def wake_waiters(db: Db, turn: str, session: str) -> None:
    """For a turn whose ending cannot be recorded. It writes nothing."""
    db.notify(TurnChanged(turn, session, origin="", what="ended"))
