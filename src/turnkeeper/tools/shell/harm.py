"""Decides which destructive commands the sandbox makes harmless, so that they need no approval."""

import os
import re

from msgspec import Struct

from turnkeeper.sandbox.paths import Access, child, inside, parent, upward
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.sandbox import Kind
from turnkeeper.tools.shell import programs
from turnkeeper.tools.shell.words import UNKNOWN


class Bounds(Struct, frozen=True):
    """The confinement that a command runs under."""

    kind: Kind
    policy: FilePolicy
    has_network: bool = True

    @property
    def is_confined(self) -> bool:
        return self.kind in ("bubblewrap", "landlock")

    def stops_writes(self, program: str) -> bool:
        return self._stops_mode_changes or (self.is_confined and program not in programs.MODE_CHANGERS)

    @property
    def _stops_mode_changes(self) -> bool:
        """Landlock does not stop a change of a file's mode or owner, but the filter of a member's command does."""
        return self.kind == "bubblewrap" or (self.kind == "landlock" and self.policy.is_confined)

    def real_path(self, path: str) -> str:
        """Resolve a path as the command sees it to its real place on the machine."""
        if self.kind != "bubblewrap":
            return self.policy.resolve(path)
        if self.policy.is_confined:
            return self.policy.in_own_tmp(self.policy.resolve(path))
        spelled = path if ".." in path.split("/") else self.policy.in_own_tmp(os.path.normpath(path))
        return os.path.realpath(self.policy.in_own_tmp(os.path.realpath(spelled)))  # a link may lead to /tmp

    def is_a_folder(self, path: str) -> bool:
        if UNKNOWN in path or self.policy.keeps_secret(real := self.real_path(path)):
            return False
        return os.path.isdir(real) or real == self.policy.tmp

    def exists(self, path: str) -> bool:
        return not self.policy.keeps_secret(real := self.real_path(path)) and os.path.lexists(real)

    def is_scratch(self, path: str) -> bool:
        return self.is_confined and UNKNOWN not in path and self.policy.is_scratch(self.real_path(path))

    def makes_harmless(self, reason: str, targets: list[str]) -> bool:
        """Whether the sandbox prevents the harm in `reason`, from `programs`. `targets` is empty if unknown."""
        if not self.is_confined:
            return False
        if reason in programs.HARM_TO_FILES:
            is_stopped = self._stops_mode_changes or reason != programs.CHANGES_MODES
            return bool(targets) and all(self._holds_nothing(target, is_stopped) for target in targets)
        if reason in programs.HARM_TO_A_STORE:  # a worktree shares its repository's branches
            return bool(targets) and all(self.is_scratch(one) and not self._is_in_a_worktree(one) for one in targets)
        if reason == programs.KILLS:
            from turnkeeper.sandbox.kernel import landlock_abi

            return self.kind == "bubblewrap" or self.policy.is_confined or landlock_abi() >= 6
        # Besides the network, a listed daemon's socket can reach the machine's services and containers.
        has_a_socket = any(not (os.path.isdir(one) or os.path.isfile(one)) for one in self.policy.listed)
        is_cut_off = reason in programs.HARM_ELSEWHERE and not self.has_network
        return (reason in programs.HARM_TO_THE_MACHINE or is_cut_off) and not has_a_socket

    def _is_in_a_worktree(self, path: str) -> bool:
        entries = [f"{folder}/.git" for folder in upward(self.real_path(path)) if self.policy.is_scratch(folder)]
        return not os.path.isdir(next(filter(os.path.lexists, entries), "/"))

    def _holds_nothing(self, target: str, is_stopped: bool) -> bool:
        """Whether `target` holds nothing that the command could change and the user would miss."""
        fixed, *pattern = re.split(r"[*?\[]", target, maxsplit=1)
        if UNKNOWN in target or "/" in "".join(pattern):  # a pattern in a folder's name could match any link
            return False
        path = parent(fixed) if pattern else fixed
        # Given a link, some programs act on the link and others on its target, so both are checked.
        name = os.path.basename(path)
        link = child(self.real_path(parent(path)), name) if name.strip(".") else None
        places = {self.real_path(path), *([link] if link and os.path.islink(link) else [])}
        writable = [one for one, access in self.policy.rules.items() if access is Access.WRITE]
        if any(inside(one, self.policy.resolve(path)) and not self.policy.is_scratch(one) for one in writable):
            return False
        is_read_only = is_stopped and not any(inside(one, place) for one in writable for place in places)
        valuable = (one for one in places if not self.policy.is_scratch(one))
        return all(is_read_only and not self.policy.is_in_a_writable_folder(one) for one in valuable)
