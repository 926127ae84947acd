"""Fires a job. One transaction admits the turn and advances the schedule, so each firing happens exactly once."""

import logging
import sys
from collections.abc import Callable

from msgspec.structs import replace

from turnkeeper.config import zones
from turnkeeper.core.endings import Status
from turnkeeper.core.entries import Script, TurnOptions, Zone
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import count
from turnkeeper.core.turns import instant
from turnkeeper.features.cron import queries, rights, schedules
from turnkeeper.features.cron.briefing import briefing
from turnkeeper.features.cron.queries import StoredJob
from turnkeeper.features.cron.settings import CRON
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store import budget_notices, outbox, quotations, restores
from turnkeeper.store.protocol import Db
from turnkeeper.store.submission import Submission

log = logging.getLogger(__name__)

SkillTexts = Callable[[TurnOptions, str], str]  # returns the instructions that preload a skill
SCHEDULER = Principal("cron")
_STEP_NOTICED_WITHIN = 35  # seconds; the scheduler never sleeps for longer than this
_CORRECTION = 3 * 3600  # seconds; a clock that steps back further was wrong, so its firings are planned again
_ROLE = (
    "This is a run of a scheduled job. Nobody can be asked. Your final reply is delivered as it is, so "
    "do not send it yourself. If there is nothing worth reporting, reply with exactly [SILENT]. "
    "If the job is to report only changes and you are given no last answer, report the present state."
)


def skill_texts(engine: Engine) -> SkillTexts:
    def text(options: TurnOptions, name: str) -> str:
        from turnkeeper.features.skills.loading import preloaded

        return preloaded(engine, options, name)

    return text


async def fire(db: Db, job: StoredJob, engine: Engine, skills: SkillTexts, now: float) -> None:
    """Start or skip a due job's run, and plan the next. The caller has locked the job and called `count_runs`."""
    assert job.next_run_at is not None
    try:
        next_run_at = next_run(job, now)
    except InvalidInputError as error:  # this machine does not know the job's time zone
        await _pause(db, job, engine, str(error), now)
        return
    # A firing is skipped while the previous run is open, or a budget is used up. A one-off job's only firing never is.
    if is_skipped := next_run_at is not None and (job.watching or await _is_over_budget(db, job, engine, now)):
        job.skipped, job.skipped_at = job.skipped + 1, now
    else:
        key = f"{job.id} {instant(job.next_run_at)}"
        await start_run(db, job, engine, skills, key, most=sys.maxsize, due_at=job.next_run_at)
        job.fired += 1
    if job.plan.times is not None:
        await _count_doubtful_firings(db, job, engine, now, is_skipped=is_skipped)
        next_run_at = next_run_at if job.fired < job.plan.times else None
    job.next_run_at, job.state = next_run_at, "done" if next_run_at is None else "active"


async def _is_over_budget(db: Db, job: StoredJob, engine: Engine, now: float) -> bool:
    """False until one run has ended with the budget's notice, so that the job's targets get that notice once."""
    budgets = engine.budgets.of_turn(replace(job.options, job=job.account)) if job.plan.uses_model else ()
    return await budget_notices.holds_back(db, job.id, budgets, now)


async def _count_doubtful_firings(db: Db, job: StoredJob, engine: Engine, now: float, *, is_skipped: bool) -> None:
    """Count the firings due between a backup and its restore against the job's `times`, since they may have run."""
    assert job.next_run_at is not None
    if (restored_at := await restores.restored_since(db, job.next_run_at)) is None:
        return
    left = max((job.plan.times or 0) - job.fired, 0)
    later = schedules.firings_between(_schedule(job), job.next_run_at, restored_at, left)
    if doubtful := min(is_skipped + later, left):
        job.fired += doubtful
        note = (
            f'The job "{job.plan.name}" was restored from a backup, and may have run {count(doubtful, "more time")} '
            f"since. That is counted, so it has fired {job.fired} of its {job.plan.times} times."
        )
        log.warning("%s", note)
        await outbox.add_note(db, engine.targets.as_of_now(job.plan.deliver), note, now, session=job.session)


def _schedule(job: StoredJob) -> schedules.Schedule:
    return schedules.parse(job.plan.schedule, zones.zone(job.plan.timezone))


def next_run(job: StoredJob, now: float) -> float | None:
    return schedules.next_firing(_schedule(job), job.next_run_at or now, now)


def set_back(job: StoredJob, step: float, now: float) -> None:
    """Adjust for a wall clock that stepped back: an interval keeps its length, and no time of day fires twice."""
    assert job.next_run_at is not None
    schedule = _schedule(job)
    if isinstance(schedule, schedules.Delay | schedules.Interval):
        if not 0 <= now - (job.next_run_at - schedule.seconds) < _STEP_NOTICED_WITHIN:  # saved before the step
            job.next_run_at = max(job.next_run_at + step, min(job.next_run_at, now))
    elif isinstance(schedule, schedules.Cron) and -step > _CORRECTION:
        job.next_run_at = schedules.first_firing(schedule, now) or job.next_run_at


async def start_run(
    db: Db, job: StoredJob, engine: Engine, skills: SkillTexts, key: str | None, most: int, due_at: float | None = None
) -> str:
    """Admit a run and return its turn's id. If the job's options are now invalid, the run fails and delivers why."""
    plan, service, zone = job.plan, Service(engine, SCHEDULER).within(db), _zone(job, engine)
    options = replace(job.options, job=job.account, tools=rights.tools_of_a_run(engine, job.options, plan.tools))
    deliver = engine.targets.as_of_now(plan.deliver)
    places = dict.fromkeys(engine.builder.places.get(target.partition(":")[0]) for target in deliver)
    instructions = [plan.options.instructions, _ROLE, *places, *(skills(job.options, name) for name in plan.skills)]
    is_queued = bool(plan.script) and await queries.has_open_run(db, job.id)
    submission = Submission(
        text=plan.message,
        session=job.session,
        options=replace(options, instructions="\n\n".join(filter(None, instructions))),
        deliver=deliver,
        title=f'The job "{plan.name}"',
        zone=zone,
        script=Script(plan.script, is_alone=not plan.uses_model, is_queued=is_queued) if plan.script else None,
        key=key,
        due_at=due_at,
        same_request=False,
        fresh=True,
        may_be_silent=True,
        on_gateway=True,
        max_queued=most,
    )
    earlier = await briefing(db, job, submission, service, zones.zone(zone.name))
    script = submission.script and replace(submission.script, has_backlog=earlier.has_backlog)
    submission = replace(submission, context=earlier.text, exposure=earlier.exposure, script=script)
    job.watching = True
    turn = (await service.admit(submission)).turn
    for quoted in earlier.quoted if job.options.group else ():  # Only in a group can it be another person's run.
        await quotations.add_to_context(db, turn, quoted)
    return turn


def _zone(job: StoredJob, engine: Engine) -> Zone:
    try:
        return zones.as_of(job.plan.timezone, engine.clock.now())
    except InvalidInputError:  # this machine does not know the job's time zone
        return engine.zone(job.options.user)


async def count_runs(db: Db, job: StoredJob, engine: Engine, now: float) -> None:
    """Bring `failures` up to date with the runs that have ended, and pause the job at the limit."""
    job.watching = False
    for n, origin, reason in await queries.uncounted_turns(db, job):
        if reason is None and origin == "cron":
            job.watching = True
            break
        job.counted = n
        if reason and origin == "cron" and reason.status is not Status.STOPPED:
            job.failures = job.failures + 1 if reason.status is Status.FAILED else 0
            if job.failures >= CRON.of(engine.home.settings).failure_limit and job.state == "active":
                why = f"It failed {count(job.failures, 'time')} in a row, last with {reason}."
                await _pause(db, job, engine, why, now)


async def _pause(db: Db, job: StoredJob, engine: Engine, why: str, now: float) -> None:
    job.state, job.paused_for = "paused", why
    log.warning("Job %s is paused. %s", job.id, why)
    note = f'The job "{job.plan.name}" is paused. {why} To go on: `turnkeeper cron resume {job.id}`'
    await outbox.add_note(db, engine.targets.as_of_now(job.plan.deliver), note, now, session=job.session)
