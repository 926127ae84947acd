"""Which parts of the Turnkeeper home tools may reach. The home holds the keys and the store."""

import contextlib
import hashlib
import os
import shutil
import time
from functools import cached_property
from pathlib import Path

from turnkeeper.config.users import Space
from turnkeeper.sandbox.paths import Access, entries, inside

FOLDER = "sandbox"  # everything in this folder can be deleted while no command runs
_OPEN_FOLDERS = ("workspace", "skills", "memories")
_PRIVATE_FILES = (".env", "config.toml", "secret.key", "state.db")
_TMP_KEPT_FOR = 7 * 86_400  # seconds since its session's last command


class GuardedHome:
    def __init__(self, path: Path) -> None:
        self.path = os.path.realpath(path)
        self.own = f"{self.path}/{FOLDER}"
        self.cache, self.git_settings, self._tmp = f"{self.own}/cache", f"{self.own}/git", f"{self.own}/tmp"
        self.permits, self.records = f"{self.own}/permits", f"{self.own}/watch"
        self.linked_credentials = f"{self.own}/linked-credentials"
        self._open_folders = tuple(f"{self.path}/{name}" for name in _OPEN_FOLDERS)

    @cached_property
    def _private_files(self) -> tuple[str, ...]:
        """The real paths of the private files, which people may link into a dotfiles folder or to another disk."""
        *others, store = (os.path.realpath(f"{self.path}/{name}") for name in _PRIVATE_FILES)
        return (*others, store, f"{store}-wal", f"{store}-shm")

    @cached_property
    def rules(self) -> dict[str, Access]:
        readable = dict.fromkeys((*self._open_folders, self.git_settings), Access.READ)
        private = dict.fromkeys((self.path, *self._private_files), Access.PRIVATE)
        return private | readable | {self.cache: Access.WRITE}

    @cached_property
    def private(self) -> frozenset[str]:
        """The private paths, in lower case."""
        return frozenset(path.casefold() for path in (self.path, *self._private_files))

    def is_private(self, path: str) -> bool:
        in_home = inside(path.casefold(), self.path.casefold())  # on macOS, another letter case names the same folder
        return (in_home and not any(inside(path, one) for one in self._open_folders)) or path in self._private_files

    def private_inodes(self) -> list[tuple[int, int]]:
        inodes = []
        for path in self._private_files:
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                inodes.append((status.st_dev, status.st_ino))
        return inodes

    def tmp_of(self, session: str) -> str:
        """The session's /tmp folder. Its name is short because a socket's whole path is limited to 107 bytes."""
        return f"{self._tmp}/{hashlib.sha256(session.encode(errors='replace')).hexdigest()[:16]}"

    def erase_tmp(self, sessions: list[str]) -> None:
        for session in sessions:
            _remove(self.tmp_of(session))

    def erase_space(self, space: Space) -> None:
        """Delete a user's memory, skills and workspace. Raises OSError if something is left."""
        _remove(folder := str(space.folder(Path(self.path))))
        if os.path.lexists(folder):
            shutil.rmtree(folder)

    def prune_tmp(self, in_use: frozenset[str]) -> None:
        for entry in entries(self._tmp):
            with contextlib.suppress(OSError):
                if entry.path not in in_use and entry.stat().st_ctime < time.time() - _TMP_KEPT_FOR:
                    _remove(entry.path)


def _remove(folder: str) -> None:
    """Delete a tree, making its folders writable first: Go and some installers leave read-only folders."""
    for _, folders, _, descriptor in os.fwalk(folder) if os.path.isdir(folder) else ():
        for name in folders:
            with contextlib.suppress(OSError, NotImplementedError, ValueError):  # chmod fails on a link
                os.chmod(name, 0o700, dir_fd=descriptor, follow_symlinks=False)
    shutil.rmtree(folder, ignore_errors=True)
