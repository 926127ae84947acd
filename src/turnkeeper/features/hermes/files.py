"""Hermes' persona, memories, skills, hooks and plugins, which are copied as they are."""

import re
import shutil
import tempfile
from pathlib import Path

from turnkeeper.config.files import read_text
from turnkeeper.core.errors import ConfigError
from turnkeeper.features.hermes.move import Json, Move, as_list
from turnkeeper.features.plugins.modules import folders_in
from turnkeeper.features.plugins.plugins import declared_name, lack_of
from turnkeeper.features.skills.skills import described, skill_files

_HERMES_IMPORT = re.compile(
    rb"(?m)^\s*(?:from(?= +\S+ +import\b)|import)\s+"
    rb"(hermes\w*|run_agent|model_tools|(?:agent|gateway|tools|cron)\b[.\w]*)"
)
_LEFT_BEHIND = {
    "state.db": "Past conversations are not imported.",
    "kanban.db": "Tasks are not imported.",
    "auth.json": "Logins are not supported. Use an API key.",
    "profiles": "Import each one's folder into a home of its own, or write [agents.NAME] tables.",
}


def move_files(move: Move, config: Json) -> None:
    for name in ("SOUL.md", "memories/MEMORY.md", "memories/USER.md"):
        with move.attempt("memory", name):
            if (move.source / name).is_file():
                _copy(move, "memory", move.source / name)
    for file in map(Path, skill_files(str(move.source / "skills"))):
        with move.attempt("skill", file.parent.name):
            described(read_text(file), file)
            _copy(move, "skill", file.parent)
    for folder in folders_in(move.source / "hooks"):
        with move.attempt("hook", folder.name):
            _copy(move, "hook", folder, _needs_hermes(folder))
    _move_plugins(move, config)
    for name, why in _LEFT_BEHIND.items():
        if (move.source / name).exists():
            move.report("file", name, "not moved", why)


def _move_plugins(move: Move, config: Json) -> None:
    enabled: list[str] = []
    with move.attempt("plugin", "plugins.enabled"):
        enabled = list(map(str, as_list((config.get("plugins") or {}).get("enabled"))))
    for folder in folders_in(move.source / "plugins"):
        with move.attempt("plugin", folder.name):
            names = {folder.name, declared_name(folder)} & set(enabled)
            enabled = [name for name in enabled if name not in names]
            if not (folder / "__init__.py").is_file():
                raise ConfigError("It has no __init__.py.")
            obstacle = _needs_hermes(folder) or lack_of(folder, move.imported)
            note = "It is enabled." if names and not obstacle else f"It is not enabled. {obstacle}"
            if _copy(move, "plugin", folder, note) and names and not obstacle:
                move.set("plugin", ("plugins", "enabled"), [folder.name], extend=True)
    for name in enabled:
        move.report("plugin", name, "not moved", "It is built into Hermes, or installed as a package.")


def _needs_hermes(folder: Path) -> str:
    """Name an import of Hermes' own modules, if any. An enabled plugin that cannot load would stop every start."""
    for file in sorted(folder.rglob("*.py")):
        if found := _HERMES_IMPORT.search(file.read_bytes()):
            return f"{file.name} imports {found[1].decode()}, a part of Hermes that is not here."
    return ""


def _copy(move: Move, kind: str, source: Path, note: str = "") -> bool:
    """Copy atomically, so that an interrupted import can be run again. Returns False if the target exists."""
    place = source.relative_to(move.source)
    target, name = move.home / place, str(Path(*place.parts[1:] or place.parts))
    if target.exists() or target.is_symlink():
        move.report(kind, name, "kept ours", "It is there already.")
        return False
    if not move.dry_run:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".import-") as folder:
            draft = Path(folder, "draft")
            if source.is_dir():
                caches = shutil.ignore_patterns("__pycache__")
                shutil.copytree(source, draft, ignore=caches, ignore_dangling_symlinks=True)
            else:
                shutil.copy(source, draft)
            draft.rename(target)
    move.moved(kind, name, note)
    return True
