"""Translates a file policy into bubblewrap mounts. Each bind mount is slow, so as few as possible are used."""

import os
import stat
from collections.abc import Iterable
from typing import Literal

from turnkeeper.sandbox.listeners import socket_files
from turnkeeper.sandbox.paths import Access, deepest, entries, inside, parent, upward, version
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.user_folder import is_hidden

# "covered" is hidden under an empty folder or /dev/null. "own" is the sandbox's own /dev, /proc or /tmp.
Kind = Literal["writable", "read-only", "covered", "own"]
_OWN = ("/dev", "/proc", "/tmp")
_MOST_SHOWN = 1000  # entries of a folder to mount one by one; the cost is quadratic


class Mounts:
    """Paths in `guarded` are made read-only. Folders in `pinned` become mount points, which cannot be renamed."""

    def __init__(self, policy: FilePolicy, guarded: Iterable[str], pinned: Iterable[str]) -> None:
        self._policy = policy
        self._kinds: dict[str, Kind] = {"/": "read-only", **dict.fromkeys(_OWN, "own")}
        self._links = dict(policy.links)
        rules = {path: access for path, access in policy.rules.items() if path != policy.tmp}
        for folder in policy.layout.folders:
            self._cover_whole(folder, rules)
        for path, access in sorted(rules.items()):
            self._add(path, access)
        for path in sorted(filter(self.is_writable, pinned)):
            self._kinds.setdefault(path, "writable")
        for path in sorted(map(os.path.realpath, guarded)):
            self._guard(path)
        sockets = socket_files() - policy.listed.keys()  # a read-only mount does not stop a connection to one
        self._kinds |= {path: "covered" for path in sockets if self._is_visible(path)}
        fenced = (path for path, kind in self._kinds.items() if kind != "writable" and self.is_writable(parent(path)))
        self._inodes = {path: _inode(path) for path in fenced if path not in _OWN}

    def is_writable(self, path: str) -> bool:
        return deepest(path, self._kinds)[1] == "writable"

    def can_write(self, path: str) -> bool:
        """Like `is_writable`, for a running command: a mount is lost if its mount point is replaced or moved."""
        point, kind = deepest(path, self._kinds)
        return kind == "writable" or (point in self._inodes and _inode(point) != self._inodes[point])

    def _guard(self, path: str) -> None:
        if not self.is_writable(path) or self._policy.is_lifted(path) or not os.path.exists(path):
            return
        if not any(inside(one, path) for one in self._policy.lifted):
            self._kinds[path] = "read-only"
            return
        for entry in entries(path):  # programs replace a file by renaming, for which its folder has to be writable
            if not entry.is_symlink():
                self._guard(entry.path)

    def signature(self) -> object:
        """A value that is equal while the same mounts cover the same files. None if any mount is under /tmp."""
        if any(inside(parent(path), "/tmp") for path in self._kinds):
            return None
        return self._kinds, self._links, self._policy.tmp, [_inode(path) for path in (*self._kinds, self._policy.tmp)]

    def stubs(self) -> set[str]:
        """The empty mount points that bubblewrap will create in the session's /tmp."""
        points = (path for path in self._kinds if path != "/" and deepest(parent(path), self._kinds) == ("/tmp", "own"))
        in_tmp = (one for path in points for one in upward(path) if inside(parent(one), "/tmp"))
        made = {self._policy.tmp + one.removeprefix("/tmp") for one in in_tmp}
        return {path for path in made if not os.path.lexists(path)}

    def _is_visible(self, path: str) -> bool:
        return deepest(path, self._kinds)[1] in ("writable", "read-only")

    def _cover_whole(self, folder: str, rules: dict[str, Access]) -> None:
        """Hide the user's folder and mount its visible entries back, so that dotfiles made later are hidden too."""
        if folder in ("/", *_OWN) or self._policy.reading(folder) is not Access.READ or not os.path.isdir(folder):
            return
        found = entries(folder)
        shown = [entry for entry in found if not is_hidden(entry.name)]
        if len(shown) <= _MOST_SHOWN:
            rules[folder] = Access.HIDDEN
            rules |= {one.path: Access.READ for one in shown if one.path not in rules and not one.is_symlink()}
            self._links |= {one.path: os.path.realpath(one.path) for one in shown if one.is_symlink()}

    def _add(self, path: str, access: Access) -> None:
        kind: Kind = "writable" if access is Access.WRITE else "covered" if access <= Access.HIDDEN else "read-only"
        above, around = deepest(parent(path), self._kinds)
        if path != "/" and (kind == around or (kind, around) == ("covered", "own") or not os.path.exists(path)):
            return
        if around == "writable":  # make the parents mount points, so a rename cannot move `path` out of its mount
            self._kinds |= {one: "writable" for one in upward(parent(path)) if one != above and inside(one, above)}
        self._kinds[path] = kind

    def options(self, descriptors: list[int], proc: tuple[str, ...] = ("--proc", "/proc")) -> list[str]:
        """Return bubblewrap's mount options, and add to `descriptors` those that it must inherit. Raises OSError."""
        mounts = (proc if path == "/proc" else self._mount(path, descriptors) for path in sorted(self._kinds))
        options = [word for mount in mounts for word in mount]
        links = {path: to for path, to in self._links.items() if deepest(path, self._kinds)[1] == "covered"}
        for path, to in links.items():
            if path not in self._kinds and not any(one in links for one in upward(parent(path))):
                options += ["--symlink", to, path]
        # Otherwise a write to a folder that only leads to a mount would seem to succeed, and vanish.
        holders = {deepest(parent(path), self._kinds)[0] for path in (*self._kinds, *links)}
        return options + [word for one in holders if self._kinds[one] == "covered" for word in ("--remount-ro", one)]

    def _mount(self, path: str, descriptors: list[int]) -> list[str]:
        match self._kinds[path]:
            case "own" if path == "/tmp":
                return ["--bind", self._policy.tmp, path]
            case "own":
                return ["--dev", path]
            case "covered" if os.path.isdir(path):
                return ["--perms", "0555", "--tmpfs", path]
            case "covered":
                return ["--ro-bind", "/dev/null", path]
            case kind:
                option = "--bind" if kind == "writable" else "--ro-bind"
                if path == "/" or not self.is_writable(parent(path)):
                    return [option, path, path]
                # Mount by descriptor: another command could swap in a link, and make us mount a hidden path.
                descriptors.append(opened := os.open(path, os.O_PATH | os.O_NOFOLLOW))
                if os.readlink(f"/proc/self/fd/{opened}") != path or stat.S_ISLNK(os.fstat(opened).st_mode):
                    raise OSError(0, f"{path} changed while the sandbox was set up")
                return [f"{option}-fd", str(opened), path]


def _inode(path: str) -> int | None:
    return seen[0] if (seen := version(path)) else None
