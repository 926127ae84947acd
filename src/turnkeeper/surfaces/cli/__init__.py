"""The `turnkeeper` command."""

import gc
import importlib
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.core.text import clean
from turnkeeper.surfaces.cli import leaving, output

# Name: (module in `commands`, help). The module's `command` is a function, or a `typer.Typer` for a group.
# Only the chosen one is imported, so no command pays for another's libraries.
COMMANDS = {
    "run": ("run", "Run one turn, and print its answer."),
    "chat": ("chat", "Talk with the agent."),
    "serve": ("serve", "Run the gateway: the HTTP API, channels, cron and the board."),
    "console": ("console", "Sign a browser in to the running gateway's console."),
    "demo": ("demo", "Watch a turn survive a crash, with no key."),
    "setup": ("setup", "Choose a model, and save its key."),
    "resume": ("resume", "Go on with turns whose process is gone."),
    "turns": ("turns", "List, show and stop turns."),
    "sessions": ("sessions", "List, show, export and delete sessions."),
    "approvals": ("approvals", "List and revoke what was approved for always."),
    "deliveries": ("deliveries", "List and retry deliveries."),
    "cron": ("cron", "Add, list, run and pause jobs on a schedule."),
    "board": ("board", "Add, list and unblock tasks."),
    "batch": ("batch", "Run a turn for each line of a file."),
    "hooks": ("hooks", "List hooks and plugins, and fire a sample event."),
    "import": ("imports", "Bring over what you have in Hermes Agent."),
    "store": ("store", "Copy the store into PostgreSQL."),
    "doctor": ("doctor", "Check the settings, and the promise against the store."),
    "backup": ("backup", "Write the home to an archive, while turns go on."),
}


def main() -> None:
    output.mend_streams()
    status = 1
    try:
        execute(sys.argv[1:])
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise
    finally:
        leaving.exit_in_time(status)
        gc.freeze()  # or the interpreter spends a tenth of a short run on collecting what is about to go anyway


def execute(arguments: Sequence[str]) -> None:
    """Ends by raising SystemExit."""
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback(invoke_without_command=True)(_root)
    for name, (module, summary) in COMMANDS.items():
        chosen = name in arguments[:1]
        command = importlib.import_module(f"{__name__}.commands.{module}").command if chosen else _listed_only
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, help=summary, no_args_is_help=True)
        else:
            app.command(name, help=summary)(command)
    try:
        app([clean(one) for one in arguments], prog_name="turnkeeper")
    except (TurnkeeperError, OSError) as error:
        output.tell(str(error) if isinstance(error, TurnkeeperError) else f"Input or output failed: {error}.")
        sys.exit(2)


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
