"""What deletion and retention do to jobs."""

from collections.abc import Sequence

from msgspec.structs import replace

from turnkeeper.core.people import GROUP
from turnkeeper.features.cron.queries import SESSION, Plan, delete, exists, held, save
from turnkeeper.store import deletion
from turnkeeper.store.feature_rows import Documents, FeatureRows, Spawned
from turnkeeper.store.protocol import Db

_IS_OVER = """SELECT 1 FROM sessions WHERE name = $session
                AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = $job AND state <> 'done')
                AND NOT EXISTS (SELECT 1 FROM turns WHERE session = $session AND ended_at IS NULL)"""


class JobRows(FeatureRows):
    def documents(self) -> Documents:
        return {"jobs.plan": Plan}

    async def spawned_by(self, db: Db, session: str) -> list[Spawned]:
        jobs = await db.column("SELECT id FROM jobs WHERE creator = $session", session=session)
        jobs += await deletion.made_in(db, session, "cronjob", r'\{"id":"(\w+)"', action="create")
        spawned = []
        for job in dict.fromkeys(jobs):
            if await db.run(_IS_OVER, session=SESSION + job, job=job):
                spawned.append(Spawned(SESSION + job, None))
            elif await exists(db, job):
                kept = f"Its job {job} is still to run, and stays. To remove it: cron remove {job}"
                spawned.append(Spawned(SESSION + job, kept))
        return spawned

    async def forget_user(self, db: Db, user: str) -> list[str]:
        theirs = await _in_groups(db, user)
        for job in [*await db.column("SELECT id FROM jobs WHERE space = $user", user=user), *theirs]:
            await db.lock(SESSION + job)
            await delete(db, job)
        return [SESSION + job for job in theirs]

    async def hand_over(self, db: Db, session: str, space: str) -> list[str]:
        query = "SELECT id FROM jobs WHERE creator = $session AND space <> $space"
        for job in (jobs := await db.column(query, session=session, space=space)):
            await db.lock(SESSION + job)
            await db.run("UPDATE jobs SET space = $space WHERE id = $job", job=job, space=space)
        return [SESSION + job for job in jobs]

    async def leave_chat(self, db: Db, targets: Sequence[str], new_space: str, kept_in: str | None) -> None:
        """The job's answers were meant for whoever was in the chat, so its user has to say that it may go on."""
        query = "SELECT id FROM jobs WHERE space <> $space AND state = 'active' AND replace(plan, $name, '') <> plan"
        for target in targets:
            for job_id in await db.column(query, space=new_space, name=f'"{target}"'):
                if target in (job := await held(db, job_id)).plan.deliver:
                    job.state, job.paused_for = "paused", "Other people are now in the chat that it delivers to."
                    await save(db, job)
        await db.run("UPDATE jobs SET creator = $kept_in WHERE creator = $chat", chat=targets[0], kept_in=kept_in)

    async def merge_user(self, db: Db, old: str, new: str) -> None:
        await db.run("UPDATE jobs SET space = $new WHERE space = $old", old=old, new=new)
        for job_id in await _in_groups(db, old):
            job = await held(db, job_id)
            job.plan = replace(job.plan, options=replace(job.plan.options, user=new))
            await save(db, job)

    async def release(self, db: Db, session: str, reserved_for: str) -> bool:
        query = "DELETE FROM jobs WHERE id = $job AND state = 'done'"
        return reserved_for != "cron" or bool(await db.count_changed(query, job=session.removeprefix(SESSION)))

    async def finished_before(self, db: Db, instant: float, limit: int) -> list[str]:
        query = """SELECT name FROM jobs JOIN sessions ON name = $prefix || id
                   WHERE state = 'done' AND jobs.created_at < $instant AND updated_at < $instant
                     AND NOT EXISTS (SELECT 1 FROM turns WHERE session = name) LIMIT $limit"""
        return await db.column(query, instant=instant, prefix=SESSION, limit=limit)


async def _in_groups(db: Db, user: str) -> list[str]:
    """Returns the groups' jobs that run for this user."""
    rows = await db.run("SELECT id, plan FROM jobs WHERE substr(space, 1, 1) = $group", group=GROUP)
    return [job for job, plan in rows if db.vault.open(plan, Plan, masked=True).options.user == user]
