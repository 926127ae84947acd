"""Where a repository keeps its data, and which of git's settings make it run a program."""

import functools
import os
import re
import stat
import subprocess
from collections.abc import Iterable, Iterator

from turnkeeper.config.home import process_environment
from turnkeeper.sandbox.paths import child, entries, parent, upward, version
from turnkeeper.sandbox.programs import trusted

RUN_LATER = ("config", "config.worktree", "commondir", "hooks")  # entries of a git folder that can make git run code
_LARGEST = 1_000_000
_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol"
    r"|quotepath|sparsecheckout\w*)|index\.sparse|(branch|extensions|advice|color|gc)\.(?!.*hook).*"
    r"|remote\..+\.(url|pushurl|fetch|push|mirror|prune|promisor|partialclonefilter|tagopt)"
    r"|submodule\.(.+\.)?(url|active)|user\.(name|email)|init\.defaultbranch|(commit|tag)\.gpgsign"
    r"|pull\.(rebase|ff)|push\.(default|autosetupremote)|fetch\.prune|lfs\.(repositoryformatversion|.+\.access)"
)

Setting = tuple[str, str | None]  # a key without a value means true


def contents(file: str, most_bytes: int = _LARGEST, folder: int | None = None) -> bytes | None:
    """Read a file, or return None unless it is a small regular file: a command may have replaced it with a pipe.

    With `folder`, `file` is a name in that open folder, and no link is followed.
    """
    if folder is None and os.path.islink(file) and _is_an_open_database(os.path.realpath(file)):
        return None
    more = os.O_NONBLOCK | (0 if folder is None else os.O_NOFOLLOW)
    try:
        with open(file, "rb", opener=lambda path, flags: os.open(path, flags | more, dir_fd=folder)) as stream:
            status = os.fstat(stream.fileno())
            return stream.read() if stat.S_ISREG(status.st_mode) and status.st_size <= most_bytes else None
    except OSError:
        return None


def _is_an_open_database(file: str) -> bool:
    """It may be the store, and closing one of its files would drop this process's locks on it."""
    return os.path.exists(f"{file.removesuffix('-shm')}-shm")


def settings_in(text: bytes) -> tuple[Setting, ...] | None:
    """Parse a config file with git itself, so that git cannot read it differently from us. None if that fails."""
    try:
        return _settings_in(text)
    except (OSError, subprocess.SubprocessError):
        return None


@functools.lru_cache(maxsize=256)
def _settings_in(text: bytes) -> tuple[Setting, ...]:
    program = trusted("git", process_environment().get("PATH", "")) or "/usr/bin/git"
    argv, environment = [program, "config", "--file", "-", "--list", "--null"], {"GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(argv, input=text, capture_output=True, cwd="/", env=environment, timeout=10, check=True)
    parts = (item.partition("\n") for item in os.fsdecode(done.stdout).split("\0")[:-1])
    return tuple((key, value if has_value else None) for key, has_value, value in parts)


def may_track(checkout: str, name: str) -> bool:
    """Whether the index may list `name`. Assumed if it is locked, as in a clone, or compresses names (version 4)."""
    folder = folder_of(checkout) or checkout
    index = contents(child(folder, "index"), 100 * _LARGEST) or b""
    return os.path.exists(child(folder, "index.lock")) or os.fsencode(name) + b"\0" in index or index[7:8] == b"\4"


def rendered(settings: Iterable[Setting]) -> bytes:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    lines = []
    for key, value in settings:
        start, _, name = key.rpartition(".")
        section, has_more, subsection = start.partition(".")
        lines.append(f"[{section} {quoted(subsection)}]" if has_more else f"[{section}]")
        lines.append(f"\t{name}" if value is None else f"\t{name} = {quoted(value)}")
    return os.fsencode("".join(f"{line}\n" for line in lines))


def is_harmless(setting: Setting, file: str) -> bool:
    """Whether git writes this setting in its ordinary work, and the setting names no program."""
    key, value = setting
    if key == "core.worktree":  # harmless only for a submodule whose worktree lies inside the repository
        top, _, module = file.partition("/.git/modules/")
        return bool(module) and os.path.realpath(os.path.join(parent(file), value or "")).startswith(f"{top}/")
    return bool(_HARMLESS.fullmatch(key))


def is_an_include(key: str) -> bool:
    return key.startswith(("include.", "includeif.")) and key.endswith(".path")


def pointed_to(file: str, prefix: str = "") -> str | None:
    """The real path named in a pointer file, such as a worktree's .git."""
    text = os.fsdecode(contents(file) or b"").rstrip("\r\n")
    is_usable = text.startswith(prefix) and text != prefix and "\0" not in text
    return os.path.realpath(os.path.join(parent(file), text.removeprefix(prefix))) if is_usable else None


def folder_of(checkout: str) -> str | None:
    """The git folder that a checkout's .git is or leads to."""
    entry = child(checkout, ".git")
    return os.path.realpath(entry) if os.path.isdir(entry) else pointed_to(entry, "gitdir: ")


def checkouts_above(path: str) -> Iterator[str]:
    """The git checkouts that contain `path`, nearest first."""
    return (folder for folder in upward(path) if os.path.lexists(child(folder, ".git")))


def repository_of(workspace: str) -> tuple[str, str] | None:
    """Return the checkout that contains `workspace`, and the folder that holds all of its git data.

    A command can write a .git file that points anywhere, so the target counts only if it points back at the checkout.
    """
    checkout = next(checkouts_above(workspace), None)
    if checkout is None or (folder := folder_of(checkout)) is None:
        return None
    entry = child(checkout, ".git")
    if folder == entry:
        return (checkout, folder) if os.path.exists(child(folder, "HEAD")) else None
    if parent(folder).endswith("/worktrees") and pointed_to(child(folder, "gitdir")) == entry:
        return checkout, parent(parent(folder))
    worktrees = (value for key, value in _settings_of(child(folder, "config"), b"worktree") if key == "core.worktree")
    is_its_module = any(os.path.realpath(os.path.join(folder, one or "")) == checkout for one in worktrees)
    return (checkout, folder) if is_its_module else None


def run_from_elsewhere(checkout: str, folder: str) -> list[str]:
    """The hooks and config files that the git folder names or links to, such as Husky's hooks in the checkout."""
    return _run_from_elsewhere(checkout, folder, version(child(folder, "config")), version(child(folder, "hooks")))


@functools.lru_cache(maxsize=256)
def _run_from_elsewhere(checkout: str, folder: str, *_versions: object) -> list[str]:
    hooks = child(folder, "hooks")
    named = [hooks, *(entry.path for entry in entries(hooks) if entry.is_symlink())]
    for key, value in _settings_of(child(folder, "config"), b"hookspath", b"include"):
        if value and (key == "core.hookspath" or is_an_include(key)):
            named.append(os.path.join(checkout if key == "core.hookspath" else folder, os.path.expanduser(value)))
    return [real for real in map(os.path.realpath, named) if real not in (hooks, checkout, "/dev/null")]


def _settings_of(file: str, *words: bytes) -> tuple[Setting, ...]:
    """Parse a config file only if it contains one of `words`, which usually avoids starting git."""
    text = contents(file) or b""
    return (settings_in(text) or ()) if any(word in text.lower() for word in words) else ()
