"""The `/v1/jobs` routes. Each handler's docstring and types go into the OpenAPI document."""

from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, UnsetType

from turnkeeper.config.settings.kinds import Dollars, Seconds
from turnkeeper.core.turns import Turn
from turnkeeper.features.cron.jobs import Job, Jobs, with_changes
from turnkeeper.features.cron.queries import JobState, Plan
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.gateway.http import inputs
from turnkeeper.gateway.http.inputs import KEY_HEADER, KEY_STATUSES, Input, Page, Paging, Whole
from turnkeeper.gateway.http.routes import Sent, route
from turnkeeper.store.filters import TurnFilter


class JobChanges(Input, frozen=True, kw_only=True):
    name: str | UnsetType = UNSET
    prompt: str | UnsetType = UNSET
    schedule: str | UnsetType = UNSET
    timezone: Annotated[str, Meta(description="An IANA name")] | UnsetType | None = UNSET
    deliver: tuple[str, ...] | UnsetType = UNSET
    agent: Annotated[str, Meta(description="The name of a profile")] | UnsetType | None = UNSET
    model: str | UnsetType | None = UNSET
    skills: tuple[str, ...] | UnsetType = UNSET
    max_steps: Whole | UnsetType | None = UNSET
    max_seconds: Seconds | UnsetType | None = UNSET
    max_cost_usd: Dollars | UnsetType | None = UNSET
    workspace: str | UnsetType | None = UNSET
    times: Annotated[Whole, Meta(description="Fire only this often")] | UnsetType | None = UNSET
    paused: bool | UnsetType = UNSET


class NewJob(JobChanges, frozen=True, kw_only=True):
    prompt: str = msgspec.field()
    schedule: str = msgspec.field()


class JobQuery(Paging, frozen=True):
    state: JobState | None = None


class JobRoutes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._jobs = gateway, Jobs(gateway.engine)

    @route("POST", "/v1/jobs", {201: "Saved"} | KEY_STATUSES, headers=KEY_HEADER)
    async def add_job(self, request: web.Request, body: NewJob) -> Sent[Job]:
        """Save a job. A wrong schedule, zone, profile, skill or target is refused."""
        changes = inputs.given_fields(body)
        paused_for = "It was saved as paused." if changes.pop("paused", False) else None
        plan = with_changes(Plan("", "", "", ""), changes)
        job, is_new = await self._jobs.add_once(plan, paused_for=paused_for, key=inputs.idempotency_key(request))
        return Sent(201 if is_new else 200, job)

    @route("GET", "/v1/jobs")
    async def list_jobs(self, query: JobQuery) -> Page[Job]:
        """List jobs, newest first."""
        found, rest = await self._jobs.listed(query.limit, inputs.numeric_cursor(query.after), query.state)
        return inputs.numbered_page(found, rest)

    @route("GET", "/v1/jobs/{job}")
    async def get_job(self, job: str) -> Job:
        """Fetch a job."""
        return await self._jobs.get(job)

    @route("PATCH", "/v1/jobs/{job}", {200: "Changed", 409: "It has had its last firing"})
    async def change_job(self, job: str, body: JobChanges) -> Job:
        """Change, pause or resume a job."""
        changes = inputs.given_fields(body)
        paused = changes.pop("paused", None)
        return await self._jobs.change(job, changes, paused=paused)

    @route("DELETE", "/v1/jobs/{job}", {204: "Removed"})
    async def remove_job(self, job: str) -> None:
        """Remove a job. Its runs stay."""
        await self._jobs.remove(job)

    @route("POST", "/v1/jobs/{job}/run", {202: "Accepted, and stored"}, headers=KEY_HEADER)
    async def run_job(self, request: web.Request, job: str) -> Turn:
        """Run a job now, apart from its schedule."""
        key = inputs.idempotency_key(request)
        if key and (first := await self._jobs.run_with_key(job, key)):
            return first  # a repeated request succeeds even during a shutdown, or after the job was removed
        self._gateway.check_open()
        return await self._jobs.run(job, key)

    @route("GET", "/v1/jobs/{job}/runs")
    async def list_runs(self, job: str, query: Paging) -> Page[Turn]:
        """List a job's turns, newest first."""
        wanted = TurnFilter((await self._jobs.get(job)).session, origin="cron")
        return await inputs.page_of_turns(self._gateway.service, wanted, query)
