"""Which parts of the Turnkeeper home tools may reach. The home holds the keys and the store."""

import contextlib
import filecmp
import hashlib
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from turnkeeper.config.home import BLOBS_FOLDER
from turnkeeper.config.users import GROUPS_FOLDER, INBOX, QUOTED, USERS_FOLDER, Space, senders_mark
from turnkeeper.core.people import OWNER
from turnkeeper.sandbox.paths import Access, child, entries, inside, parent

FOLDER = "sandbox"  # everything in this folder can be deleted while no command runs
_OPEN_FOLDERS = ("workspace", "skills", "memories")
_PRIVATE_FILES = (".env", "config.toml", "secret.key", "state.db")
_SHORT = 10  # hex digits for each part of a /tmp folder's name. A socket's whole path is limited to 107 bytes.
_TMP_KEPT_FOR = 7 * 86_400  # seconds since its session's last command
_ERASED_WITHIN = 5  # seconds, in which a deleted user's background commands end and stop making new files


class SpaceFolders(NamedTuple):
    """The real paths of one space's own folders."""

    folder: str
    cache: str
    git_settings: str
    name: str  # the space's

    @property
    def workspace(self) -> str:
        return f"{self.folder}/workspace"

    @property
    def kept(self) -> tuple[str, str]:
        """The folders that only the memory and skill tools change."""
        return f"{self.folder}/memories", f"{self.folder}/skills"


class GuardedHome:
    def __init__(self, path: Path) -> None:
        self.path, self._named = os.path.realpath(path), os.path.abspath(path)
        self.own = f"{self.path}/{FOLDER}"
        self.cache, self.git_settings, self.tmp = f"{self.own}/cache", f"{self.own}/git", f"{self.own}/tmp"
        self.permits, self.records = f"{self.own}/permits", f"{self.own}/watch"
        self.scripts = f"{self.path}/scripts"  # of the owner's jobs
        self.browsers = f"{self.own}/browsers"
        self.linked_credentials = f"{self.own}/linked-credentials"
        self._open_folders = tuple(f"{self.path}/{name}" for name in _OPEN_FOLDERS)
        self._other_skills: tuple[str, ...] = ()
        self._in_other_skills: tuple[str, ...] = ()  # their private files

    def open_skills(self, files: Iterable[Path]) -> None:
        """Let all commands read the folders of these skills, which are outside `skills/`. Call it before any runs."""
        folders = {parent(os.path.realpath(file)) for file in files}
        safe = (one for one in folders if not any(inside(path, one) for path in (*self._private_paths, *self._spaces)))
        self._other_skills = tuple(sorted(safe))
        # A plugin whose SKILL.md is at its root would otherwise show its variables, and a token in its remote's URL.
        found = (
            path for one in self._other_skills for name in (".git", ".env*", "*.env") for path in Path(one).glob(name)
        )
        self._in_other_skills = tuple(sorted({str(path) for path in found if not path.is_symlink()}))

    @cached_property
    def _private_files(self) -> tuple[str, ...]:
        """The real paths of the private files, which people may link into a dotfiles folder or to another disk."""
        *others, store = (os.path.realpath(f"{self.path}/{name}") for name in _PRIVATE_FILES)
        return (*others, store, f"{store}-wal", f"{store}-shm")

    @cached_property
    def rules(self) -> dict[str, Access]:
        hidden_skills = (one for one in self._other_skills if inside(one, self.path) or "/." in one)
        readable = dict.fromkeys((*self._open_folders, *hidden_skills, self.git_settings), Access.READ)
        return (
            dict.fromkeys((*self._private_paths, *self._in_other_skills), Access.PRIVATE)
            | readable
            | {self.cache: Access.WRITE}
        )

    @cached_property
    def rules_for_members(self) -> dict[str, Access]:
        """An admin can open the owner's workspace to a member's command, but not the owner's memories."""
        workspace, skills, memories = map(os.path.realpath, self._open_folders)
        private = dict.fromkeys((*self._private_paths, *self._in_other_skills, memories), Access.PRIVATE)
        return dict.fromkeys((skills, *self._other_skills), Access.READ) | {workspace: Access.HIDDEN} | private

    @cached_property
    def links(self) -> dict[str, str]:
        """The links by which the paths of skills, as the model is given them, lead to their real places."""
        named = (f"{self._named}/{name}" for name in ("skills", USERS_FOLDER, GROUPS_FOLDER))
        return {path: real for path in named if (real := os.path.realpath(path)) != path}

    @cached_property
    def _spaces(self) -> tuple[str, ...]:
        return tuple(os.path.realpath(f"{self.path}/{name}") for name in (USERS_FOLDER, GROUPS_FOLDER))

    @cached_property
    def _blobs(self) -> str:
        """People may link this folder to a larger disk."""
        return os.path.realpath(f"{self.path}/{BLOBS_FOLDER}")

    @cached_property
    def _private_paths(self) -> tuple[str, ...]:
        folders = (*self._spaces, self._blobs)
        return (self.path, *self._private_files, *(one for one in folders if not inside(one, self.path)))

    def folders_of(self, space: Space) -> SpaceFolders:
        folder = self.path if space.name == OWNER else os.path.realpath(space.folder(Path(self.path)))
        if not space.is_confined:
            return SpaceFolders(folder, self.cache, self.git_settings, space.name)
        scratch = space.folder(Path(self.own))
        return SpaceFolders(folder, f"{scratch}/cache", f"{scratch}/git", space.name)

    def space_holding(self, path: str) -> str | None:
        """The folder of the user or group that holds a real path. None for a path of the owner's."""
        above = next((one for one in self._spaces if inside(path, one)), None)
        return above and child(above, path[len(above) + 1 :].partition("/")[0])

    @cached_property
    def private(self) -> frozenset[str]:
        """The private paths, in lower case."""
        return frozenset(path.casefold() for path in self._private_paths)

    def is_private(self, path: str) -> bool:
        in_home = inside(path.casefold(), self.path.casefold())  # on macOS, another letter case names the same folder
        is_closed = in_home and not any(inside(path, one) for one in (*self._open_folders, *self._other_skills))
        is_closed = is_closed or any(inside(path, one) for one in (self._blobs, *self._in_other_skills))
        return is_closed or path in self._private_files or self.space_holding(path) is not None

    def private_inodes(self) -> list[tuple[int, int]]:
        inodes = []
        for path in self._private_files:
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                inodes.append((status.st_dev, status.st_ino))
        return inodes

    def tmp_of(self, session: str, space: Space) -> str:
        """The session's /tmp folder. A chat that has changed hands gets a new one."""
        return f"{self.tmp}/{_short(session)}{_short(space.name)}"

    def browser_of(self, session: str, space: Space) -> str:
        """The folder of the session's browser. No tool can read it, and it is erased with the session's /tmp."""
        return f"{self.browsers}/{_short(session)}{_short(space.name)}"

    def browser_profile_of(self, space: Space) -> str:
        return f"{space.folder(Path(self.own))}/browser-profile"

    def erase_tmp(self, sessions: list[str]) -> None:
        wanted = set(map(_short, sessions))
        for entry in (*entries(self.tmp), *entries(self.browsers)):
            if entry.name[:_SHORT] in wanted:
                _remove(entry.path)

    def erase_space(self, space: Space) -> None:
        """Delete a user's memory, skills, workspace, caches and browser profile. Raises OSError if any is left."""
        for entry in (*entries(self.tmp), *entries(self.browsers)):
            if entry.name[_SHORT:] == _short(space.name):
                _remove(entry.path)
        folder = str(space.folder(Path(self.path)))
        # The rename ends the space's background commands, even one that makes files as fast as they are deleted.
        _erase(aside := child(parent(folder), f".erased-{os.path.basename(folder)}"))
        with contextlib.suppress(FileNotFoundError):
            os.rename(folder, aside)
        _erase(aside)
        _erase(str(space.folder(Path(self.own))))

    def erase_sent_files(self, user: str) -> None:
        """Delete the files that a user sent in groups, with the copies that were saved when others replied to them."""
        for inbox in filter(Path.is_dir, Path(self.path, GROUPS_FOLDER).glob(f"*/workspace/{INBOX}")):
            for root, _, names, folder in os.fwalk(inbox):  # It follows no link.
                for name in _sent_by(user, Path(root), names):
                    os.fchmod(folder, os.fstat(folder).st_mode | 0o700)
                    os.unlink(name, dir_fd=folder)

    def prune_tmp(self, in_use: frozenset[str]) -> None:
        for entry in entries(self.tmp):
            with contextlib.suppress(OSError):
                if entry.path not in in_use and entry.stat().st_ctime < time.time() - _TMP_KEPT_FOR:
                    _remove(entry.path)


def _sent_by(user: str, folder: Path, names: list[str]) -> set[str]:
    """A file's name is its sender's mark, its message's hash and the name that it was sent with."""
    mark, copies = senders_mark(user), defaultdict(list)
    for name in names:
        if name.partition("-")[2].startswith(QUOTED):
            copies[name.split("-", 2)[-1]].append(name)
    sent = {name for name in names if name.startswith(mark)}
    for name in [name for name in sent if not name.startswith(mark + QUOTED)]:
        with contextlib.suppress(OSError):
            alike = copies[name.split("-", 2)[-1]]
            sent.update(one for one in alike if filecmp.cmp(folder / name, folder / one, shallow=False))
    return sent


def _short(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:_SHORT]


def _erase(folder: str) -> None:
    deadline = time.monotonic() + _ERASED_WITHIN
    _remove(folder)
    while os.path.isdir(folder) and not os.path.islink(folder) and time.monotonic() < deadline:
        time.sleep(0.1)
        _remove(folder)
    if os.path.lexists(folder):
        shutil.rmtree(folder)


def _remove(folder: str) -> None:
    """Delete a tree, making its folders writable first: Go and some installers leave read-only folders."""
    for _, folders, _, descriptor in os.fwalk(folder) if os.path.isdir(folder) else ():
        for name in folders:
            with contextlib.suppress(OSError, NotImplementedError, ValueError):  # chmod fails on a link
                os.chmod(name, 0o700, dir_fd=descriptor, follow_symlinks=False)
    shutil.rmtree(folder, ignore_errors=True)
