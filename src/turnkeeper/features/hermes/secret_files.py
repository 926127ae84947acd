"""The files that the import leaves out, because an agent could read a secret in their copy."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from turnkeeper.config.files import ENV_FILE
from turnkeeper.features.skills.skill import FILE
from turnkeeper.features.skills.sources import is_a_private_hard_link, is_an_env_file, may_hold_secrets

# A hard link cannot be followed, so these are compared with each file that has one.
_HERMES_FILES = ("*", "memories/*", "mcp-tokens/*", "profiles/*/*", "profiles/*/memories/*", "profiles/*/mcp-tokens/*")


class _Skill(NamedTuple):
    manuals: list[Path]  # its SKILL.md, in any letter case
    folders: list[Path]  # where they really are, since dotfile managers link each file of a folder


def left_out(hermes: Path, kind: str, source: Path) -> list[Path]:
    """The paths of an item in Hermes' folder that may hold secrets. A link would become a copy."""
    return list(_Item(hermes, kind, source).secrets(source, (), None))


class _Item:
    def __init__(self, hermes: Path, kind: str, source: Path) -> None:
        self._kind, self._source = kind, source
        self._homes = [hermes, hermes.parent.parent] if hermes.parent.name == "profiles" else [hermes]
        self._guarded = [_real(home / name) for home in self._homes for name in ("", ENV_FILE, "auth.json")]
        own = [home / name for home in self._homes for name in ("skills", source.relative_to(hermes).parts[0])]
        # A script is what a link names, and has no folder of its own.
        self._folders = self._harmless(own if kind == "script" else [*own, source])

    def secrets(self, path: Path, above: tuple[Path, ...], skill: _Skill | None) -> Iterator[Path]:
        """This follows links to folders, as the copy does. One that leads to a folder above it would never end."""
        if not path.exists():
            return
        real = _real(path)
        is_secret = self._is_secret_in(skill, path, real) if skill else self._is_hermes_own(path, real)
        if is_secret or any(one.is_relative_to(real) for one in above):
            yield path
        elif path.is_dir():
            skill = skill or self._skill_in(path)
            for one in sorted(path.iterdir()):
                yield from self.secrets(one, (*above, real), skill)

    def _skill_in(self, folder: Path) -> _Skill | None:
        manuals = [one for one in folder.iterdir() if one.name.lower() == FILE.lower()]
        if manuals and self._kind in ("skill", "plugin"):
            return _Skill(manuals, self._harmless([_real(one).parent for one in manuals]))
        return None

    def _is_secret_in(self, skill: _Skill, path: Path, real: Path) -> bool:
        """Every user's agent can read a skill, even a plugin's, so nothing from elsewhere is copied into one."""
        if may_hold_secrets(Path(path.name, real.name)):
            return True
        is_from_elsewhere = not _is_in(real, self._folders + skill.folders) or is_a_private_hard_link(path)
        return path not in skill.manuals and (is_from_elsewhere or self._is_a_hard_link_to_a_secret(real))

    def _is_hermes_own(self, path: Path, real: Path) -> bool:
        touches_a_home = _is_in(real, self._guarded) or self._holds_a_secret(real)
        return (touches_a_home and not _is_in(real, self._folders)) or self._is_a_hard_link_to_a_secret(real)

    def _is_a_hard_link_to_a_secret(self, real: Path) -> bool:
        is_linked = real.is_file() and real.stat().st_nlink > 1
        return is_linked and self._secret_inodes.get(_inode(real)) not in (None, real)

    def _holds_a_secret(self, folder: Path) -> bool:
        return any(one.is_relative_to(folder) for one in self._guarded)

    def _harmless(self, folders: list[Path]) -> list[Path]:
        return [one for one in map(_real, folders) if not self._holds_a_secret(one)]

    @functools.cached_property
    def _secret_inodes(self) -> dict[tuple[int, int], Path]:
        others = (one for home in self._homes for pattern in _HERMES_FILES for one in home.glob(pattern))
        files = [one for one in others if not _is_in(_real(one), self._folders)]
        files += (one for one in self._source.rglob("*env*") if is_an_env_file(one.name))
        return {_inode(one): _real(one) for one in files if one.is_file()}


def _is_in(path: Path, folders: list[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _inode(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_dev, status.st_ino


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
