"""The leader's task that fires due jobs. It sleeps until the earliest firing, so waiting jobs cost no CPU."""

import contextlib
import sys
from typing import NamedTuple

from turnkeeper.core.errors import InvalidInputError, NotFoundError
from turnkeeper.features.cron import firing, queries, sources
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.runtime.wakeup import Wakeup
from turnkeeper.store.prefetch import Prefetched
from turnkeeper.store.protocol import Db
from turnkeeper.system.clock import Steps

_BATCH_SIZE = 50
_LONGEST_WAIT = 600  # seconds for which a due job waits for the runs of the jobs that it draws on


class Scheduler:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._engine = gateway, gateway.engine
        self._wakeup = Wakeup(gateway.engine, queries.JobsChanged, origin="cron")
        self._steps = Steps(gateway.engine.clock)
        self._waiting: dict[str, float] = {}  # since when each job has waited. A new leader only waits anew

    async def run(self) -> None:
        store, clock = self._engine.store, self._engine.clock
        self._steps.handled(self._steps.unhandled())  # the previous leader adjusted for earlier clock steps
        while True:
            self._wakeup.reset()
            if (step := self._steps.unhandled()) < 0:  # a step forward is usually real time, spent in a suspend
                await store.write(_set_back, step, clock.now())
                self._waiting = {}
            self._steps.handled(step)
            due, counted, self._waiting, next_due = await store.read(_find_work, self._waiting, clock.now())
            if (job_ids := due or counted) and not self._gateway.leaving:
                skills = Prefetched(firing.skill_texts(self._engine))
                for job_id in job_ids:
                    with contextlib.suppress(NotFoundError):
                        job = await store.read(queries.one, job_id)
                        for skill in job.plan.skills:
                            skills.fetch(job.options, skill)
                await skills.write(store, self._process, job_ids, skills, clock.now(), are_due=bool(due))
            else:
                await self._wakeup.wait(None if self._gateway.leaving else next_due)

    async def _process(
        self, db: Db, job_ids: list[str], skills: firing.SkillTexts, now: float, *, are_due: bool
    ) -> None:
        for job_id in job_ids:
            with contextlib.suppress(NotFoundError):  # the job was removed after it was listed
                job = await queries.held(db, job_id)
                await firing.count_runs(db, job, self._engine, now)
                if are_due and job.state == "active" and job.next_run_at is not None and job.next_run_at <= now:
                    await firing.fire(db, job, self._engine, skills, now)
                await queries.save(db, job)


async def _set_back(db: Db, step: float, now: float) -> None:
    for job_id in await queries.due(db, float("inf"), sys.maxsize):
        with contextlib.suppress(NotFoundError, InvalidInputError):  # the job was removed, or its zone is unknown
            firing.set_back(job := await queries.held(db, job_id), step, now)
            await queries.save(db, job)


class _Work(NamedTuple):
    due: list[str]
    with_ended_runs: list[str]  # that are still to be counted; looked for only if no job is due
    waiting: dict[str, float]  # due jobs whose sources are about to answer, with the time that each began to wait
    wake_at: float | None


async def _find_work(db: Db, waited: dict[str, float], now: float) -> _Work:
    due, waiting = [], {}
    for job_id in await queries.due(db, now, _BATCH_SIZE + len(waited)):
        since = waited.get(job_id, now)
        if now < since + _LONGEST_WAIT and await sources.is_any_unfinished(db, job_id, since):
            waiting[job_id] = since
        else:
            due.append(job_id)
    counted = [] if due else await queries.with_ended_runs(db, _BATCH_SIZE)
    times = [await queries.next_due(db, without=waiting), *(since + _LONGEST_WAIT for since in waiting.values())]
    return _Work(due, counted, waiting, min(filter(None, times), default=None))
