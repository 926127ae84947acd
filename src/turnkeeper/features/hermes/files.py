"""Hermes' persona, memories, scripts, hooks and plugins, which are copied as they are."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from turnkeeper.core.errors import ConfigError
from turnkeeper.features.hermes.move import Loss, Move, as_list, listing
from turnkeeper.features.hermes.secret_files import left_out
from turnkeeper.features.plugins.modules import folders_in
from turnkeeper.features.plugins.plugins import declared_name, lack_of

_HERMES_IMPORT = re.compile(
    rb"(?m)^\s*(?:from(?= +\S+ +import\b)|import)\s+"
    rb"(hermes\w*|run_agent|model_tools|(?:agent|gateway|tools|cron)\b[.\w]*)"
)
_LEFT_OUT = "Its {} {} left out, since agents could read any secret in a copy. Keep secrets in the home's .env."
_LARGEST_TEXT = 1_000_000  # bytes, of a file that is searched for names


def move_files(move: Move) -> None:
    for name in ("SOUL.md", "memories/MEMORY.md", "memories/USER.md"):
        with move.attempt("memory", name):
            if (move.source / name).is_file():
                copy(move, "memory", move.source / name)
    for script in sorted(move.source.glob("scripts/*")):
        with move.attempt("script", script.name):
            if script.name != "__pycache__":
                copy(move, "script", script)
    for folder in folders_in(move.source / "hooks"):
        with move.attempt("hook", folder.name):
            obstacle = _needs_hermes(folder)
            copy(move, "hook", folder, obstacle, works=not obstacle)
            _note_variables(move, "hook", folder)
    _move_plugins(move)
    if any(move.source.glob("profiles/*")):
        advice = "Import each one's folder into a home of its own, or write [agents.NAME] tables."
        move.report("file", "profiles", "not moved", advice)


def texts_in(folder: Path) -> Iterator[tuple[Path, str]]:
    for file in sorted(folder.rglob("*")):
        if file.is_file() and file.stat().st_size <= _LARGEST_TEXT:
            yield file, file.read_text(errors="replace")


def _note_variables(move: Move, kind: str, folder: Path) -> None:
    for name in move.variables_in(*(text for _, text in texts_in(folder))):
        move.uses.setdefault(name, f"The {kind} {folder.name} reads it.")


def _move_plugins(move: Move) -> None:
    enabled: list[str] = []
    with move.attempt("plugin", "plugins.enabled"):
        enabled = list(map(str, as_list((move.config.get("plugins") or {}).get("enabled"))))
    for folder in folders_in(move.source / "plugins"):
        with move.attempt("plugin", folder.name):
            names = {folder.name, declared_name(folder)} & set(enabled)
            enabled = [name for name in enabled if name not in names]
            if not (folder / "__init__.py").is_file():
                raise ConfigError("It has no __init__.py.")
            secrets = left_out(move.source, "plugin", folder)
            obstacle = _needs_hermes(folder) or _lacks_code(secrets) or lack_of(folder, move.imported)
            note = obstacle or ("It is enabled." if names else "It is not enabled, as in Hermes.")
            if copy(move, "plugin", folder, note, works=not obstacle, without=secrets) and names and not obstacle:
                _note_variables(move, "plugin", folder)
                move.set("plugin", ("plugins", "enabled"), [folder.name], extend=True)
    for name in enabled:
        why = "Hermes enables it, but its code is not in Hermes' plugins/ folder, so there is nothing to import."
        move.report("plugin", name, "not moved", f"{why} Plugins that come with Hermes or as packages do not run here.")


def _needs_hermes(folder: Path) -> str:
    """Name an import of Hermes' own modules, if any. An enabled plugin that cannot load would stop every start."""
    for file in sorted(folder.rglob("*.py")):
        if found := _HERMES_IMPORT.search(file.read_bytes()):
            return f"{file.name} imports {found[1].decode()}, a part of Hermes that is not here."
    return ""


def _lacks_code(secrets: list[Path]) -> str:
    is_code = (one.suffix == ".py" or (one / "__init__.py").is_file() for one in secrets)
    return "Some of its code is a link that cannot be copied." if any(is_code) else ""


def copy(
    move: Move, kind: str, source: Path, note: str = "", *, works: bool = True, without: list[Path] | None = None
) -> bool:
    """Copy atomically, so that an interrupted import can be run again. Returns False if the target exists.

    `without` is the result of `left_out`, if the caller has it.
    """
    place = source.relative_to(move.source)
    target, name = move.home / place, str(Path(*place.parts[1:] or place.parts))
    if target.exists() or target.is_symlink():
        move.report(kind, name, "kept ours", "It is there already.")
        return False
    without = left_out(move.source, kind, source) if without is None else without
    if source in without:
        raise ConfigError("It is a link to files of Hermes' that may hold secrets, so it is left out.")
    if missed := [one.relative_to(source) for one in without if one.name != ".git"]:
        note = Loss(f"{note} {_LEFT_OUT.format(listing(missed), 'are' if missed[1:] else 'is')}".lstrip())
    if not move.dry_run:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".import-") as folder:
            draft = Path(folder, "draft")
            if source.is_dir():

                def ignored(folder: str, names: list[str]) -> list[str]:
                    paths = (Path(folder, name) for name in names)
                    return [
                        one.name for one in paths if one.name == "__pycache__" or one in without or not one.exists()
                    ]

                # `ignore_dangling_symlinks` would drop relative links too, since it resolves them from our own folder.
                shutil.copytree(source, draft, ignore=ignored)
            else:
                shutil.copy(source, draft)
            draft.rename(target)
    if works:
        move.moved(kind, name, note)
    else:
        move.report(
            kind, name, "not moved", f"{note} So it is not in effect. An unused copy goes in {place.parts[0]}/."
        )
    return True
