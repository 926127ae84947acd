"""A store that comes from a backup. Its work may have gone on after the backup was taken, so that work is in doubt."""

from msgspec.structs import replace

from turnkeeper.features.board import queries
from turnkeeper.store import requests
from turnkeeper.store.protocol import Db

_BLOCKED_FOR = "It was restored from a backup, and may have run after the backup was taken. Check, then unblock it."


async def is_unopened_backup(db: Db) -> bool:
    return bool(await db.run("SELECT 1 FROM backups WHERE restored_at IS NULL"))


async def put_in_doubt(db: Db, now: float) -> None:
    """Open turns go on, and ask before each effect. Unsent deliveries go out as possible repeats."""
    if not await db.run("UPDATE backups SET restored_at = $1 WHERE restored_at IS NULL RETURNING 1", now):
        return  # another process was first
    for (turn,) in await db.run("SELECT id FROM turns WHERE status = 'waiting' ORDER BY n"):
        await requests.withdraw(db, turn, now)
    await db.run("UPDATE turns SET restored_seq = seq WHERE ended_at IS NULL")
    await db.run("UPDATE deliveries SET in_doubt = TRUE WHERE status <> 'sent'")
    for (task_id,) in await db.run("SELECT id FROM tasks WHERE state IN ('todo', 'ready') ORDER BY n"):
        task = await queries.held(db, task_id)
        task.state, task.progress = "blocked", replace(task.progress, blocked_for=_BLOCKED_FOR)
        await queries.save(db, task, now)


async def restored_since(db: Db, instant: float) -> float | None:
    """When the store was last restored, if that was at the instant or later."""
    ((at,),) = await db.run("SELECT max(restored_at) FROM backups WHERE restored_at >= $1", instant)
    return None if at is None else float(at)


async def doubt_if_missed(db: Db, turn: str, due_at: float) -> None:
    """For a new turn that was due at some time, as a job's is: before the restore, it may have been run."""
    await db.run(
        """UPDATE turns SET restored_seq = seq WHERE id = $1 AND started_at IS NULL AND ended_at IS NULL
             AND EXISTS (SELECT 1 FROM backups WHERE restored_at >= $2)""",
        *(turn, due_at),
    )
