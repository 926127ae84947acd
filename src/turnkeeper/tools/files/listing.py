"""The files that a search covers. ripgrep walks the folders, and the file policy filters what it finds."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from turnkeeper.sandbox.paths import Access, deepest, inside, parent, upward
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.files.ripgrep import Ripgrep
from turnkeeper.tools.paths import Target
from turnkeeper.tools.protocol import ToolError

_LIST = ("--files", "--null", "--sort=path", "--hidden", "--no-ignore", "--no-messages")
_SKIPPED = "{.git,.hg,.svn,.venv,venv,node_modules,__pycache__,.tox,.mypy_cache,.pytest_cache,.ruff_cache}/"
_SYSTEM = dict.fromkeys(("/proc", "/sys", "/dev"), Access.HIDDEN)
_MOST_PRUNED = 500  # a command line has a limited length


class Listing:
    """The files under `root` that match all of `globs`. The caller must kill what is added to `children`."""

    def __init__(self, root: Target, globs: list[str], children: list[Ripgrep]) -> None:
        self._root, policy = root, root.policy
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
        pruned = sorted((path for path in rules.keys() - needed if path.isprintable()), key=len)[:_MOST_PRUNED]
        escaped = (re.sub(r"[^\w/]", r"\\\g<0>", path.removeprefix(base.rstrip("/"))) for path in pruned)
        excluded = [f"--glob=!{glob}" for glob in (_SKIPPED, *escaped)]
        # ripgrep applies no glob to a file that it is given by name.
        start = ["--max-depth=1", parent(root.path)] if globs and Path(root.path).is_file() else [root.path]
        # Several globs in one command would be alternatives, so each gets a command of its own.
        for glob in globs or ["*"]:
            children.append(Ripgrep([*_LIST, f"--glob={_at_any_depth(glob)}", *excluded, *start], base))
        self._listers = children[-(len(globs) or 1) :]

    def __iter__(self) -> Iterator[tuple[str, CheckedPath]]:
        """Each regular file's name as the model knows it, and its checked path. This blocks."""
        first, *others = (map(os.fsdecode, lister.records(b"\0")) for lister in self._listers)
        required, policy = [set(paths) for paths in others], self._root.policy
        for path in first:
            is_wanted = inside(path, self._root.path) and all(path in paths for paths in required)
            if is_wanted and deepest(path.casefold(), self._is_open)[1]:
                shown = path.replace(policy.tmp, "/tmp", 1) if self._root.in_tmp else path
                with contextlib.suppress(ToolError), CheckedPath(path, path, policy.home) as place:
                    place.status()
                    yield shown.removeprefix(f"{policy.workspace.rstrip('/')}/"), place


def _at_any_depth(glob: str) -> str:
    """A ripgrep glob that matches the end of a path. If `glob` has a slash, a `*` in it spans folders too."""
    glob = glob.removeprefix("./")
    return "**/" + (re.sub(r"(?<!\*)\*(?!\*)", "{*,*/**/*}", glob) if "/" in glob else glob)
