"""The leader's task that fires due jobs. It sleeps until the earliest firing, so waiting jobs cost no CPU."""

import contextlib
import sys

from turnkeeper.core.errors import InvalidInputError, NotFoundError
from turnkeeper.features.cron import firing, queries
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.runtime.wakeup import Wakeup
from turnkeeper.store.prefetch import Prefetched
from turnkeeper.store.protocol import Db
from turnkeeper.system.clock import Steps

_BATCH_SIZE = 50


class Scheduler:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._engine = gateway, gateway.engine
        self._wakeup = Wakeup(gateway.engine, queries.JobsChanged, origin="cron")
        self._steps = Steps(gateway.engine.clock)

    async def run(self) -> None:
        store, clock = self._engine.store, self._engine.clock
        self._steps.handled(self._steps.unhandled())  # the previous leader adjusted for earlier clock steps
        while True:
            self._wakeup.reset()
            if (step := self._steps.unhandled()) < 0:  # a step forward is usually real time, spent in a suspend
                await store.write(_set_back, step, clock.now())
            self._steps.handled(step)
            job_ids, next_due = await store.read(_find_work, clock.now())
            if job_ids and not self._gateway.leaving:
                skills = Prefetched(firing.skill_texts(self._engine))
                for job_id in job_ids:
                    with contextlib.suppress(NotFoundError):
                        job = await store.read(queries.one, job_id)
                        for skill in job.plan.skills:
                            skills.fetch(job.options, skill)
                await skills.write(store, self._process, job_ids, skills, clock.now())
            else:
                await self._wakeup.wait(None if self._gateway.leaving else next_due)

    async def _process(self, db: Db, job_ids: list[str], skills: firing.SkillTexts, now: float) -> None:
        for job_id in job_ids:
            with contextlib.suppress(NotFoundError):  # the job was removed after it was listed
                job = await queries.held(db, job_id)
                await firing.count_runs(db, job, self._engine, now)
                if job.state == "active" and job.next_run_at is not None and job.next_run_at <= now:
                    await firing.fire(db, job, self._engine, skills, now)
                await queries.save(db, job)


async def _set_back(db: Db, step: float, now: float) -> None:
    for job_id in await queries.due(db, float("inf"), sys.maxsize):
        with contextlib.suppress(NotFoundError, InvalidInputError):  # the job was removed, or its zone is unknown
            firing.set_back(job := await queries.held(db, job_id), step, now)
            await queries.save(db, job)


async def _find_work(db: Db, now: float) -> tuple[list[str], float | None]:
    """Return the ids of jobs that are due or have an ended run to count, and the time of the next firing."""
    job_ids = await queries.due(db, now, _BATCH_SIZE) or await queries.with_ended_runs(db, _BATCH_SIZE)
    return job_ids, await queries.next_due(db)
