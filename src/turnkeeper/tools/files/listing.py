"""The files that a search covers. ripgrep walks the folders; the file policy and `.gitignore` filter them."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from turnkeeper.sandbox.paths import Access, child, deepest, inside, parent, upward
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.files.gitignore import Ignores
from turnkeeper.tools.files.ripgrep import Ripgrep
from turnkeeper.tools.paths import Target
from turnkeeper.tools.protocol import ToolError

_LIST = ("--files", "--null", "--sort=path", "--hidden", "--no-ignore", "--no-messages")
_SKIPPED = [
    ".git",
    ".hg",
    ".svn",
    ".venv",
    "venv",
    "node_modules",
    "__pycache__",
    ".tox",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
]
_SYSTEM = dict.fromkeys(("/proc", "/sys", "/dev"), Access.HIDDEN)
_MOST_ALTERNATIVES = 1000
_MOST_NAMED = 3
_MOST_PRUNED = 500  # a command line has a limited length


class Scope(NamedTuple):
    """What git ignores below the root of a search."""

    ignores: Ignores | None = None
    pruned: tuple[str, ...] = ()  # ignored folders near the root, which need not be walked

    @staticmethod
    def of(root: Target) -> "Scope":
        """This blocks."""
        ignores, pruned = Ignores(root.path, root.policy), list[str]()
        for seen, (folder, inner, _) in enumerate(os.walk(root.path)):
            paths = {name: child(folder, name) for name in sorted(inner) if name not in _SKIPPED}
            paths = {name: path for name, path in paths.items() if root.policy.reading(path) > Access.HIDDEN}
            pruned += (ignored := [path for path in paths.values() if ignores.covering(path, is_folder=True)])
            inner[:] = [name for name, path in paths.items() if folder == root.path and path not in ignored]
            if seen > _MOST_PRUNED:
                break
        return Scope(ignores, tuple(pruned))


class Listing:
    """The files under `root` that match all of `globs`. The caller must kill what is added to `children`."""

    def __init__(self, root: Target, globs: list[str], scope: Scope, children: list[Ripgrep]) -> None:
        self._root, self._ignores, policy = root, scope.ignores, root.policy
        # The first few ignored files and folders that might have been wanted.
        self.ignored = dict.fromkeys(self._shown(f"{path}/") for path in scope.pruned[:_MOST_NAMED])
        rules = {  # the root itself has been allowed, so only the rules below it count
            path: access > Access.HIDDEN and not inside(path, policy.home.own)
            for path, access in (policy.read_rules | _SYSTEM).items()
            if path != root.path and inside(path, root.path)
        }
        self._is_open = {"/": True} | {path.casefold(): is_open for path, is_open in rules.items()}
        # Globs are matched against paths from here, so that the name of a folder further up cannot match.
        base = policy.workspace if inside(root.path, policy.workspace) else parent(root.path)
        # Pruning only saves time: `__iter__` enforces the rules.
        needed = {above for path, is_open in rules.items() if is_open for above in upward(path)}
        pruned = sorted(filter(str.isprintable, (rules.keys() - needed) | set(scope.pruned)), key=len)[:_MOST_PRUNED]
        escaped = (re.sub(r"[^\w/]", r"\\\g<0>", path.removeprefix(base.rstrip("/"))) for path in pruned)
        excluded = [f"--glob=!{glob}" for glob in (f"{{{','.join(_SKIPPED)}}}/", *escaped)]
        self._base, self._globs = (
            base.rstrip("/"),
            {_compiled(glob.removeprefix("!")): glob[:1] != "!" for glob in globs},
        )
        children.append(lister := Ripgrep([*_LIST, *excluded, root.path], base))
        self._paths = map(os.fsdecode, lister.records(b"\0"))

    def __iter__(self) -> Iterator[tuple[str, CheckedPath]]:
        """Each regular file's name as the model knows it, and its checked path. This blocks."""
        policy = self._root.policy
        for path in self._paths:
            name = path.removeprefix(self._base)
            is_wanted = all(bool(glob.match(name)) == must_match for glob, must_match in self._globs.items())
            if is_wanted and deepest(path.casefold(), self._is_open)[1] and not self._skips(path):
                with contextlib.suppress(ToolError), CheckedPath(path, path, policy.home) as place:
                    place.status()
                    yield self._shown(path), place

    def _skips(self, path: str) -> bool:
        ignored = self._ignores and self._ignores.covering(path)
        if ignored and len(self.ignored) < _MOST_NAMED:
            self.ignored[self._shown(ignored)] = None
        return bool(ignored)

    def _shown(self, path: str) -> str:
        policy = self._root.policy
        shown = path.replace(policy.tmp, "/tmp", 1) if self._root.in_tmp else path
        return shown.removeprefix(f"{policy.workspace.rstrip('/')}/")


def _compiled(glob: str) -> re.Pattern[str]:
    """Matches the end of a path. Unlike in ripgrep's globs, `*` spans folders if the glob has a slash."""
    choices = _alternatives(glob.removeprefix("./"))
    choices += [choice.replace("**/", "") for choice in choices if "**/" in choice]
    start = ".*/" if "/" in glob else r".*/(?=[^/]*\Z)"
    return re.compile(f"(?s:{start})(?:{'|'.join(map(fnmatch.translate, choices))})")


def _alternatives(glob: str) -> list[str]:
    """`*.{c,h}` is `*.c` and `*.h`."""
    if braces := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", glob):
        choices = [start + choice + braces[3] for start in _alternatives(braces[1]) for choice in braces[2].split(",")]
        return choices[:_MOST_ALTERNATIVES]
    return [glob]
