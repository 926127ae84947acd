"""Firing the jobs that are due. It sleeps until the earliest, so the number of jobs costs nothing meanwhile."""

import contextlib
import sys

from turnkeeper.core.errors import InvalidInputError, NotFoundError
from turnkeeper.features.cron import firing, queries
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.runtime.wakeup import Wakeup
from turnkeeper.store.protocol import Db
from turnkeeper.system.clock import Steps

_AT_ONCE = 50


class Scheduler:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._engine = gateway, gateway.engine
        self._wakeup = Wakeup(gateway.engine, queries.JobsChanged, origin="cron")
        self._steps = Steps(gateway.engine.clock)

    async def run(self) -> None:
        store, clock = self._engine.store, self._engine.clock
        self._steps.handled(self._steps.unhandled())  # an earlier leader saw to it
        while True:
            self._wakeup.reset()
            if (step := self._steps.unhandled()) < 0:  # a step forward is most often time that did pass, in a suspend
                await store.write(_set_back, step, clock.now())
            self._steps.handled(step)
            wanted, next_due = await store.read(_look, clock.now())
            if wanted and not self._gateway.leaving:
                await store.write(self._attend, wanted, clock.now())
            else:
                await self._wakeup.wait(None if self._gateway.leaving else next_due)

    async def _attend(self, db: Db, wanted: list[str], now: float) -> None:
        for job_id in wanted:
            with contextlib.suppress(NotFoundError):  # removed meanwhile
                job = await queries.held(db, job_id)
                await firing.count_runs(db, job, self._engine, now)
                if job.state == "active" and job.next_run_at is not None and job.next_run_at <= now:
                    await firing.fire(db, job, self._engine, now)
                await queries.save(db, job)


async def _set_back(db: Db, step: float, now: float) -> None:
    for job_id in await queries.due(db, float("inf"), sys.maxsize):
        with contextlib.suppress(NotFoundError, InvalidInputError):  # removed meanwhile, or its zone is unknown here
            firing.set_back(job := await queries.held(db, job_id), step, now)
            await queries.save(db, job)


async def _look(db: Db, now: float) -> tuple[list[str], float | None]:
    wanted = await queries.due(db, now, _AT_ONCE) or await queries.with_ended_runs(db, _AT_ONCE)
    return wanted, await queries.next_due(db)
