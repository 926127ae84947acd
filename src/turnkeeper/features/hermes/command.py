"""`turnkeeper import`."""

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import astuple, replace

from turnkeeper.app.wiring import load_home
from turnkeeper.commandline import flags, output
from turnkeeper.config.home import Home, process_environment
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import one_line
from turnkeeper.features.hermes.move import Line, Move
from turnkeeper.features.hermes.steps import move_everything
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.system.files import expanded

command = typer.Typer()
_HERMES_FILES = (
    "config.yaml",
    ".env",
    "SOUL.md",
    "memories",
    "skills",
    "hooks",
    "plugins",
    "cron",
    "state.db",
    "kanban.db",
)
_MOST_ALIKE = 3  # lines that say the same, before they are joined into one


@command.command()
async def hermes(
    folder: Annotated[Path | None, typer.Argument(help="Default: HERMES_HOME, or ~/.hermes.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would move, and change nothing.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Bring over Hermes Agent's settings, keys, skills, memories, jobs, tasks and conversations."""
    home = load_home()
    source = _source(folder, home)
    with tempfile.TemporaryDirectory() as rehearsal:
        move = Move(source, home.path, Path(rehearsal), dry_run)
        await move_everything(move)
        mask = Scanner({*move.imported.secrets, *move.secrets}).mask
    lines = [
        replace(line, name=one_line(mask(line.name), 60), why=one_line(mask(line.why), 800)) for line in move.lines
    ]
    if as_json:
        output.say_json(lines)
    else:
        output.say(output.table([("KIND", "NAME", "OUTCOME", "NOTE"), *map(astuple, _joined(lines))]))
        if warnings := [line.name for line in lines if "WARNING" in line.why]:
            output.note(f"Some of Hermes' limits do not hold here. Read the warnings about: {', '.join(warnings)}.")
        output.note("Nothing was changed." if dry_run else "Next: `turnkeeper doctor`, and `turnkeeper hooks list`.")


def _joined(lines: list[Line]) -> list[Line]:
    """Group the lines by kind. Many that differ only in their names become one."""
    kinds = list(dict.fromkeys(line.kind for line in lines))
    alike = defaultdict[Line, list[str]](list)
    for line in sorted(lines, key=lambda line: kinds.index(line.kind)):
        alike[replace(line, name="")].append(line.name)
    joined = []
    for line, names in alike.items():
        if len(names) <= _MOST_ALIKE:
            joined += [replace(line, name=name) for name in names]
        else:
            shown = ", ".join(name.rpartition("/")[2] for name in names)
            joined.append(replace(line, name=f"({len(names)})", why=f"{line.why} ({shown})" if line.why else shown))
    return joined


def _source(folder: Path | None, home: Home) -> Path:
    source = expanded(folder or process_environment().get("HERMES_HOME") or "~/.hermes").resolve()
    if not any((source / name).exists() for name in _HERMES_FILES):
        raise InvalidInputError(f"{source} is no home of Hermes Agent. Name the folder that holds its config.yaml.")
    if home.path.resolve().is_relative_to(source):
        raise InvalidInputError(f"Turnkeeper's home is in {source}, which is not to be changed. Set TURNKEEPER_HOME.")
    return source
