"""Gives commands a copy of the user's git settings with the credentials removed. A member gets none of them."""

import functools
import hashlib
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from turnkeeper.sandbox import git
from turnkeeper.sandbox.guarded import IN_A_CHECKOUT
from turnkeeper.sandbox.paths import Access, parent
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.user_folder import A_CREDENTIAL
from turnkeeper.system.files import replace_file

_DEEPEST_INCLUDE = 10
_USUAL_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}  # git's default file names
_NAME_FILES = (*_USUAL_FILES, "commit.template")
_IDENTITY = ("user.name", "user.email")
_NO_EMAIL = "nobody@localhost"
# These settings would bypass our proxy, or copy hooks into each new repository.
_LEFT_OUT = (".proxy", "init.templatedir")
# Setting an upstream writes to the repository's read-only config, which would make `git switch BRANCH` fail.
_OURS: list[git.Setting] = [("branch.autosetupmerge", "false")]


class GitIdentity:
    """Writes the copy, and the files that it names, into `folder`. `file` is the value for GIT_CONFIG_GLOBAL.

    With `author`, commits carry that name and no settings are read, since a member's could name any file to copy.
    """

    def __init__(self, folder: str, environment: Mapping[str, str], author: str | None) -> None:
        self._folder, self._environment, self._user_folder = folder, environment, environment.get("HOME", "/")
        settings = self._users_settings() if author is None else [("user.name", author), ("user.email", _NO_EMAIL)]
        self.file = self._saved(git.rendered([*settings, *_OURS]))

    def _users_settings(self) -> list[git.Setting]:
        environment = self._environment
        settings = environment.get("XDG_CONFIG_HOME") or f"{self._user_folder}/.config"
        named = environment.get("GIT_CONFIG_GLOBAL")
        sources = [named] if named else [f"{settings}/git/config", f"{self._user_folder}/.gitconfig"]
        usual = [(key, text) for key, name in _USUAL_FILES.items() if (text := git.contents(f"{settings}/git/{name}"))]
        theirs = (one for file in sources for one in self._cleaned(file, 0))
        return [*((key, self._saved(text)) for key, text in usual), *theirs]

    def variables(self, checkouts: list[str], policy: FilePolicy) -> dict[str, str]:
        """Git's environment variables. If there are `checkouts` to protect, they put the wrapper git.sh on PATH."""
        path = self._environment.get("PATH", os.defpath)
        if not (checkouts and (real := shutil.which("git", path=path))):
            return {"GIT_CONFIG_GLOBAL": self.file}
        text = f"#!/bin/sh\nreal={shlex.quote(real)}\n{_wrapper_script()}"
        script = Path(self._folder, f"bin-{_digest(os.fsencode(text))}", "git")
        if not script.exists():
            script.parent.mkdir(exist_ok=True)
            replace_file(script, text, 0o700)
        return {
            "GIT_CONFIG_GLOBAL": self.file,
            "PATH": f"{script.parent}:{path}",
            "TURNKEEPER_GUARDED": IN_A_CHECKOUT,
            "TURNKEEPER_CHECKOUTS": "\n".join(checkouts),
            "TURNKEEPER_WRITABLE": "\n".join(path for path, access in policy.rules.items() if access is Access.WRITE),
            "TURNKEEPER_LIFTED": "\n".join(policy.lifted),
        }

    def _cleaned(self, file: str, depth: int) -> Iterator[git.Setting]:
        text = git.contents(file)
        for key, value in (text and depth < _DEEPEST_INCLUDE and git.settings_in(text)) or ():
            named = self._user_folder + value[1:] if value and value.startswith("~/") else value
            path = os.path.join(parent(file), named or "")
            if git.is_an_include(key):
                yield key, self._saved(git.rendered(self._cleaned(path, depth + 1)))
            elif key in _NAME_FILES and value and value[0] in "/~":
                yield key, self._saved(git.contents(path) or b"")
            elif key in _IDENTITY or not (key.endswith(_LEFT_OUT) or A_CREDENTIAL.search(f"{key}={value}")):
                yield key, value

    def _saved(self, text: bytes) -> str:
        """Save `text` under its hash and return the path, so that a running command's copy never changes."""
        file = Path(self._folder, _digest(text))
        if not file.exists():
            replace_file(file, text.decode(errors="replace"), 0o600)
        return str(file)


@functools.cache
def _wrapper_script() -> str:
    return Path(__file__).with_name("git.sh").read_text()


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]
