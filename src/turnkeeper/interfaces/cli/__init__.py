"""The `turnkeeper` command."""

import functools
import gc
import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from turnkeeper.app.feature import Command
from turnkeeper.app.wiring import features
from turnkeeper.commandline import exiting, output
from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.core.text import clean

_OWN_COMMANDS = {  # Each has a module of the same name in `commands`.
    "run": "Run one turn, and print its answer.",
    "chat": "Talk with the agent.",
    "serve": "Run the gateway: the HTTP API, channels, cron and the board.",
    "console": "Sign a browser in to the running gateway's console.",
    "demo": "Watch a turn survive a crash, with no key.",
    "setup": "Choose a model, and save its key.",
    "resume": "Go on with turns whose process is gone.",
    "turns": "List, show and stop turns.",
    "sessions": "List, show, export and delete sessions.",
    "approvals": "List and revoke what was approved for always.",
    "deliveries": "List and retry deliveries.",
    "batch": "Run a turn for each line of a file.",
    "doctor": "Check the settings, and the promise against the store.",
}


def all_commands() -> list[Command]:
    own = [Command(name, f"{__name__}.commands.{name}", summary) for name, summary in _OWN_COMMANDS.items()]
    return own + [command for feature in features() for command in feature.commands]


def main() -> None:
    gc.set_threshold(10_000)  # Collect less often: imports and turns make many objects, and little cyclic garbage.
    output.mend_streams()
    status = 1
    try:
        execute(sys.argv[1:])
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise
    finally:
        exiting.exit_in_time(status)
        gc.freeze()  # Otherwise the final garbage collection takes a tenth of a short run.


def execute(arguments: Sequence[str]) -> None:
    """Run a command line. This always ends by raising SystemExit."""
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback(invoke_without_command=True)(_root)
    for name, module, summary in all_commands():
        chosen = name in arguments[:1]  # No command pays for importing the libraries of another.
        command = importlib.import_module(module).command if chosen else _listed_only
        if isinstance(command, typer.Typer):
            for subcommand in command.registered_commands:
                subcommand.callback = subcommand.callback and _blocking(subcommand.callback)
            app.add_typer(command, name=name, help=summary, no_args_is_help=True)
        else:
            app.command(name, help=summary)(_blocking(command))
    try:
        app([clean(one) for one in arguments], prog_name="turnkeeper")
    except (TurnkeeperError, OSError) as error:
        output.note(str(error) if isinstance(error, TurnkeeperError) else f"Input or output failed: {error}.")
        sys.exit(2)


def _blocking(command: Callable[..., Any]) -> Callable[..., Any]:
    """Typer calls only plain functions, so a command that is a coroutine function gets an event loop here."""
    if not inspect.iscoroutinefunction(command):
        return command
    import asyncio

    return functools.wraps(command)(lambda **arguments: asyncio.run(command(**arguments)))


def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """A runtime for AI agents in which every accepted message gets exactly one recorded ending."""
    if version:
        from importlib import metadata

        output.say(f"turnkeeper {metadata.version('turnkeeper')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        output.say(context.get_help())


def _listed_only(context: typer.Context) -> None:
    context.fail("The command's name comes first.")
