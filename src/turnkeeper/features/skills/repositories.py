"""Fetches a git repository's files without running its hooks, filters or submodules."""

import os
import re
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from turnkeeper.config.home import process_environment
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import one_line

_MOST_BYTES, _MOST_FILES, _MOST_SECONDS = 500_000_000, 100_000, 300
_URL = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")
_PAGE = re.compile(r"(https?://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/([^?#]+).*")  # a folder on GitHub or GitLab
_LOCAL_ONLY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")  # as in a hook
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "fetch.unpackLimit=1", "maintenance.auto=false")
# These outrank the repository's own attributes, which could start a filter that the user has configured.
_ATTRIBUTES = "* -filter -ident -text -working-tree-encoding\n"


class Fetched(NamedTuple):
    root: Path
    path: str  # the part of it that the URL names


def is_url(source: str) -> bool:
    return bool(_URL.fullmatch(source))


def is_bare(folder: Path) -> bool:
    """Such a repository has no files to copy until a commit is checked out."""
    return all(os.access(folder / name, os.F_OK) for name in ("HEAD", "objects", "refs"))


def fetch(url: str, ref: str, into: Path) -> Fetched:
    """Put the files of one commit under the empty folder `into`. Raises InvalidInputError."""
    git, path = _Git(into / "git"), ""
    git("init", "--quiet", "--bare", "--template=")
    if page := _PAGE.fullmatch(url):
        url, (named, path) = page[1], _ref_and_path(git, page[1], unquote(page[2]).strip("/"))
        ref = ref or named
    commit = _commit(git, url, ref or "HEAD")
    sizes = [line.split()[3] for line in git("ls-tree", "-r", "-l", commit).splitlines()]
    if len(sizes) > _MOST_FILES or sum(int(one) for one in sizes if one.isdigit()) > _MOST_BYTES:
        raise _too_large()
    (into / "git/info").mkdir(exist_ok=True)
    (into / "git/info/attributes").write_text(_ATTRIBUTES)
    name = re.sub(r"[^\w-]+", "-", re.split("[/:]", unquote(url).rstrip("/").removesuffix(".git").rstrip("/"))[-1])
    (root := into / "files" / (name or "skill")).mkdir(parents=True)  # A skill without a name takes its folder's.
    git(f"--work-tree={root}", "read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
    return Fetched(root, path)


class _Git(NamedTuple):
    folder: Path

    def __call__(self, *arguments: str) -> str:
        environment = {name: value for name, value in process_environment().items() if name not in _LOCAL_ONLY}
        environment |= {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "LC_ALL": "C"}
        if not (program := shutil.which("git", path=environment.get("PATH"))):
            raise InvalidInputError("git is not installed. Install it, or download the skill and name its folder.")
        settings = (word for setting in _SETTINGS for word in ("-c", setting))
        with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as errors:  # The limit holds for files.
            try:
                done = subprocess.run(
                    [program, f"--git-dir={self.folder}", *settings, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=printed,
                    stderr=errors,
                    env=environment,
                    timeout=_MOST_SECONDS,
                    preexec_fn=_limit_files,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                raise InvalidInputError(f"git did not finish in {_MOST_SECONDS} seconds.") from None
            if done.returncode:
                errors.seek(0)
                raise self._failure(errors.read(10_000).decode(errors="replace"))
            printed.seek(0)
            return printed.read().decode(errors="replace")

    def _failure(self, errors: str) -> InvalidInputError:
        if any(pack.stat().st_size >= _MOST_BYTES for pack in self.folder.glob("objects/pack/*")):
            return _too_large()
        lines = re.sub(r"(?<=://)[^/@\s]+@", "", errors).splitlines()  # A URL may hold a token.
        cause = next((line for line in lines if line.startswith(("fatal: ", "error: "))), ": it gave no reason")
        return _GitError(f"The repository could not be fetched: {one_line(cause.partition(': ')[2], 300)}")


class _GitError(InvalidInputError):
    """git failed, and said why."""


def _limit_files() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    most = _MOST_BYTES if hard == resource.RLIM_INFINITY else min(hard, _MOST_BYTES)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The signal for a file that is too large would dump core.


def _too_large() -> InvalidInputError:
    limits = f"{_MOST_BYTES // 10**6} MB or {_MOST_FILES:,} files"
    return InvalidInputError(f"The repository has more than {limits}. Clone it yourself, and name the skill's folder.")


def _ref_and_path(git: _Git, url: str, rest: str) -> tuple[str, str]:
    """Split "REF/PATH". The name of a branch may hold slashes, so only the server's list can tell where it ends."""
    refs = re.findall(r"(?m)\trefs/(?:heads|tags)/(.+)$", git("ls-remote", "--heads", "--tags", "--", url))
    ref = max((one for one in refs if f"{rest}/".startswith(f"{one}/")), key=len, default=rest.partition("/")[0])
    return ref, rest[len(ref) + 1 :]


def _commit(git: _Git, url: str, ref: str) -> str:
    if not re.fullmatch(r"[^\s:*+^~-][^\s:*^~]*", ref):
        raise InvalidInputError(f'"{one_line(ref, 80)}" is not the name of a branch, a tag or a commit.')
    fetching = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
    try:
        git(*fetching, "--depth=1", "--", url, ref)
    except _GitError as error:
        if re.fullmatch("[0-9a-f]{7,64}", ref):  # A server gives no commit by a short id, and some by none.
            git(*fetching, "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            return git("rev-parse", "--verify", f"{ref}^{{commit}}").strip()
        if "shallow" not in str(error):  # A plain web server has only the whole history.
            raise
        git(*fetching, "--", url, ref)
    return "FETCH_HEAD"
