"""A store that comes from a backup. Its work may have gone on after the backup was taken, so that work is in doubt."""

from collections.abc import Iterable, Sequence

from turnkeeper.core.people import OWNER
from turnkeeper.store import requests
from turnkeeper.store.feature_rows import FeatureRows
from turnkeeper.store.protocol import Db

SUSPENDED = (
    "The store was restored from a backup, which may hold keys that were revoked and users who were deleted since. "
    "Only the owner is served until an admin has checked them, and has run `turnkeeper users resume`."
)
HAS_USERS = f"""SELECT 1 FROM api_keys UNION ALL SELECT 1 FROM pairings WHERE person IS NOT NULL
                UNION ALL SELECT 1 FROM sessions WHERE space <> '{OWNER}' AND substr(space, 1, 1) <> '#'
                UNION ALL SELECT 1 FROM turns WHERE person < '{OWNER}' OR person > '{OWNER}' LIMIT 1"""


async def is_unopened_backup(db: Db) -> bool:
    return bool(await db.run("SELECT 1 FROM backups WHERE restored_at IS NULL"))


async def put_in_doubt(db: Db, now: float, features: Sequence[FeatureRows]) -> None:
    """Open turns go on, and ask before each effect. Unsent deliveries go out as possible repeats."""
    if not await db.count_changed("UPDATE backups SET restored_at = $now WHERE restored_at IS NULL", now=now):
        return  # Another process was first.
    for turn in await db.column("SELECT id FROM turns WHERE status = 'waiting' ORDER BY n"):
        await requests.withdraw(db, turn, now)
    await db.run("UPDATE turns SET restored_seq = seq WHERE ended_at IS NULL")
    await db.run("UPDATE deliveries SET in_doubt = TRUE WHERE status <> 'sent'")
    for feature in features:
        await feature.put_in_doubt(db, now)


async def is_anybody_suspended(db: Db, named: Iterable[str]) -> bool:
    """Whether users are suspended, and there are any. `named` has those whom the settings name."""
    return await are_users_suspended(db) and (any(name != OWNER for name in named) or bool(await db.run(HAS_USERS)))


async def are_users_suspended(db: Db) -> bool:
    """While they are, no stored key works, and only the owner's chat accounts and jobs are served."""
    return bool(await db.run("SELECT 1 FROM backups WHERE suspends_users"))


async def resume_users(db: Db) -> bool:
    """Returns False if nobody was suspended."""
    return bool(await db.count_changed("UPDATE backups SET suspends_users = FALSE WHERE suspends_users"))


async def restored_since(db: Db, instant: float) -> float | None:
    """Returns when the store was last restored, if that was at the instant or later."""
    return await db.value("SELECT max(restored_at) FROM backups WHERE restored_at >= $instant", instant=instant)


async def doubt_if_missed(db: Db, turn: str, due_at: float) -> None:
    """Puts a new turn in doubt if it was due before the latest restore, since it may have been run already."""
    query = """UPDATE turns SET restored_seq = seq WHERE id = $turn AND started_at IS NULL AND ended_at IS NULL
                 AND EXISTS (SELECT 1 FROM backups WHERE restored_at >= $due_at)"""
    await db.run(query, turn=turn, due_at=due_at)
