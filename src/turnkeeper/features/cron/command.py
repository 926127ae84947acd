"""The `turnkeeper cron` commands. Each command's docstring is its help text."""

import time
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import asdict, replace

from turnkeeper.app.wiring import load_home
from turnkeeper.commandline import flags, output, wording
from turnkeeper.commandline.opening import open_service
from turnkeeper.config import zones
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import instant
from turnkeeper.features.cron import schedules
from turnkeeper.features.cron.jobs import Job, Jobs
from turnkeeper.features.cron.queries import Plan
from turnkeeper.features.cron.settings import home_zone
from turnkeeper.store.filters import TurnFilter

command = typer.Typer()
JobId = Annotated[str, typer.Argument(help="The job's id or name.")]
Schedule = Annotated[str, typer.Argument(help='Such as "tomorrow at 7am", "every weekday at 9am" or a cron line.')]
Zone = Annotated[str, typer.Option(metavar="ZONE", help="An IANA name. Default: [cron] timezone, or this machine's.")]
_Names = list[str] | None
Script = Annotated[str | None, typer.Option(metavar="COMMAND", help="Runs first. With no prompt, no model is asked.")]
Hosts = Annotated[_Names, typer.Option("--host", metavar="HOST", help="A host that its runs may reach. Repeatable.")]
Skills = Annotated[_Names, typer.Option("--skill", metavar="NAME", help="A skill to load. Repeatable.")]
Tools = Annotated[_Names, typer.Option("--tool", "--tools", metavar="NAME", help="Only these tools. Repeatable.")]
Sources = Annotated[_Names, typer.Option(metavar="JOB", help="A job whose last answer a run gets. Repeatable.")]
_HEADER = ("JOB", "NAME", "SCHEDULE", "NEXT RUN", "LAST ENDING", "LAST DELIVERY")


@command.command()
async def add(
    schedule: Schedule,
    prompt: Annotated[str, typer.Argument(help="What each run is to do.")] = "",
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Default: the prompt's beginning.")] = "",
    timezone: Zone = "",
    deliver: flags.Targets = None,
    script: Script = None,
    hosts: Hosts = None,
    skills: Skills = None,
    tools: Tools = None,
    context_from: Sources = None,
    agent: flags.Agent = None,
    model: flags.Model = None,
    max_steps: flags.MaxSteps = None,
    max_seconds: Annotated[float | None, typer.Option(min=0.001, metavar="N", help="The time limit of a run.")] = None,
    max_cost_usd: Annotated[float | None, typer.Option(min=0, metavar="N", help="The spending cap of a run.")] = None,
    daily_cost_usd: Annotated[float | None, typer.Option(min=0, metavar="N", help="Its budget for a day.")] = None,
    monthly_cost_usd: Annotated[float | None, typer.Option(min=0, metavar="N", help="Its budget for a month.")] = None,
    workspace: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: the gateway's.")] = None,
    user: flags.User = None,
    as_json: flags.Json = False,
) -> None:
    """Save a job. It fires while `turnkeeper serve` runs."""
    folder = _absolute(workspace) if workspace else None
    options = TurnOptions(
        model, workspace=folder, max_steps=max_steps, max_seconds=max_seconds, max_cost_usd=max_cost_usd, agent=agent
    )
    async with open_service(user=user) as service:
        plan = Plan(name, prompt, schedule, timezone, tuple(deliver or ()), options, script=script or "")
        plan = replace(plan, **_lists(hosts=hosts, skills=skills, tools=tools, context_from=context_from))
        plan = replace(plan, daily_cost_usd=daily_cost_usd, monthly_cost_usd=monthly_cost_usd)
        _say(job := await Jobs(service).add(plan), as_json)
    if not (job.deliver or as_json):
        output.note(f"It has no --deliver, so it notifies nobody. To read its answer: turnkeeper cron show {job.id}")


@command.command()
async def edit(
    job: JobId,
    schedule: Annotated[str | None, typer.Option("--schedule", metavar="WHEN", help="As for add.")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="What each run is to do.")] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Its new name.")] = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="An IANA name.")] = None,
    deliver: flags.Targets = None,
    script: Script = None,
    hosts: Hosts = None,
    skills: Skills = None,
    tools: Tools = None,
    all_tools: Annotated[bool, typer.Option("--all-tools", help="Give it all of its profile's tools again.")] = False,
    context_from: Sources = None,
    agent: flags.Agent = None,
    model: flags.Model = None,
    workspace: Annotated[str | None, typer.Option(metavar="DIR", help="The folder that it works in.")] = None,
    as_json: flags.Json = False,
) -> None:
    """Change a job. A list replaces the old list, and "" clears a setting."""
    texts = {"schedule": schedule, "prompt": prompt, "name": name, "timezone": timezone, "script": script}
    changes = _lists(hosts=hosts, skills=skills, tools=tools, context_from=context_from, deliver=deliver)
    changes |= {key: text for key, text in texts.items() if text is not None}
    options = {"agent": agent, "model": model, "workspace": workspace and _absolute(workspace)}
    changes |= {key: text or None for key, text in options.items() if text is not None}
    if all_tools and tools:
        raise InvalidInputError("Give --tool or --all-tools, not both.")
    if not (changes := changes | ({"tools": None} if all_tools else {})):
        raise InvalidInputError("Say what to change, as with --schedule or --prompt.")
    async with open_service() as service:
        _say(await Jobs(service).change(job, changes), as_json)


def _absolute(folder: Path | str) -> str:
    """The gateway has another current folder."""
    return str(Path(folder).absolute())


def _lists(**given: list[str] | None) -> dict[str, Any]:
    """The lists that were given. Commas separate tools and hosts too, since neither has one in its name."""
    found = {}
    for key, values in given.items():
        if values is not None:
            names = ",".join(values).split(",") if key in ("tools", "hosts") else values
            found[key] = tuple(name.strip() for name in names if name.strip())
    return found


@command.command()
async def show(job: JobId, as_json: flags.Json = False) -> None:
    """Show a job's settings, and its last answer."""
    async with open_service() as service:
        found = await Jobs(service).get(job)
        if found.last_run and found.last_run.answer:
            answered = [found.last_run]
        else:
            answered = await service.turns(TurnFilter(found.session, reason=Reason.ANSWERED), 1)
    values = asdict(found) | {"last_run": found.last_run and f"{found.last_run.id}, {wording.state(found.last_run)}"}
    values |= {"tools": "none" if found.tools == () else found.tools, "last_deliveries": _deliveries(found)}
    texts = [f"\n{key.capitalize()}:\n{text}" for key in ("script", "prompt") if (text := values.pop(key))]
    texts += (f"\nLast answer, {run.ended_at}:\n{run.answer.text}" for run in answered if run.answer)
    rows = [(key, ", ".join(value) if isinstance(value, tuple) else value) for key, value in values.items() if value]
    output.say_either(found, "\n".join([output.table(rows), *texts]), as_json)


@command.command("list")
async def list_jobs(user: flags.User = None, limit: flags.Limit = None, as_json: flags.Json = False) -> None:
    """List jobs, with the next run, the last ending and the last delivery."""
    async with open_service(user=user) as service:
        found, _ = await Jobs(service).listed(flags.how_many(limit, as_json))
    flags.say_list(found, _HEADER, _row, as_json)
    for job in () if as_json else found:
        if job.paused_for:
            output.say(f"{job.id}: {job.paused_for}")


def _row(job: Job) -> tuple[str, ...]:
    ending = wording.state(job.last_run) if job.last_run else "-"
    ending += f" ({job.skipped} skipped)" if job.skipped else ""
    schedule, next_run = f"{one_line(job.schedule, 40)} ({job.timezone})", job.next_run_local or job.state
    return job.id, one_line(job.name, 30), schedule, next_run, ending, _deliveries(job) or "-"


def _deliveries(job: Job) -> str:
    return ", ".join(f"{one.target}: {one.status}" for one in job.last_deliveries)


def _say(job: Job, as_json: bool) -> None:
    output.say_either(job, output.table([_HEADER, _row(job)]), as_json)


@command.command("next")
def next_firings(
    schedule: Schedule,
    timezone: Zone = "",
    after: Annotated[str, typer.Option(metavar="ISO", help="Default: now.")] = "",
    count: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="How many.")] = 5,
    as_json: flags.Json = False,
) -> None:
    """Show when a schedule would fire."""
    zone = zones.zone(timezone or home_zone(load_home()))
    firings = list[float]()
    try:
        start = datetime.fromisoformat(after.upper()) if after else datetime.fromtimestamp(time.time(), zone)
        now = start.replace(tzinfo=start.tzinfo or zone).timestamp()
        at = schedules.first_firing(parsed := schedules.parse(schedules.settled(schedule, zone, now), zone), now)
        while at is not None and len(firings) < count:
            firings.append(at)
            at = schedules.next_firing(parsed, at, at)
        rows = [(instant(at), f"{datetime.fromtimestamp(at, zone):%a %Y-%m-%d %H:%M:%S %Z}") for at in firings]
    except (ValueError, OverflowError):
        raise InvalidInputError("Write --after as in 2027-03-01T09:00:00Z, and stay before the year 9999.") from None
    output.say_either([utc for utc, _ in rows], output.table(rows) or "Never.", as_json)


@command.command()
async def run(job: JobId, as_json: flags.Json = False) -> None:
    """Have the gateway run a job now."""
    async with open_service() as service:
        turn = await Jobs(service).run(job)
    output.say_either(turn, f"Turn {turn.id} is queued. The gateway runs it now, or when it starts.", as_json)


@command.command()
async def pause(job: JobId, as_json: flags.Json = False) -> None:
    """Keep a job from firing."""
    async with open_service() as service:
        _say(await Jobs(service).change(job, {}, paused=True), as_json)


@command.command()
async def resume(job: JobId, as_json: flags.Json = False) -> None:
    """Let a paused job fire again."""
    async with open_service() as service:
        _say(await Jobs(service).change(job, {}, paused=False), as_json)


@command.command()
async def remove(job: JobId) -> None:
    """Remove a job. Its runs stay."""
    async with open_service() as service:
        await Jobs(service).remove(job)
    output.say(f"Job {job} is removed.")
