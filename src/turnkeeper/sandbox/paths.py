"""Real paths, and tables in which the deepest entry decides. A real path is absolute, with its links resolved."""

import os
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import TypeVar

T = TypeVar("T")
CLOCK_TICK = 50_000_000  # nanoseconds, at most, of the coarse clock by which files are stamped


class Access(IntEnum):
    PRIVATE = 0  # Turnkeeper's own, which no approval opens
    HIDDEN = 1
    GUARDED = 2  # readable, and what it says is run outside the sandbox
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
    """`table` has an entry for the root."""
    return next((above, table[above]) for above in upward(path) if above in table)


def entries(folder: str) -> list[os.DirEntry[str]]:
    """Empty if it cannot be listed."""
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError:
        return []


def version(path: str) -> tuple[int, int, int] | None:
    """It changes whenever the file or the folder does, and no program can set it back. None if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
