"""What tools may reach of the home, which holds the keys and the store."""

import contextlib
import os
import re
from functools import cached_property
from pathlib import Path

from turnkeeper.tools.protocol import ToolError

OPEN_FOLDERS = ("workspace", "skills", "memories")
_PRIVATE_FILES = (".env", "config.toml", "secret.key", "state.db")
# What a process keeps to itself: its environment and its memory.
_PROCESS_SECRETS = re.compile(r"/proc/.*/(environ|mem)|/proc/kcore")


def inside(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or under it. Both are absolute, with links resolved."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class GuardedHome:
    def __init__(self, path: Path) -> None:
        self.path = os.path.realpath(path)
        self.open_folders = tuple(f"{self.path}/{name}" for name in OPEN_FOLDERS)
        self._folded = self.path.casefold()  # on macOS, another letter case names the same folder

    @cached_property
    def private_files(self) -> tuple[str, ...]:
        """Where they really are: people link them to a folder of dotfiles, or to another disk."""
        *others, store = (os.path.realpath(f"{self.path}/{name}") for name in _PRIVATE_FILES)
        return (*others, store, f"{store}-wal", f"{store}-shm")

    def resolve(self, name: str, workspace: Path) -> str:
        """The real path that a model means by `name`, if a file tool may go there."""
        try:
            path = os.path.realpath(os.path.join(workspace, os.path.expanduser(name)))  # noqa: PTH111, PTH118 - speed
        except (ValueError, OSError, RecursionError):
            raise ToolError(f"{name[:200]!r} is not a usable path.") from None
        if _PROCESS_SECRETS.fullmatch(path):
            raise ToolError(f"{name} holds a process's secrets, so file tools cannot reach it.")
        in_home = inside(path.casefold(), self._folded) and not any(inside(path, f) for f in self.open_folders)
        if in_home or path in self.private_files:
            raise _refusal(name)
        return path

    def check_hard_links(self, name: str, status: os.stat_result) -> None:
        """Call this before opening: to close the store's file, by any name, would drop SQLite's locks on it."""
        if status.st_nlink > 1 and (status.st_dev, status.st_ino) in self.private_inodes():
            raise _refusal(name)

    def private_inodes(self) -> list[tuple[int, int]]:
        inodes = []
        for path in self.private_files:
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                inodes.append((status.st_dev, status.st_ino))
        return inodes


def _refusal(name: str) -> ToolError:
    return ToolError(f"{name} is in Turnkeeper's home, where file tools reach only workspace/, skills/ and memories/.")
