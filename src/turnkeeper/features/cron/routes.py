"""The `/v1/jobs` routes. Each handler's docstring and types go into the OpenAPI document."""

from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, UnsetType

from turnkeeper.config.settings.kinds import Dollars, Seconds
from turnkeeper.core.turns import Turn
from turnkeeper.features.cron.jobs import Job, Jobs, with_changes
from turnkeeper.features.cron.queries import JobState, Plan
from turnkeeper.gateway.http import inputs
from turnkeeper.gateway.http.inputs import KEY_HEADER, KEY_STATUSES, Input, Page, Paging, User, UserPaging, Whole
from turnkeeper.gateway.http.routes import Routes, Sent, route
from turnkeeper.service.service import Service
from turnkeeper.store.filters import TurnFilter


class JobChanges(Input, frozen=True, kw_only=True):
    name: str | UnsetType = UNSET
    prompt: str | UnsetType = UNSET
    script: Annotated[str, Meta(description="A shell command that each run begins with")] | UnsetType | None = UNSET
    schedule: str | UnsetType = UNSET
    timezone: Annotated[str, Meta(description="An IANA name")] | UnsetType | None = UNSET
    deliver: tuple[str, ...] | UnsetType = UNSET
    agent: Annotated[str, Meta(description="The name of a profile")] | UnsetType | None = UNSET
    model: str | UnsetType | None = UNSET
    skills: tuple[str, ...] | UnsetType = UNSET
    tools: Annotated[tuple[str, ...], Meta(description="Only these of the profile's tools")] | UnsetType | None = UNSET
    hosts: Annotated[tuple[str, ...], Meta(description="What its runs may reach")] | UnsetType = UNSET
    context_from: Annotated[tuple[str, ...], Meta(description="Other jobs, by id or name")] | UnsetType = UNSET
    max_steps: Whole | UnsetType | None = UNSET
    max_seconds: Seconds | UnsetType | None = UNSET
    max_cost_usd: Dollars | UnsetType | None = UNSET
    daily_cost_usd: Annotated[Dollars, Meta(description="The budget of all its runs")] | UnsetType | None = UNSET
    monthly_cost_usd: Dollars | UnsetType | None = UNSET
    workspace: str | UnsetType | None = UNSET
    times: Annotated[Whole, Meta(description="Fire only this often")] | UnsetType | None = UNSET
    paused: bool | UnsetType = UNSET


class NewJob(JobChanges, frozen=True, kw_only=True):
    schedule: str = msgspec.field()
    user: User = None


class JobQuery(UserPaging, frozen=True):
    state: JobState | None = None


class JobRoutes(Routes):
    @route("POST", "/v1/jobs", {201: "Saved"} | KEY_STATUSES, headers=KEY_HEADER)
    async def add_job(self, service: Service, request: web.Request, body: NewJob) -> Sent[Job]:
        """Save a job. A wrong schedule, zone, profile, skill, tool, source or target is refused."""
        changes = _given(body)
        paused_for = "It was saved as paused." if changes.pop("paused", False) else None
        del changes["user"]
        plan = with_changes(Plan("", "", "", ""), changes)
        job, is_new = await Jobs(service.acting_for(body.user)).add_once(
            plan, paused_for=paused_for, key=inputs.idempotency_key(request)
        )
        return Sent(201 if is_new else 200, job)

    @route("GET", "/v1/jobs")
    async def list_jobs(self, service: Service, query: JobQuery) -> Page[Job]:
        """List jobs, newest first."""
        found, rest = await Jobs(service.acting_for(query.user)).listed(
            query.limit, inputs.numeric_cursor(query.after), query.state
        )
        return inputs.numbered_page(found, rest)

    @route("GET", "/v1/jobs/{job}")
    async def get_job(self, service: Service, job: str) -> Job:
        """Fetch a job."""
        return await Jobs(service).get(job)

    @route("PATCH", "/v1/jobs/{job}", {200: "Changed", 409: "It has had its last firing"})
    async def change_job(self, service: Service, job: str, body: JobChanges) -> Job:
        """Change, pause or resume a job."""
        changes = _given(body)
        paused = changes.pop("paused", None)
        return await Jobs(service).change(job, changes, paused=paused)

    @route("DELETE", "/v1/jobs/{job}", {204: "Removed"})
    async def remove_job(self, service: Service, job: str) -> None:
        """Remove a job. Its runs stay."""
        await Jobs(service).remove(job)

    @route("POST", "/v1/jobs/{job}/run", {202: "Accepted, and stored"}, headers=KEY_HEADER)
    async def run_job(self, service: Service, request: web.Request, job: str) -> Turn:
        """Run a job now, apart from its schedule."""
        key = inputs.idempotency_key(request)
        if key and (first := await Jobs(service).run_with_key(job, key)):
            return first  # a repeated request succeeds even during a shutdown, or after the job was removed
        self.gateway.check_open()
        return await Jobs(service).run(job, key)

    @route("GET", "/v1/jobs/{job}/runs")
    async def list_runs(self, service: Service, job: str, query: Paging) -> Page[Turn]:
        """List a job's turns, newest first."""
        wanted = TurnFilter((await Jobs(service).get(job)).session, origin="cron")
        return await inputs.page_of_turns(service, wanted, query)


def _given(body: JobChanges) -> dict[str, Any]:
    return inputs.given_fields(body) | ({"script": ""} if body.script is None else {})
