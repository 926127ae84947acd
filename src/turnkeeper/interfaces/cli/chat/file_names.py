"""The names of the files under a folder, without those that git ignores."""

import asyncio
import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from turnkeeper.system.threads import in_thread
from turnkeeper.tools.files.ripgrep import Ripgrep
from turnkeeper.tools.protocol import ToolError

_LIST = ("--files", "--null", "--hidden", "--no-require-git", "--no-messages", "--glob=!{.git,.hg,.svn}")
_MOST_FILES = 300_000
_LONGEST_SECONDS = 2


class Tree(NamedTuple):
    paths: list[str]  # relative to the folder
    is_whole: bool


async def tree_of(folder: Path) -> Tree:
    """In a huge folder, this has what was found within the limits."""
    paths: list[str] = []
    is_whole = False
    with contextlib.suppress(ToolError, TimeoutError):
        lister = Ripgrep(_LIST, str(folder))
        try:
            async with asyncio.timeout(_LONGEST_SECONDS):
                await in_thread(paths.extend, map(os.fsdecode, itertools.islice(lister.records(b"\0"), _MOST_FILES)))
            is_whole = len(paths) < _MOST_FILES
        finally:
            lister.kill()
    return Tree(paths[:], is_whole)


def entries(folder: Path, tree: Tree | None = None, prefix: str = "") -> list[str]:
    """A folder's own entries, with a slash after each folder. `prefix` is the folder's path in the tree.

    A folder that is ignored as a whole is listed in full, since somebody has asked for it by name.
    """
    if tree and tree.is_whole:
        parted = (path[len(prefix) :].partition("/") for path in tree.paths if path.startswith(prefix))
        if names := {name + slash for name, slash, _ in parted}:
            return sorted(names)
    try:
        with os.scandir(folder) as found:
            return sorted(one.name + "/" * one.is_dir() for one in itertools.islice(found, _MOST_FILES))
    except (OSError, ValueError):
        return []


def resembling(typed: str, paths: Sequence[str]) -> Iterable[str]:
    """The paths that hold the text, those whose name begins with it first. Failing that, its letters in order."""
    wanted = typed.casefold()
    if found := [path for path in paths if wanted in path.casefold()]:
        return sorted(
            found, key=lambda path: (not _name(path).startswith(wanted), wanted not in _name(path), len(path))
        )
    in_order = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, wanted)))
    return sorted((path for path in paths if in_order.match(path.casefold())), key=len)


def _name(path: str) -> str:
    return path.rpartition("/")[2].casefold()
