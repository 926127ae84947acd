"""The files that the import leaves out, because an agent could read a secret in their copy."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

from turnkeeper.config.files import ENV_FILE
from turnkeeper.features.skills.skill import FILE
from turnkeeper.features.skills.sources import is_a_private_hard_link, is_an_env_file

# Hard links cannot be followed, so these are compared with each file that has one.
_HERMES_FILES = ("*", "memories/*", "mcp-tokens/*", "profiles/*/*", "profiles/*/memories/*", "profiles/*/mcp-tokens/*")


def left_out(hermes: Path, kind: str, source: Path) -> list[Path]:
    """The paths of an item in Hermes' folder that may hold secrets. A link would become a copy."""
    return list(_Item(hermes, kind, source).found(source, (), is_in_a_skill=kind == "skill"))


class _Item:
    def __init__(self, hermes: Path, kind: str, source: Path) -> None:
        self._hermes, self._kind, self._source = hermes, kind, source
        self._secrets = [_real(hermes / name) for name in ("", ENV_FILE, "auth.json")]
        own = [hermes / "skills", hermes / source.relative_to(hermes).parts[0]]
        own += [source] * (kind != "script")  # A script is what a link names, and has no folder of its own.
        self._manuals = _manuals_in(source) if kind == "skill" else []
        own += (_real(one).parent for one in self._manuals)  # Dotfile managers link each file of a folder.
        self._folders = [one for one in map(_real, own) if not any(path.is_relative_to(one) for path in self._secrets)]

    def found(self, path: Path, above: tuple[Path, ...], *, is_in_a_skill: bool) -> Iterator[Path]:
        """This follows links to folders, as the copy does. One that leads to a folder above it would never end."""
        if not path.exists():
            return
        real = _real(path)
        if self._is_secret(path, real, is_in_a_skill=is_in_a_skill) or any(one.is_relative_to(real) for one in above):
            yield path
        elif path.is_dir():
            is_in_a_skill = is_in_a_skill or (self._kind == "plugin" and bool(_manuals_in(path)))
            for one in sorted(path.iterdir()):
                yield from self.found(one, (*above, real), is_in_a_skill=is_in_a_skill)

    def _is_secret(self, path: Path, real: Path, *, is_in_a_skill: bool) -> bool:
        """Every user's agent can read a skill, even a plugin's, so nothing from elsewhere is copied into one."""
        if is_in_a_skill and (is_an_env_file(path.name) or is_an_env_file(real.name)):
            return True
        if path in self._manuals:
            return False
        if is_in_a_skill and is_a_private_hard_link(path):
            return True
        if path.is_file() and path.stat().st_nlink > 1 and self._secret_inodes.get(_inode(path), real) != real:
            return True
        if self._is_own(real):
            return False
        return is_in_a_skill or any(real.is_relative_to(one) or one.is_relative_to(real) for one in self._secrets)

    def _is_own(self, real: Path) -> bool:
        return any(map(real.is_relative_to, self._folders))

    @functools.cached_property
    def _secret_inodes(self) -> dict[tuple[int, int], Path]:
        others = (one for pattern in _HERMES_FILES for one in self._hermes.glob(pattern))
        files = [one for one in others if not self._is_own(_real(one))]
        files += (one for one in self._source.rglob(".env*") if is_an_env_file(one.name))
        return {_inode(one): _real(one) for one in files if one.is_file()}


def _manuals_in(folder: Path) -> list[Path]:
    return [one for one in folder.glob("*") if one.name.lower() == FILE.lower()]


def _inode(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_dev, status.st_ino


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
