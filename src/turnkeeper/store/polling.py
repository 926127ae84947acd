"""What a process has to act on that no call of its own has told it about."""

from turnkeeper.core.endings import Reason
from turnkeeper.store.protocol import Db

_OURS = "(owner = $1 OR (hosted AND $2))"


async def stops(db: Db) -> list[tuple[str, Reason]]:
    rows = await db.run("SELECT id, stop FROM turns WHERE ended_at IS NULL AND owner = $1 AND stop IS NOT NULL", db.me)
    return [(turn, Reason(stop)) for turn, stop in rows]


async def claimable_sessions(db: Db) -> list[str]:
    """Those whose oldest open turn we could take, or that have one of ours behind a turn that nobody runs."""
    rows = await db.run(
        f"""SELECT session, max(CASE WHEN claim IS NOT NULL THEN owner END) FROM turns
            WHERE ended_at IS NULL AND {_OURS} GROUP BY session
            HAVING max(CASE WHEN claim IS NULL AND status <> 'queued' OR claim IS NOT NULL AND owner = $1
                            THEN 1 ELSE 0 END) = 0
            ORDER BY min(n)""",
        *(db.me, db.is_gateway),
    )
    alive = {runner: runner is not None and await db.is_alive(runner) for runner in {runner for _, runner in rows}}
    return [session for session, runner in rows if not alive[runner]]


async def overdue(db: Db, now: float) -> list[str]:
    """Waiting turns of ours whose deadline has passed."""
    rows = await db.run(f"SELECT id FROM turns WHERE deadline <= $3 AND {_OURS}", db.me, db.is_gateway, now)
    return [turn for (turn,) in rows]


async def abandoned(db: Db) -> list[str]:
    """Open turns whose owner is gone and that no gateway will take, oldest first. A child comes with its parent."""
    rows = await db.run(
        """SELECT n, id, owner FROM turns child WHERE ended_at IS NULL AND NOT hosted
             AND NOT EXISTS (SELECT 1 FROM turns WHERE id = child.parent AND ended_at IS NULL)"""
    )
    dead = {owner for owner in {owner for _, _, owner in rows} if not await db.is_alive(owner)}
    return [turn for _, turn, owner in sorted(map(tuple, rows)) if owner in dead]


async def probe(db: Db) -> None:
    await db.run("UPDATE probe SET writes = writes + 1")
