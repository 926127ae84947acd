"""The `turnkeeper board` commands. Each command's docstring is its help text."""

import typing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from turnkeeper.commandline import flags, output, wording
from turnkeeper.commandline.opening import open_service
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import one_line
from turnkeeper.features.board import queries
from turnkeeper.features.board.board import Board, Task

command = typer.Typer()
TaskId = Annotated[str, typer.Argument(help="The task's id.")]
StateOption = StrEnum("State", typing.get_args(queries.TaskState))  # type: ignore[misc]
_HEADER = ("TASK", "STATE", "ASSIGNEE", "RUNS", "TITLE")


@command.command()
async def add(
    title: Annotated[str, typer.Argument(help="What is to be done.")],
    body: Annotated[str, typer.Option(metavar="TEXT", help="The details.")] = "",
    parent: Annotated[list[str] | None, typer.Option(metavar="TASK", help="A task to wait for. Repeatable.")] = None,
    assignee: Annotated[str | None, typer.Option("--assignee", "--agent", metavar="NAME", help="A profile.")] = None,
    workspace: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a folder of its own.")] = None,
    deliver: flags.Targets = None,
    user: flags.User = None,
    as_json: flags.Json = False,
) -> None:
    """Put a task on the board. `turnkeeper serve` runs it."""
    options = TurnOptions(agent=assignee, workspace=str(workspace.absolute()) if workspace else None)
    async with open_service(user=user) as service:
        _say(await Board(service).add(queries.Card(title, body, options, tuple(deliver or ())), parent or ()), as_json)


@command.command("list")
async def list_tasks(
    state: Annotated[StateOption | None, typer.Option("--state", metavar="STATE", help="Such as blocked.")] = None,
    user: flags.User = None,
    limit: flags.Limit = None,
    as_json: flags.Json = False,
) -> None:
    """List tasks, newest first."""
    async with open_service(user=user) as service:
        found, _ = await Board(service).listed(state and state.value, flags.how_many(limit, as_json))
    flags.say_list(found, _HEADER, _row, as_json)


def _row(task: Task) -> tuple[object, ...]:
    repeats = f" ({task.repeats} times)" if task.repeats > 1 else ""
    return task.id, task.state, task.assignee or "-", len(task.runs), one_line(task.title, 60) + repeats


def _say(task: Task, as_json: bool) -> None:
    output.say_either(task, output.table([_HEADER, _row(task)]), as_json)


@command.command()
async def show(task: TaskId, as_json: flags.Json = False) -> None:
    """Show a task, with its runs and comments."""
    async with open_service() as service:
        _say(found := await Board(service).get(task), as_json)
    facts = {"waits for": ", ".join(found.parents), "workspace": found.workspace, "blocked": found.blocked_for}
    facts["failed turns"] = ", ".join(found.failed_turns)
    parts = [
        found.body,
        output.table([fact for fact in facts.items() if fact[1]]),
        output.table([(run.id, run.outcome or "-", wording.state(run)) for run in found.runs]),
        *(f"{one.author}, {wording.local_time(one.created_at)}: {one.text}" for one in found.comments),
        found.result,
    ]
    for part in () if as_json else filter(None, parts):
        output.say(f"\n{part}")


@command.command()
async def comment(task: TaskId, text: Annotated[str, typer.Argument()], as_json: flags.Json = False) -> None:
    """Add a comment, which the task's next run reads."""
    async with open_service() as service:
        commented, _ = await Board(service).comment(task, queries.author_of(OWNER), text)
        _say(commented, as_json)


@command.command()
async def unblock(task: TaskId, as_json: flags.Json = False) -> None:
    """Free a blocked or triage task."""
    async with open_service() as service:
        _say(await Board(service).unblock(task), as_json)


@command.command()
async def archive(task: TaskId, as_json: flags.Json = False) -> None:
    """Put a task away, and stop its run."""
    async with open_service() as service:
        _say(await Board(service).archive(task), as_json)
