"""`turnkeeper import`."""

import contextlib
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import astuple, replace

from turnkeeper.app.wiring import load_home
from turnkeeper.commandline import flags, output
from turnkeeper.commandline.opening import open_store
from turnkeeper.config.home import Home, process_environment
from turnkeeper.config.yaml import read_mapping
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.features.hermes import files, jobs, models, settings
from turnkeeper.features.hermes.move import Move
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.system.files import expanded

command = typer.Typer()
_HERMES_FILES = ("config.yaml", ".env", "SOUL.md", "memories", "skills", "hooks", "plugins", "cron")


@command.command()
async def hermes(
    folder: Annotated[Path | None, typer.Argument(help="Default: HERMES_HOME, or ~/.hermes.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would move, and change nothing.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Bring over Hermes Agent's settings, keys, hooks, plugins, skills, memories and jobs."""
    home = load_home()
    source = _source(folder, home)
    config = read_mapping(source / "config.yaml")
    with tempfile.TemporaryDirectory() as rehearsal:
        move = Move(source, home.path, Path(rehearsal), dry_run)
        variables = settings.move_variables(move)
        models.move_models(move, config)
        settings.move_channels(move, config, variables)
        settings.move_mcp_servers(move, config)
        settings.move_other_settings(move, config)
        files.move_files(move, config)
        if listed := jobs.listed_jobs(move):
            has_store = not dry_run or home.settings.store.url or (home.path / "state.db").exists()
            async with open_store() if has_store else contextlib.nullcontext() as store:
                await jobs.move_jobs(move, listed, store)
        mask = Scanner(move.imported.secrets).mask
    lines = [replace(line, why=mask(line.why)) for line in move.lines]
    if as_json:
        output.say_json(lines)
    else:
        output.say(output.table([("KIND", "NAME", "OUTCOME", "NOTE"), *map(astuple, lines)]))
        output.note("Nothing was changed." if dry_run else "Next: `turnkeeper doctor`, and `turnkeeper hooks list`.")


def _source(folder: Path | None, home: Home) -> Path:
    source = expanded(folder or process_environment().get("HERMES_HOME") or "~/.hermes").resolve()
    if not any((source / name).exists() for name in _HERMES_FILES):
        raise InvalidInputError(f"{source} is no home of Hermes Agent. Name the folder that holds its config.yaml.")
    if home.path.resolve().is_relative_to(source):
        raise InvalidInputError(f"Turnkeeper's home is in {source}, which is not to be changed. Set TURNKEEPER_HOME.")
    return source
