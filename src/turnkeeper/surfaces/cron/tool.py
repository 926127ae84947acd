"""`cronjob`: the agent keeps jobs for whoever it is talking with."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from turnkeeper.runtime.engine import Engine
from turnkeeper.store.jobs import Plan
from turnkeeper.tools.arguments import define
from turnkeeper.tools.protocol import UNATTENDED, Context, Output, Prepared, Tool

_DESCRIPTION = "Keep jobs that run a prompt on a schedule, with no history, and deliver the reply to this chat."
_MOST_LISTED = 100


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
        async def run() -> Output:
            return Output(await _act(engine, call, context))

        return Prepared(run)

    tool = define("cronjob", _DESCRIPTION, Cronjob, prepare)
    return replace(tool, offered_to=lambda origin: origin not in UNATTENDED)  # a job must not breed jobs


async def _act(engine: Engine, call: Cronjob, context: Context) -> str:
    from turnkeeper.surfaces.cron.jobs import Job, Jobs

    def brief(job: Job) -> dict[str, object]:
        keys = ("id", "name", "prompt", "schedule", "timezone", "deliver", "state", "paused_for", "next_run_at")
        return {key: getattr(job, key) for key in keys} | {"last_ending": job.last_run and job.last_run.reason}

    jobs, deliver = Jobs(engine, context.session if context.sender.user else None), _targets(call.deliver, context)
    match call.action:
        case "create":  # with this turn's profile and tools, so that a job can do no more than its maker
            choices = replace(context.choices, instructions=None)
            job = await jobs.add(Plan(call.name, call.prompt, call.schedule, call.timezone, deliver, choices))
            notes = [] if engine.hosting else ["It fires only while `turnkeeper serve` runs."]
            notes += [] if deliver else ["It has no target, so its replies are only stored."]
            return " ".join([msgspec.json.encode(brief(job)).decode(), *notes])
        case "list":
            return msgspec.json.encode([brief(job) for job in (await jobs.listed(_MOST_LISTED))[0]]).decode()
        case "run":
            return f"It is queued, as turn {(await jobs.run(call.job_id)).id}."
        case "remove":
            await jobs.remove(call.job_id)
            return "Removed."
        case "update" | "pause" | "resume":
            changes: dict[str, object] = {"deliver": deliver} if call.deliver else {}
            changes |= {key: text for key in ("prompt", "schedule", "name", "timezone") if (text := getattr(call, key))}
            paused = {"pause": True, "resume": False}.get(call.action)
            return msgspec.json.encode(brief(await jobs.change(call.job_id, changes, paused=paused))).decode()


def _targets(written: str, context: Context) -> tuple[str, ...]:
    meanings = {"origin": context.deliver, "local": ()}
    names = [name.strip() for name in (written or "origin").split(",")]
    return tuple(target for name in names for target in meanings.get(name, (name,)))
