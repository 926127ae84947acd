"""The operations on jobs, shared by the REST routes, the command line and the `cronjob` tool."""

import math

from msgspec import Struct
from msgspec.structs import asdict, replace

from turnkeeper.config import zones
from turnkeeper.core.entries import Exposure, JobAccount
from turnkeeper.core.errors import ConflictError, InvalidInputError, NotAllowedError
from turnkeeper.core.people import OWNER, group_of
from turnkeeper.core.text import clean, one_line
from turnkeeper.core.turns import Delivery, Turn, instant
from turnkeeper.features.cron import firing, listing, queries, rights, schedules, sources
from turnkeeper.features.cron.queries import JobState, Plan, StoredJob
from turnkeeper.service.service import Service
from turnkeeper.store import keys
from turnkeeper.store.feature_rows import reserve
from turnkeeper.store.filters import TurnFilter
from turnkeeper.store.ids import new_id
from turnkeeper.store.prefetch import Prefetched
from turnkeeper.store.protocol import Db

_PAUSED_BY_HAND = "It was paused on request."
_ALL = 2**31
_RUNS_SEARCHED = 10  # how far back to look for the last delivery, since a silent run has none


class Job(Struct, frozen=True):
    id: str
    name: str
    prompt: str
    script: str | None
    schedule: str
    timezone: str
    deliver: tuple[str, ...]
    agent: str | None
    model: str | None
    skills: tuple[str, ...]
    tools: tuple[str, ...] | None  # None: all that its profile has
    hosts: tuple[str, ...]
    context_from: tuple[str, ...]
    max_steps: int | None
    max_seconds: float | None
    max_cost_usd: float | None
    daily_cost_usd: float | None
    monthly_cost_usd: float | None
    workspace: str | None
    times: int | None
    session: str
    user: str
    group: str | None
    state: JobState
    paused: bool
    paused_for: str | None
    next_run_at: str | None
    next_run_local: str | None  # the same instant in the job's time zone, for people
    failures: int
    skipped: int
    last_skipped_at: str | None
    last_run: Turn | None
    last_deliveries: tuple[Delivery, ...]
    created_at: str


class Jobs:
    """Each operation is one transaction, on the jobs that the service's principal reaches."""

    def __init__(self, service: Service, *, are_hosts_approved: bool = False) -> None:
        """`are_hosts_approved` says that a person who may widen the sandbox has approved the hosts of this request."""
        self._are_hosts_approved = are_hosts_approved
        self._service, self._engine, self._store = service, service.engine, service.engine.store
        self._is_an_admins_agent = service.principal.is_admin and service.principal.session is not None

    async def add(self, plan: Plan, *, paused_for: str | None = None) -> Job:
        job, _ = await self.add_once(plan, paused_for=paused_for, key=None)
        return job

    async def add_once(self, plan: Plan, *, paused_for: str | None, key: str | None) -> tuple[Job, bool]:
        """Return the job and whether it is new. A repeated request is not validated: its time may have passed."""
        now, who = self._engine.clock.now(), self._service.principal
        request_key = keys.of(key, user=who.user, scope="job", request=(plan, bool(paused_for)))
        checked = Prefetched(self.checked)

        async def save(db: Db) -> tuple[Job, bool]:
            if first := await keys.made(db, queries.KEYS, request_key):
                return await self._view(db, await self._one(db, first)), False
            await self._service.within(db).check_targets(plan.deliver)
            job = StoredJob(checked(plan, None), new_id("j", now), who.space, who.session if who.account else None, now)
            job.plan = replace(job.plan, context_from=await sources.resolved(db, job))
            job.next_run_at = first_run(job.plan, now)
            if paused_for:
                job.state, job.paused_for = "paused", paused_for
            await save_new(db, job)
            await keys.attach(db, queries.KEYS, job.id, request_key)
            return await self._view(db, job), True

        return await checked.write(self._store, save)

    async def get(self, job_id: str) -> Job:
        async def read(db: Db) -> Job:
            return await self._view(db, await self._one(db, job_id))

        return await self._store.read(read)

    async def listed(
        self, limit: int, after: int | None = None, state: str | None = None
    ) -> tuple[list[Job], int | None]:
        async def read(db: Db) -> tuple[list[Job], int | None]:
            found, rest = await queries.listed(db, limit, after, state=state, space=self._service.principal.scope)
            return await self._views(db, found), rest

        return await self._store.read(read)

    async def accounts(self) -> list[tuple[str, JobAccount]]:
        """Return each job's name and budgets, without the work of reading its runs."""
        found, _ = await self._store.read(queries.listed, _ALL, space=self._service.principal.scope)
        return [(self._engine.vault.scanner.mask(job.plan.name), job.account) for job in found]

    async def change(self, job_id: str, changes: dict[str, object], *, paused: bool | None = None) -> Job:
        """Edit, pause or resume a job. The keys of `changes` are fields of `Plan` or of `TurnOptions`."""
        now, checked, who = self._engine.clock.now(), Prefetched(self.checked), self._service.principal

        async def change(db: Db) -> Job:
            job = await self._held(db, job_id)
            await firing.count_runs(db, job, self._engine, now)
            before = job.plan
            saved = replace(before, options=job.options)
            wanted = with_changes(saved, changes)
            wanted = rights.with_tools_chosen_by(who, wanted) if "tools" in changes else wanted
            await self._service.within(db).check_targets(set(wanted.deliver) - set(before.deliver))
            is_anothers = bool(who.group) and saved.options.user != who.user
            is_directed = replace(wanted, name=saved.name) != saved or (is_anothers and paused is False)
            if is_directed and is_anothers:  # A group's job runs for whoever last directed it, and on their budget.
                wanted = with_changes(wanted, {"user": who.user})
            if changes or is_directed:
                job.plan = checked(wanted, saved)
                job.plan = replace(job.plan, context_from=await sources.resolved(db, job, before.context_from))
            if is_directed:
                await self._service.within(db).check_may_instruct(job.plan.options, job.plan.deliver)
            if _needs_rescheduling(job, before) or ("schedule" in changes and job.state == "done"):
                job.next_run_at = first_run(job.plan, now)
                job.fired = 0 if job.state == "done" or before.times != job.plan.times else job.fired
                job.state = "active" if job.state == "done" else job.state
            if paused:
                _pause(job)
            elif paused is not None:
                _resume(job, now)
            await queries.save(db, job)
            return await self._view(db, job)

        return await checked.write(self._store, change)

    async def run(self, job_id: str, key: str | None = None) -> Turn:
        """Run the job once now, without changing its schedule. The turn queues behind any open run."""
        skills, most = Prefetched(firing.skill_texts(self._engine)), self._engine.home.settings.server.max_queued

        async def run(db: Db) -> Turn:
            job, user = await self._held(db, job_id), self._service.principal.user
            if job.options.user != user and not self._engine.home.users.is_admin(user):
                raise NotAllowedError("That job runs on somebody else's budget, so only they or an admin can run it.")
            turn = await firing.start_run(db, job, self._engine, skills, key and self._run_key(job.id, key), most=most)
            await queries.save(db, job)
            return await self._service.within(db).turn(turn)

        return await skills.write(self._store, run)

    async def run_with_key(self, job_id: str, key: str) -> Turn | None:
        """Return the run that this idempotency key has already started, if there is one."""
        turn = await Service(self._engine, firing.SCHEDULER).turn_for_key(self._run_key(job_id, key))
        return await self._service.turn(turn) if turn else None

    async def remove(self, job_id: str) -> None:
        """Delete the job. Its past runs are kept, and an open run continues."""

        async def remove(db: Db) -> None:
            job = await self._held(db, job_id)
            await queries.delete(db, job.id)
            await reserve(db, job.session, job.space, None, self._engine.clock.now())

        await self._store.write(remove)

    def _run_key(self, job_id: str, key: str) -> str:
        user = self._service.principal.user
        return f"{job_id} asked {key}" if user == OWNER else f"asked by {user!r}: {job_id!r} {key}"

    async def _one(self, db: Db, job_id: str) -> StoredJob:
        if not self._service.reaches((job := await queries.one(db, await self._id(db, job_id))).space):
            raise queries.no_such_job(job_id)
        return job

    async def _held(self, db: Db, job_id: str) -> StoredJob:
        await db.lock(queries.SESSION + (job_id := await self._id(db, job_id)))
        return await self._one(db, job_id)

    async def _id(self, db: Db, id_or_name: str) -> str:
        """A name means one of the principal's own jobs, even for an admin."""
        if await queries.exists(db, id_or_name):
            return id_or_name
        own, _ = await queries.listed(db, _ALL, space=self._service.principal.space)
        return sources.id_by_name(id_or_name, own) or id_or_name

    def checked(self, plan: Plan, saved: Plan | None = None) -> Plan:
        """Validate and normalise a plan, so that a mistake is reported now and not when the job fires."""
        if not (plan.uses_model or plan.script.strip()):
            raise InvalidInputError("The prompt is empty. Say what the job is to do, or give it a script.")
        if plan.context_from and not plan.uses_model:
            raise InvalidInputError("context_from is given to the model, and a job with no prompt asks no model.")
        # An agent's own profile goes with its instructions, and not with a new name or time for a job.
        if not (saved and self._is_an_admins_agent) or rights.gives_new_instructions(plan, saved):
            plan = replace(plan, options=self._service.own_options(plan.options, saved.options if saved else None))
        zone = zones.zone(plan.timezone or self._engine.zone(plan.options.user).name)
        if saved is None or plan.schedule != saved.schedule:
            plan = replace(plan, schedule=schedules.settled(plan.schedule, zone, self._engine.clock.now()))
        self._engine.builder.check_for_later(plan.options)
        budgets = [limit for limit in (plan.daily_cost_usd, plan.monthly_cost_usd) if limit is not None]
        if not all(map(math.isfinite, budgets)):
            raise InvalidInputError("A job's budget is a number of dollars. For no budget, leave it out.")
        if budgets:
            self._engine.builder.check_prices(plan.options)
        for skill in plan.skills:
            from turnkeeper.features.skills.skills import Skills

            Skills(self._engine, self._engine.home.users.space(plan.options)).find(skill)
        plan = replace(plan, prompt=clean(plan.prompt), deliver=self._engine.targets.checked(plan.deliver))
        # A secret that is cut in two would no longer be masked.
        name = clean(plan.name).strip() or self._engine.vault.scanner.mask(plan.prompt.strip() or plan.script)
        name = one_line(name or plan.skills[0], 100 if plan.name else 40)
        return replace(self._with_checked_rights(plan, saved), name=name, timezone=zone.key)

    def _with_checked_rights(self, plan: Plan, saved: Plan | None) -> Plan:
        who, engine = self._service.principal, self._engine
        plan = replace(plan, hosts=rights.checked_hosts(plan.hosts), script=plan.script if plan.script.strip() else "")
        if plan.script and (saved is None or plan.script != saved.script):
            plan = replace(plan, script=rights.checked_script(engine, who, plan.script, plan.options))
        if plan.tools is not None and (saved is None or plan.tools != saved.tools):
            holders = [plan.options, *([who.given] if who.session else [])]
            plan = replace(plan, tools=rights.checked_tools(engine, plan.tools, *holders))
        if saved and self._is_an_admins_agent and plan.uses_model and rights.gives_new_instructions(plan, saved):
            rights.check_gains_no_tool(engine, who.given, plan)
        rights.check_may_direct(who, plan, saved, has_approval=self._are_hosts_approved)
        return plan

    async def _view(self, db: Db, job: StoredJob) -> Job:
        return (await self._views(db, [job]))[0]

    async def _views(self, db: Db, jobs: list[StoredJob]) -> list[Job]:
        service = Service(self._engine, firing.SCHEDULER).within(db)
        last_runs = await queries.last_runs(db, [job.id for job in jobs])
        turns, views = await service.by_number(list(last_runs.values())), []
        for job in jobs:
            runs = [turns[n]] if (n := last_runs.get(job.id, 0)) in turns else []
            if runs and job.plan.deliver and not runs[0].deliveries:
                runs = await service.turns(TurnFilter(job.session, origin="cron"), _RUNS_SEARCHED)
            views.append(self._shown(job, runs))
        return views

    def _shown(self, job: StoredJob, runs: list[Turn]) -> Job:
        plan, mask = job.plan, self._engine.vault.scanner.mask
        fields = asdict(plan.options) | asdict(plan) | asdict(job)
        fields |= {
            "name": mask(plan.name),
            "prompt": mask(plan.prompt),
            "script": mask(plan.script) or None,
            "tools": plan.options.tools if plan.tools is None else plan.tools,
            "next_run_local": listing.next_run(job),
            "session": job.session,
            "user": job.options.user,
            "group": group_of(job.space),
            "paused": job.state == "paused",
            "next_run_at": instant(job.next_run_at) if job.next_run_at and job.state == "active" else None,
            "last_skipped_at": job.skipped_at and instant(job.skipped_at),
            "last_run": runs[0] if runs else None,
            "last_deliveries": next((run.deliveries for run in runs if run.deliveries), ()),
            "created_at": instant(job.created_at),
        }
        return Job(**{name: fields[name] for name in Job.__struct_fields__})


async def save_new(db: Db, job: StoredJob) -> None:
    await reserve(db, job.session, job.space, "cron", job.created_at)
    await queries.save(db, job)


def with_changes(plan: Plan, changes: dict[str, object]) -> Plan:
    options = {key: value for key, value in changes.items() if key not in plan.__struct_fields__}
    fields = {key: value for key, value in changes.items() if key not in options}
    if fields.get("prompt", plan.prompt) != plan.prompt:
        fields.setdefault("exposure", Exposure())  # the old exposure described the old prompt's author
    return replace(plan, **fields, options=replace(plan.options, **options))


def first_run(plan: Plan, now: float) -> float:
    at = schedules.first_firing(schedules.parse(plan.schedule, zones.zone(plan.timezone)), now)
    if at is None:
        raise InvalidInputError(f'"{plan.schedule}" has passed, in {plan.timezone}. Give a later time, or "30m".')
    return at


def _needs_rescheduling(job: StoredJob, before: Plan) -> bool:
    """Whether an edit moves the next run. A new zone affects only clock times, and never revives a finished job."""
    if (before.schedule, before.times) != (job.plan.schedule, job.plan.times):
        return True
    if before.timezone == job.plan.timezone or job.state == "done":
        return False
    return isinstance(schedules.parse(before.schedule, zones.zone(job.plan.timezone)), schedules.Cron | schedules.Once)


def _pause(job: StoredJob) -> None:
    if job.state == "active":
        job.state, job.paused_for = "paused", _PAUSED_BY_HAND


def _resume(job: StoredJob, now: float) -> None:
    """Resume a paused job. Missed firings are dropped, except a one-off job's only firing."""
    if job.state == "done":
        raise ConflictError(f"Job {job.id} has had its last firing. Give it a new schedule, or run it.")
    if job.state == "paused" and job.next_run_at is not None:
        job.state, job.paused_for, job.failures = "active", None, 0
        if job.next_run_at <= now:
            job.next_run_at = firing.next_run(job, now) or job.next_run_at
