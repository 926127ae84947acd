"""The `cronjob` tool, with which the agent manages jobs for the person it is talking to."""

from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from turnkeeper.core.text import one_line
from turnkeeper.features.cron.queries import Plan
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.tools.arguments import define
from turnkeeper.tools.paging import room_in, whole_items
from turnkeeper.tools.protocol import UNATTENDED, Context, Output, Prepared, Tool

if TYPE_CHECKING:
    from turnkeeper.features.cron.jobs import Job, Jobs

_DESCRIPTION = "Keep jobs that run a prompt on a schedule, with no history, and deliver the reply to this chat."
_MOST_LISTED = 100
_SETTINGS = ("name", "schedule", "timezone", "deliver", "prompt")


class Cronjob(Struct, frozen=True):
    action: Literal["create", "list", "update", "pause", "resume", "run", "remove"]
    job_id: str = ""
    prompt: str = ""
    schedule: Annotated[str, Meta(description="30m (once), every 2h, every weekday at 9am, cron, or ISO time")] = ""
    name: str = ""
    deliver: Annotated[str, Meta(description="origin, local, or targets such as telegram:42")] = ""
    timezone: str = ""


def cronjob(engine: Engine) -> Tool:
    def prepare(call: Cronjob, context: Context) -> Prepared:
        return Prepared(run=lambda: _act(engine, call, context), show=lambda: _show(engine, call, context))

    tool = define("cronjob", _DESCRIPTION, Cronjob, prepare)
    return replace(tool, offered_to=lambda origin: origin not in UNATTENDED)  # a job must not create more jobs


async def _act(engine: Engine, call: Cronjob, context: Context) -> Output:
    jobs, deliver = _jobs(engine, context), _targets(call.deliver, context)
    match call.action:
        case "create":  # the job gets this turn's profile and tools, so it can do no more than its creator
            options = replace(context.options, instructions=None)
            plan = Plan(call.name, call.prompt, call.schedule, call.timezone, deliver, options)
            job = await jobs.add(replace(plan, exposure=context.handed_on(call.prompt)))
            notes = [] if engine.is_gateway else ["It fires only while `turnkeeper serve` runs."]
            notes += [] if deliver else ["It has no target, so its replies are only stored."]
            return Output(" ".join([msgspec.json.encode(_summary(job)).decode(), *notes]))
        case "list":
            found, _ = await jobs.listed(_MOST_LISTED)
            return Output(_listing([_summary(job) for job in found], context.output_cap))
        case "run":
            return Output(f"It is queued, as turn {(await jobs.run(call.job_id)).id}.")
        case "remove":
            await jobs.remove(call.job_id)
            return Output("Removed.")
        case "update" | "pause" | "resume":
            changes = _changes(call, context)
            if call.prompt:
                changes["exposure"] = context.handed_on(call.prompt)
            paused = {"pause": True, "resume": False}.get(call.action)
            return Output(
                msgspec.json.encode(_summary(await jobs.change(call.job_id, changes, paused=paused))).decode()
            )


def _summary(job: "Job") -> dict[str, object]:
    keys = ("id", "name", "prompt", "schedule", "timezone", "deliver", "state", "paused_for", "next_run_at")
    return {key: getattr(job, key) for key in keys} | {"last_ending": job.last_run and job.last_run.reason}


async def _show(engine: Engine, call: Cronjob, context: Context) -> str:
    """Describe the call for an approval request. An id alone would not tell a person which job is meant."""
    if call.action == "list":
        return "# List the jobs"
    if call.action == "create":
        return f"# Create a job\n{_lines(_changes(call, context) | {'deliver': _targets(call.deliver, context)})}"
    job = await _jobs(engine, context).get(call.job_id)
    shown = f"# {call.action.capitalize()} the job {job.id}\n{_lines({key: getattr(job, key) for key in _SETTINGS})}"
    changes = {} if call.action in ("run", "remove") else _changes(call, context)
    return f"{shown}\n# With these changes\n{_lines(changes)}" if changes else shown


def _lines(settings: dict[str, object]) -> str:
    return "\n".join(f"{key}: {msgspec.json.encode(value).decode()}" for key, value in settings.items())


def _listing(jobs: list[dict[str, object]], cap: int) -> str:
    if len(whole := msgspec.json.encode(jobs)) <= room_in(cap):
        return whole.decode()
    short = [msgspec.json.encode(job | {"prompt": one_line(str(job["prompt"]), 80)}).decode() for job in jobs]
    return whole_items(short, cap, "jobs", "\n")


def _jobs(engine: Engine, context: Context) -> "Jobs":
    from turnkeeper.features.cron.jobs import Jobs  # imported late, because every process loads this module

    return Jobs(Service(engine, Principal.of_call(context)))


def _changes(call: Cronjob, context: Context) -> dict[str, object]:
    changes: dict[str, object] = {key: text for key in _SETTINGS if (text := getattr(call, key))}
    return changes | ({"deliver": _targets(call.deliver, context)} if call.deliver else {})


def _targets(written: str, context: Context) -> tuple[str, ...]:
    meanings = {"origin": context.deliver, "local": ()}
    names = [name.strip() for name in (written or "origin").split(",")]
    return tuple(target for name in names for target in meanings.get(name, (name,)))
