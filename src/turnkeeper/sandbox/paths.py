"""Helpers for real paths (absolute, with links resolved), and for tables in which the deepest matching path wins."""

import os
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import TypeVar

T = TypeVar("T")
CLOCK_TICK = 50_000_000  # nanoseconds: the longest tick of the coarse clock that timestamps files


class Access(IntEnum):
    PRIVATE = 0  # Turnkeeper's own files, which no approval opens
    HIDDEN = 1
    GUARDED = 2  # readable, but programs outside the sandbox run its contents
    READ = 3
    WRITE = 4


def inside(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or under it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def child(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"


def upward(path: str) -> Iterator[str]:
    """`path`, and each folder above it."""
    while path != "/":
        yield path
        path = parent(path)
    yield "/"


def deepest(path: str, table: Mapping[str, T]) -> tuple[str, T]:
    """The entry of `table` for `path` or its nearest ancestor. `table` must have an entry for the root."""
    return next((above, table[above]) for above in upward(path) if above in table)


def entries(folder: str) -> list[os.DirEntry[str]]:
    """The entries of a folder, or an empty list if it cannot be listed."""
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError:
        return []


def version(path: str) -> tuple[int, int, int] | None:
    """A stamp that changes whenever the file or folder does, and that no program can reset. None if it is absent."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
