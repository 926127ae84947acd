"""What deletion and retention do to jobs."""

from turnkeeper.features.cron.queries import SESSION
from turnkeeper.store import deletion
from turnkeeper.store.feature_rows import FeatureRows, Spawned
from turnkeeper.store.protocol import Db

_IS_OVER = """SELECT 1 FROM sessions WHERE name = $1
                AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = $2 AND state <> 'done')
                AND NOT EXISTS (SELECT 1 FROM turns WHERE session = $1 AND ended_at IS NULL)"""


class JobRows(FeatureRows):
    async def spawned_by(self, db: Db, session: str) -> list[Spawned]:
        jobs = [job for (job,) in await db.run("SELECT id FROM jobs WHERE creator = $1", session)]
        jobs += await deletion.made_in(db, session, "cronjob", r'\{"id":"(\w+)"', action="create")
        spawned = []
        for job in dict.fromkeys(jobs):
            if await db.run(_IS_OVER, SESSION + job, job):
                spawned.append(Spawned(SESSION + job, None))
            elif await db.run("SELECT 1 FROM jobs WHERE id = $1", job):
                kept = f"Its job {job} is still to run, and stays. To remove it: cron remove {job}"
                spawned.append(Spawned(SESSION + job, kept))
        return spawned

    async def release(self, db: Db, session: str, reserved_for: str) -> bool:
        query = "DELETE FROM jobs WHERE id = $1 AND state = 'done' RETURNING 1"
        return reserved_for != "cron" or bool(await db.run(query, session.removeprefix(SESSION)))

    async def finished_before(self, db: Db, instant: float, limit: int) -> list[str]:
        query = """SELECT name FROM jobs JOIN sessions ON name = $2 || id
                   WHERE state = 'done' AND jobs.created_at < $1 AND updated_at < $1
                     AND NOT EXISTS (SELECT 1 FROM turns WHERE session = name) LIMIT $3"""
        return [name for (name,) in await db.run(query, instant, SESSION, limit)]
