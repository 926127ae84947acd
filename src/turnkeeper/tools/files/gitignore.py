"""Which files git would ignore.

ripgrep can tell that too, but it would open the ignore files itself, and follow one that is a link to a device or to a
file that the sandbox hides. It also cannot say what it has skipped.
"""

import contextlib
import fnmatch
import os
import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from turnkeeper.sandbox import git
from turnkeeper.sandbox.paths import Access, child, inside, parent, upward
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.files.git_index import tracked_names
from turnkeeper.tools.protocol import ToolError

_MOST_BYTES = 100_000  # of one ignore file
_MOST_INDEX_BYTES = 50_000_000  # about half a million files
_CLASSES = {"digit": "0-9", "alpha": "A-Za-z", "alnum": "A-Za-z0-9", "upper": "A-Z", "lower": "a-z", "space": " \t"}


class _Rule(NamedTuple):
    globs: tuple[str, ...]  # one for each part of a path
    ignores: bool
    only_folders: bool


class _IgnoreFile:
    def __init__(self, folder: str, text: str) -> None:
        self._folder = folder
        self._rules = [rule for line in reversed(re.split(r"\r?\n", text)) if (rule := _rule(line))]
        # Most names match no rule, which this finds out in one step.
        self._names = re.compile("|".join({fnmatch.translate(rule.globs[-1]) for rule in self._rules}))

    def ignores(self, path: str, *, is_folder: bool) -> bool | None:
        """What the last rule that matches says, if any does."""
        if not self._names.match(path.rpartition("/")[2]):
            return None
        names = path.removeprefix(self._folder).lstrip("/").split("/")
        rules = (rule for rule in self._rules if is_folder or not rule.only_folders)
        return next((rule.ignores for rule in rules if _matches(rule.globs, names)), None)


class Ignores:
    """The rules for a search of `root`. If `root` is itself ignored, it was named on purpose, and no rule applies.

    Files are read as they are needed, so all of this blocks.
    """

    def __init__(self, root: str, policy: FilePolicy) -> None:
        self._policy, workspace = policy, policy.workspace
        self._checkouts: dict[str, str | None] = {}  # by folder
        self._tracked: dict[str, list[str]] = {}  # by checkout
        self._start_at(_top(root, policy))
        if inside(root, workspace) and inside(workspace, self._top) and self._outermost(workspace):
            self._start_at(workspace)  # A repository may ignore the whole of a workspace that lies within it.
        is_named = root not in (self._top, workspace)
        self._is_off = not os.path.isdir(root) or (is_named and self._ignores_all_in(root))  # noqa: PTH112

    def covering(self, path: str, *, is_folder: bool = False) -> str | None:
        """The ignored file or folder that is or holds `path`. A folder ends in a slash.

        No rule applies to a file that git tracks, nor to a folder that holds one.
        """
        if self._is_off:
            return None
        ignored = self._outermost(path if is_folder else parent(path))
        if not (ignored or is_folder) and self._is_listed(path, is_folder=False):
            ignored = path
        return None if ignored and self._is_tracked(path) else ignored

    def _is_tracked(self, path: str) -> bool:
        if (folder := parent(path)) not in self._checkouts:
            self._checkouts[folder] = next(git.checkouts_above(folder), None)
        if (checkout := self._checkouts[folder]) is None:
            return False
        if checkout not in self._tracked:
            data = git.folder_of(checkout) if _may_read(child(checkout, ".git"), self._policy) else None
            self._tracked[checkout] = tracked_names(self._read(child(data, "index"), _MOST_INDEX_BYTES)) if data else []
        names, name = self._tracked[checkout], path.removeprefix(checkout).lstrip("/")
        return _first_from(names, name) == name or _first_from(names, f"{name}/").startswith(f"{name}/")

    def _start_at(self, top: str) -> None:
        self._top = top
        self._files: dict[str, tuple[_IgnoreFile, ...]] = {}
        self._ignored: dict[str, str | None] = {top: None}

    def _ignores_all_in(self, folder: str) -> bool:
        """Whether a rule such as `build/` or `build/*` covers it. No rule spells out the name that is tried."""
        verdicts = (self._is_listed(child(folder, "\0"), is_folder=is_folder) for is_folder in (True, False))
        return bool(self._outermost(folder)) or all(verdicts)

    def _outermost(self, folder: str) -> str | None:
        if folder not in self._ignored:
            below_the_top = [one for one in upward(folder) if len(one) > len(self._top)]
            for one in sorted(set(below_the_top) - self._ignored.keys(), key=len):
                above = self._ignored[parent(one)]
                self._ignored[one] = above or (f"{one}/" if self._is_listed(one, is_folder=True) else None)
        return self._ignored[folder]

    def _is_listed(self, path: str, *, is_folder: bool) -> bool:
        verdicts = (file.ignores(path, is_folder=is_folder) for file in self._files_for(parent(path)))
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _files_for(self, folder: str) -> tuple[_IgnoreFile, ...]:
        """The nearest first. Those of an outer repository end where an inner one begins."""
        if folder not in self._files:
            is_a_repository = os.path.lexists(child(folder, ".git"))
            names = (".gitignore", ".git/info/exclude") if is_a_repository else (".gitignore",)
            contents = (self._read(child(folder, name), _MOST_BYTES) for name in names)
            own = [_IgnoreFile(folder, os.fsdecode(data).removeprefix("\ufeff")) for data in contents if data]
            outer = () if is_a_repository or folder == self._top else self._files_for(parent(folder))
            self._files[folder] = (*own, *outer)
        return self._files[folder]

    def _read(self, path: str, most: int) -> bytes:
        if os.path.lexists(path) and _may_read(path, self._policy):
            with contextlib.suppress(ToolError), CheckedPath(path, path, self._policy.home) as place:
                place.status()
                with place.open() as file:
                    return file.read(most)
        return b""


def _first_from(names: list[str], start: str) -> str:
    at = bisect_left(names, start)
    return names[at] if at < len(names) else ""


def _may_read(path: str, policy: FilePolicy) -> bool:
    return policy.reading(path) > Access.HIDDEN and not (policy.is_confined and policy.keeps_secret(path))


def _top(root: str, policy: FilePolicy) -> str:
    """The folder from which rules count: the root of the repository, or without one, the workspace."""
    marks = {folder: child(folder, ".git") for folder in upward(root)}
    repositories = [folder for folder, mark in marks.items() if os.path.lexists(mark) and _may_read(mark, policy)]
    return max(repositories, key=len, default=policy.workspace if inside(root, policy.workspace) else root)


def _rule(line: str) -> _Rule | None:
    kept = line.rstrip(" ")
    pattern = line[: len(kept) + kept.endswith("\\")].removeprefix("!")
    if line.startswith("#") or not pattern.strip("/"):
        return None
    path = pattern.removesuffix("/")
    globs = [_glob(part) for part in path.removeprefix("/").split("/")]
    if "/" not in path:
        globs = ["**", "*" if globs == ["**"] else globs[0]]
    elif globs[-1] == "**":  # At the end it stands for at least one name.
        globs.append("*")
    return _Rule(tuple(globs), ignores=not line.startswith("!"), only_folders=pattern.endswith("/"))


def _glob(part: str) -> str:
    """A part of git's pattern, as fnmatch spells it."""
    part = re.sub(r"\[:(\w+):\]", lambda named: _CLASSES.get(named[1], ""), part)

    def spelled(found: re.Match[str]) -> str:
        return "[!" if found[1] is None else f"[{found[1]}]" if found[1] in "*?[" else found[1]

    return re.sub(r"\\(.)|\[\^", spelled, part)


def _matches(globs: Sequence[str], names: Sequence[str]) -> bool:
    if not fnmatch.fnmatchcase(names[-1], globs[-1]):
        return False
    reached = {0}  # how many names the globs so far can have used
    for glob in globs:
        if glob == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {used + 1 for used in reached if used < len(names) and fnmatch.fnmatchcase(names[used], glob)}
        if not reached:
            return False
    return len(names) in reached
