"""Finds guarded files: files that git, a shell or an editor runs automatically, outside the sandbox."""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct, field

from turnkeeper.sandbox import git
from turnkeeper.sandbox.paths import CLOCK_TICK, child, entries, inside, parent, upward, version
from turnkeeper.sandbox.user_folder import is_hidden
from turnkeeper.system.files import open_folder

SET_ASIDE = ".blocked"
_FILES = frozenset(
    """.bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile .zlogin .zlogout
    .kshrc .cshrc .tcshrc .xprofile .xsessionrc .pam_environment .envrc .gitconfig .mcp.json""".split()  # noqa: SIM905
)
# Each folder is guarded whole, but its own program writes there too, so only these entries are watched ("" means all).
_FOLDERS = {
    ".vscode": ("tasks.json", "launch.json", "settings.json", "mcp.json"),
    ".idea": ("runConfigurations", "watcherTasks.xml", "startup.xml"),
    ".zed": ("tasks.json", "debug.json", "settings.json"),
    ".cursor": ("mcp.json", "hooks.json"),
    ".claude": ("settings.json", "settings.local.json", "hooks"),
    ".codex": ("config.toml",),
    ".husky": ("",),
}
# Existing entries with these names are already hidden or read-only. The list is there to catch new ones.
_IN_THE_USERS_FOLDER = frozenset(
    """bin .ssh .config .local .gnupg .cargo .docker .vim .vimrc .emacs .emacs.d .tmux.conf .inputrc .gdbinit .npmrc
    .xinitrc .xsession .forward .m2 .conda .cabal""".split()  # noqa: SIM905
)
_WORKSPACE_FILE = ".code-workspace"
_BY_NAME = re.compile(
    rf"/({'|'.join(map(re.escape, (*_FILES, *_FOLDERS)))})(/|$)|{re.escape(_WORKSPACE_FILE)}$|/(\.git|(?-i:HEAD))$"
    rf"|\.git(/modules/.+)?/({'|'.join(map(re.escape, git.RUN_LATER))})(/|$)"
    r"|/worktrees/[^/]+/(commondir|config\.worktree)$",
    re.IGNORECASE,
)
# The pattern with which awk, in git.sh, matches guarded paths relative to a checkout.
IN_A_CHECKOUT = rf"^(.*/)?({'|'.join(map(re.escape, sorted((*_FILES, *_FOLDERS))))}|[^/]*\{_WORKSPACE_FILE})(/|$)"
_GIT_FOLDER_NAMES = frozenset({"HEAD", "objects", "refs"})
_NOTABLE = _FILES | _FOLDERS.keys() | _GIT_FOLDER_NAMES | {".git"}
_SKIPPED = frozenset({"node_modules", "site-packages", "venv", "__pycache__", ".venv", ".tox", ".git"})
_SYSTEM = ("/proc", "/sys", "/dev")
_DEEPEST, _MOST_FOLDERS, _MOST_FILES = 4, 300, 200


def is_guarded(path: str) -> bool:
    """Whether the name alone makes `path` a guarded file. The file need not exist."""
    return bool(_BY_NAME.search(path))


class Survey(Struct):
    """The guarded files found under one writable folder."""

    guarded: dict[str, list[str]] = field(default_factory=dict)  # by project folder, nearest first
    git_folders: dict[str, list[str]] = field(default_factory=dict)  # by project folder
    of_git: dict[str, str] = field(default_factory=dict)  # git's own files to watch, each with its project folder
    others: dict[str, str] = field(default_factory=dict)  # the other files to watch, each with its project folder
    led_to: set[str] = field(default_factory=set)  # `others` guarded only through a link or a git setting
    hiding: set[str] = field(default_factory=set)  # `others` that are links whose targets must stay hidden
    folders: set[str] = field(default_factory=set)  # every folder that was scanned
    empty: set[str] = field(default_factory=set)  # the scanned folders that were empty


class _Listing(NamedTuple):
    seen: object  # the folder's version, or "unsettled" if it could change again within the same clock tick
    notable: frozenset[str]
    folders: list[str]
    is_empty: bool


class Surveyor:
    """Scans for guarded files, and caches each folder's listing until the folder changes. The methods block.

    A survey stays within one space, which `space_holding` tells. Otherwise a link could get another's file reverted.
    """

    def __init__(self, user_folders: tuple[str, ...], space_holding: Callable[[str], str | None]) -> None:
        self._user_folders, self.space_holding = user_folders, space_holding
        self._listings: dict[str, _Listing] = {}
        self._trees: dict[str, dict[str, _Listing]] = {}

    def survey(self, root: str) -> Survey:
        tree = self._trees.get(root)
        if tree is None or any(version(folder) != listing.seen for folder, listing in tree.items()):
            tree = self._trees[root] = self._tree(root)
        survey = Survey(folders=set(tree), empty={folder for folder, listing in tree.items() if listing.is_empty})
        for folder, listing in tree.items():
            if listing.notable:
                self._note(folder, listing.notable, survey)
        self._keep_within(self.space_holding(root), survey)
        return survey

    def _keep_within(self, space: str | None, survey: Survey) -> None:
        def is_own(folder: str) -> bool:
            return self.space_holding(folder) == space and (space is None or _is_behind_no_link(folder))

        for by_folder in (survey.guarded, survey.git_folders):
            for folder in list(by_folder):
                paths = by_folder.pop(folder)
                if is_own(folder):
                    by_folder[folder] = [path for path in paths if is_own(parent(path))]
        for files in (survey.of_git, survey.others):
            for path in [path for path in files if not is_own(parent(path))]:
                del files[path]

    def _tree(self, root: str) -> dict[str, _Listing]:
        """List the folders under `root` breadth first, up to the limits on depth and count."""
        if len(self._listings) > 20 * _MOST_FOLDERS:
            self._listings, self._trees = {}, {}
        tree, waiting = dict[str, _Listing](), deque([(root, 0)])
        space = self.space_holding(root)
        while waiting and len(tree) < _MOST_FOLDERS:
            folder, depth = waiting.popleft()
            listing = tree[folder] = self._listing(folder)
            is_a_project_apart = depth and ".git" in listing.notable  # surveyed separately when a command uses it
            if depth < _DEEPEST and not (is_a_project_apart or listing.notable >= _GIT_FOLDER_NAMES):
                below = listing.folders[:_MOST_FOLDERS]
                waiting += ((one, depth + 1) for one in below if self.space_holding(one) == space)
        return tree

    def is_led_to(self, path: str, root: str) -> bool:
        """Whether `path` is guarded through a link or a git setting in any folder between `root` and `path`."""
        survey = Survey()
        for folder in (one for one in upward(parent(path)) if inside(one, root)):
            self._note(folder, self._listing(folder).notable, survey)
        return any(inside(path, os.path.realpath(one)) for paths in survey.guarded.values() for one in paths)

    def _listing(self, folder: str) -> _Listing:
        seen = version(folder)
        if (known := self._listings.get(folder)) and known.seen == seen:
            return known
        found, is_the_users = entries(folder), folder in self._user_folders
        names = _NOTABLE | _IN_THE_USERS_FOLDER if is_the_users else _NOTABLE
        notable = frozenset(one.name for one in found if one.name in names or one.name.endswith(_WORKSPACE_FILE))
        notable |= {one.name for one in found if is_the_users and _is_a_hidden_link(one)}
        wanted = (one for one in found if one.name not in _SKIPPED and not (is_the_users and one.name.startswith(".")))
        folders = sorted(one.path for one in wanted if one.is_dir(follow_symlinks=False) and one.path not in _SYSTEM)
        is_settled = seen and seen[1] < time.time_ns() - CLOCK_TICK
        listing = self._listings[folder] = _Listing(seen if is_settled else "unsettled", notable, folders, not found)
        return listing

    def _note(self, folder: str, names: frozenset[str], survey: Survey) -> None:
        guarded = survey.guarded.setdefault(folder, [])
        for name in sorted(names):
            path = child(folder, name)
            if name in _FILES or name in _FOLDERS or name.endswith(_WORKSPACE_FILE):
                guarded.append(path)
                real, parts = os.path.realpath(path), _FOLDERS.get(name, ("",))
                files = [file for part in parts for file in _files(child(real, part).rstrip("/"))]
                survey.others |= dict.fromkeys(files + [path] * (real != path), folder)
                survey.led_to.update(files if real != path else ())
            elif folder in self._user_folders and name != ".git" and (name == "bin" or is_hidden(name)):
                survey.others[path] = folder
            if folder in self._user_folders and is_hidden(name) and os.path.islink(path):
                survey.hiding.add(path)
        if names >= _GIT_FOLDER_NAMES:
            self._note_git(folder, folder, survey)
        if ".git" in names and (data := git.folder_of(folder)):
            if data != (entry := child(folder, ".git")):
                guarded.append(entry)
                survey.of_git[entry] = folder
            if data == entry or os.path.lexists(child(data, "HEAD")):
                self._note_git(folder, data, survey)
            for path in git.run_from_elsewhere(folder, data):
                guarded.append(path)
                files = [file for file in _files(path) if file not in survey.others]
                survey.others |= dict.fromkeys(files, folder)
                survey.led_to.update(files)

    def _note_git(self, owner: str, folder: str, survey: Survey) -> None:
        survey.git_folders.setdefault(owner, []).append(folder)
        for path in (child(folder, name) for name in git.RUN_LATER):
            if os.path.lexists(path):
                survey.guarded[owner].append(path)
                survey.of_git |= dict.fromkeys(_files(path), owner)
        for worktree in entries(child(folder, "worktrees"))[:_MOST_FILES]:
            survey.of_git |= {file: owner for name in git.RUN_LATER for file in _files(child(worktree.path, name))}
        waiting = [child(folder, "modules")]
        for module in waiting:  # a submodule's name may have slashes
            _, notable, folders, _ = self._listing(module)
            if notable >= _GIT_FOLDER_NAMES:
                survey.guarded.setdefault(module, [])
                self._note_git(module, module, survey)
            elif len(waiting) < _MOST_FILES:
                waiting += folders


def _is_behind_no_link(folder: str) -> bool:
    try:
        os.close(open_folder(folder))
    except OSError:
        return False
    return True


def _is_a_hidden_link(entry: os.DirEntry[str]) -> bool:
    is_a_lock = entry.name.startswith(".#")  # Emacs makes such links as lock files
    return is_hidden(entry.name) and entry.is_symlink() and not (is_a_lock or entry.name.endswith(SET_ASIDE))


def _files(path: str, depth: int = 0) -> Iterator[str]:
    """Yield everything at or under `path` that is not a folder, without following links."""
    if os.path.isdir(path) and not os.path.islink(path):
        for entry in entries(path) if depth < _DEEPEST else ():
            if not entry.name.endswith((".sample", SET_ASIDE)):
                yield from _files(entry.path, depth + 1)
    elif os.path.lexists(path):
        yield path
