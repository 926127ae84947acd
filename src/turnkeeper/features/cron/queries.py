"""Jobs on a schedule. Whoever changes one has `held` it."""

import sys
from typing import Literal

import msgspec
from msgspec import Struct, field

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Exposure, TurnOptions
from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.messages import Record
from turnkeeper.core.text import one_line
from turnkeeper.store.notifications import Notification
from turnkeeper.store.pages import page
from turnkeeper.store.protocol import Db, Row

SESSION = "cron:"
JobState = Literal["active", "paused", "done"]

_CHANGING = ("state", "paused_for", "next_run_at", "fired", "skipped", "skipped_at", "failures", "counted", "watching")
_SELECT = f"SELECT n, plan, id, creator, created_at, {', '.join(_CHANGING)} FROM jobs"


class JobsChanged(Notification, frozen=True):
    pass


class Plan(Record, frozen=True):
    name: str
    prompt: str
    schedule: str
    timezone: str
    deliver: tuple[str, ...] = ()
    options: TurnOptions = field(default=TurnOptions(), name="choices")
    skills: tuple[str, ...] = ()
    times: int | None = None
    exposure: Exposure = Exposure()  # of the session that wrote its prompt


class StoredJob(Struct):
    plan: Plan
    id: str
    creator: str | None
    created_at: float
    state: JobState = "active"
    paused_for: str | None = None
    next_run_at: float | None = None
    fired: int = 0
    skipped: int = 0
    skipped_at: float | None = None
    failures: int = 0
    counted: int = 0
    watching: bool = False

    @property
    def session(self) -> str:
        return SESSION + self.id


async def save(db: Db, job: StoredJob) -> None:
    places = ", ".join(f"${place}" for place in range(5, 5 + len(_CHANGING)))
    changes = ", ".join(f"{column} = excluded.{column}" for column in ("plan", *_CHANGING))
    await db.run(
        f"""INSERT INTO jobs (plan, id, creator, created_at, {", ".join(_CHANGING)}) VALUES ($1, $2, $3, $4, {places})
            ON CONFLICT (id) DO UPDATE SET {changes}""",
        *(db.vault.seal(job.plan), *msgspec.structs.astuple(job)[1:]),
    )
    db.notify(JobsChanged())


async def one(db: Db, job: str, creator: str | None = None) -> StoredJob:
    """With a `creator`, another's job is not found."""
    try:
        for row in await db.run(f"{_SELECT} WHERE id = $1", job):
            if creator in (None, row[3]):
                return _job(db, row)
    except Exception as error:
        if db.condition.damage_in(error):
            db.condition.set_aside.add(SESSION + job)
        raise
    raise NotFoundError(f"There is no job {one_line(job, 60)}. List the jobs to see their ids.")


async def held(db: Db, job: str, creator: str | None = None) -> StoredJob:
    await db.lock(SESSION + job)
    return await one(db, job, creator)


async def delete(db: Db, job: str) -> None:
    await db.run("DELETE FROM jobs WHERE id = $1", job)


async def listed(
    db: Db, limit: int, after: int | None = None, *, state: str | None = None, creator: str | None = None
) -> tuple[list[StoredJob], int | None]:
    """Newest first, and the cursor for the rest."""
    rows, rest = await page(db, _SELECT, {"state =": state, "creator =": creator}, limit, after)
    return [_job(db, row) for row in rows], rest


async def due(db: Db, now: float, limit: int) -> list[str]:
    query = "SELECT id FROM jobs WHERE state = 'active' AND next_run_at <= $1 ORDER BY next_run_at LIMIT $2"
    return [job for (job,) in await _sound(db, query, now, limit=limit)]


async def next_due(db: Db) -> float | None:
    query = "SELECT id, next_run_at FROM jobs WHERE state = 'active' AND next_run_at IS NOT NULL ORDER BY 2 LIMIT $1"
    return next((float(at) for _, at in await _sound(db, query, limit=1)), None)


async def with_ended_runs(db: Db, limit: int) -> list[str]:
    """Those with a run that `failures` does not count yet."""
    rows = await _sound(
        db,
        f"""SELECT id FROM jobs WHERE watching AND EXISTS (
                SELECT 1 FROM turns WHERE session = '{SESSION}' || jobs.id AND n > counted AND ended_at IS NOT NULL
                    AND NOT EXISTS (SELECT 1 FROM turns ahead
                                    WHERE ahead.session = turns.session AND ahead.n < turns.n AND ended_at IS NULL))
            LIMIT $1""",
        limit=limit,
    )
    return [job for (job,) in rows]


async def _sound(db: Db, query: str, *values: object, limit: int) -> list[Row]:
    """The rows of jobs that are not set aside. The query selects the id first, and its last parameter is its limit."""
    set_aside = db.condition.set_aside
    rows = await db.run(query, *values, min(limit + len(set_aside), sys.maxsize))
    return [row for row in rows if SESSION + row[0] not in set_aside][:limit]


async def uncounted_turns(db: Db, job: StoredJob) -> list[tuple[int, str, Reason | None]]:
    """Oldest first: each one's number, origin and reason."""
    query = "SELECT n, origin, reason FROM turns WHERE session = $1 AND n > $2 ORDER BY n"
    return [(n, origin, why and Reason(why)) for n, origin, why in await db.run(query, job.session, job.counted)]


def _job(db: Db, row: Row) -> StoredJob:
    job = StoredJob(db.vault.open(row[1], Plan), *row[2:])
    job.watching = bool(job.watching)
    return job
