"""The file policy of a member or a group: everything is hidden unless a rule opens it."""

import os
from collections.abc import Mapping
from functools import cached_property

from turnkeeper.sandbox.allow_list import AllowList
from turnkeeper.sandbox.home import GuardedHome, SpaceFolders
from turnkeeper.sandbox.paths import Access, child, inside, parent
from turnkeeper.sandbox.policy import FilePolicy

_MOST_LINKS = 40  # as in Linux


class ConfinedPolicy(FilePolicy):
    """The space's whole workspace is writable, even if the turn works in a subfolder.

    A command could replace a subfolder with a link, so no rule names one. It cannot replace the workspace itself.
    """

    is_confined = True

    def __init__(
        self,
        workspace: str,
        tmp: str,
        home: GuardedHome,
        allowed: AllowList,
        listed: dict[str, Access],
        own: SpaceFolders,
    ) -> None:
        workspace = workspace if inside(workspace, own.workspace) else own.workspace
        super().__init__(workspace, tmp, home, allowed.layout, listed, own)
        self._allowed, self._closed = allowed, allowed.closed
        self.links = allowed.links | home.links
        git = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CEILING_DIRECTORIES": own.folder}
        self.environment = allowed.environment | git | {"HOME": own.workspace}

    def resolve(self, path: str) -> str:
        """Follow only the links that the space can see, so that the result says nothing about a hidden place.

        The result may still go through a link, so open it without following any.
        """
        resolved, waiting, followed = "/", path.split("/")[::-1], 0
        while waiting:
            if (name := waiting.pop()) in ("", ".", ".."):
                resolved = parent(resolved) if name == ".." else resolved
            elif followed == _MOST_LINKS or (target := self._target_of(child(resolved, name))) is None:
                resolved = child(resolved, name)
            else:
                resolved, followed = "/" if target.startswith("/") else resolved, followed + 1
                waiting += target.split("/")[::-1]
        return resolved

    def keeps_secret(self, path: str) -> bool:
        """What is in `listed` counts as secret too: a command is reviewed before its `paths` are approved."""
        return self._look_up(path, self._own_rules)[1] <= Access.HIDDEN

    @cached_property
    def rules(self) -> dict[str, Access]:
        return self.read_rules

    def _target_of(self, path: str) -> str | None:
        if path in self.links:
            return self.links[path]
        if self.keeps_secret(place := self.in_own_tmp(path)):
            return None
        try:
            return os.readlink(place)
        except OSError:
            return None

    def _listing(self, listed: dict[str, Access]) -> "ConfinedPolicy":
        return ConfinedPolicy(self.workspace, self.tmp, self.home, self._allowed, listed, self.own)

    @cached_property
    def _repository(self) -> tuple[str, str] | None:
        found = self._find_repository()
        return found if found and all(inside(path, self.own.workspace) for path in found) else None

    def _usual_rules(self) -> dict[str, Access]:
        return dict(self._own_rules)

    @cached_property
    def _own_rules(self) -> dict[str, Access]:
        home, own = self.home, self.own
        rules = _outside(self._allowed.rules, (home.path, own.folder)) | home.rules_for_members
        readable = dict.fromkeys((*own.kept, own.git_settings), Access.READ)
        return rules | readable | dict.fromkeys((own.workspace, own.cache, self.tmp), Access.WRITE)


def _outside(rules: Mapping[str, Access], folders: tuple[str, ...]) -> dict[str, Access]:
    return {path: access for path, access in rules.items() if not any(inside(path, one) for one in folders)}
