"""The stored jobs. Lock a job with `held` before changing it."""

import json
import sys
from collections.abc import Collection
from typing import Literal

from msgspec import Struct, field

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Exposure, JobAccount, TurnOptions
from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.messages import Record
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import one_line
from turnkeeper.store import restores
from turnkeeper.store.keys import KeyedTable
from turnkeeper.store.notifications import Notification
from turnkeeper.store.pages import page
from turnkeeper.store.protocol import Db, Row

SESSION = "cron:"
KEYS = KeyedTable("jobs", "id", "another job,")
JobState = Literal["active", "paused", "done"]

_CHANGING = ("state", "paused_for", "next_run_at", "fired", "skipped", "skipped_at", "failures", "counted", "watching")
_SELECT = f"SELECT n, plan, id, space, creator, created_at, {', '.join(_CHANGING)} FROM jobs"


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
    daily_cost_usd: float | None = None
    monthly_cost_usd: float | None = None
    script: str = ""  # a shell command that each run begins with
    hosts: tuple[str, ...] = ()  # what a run's commands may reach, besides the hosts in the settings
    context_from: tuple[str, ...] = ()  # the ids of the jobs whose latest answers a run is given
    tools: tuple[str, ...] | None = None  # narrows the tools that `options` give

    @property
    def uses_model(self) -> bool:
        """False if the script's output is itself the answer."""
        return bool(self.prompt.strip() or self.skills)

    @property
    def message(self) -> str:
        """The text of each run's turn."""
        return self.prompt if self.prompt.strip() else "Do what your skills say." if self.skills else self.script


class StoredJob(Struct):
    plan: Plan
    id: str
    space: str
    creator: str | None  # the chat that made it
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

    @property
    def options(self) -> TurnOptions:
        """The plan's options, for whoever has the job now."""
        return self.plan.options.in_space(self.space)

    @property
    def account(self) -> JobAccount:
        return JobAccount(self.id, self.plan.timezone, self.plan.daily_cost_usd, self.plan.monthly_cost_usd)


async def save(db: Db, job: StoredJob) -> None:
    columns = ("id", "space", "creator", "created_at", *_CHANGING)
    values = ", ".join(f"$job.{column}" for column in columns)
    changes = ", ".join(f"{column} = excluded.{column}" for column in ("plan", *_CHANGING))
    insert = f"INSERT INTO jobs (plan, {', '.join(columns)}) VALUES ($plan, {values})"
    await db.run(f"{insert} ON CONFLICT (id) DO UPDATE SET {changes}", plan=db.vault.seal(job.plan), job=job)
    db.notify(JobsChanged())


async def one(db: Db, job: str) -> StoredJob:
    try:
        for row in await db.run(f"{_SELECT} WHERE id = $job", job=job):
            return _job(db, row)
    except Exception as error:
        if db.condition.damage_in(error):
            db.condition.set_aside.add(SESSION + job)
        raise
    raise no_such_job(job)


async def exists(db: Db, job: str) -> bool:
    return bool(await db.run("SELECT 1 FROM jobs WHERE id = $job", job=job))


def no_such_job(job: str) -> NotFoundError:
    return NotFoundError(f"There is no job {one_line(job, 60)}. List the jobs to see their ids.")


async def held(db: Db, job: str) -> StoredJob:
    await db.lock(SESSION + job)
    return await one(db, job)


async def delete(db: Db, job: str) -> None:
    await db.run("DELETE FROM jobs WHERE id = $job", job=job)


async def listed(
    db: Db, limit: int, after: int | None = None, *, state: str | None = None, space: str | None = None
) -> tuple[list[StoredJob], int | None]:
    """Returns a page of jobs, newest first, and the cursor for the rest."""
    rows, rest = await page(db, _SELECT, limit, after, state=state, space=space)
    return [_job(db, row) for row in rows], rest


async def last_runs(db: Db, jobs: list[str]) -> dict[str, int]:
    """Returns the number of each job's latest run, if it has one. The expression keeps `origin` off its index."""
    query = f"""SELECT id, (SELECT n FROM turns WHERE session = '{SESSION}' || jobs.id AND origin || '' = 'cron'
                            ORDER BY n DESC LIMIT 1) AS run FROM jobs WHERE id {db.is_among_names}"""
    return {job: run for job, run in await db.run(query, names=json.dumps(jobs)) if run}


async def last_ended_runs(db: Db, job: str, most: int) -> list[int]:
    """Returns their numbers, newest first."""
    query = """SELECT n FROM turns WHERE session = $session AND origin || '' = 'cron' AND reason IS NOT NULL
               ORDER BY n DESC LIMIT $most"""
    return await db.column(query, session=SESSION + job, most=most)


async def has_open_run(db: Db, job: str) -> bool:
    query = "SELECT 1 FROM turns WHERE session = $session AND ended_at IS NULL LIMIT 1"
    return bool(await db.run(query, session=SESSION + job))


async def is_due_or_running(db: Db, job: str, space: str, due_by: float) -> bool:
    query = "SELECT state, next_run_at FROM jobs WHERE id = $job AND space = $space"
    for state, at in await db.run(query, job=job, space=space):
        return (state == "active" and at is not None and at <= due_by) or await has_open_run(db, job)
    return False


async def due(db: Db, now: float, limit: int) -> list[str]:
    query = f"SELECT id FROM jobs WHERE {await _may_fire(db)} AND next_run_at <= $now ORDER BY next_run_at"
    return [row.id for row in await _undamaged(db, query, limit, now=now)]


async def next_due(db: Db, without: Collection[str] = ()) -> float | None:
    where = f"{await _may_fire(db)} AND next_run_at IS NOT NULL"
    query = f"SELECT id, next_run_at FROM jobs WHERE {where} ORDER BY next_run_at"
    rows = await _undamaged(db, query, limit=1 + len(without))
    return next((row.next_run_at for row in rows if row.id not in without), None)


async def _may_fire(db: Db) -> str:
    return "state = 'active'" + (f" AND space = '{OWNER}'" if await restores.are_users_suspended(db) else "")


async def with_ended_runs(db: Db, limit: int) -> list[str]:
    """Returns the jobs with an ended run that `failures` does not count yet."""
    query = f"""SELECT id FROM jobs WHERE watching AND EXISTS (
        SELECT 1 FROM turns WHERE session = '{SESSION}' || jobs.id AND n > counted AND ended_at IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM turns ahead
                            WHERE ahead.session = turns.session AND ahead.n < turns.n AND ended_at IS NULL))"""
    return [row.id for row in await _undamaged(db, query, limit)]


async def _undamaged(db: Db, query: str, limit: int, **arguments: object) -> list[Row]:
    """Runs a query that selects `id`, and skips the jobs that are set aside as damaged."""
    set_aside = db.condition.set_aside
    rows = await db.run(f"{query} LIMIT $most", most=min(limit + len(set_aside), sys.maxsize), **arguments)
    return [row for row in rows if SESSION + row.id not in set_aside][:limit]


async def uncounted_turns(db: Db, job: StoredJob) -> list[tuple[int, str, Reason | None]]:
    """Returns each turn's number, origin and reason, oldest first."""
    query = "SELECT n, origin, reason FROM turns WHERE session = $job.session AND n > $job.counted ORDER BY n"
    return [(row.n, row.origin, row.reason and Reason(row.reason)) for row in await db.run(query, job=job)]


def _job(db: Db, row: Row) -> StoredJob:
    return row.into(StoredJob, plan=db.vault.open(row.plan, Plan), watching=bool(row.watching))
