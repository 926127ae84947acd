"""Which paths may be read and written. File tools consult this policy, and the kernel enforces it on commands."""

import os
from collections.abc import Mapping
from functools import cached_property

from turnkeeper.core.people import OWNER
from turnkeeper.sandbox.home import GuardedHome, SpaceFolders
from turnkeeper.sandbox.paths import Access, child, inside, parent, upward
from turnkeeper.sandbox.user_folder import Layout, is_hidden

_SYSTEM = {
    "/": Access.READ,
    "/run": Access.HIDDEN,  # sockets, keyrings and containers' secrets
    "/run/media": Access.READ,
    "/run/current-system": Access.READ,
}


class FilePolicy:
    """A snapshot of one session's access. `listed` holds the real paths that the settings and approvals add.

    The `git` and `guarded` modules matter only for writing, so they are imported on first use.
    """

    is_confined = False  # whether this is the allow-list of a member or a group

    def __init__(
        self, workspace: str, tmp: str, home: GuardedHome, layout: Layout, listed: dict[str, Access], own: SpaceFolders
    ) -> None:
        self.workspace, self.tmp, self.home, self.layout, self.listed = workspace, tmp, home, layout, listed
        self.own, self.links, self._closed = own, layout.links, layout.closed
        self.environment: Mapping[str, str] | None = None  # what commands get in place of the owner's variables

    def granting(self, paths: Mapping[str, Access]) -> "FilePolicy":
        more = {path: max(access, self.listed.get(path, access)) for path, access in paths.items()}
        return self._listing({**self.listed, **more})

    def resolve(self, path: str) -> str:
        """The real path. Raises OSError or ValueError."""
        return os.path.realpath(path)

    def keeps_secret(self, path: str) -> bool:
        """Whether no result or request may say anything about `path`, not even that it exists."""
        return False

    def reading(self, path: str) -> Access:
        """A quicker form of `access`, whose result only tells whether `path` can be read."""
        return self._look_up(path, self.read_rules)[1]

    def access(self, path: str) -> Access:
        from turnkeeper.sandbox.guarded import is_guarded

        rule, access = self._look_up(path, self.rules)
        if access < Access.READ or self.is_scratch(path) or self.is_lifted(path):
            return access
        below = path.removeprefix(parent(rule) if rule.endswith(".git") else rule.rstrip("/"))
        return Access.GUARDED if is_guarded(below) or any(inside(path, one) for one in self.run_by_git) else access

    def is_scratch(self, path: str) -> bool:
        """Whether `path` is in the session's tmp folder or the package caches, where the user has nothing to lose."""
        return inside(path, self.tmp) or inside(path, self.own.cache)

    def in_own_tmp(self, path: str) -> str:
        """Map a path in /tmp to the session's own tmp folder, unless a rule mounts it at its real place."""
        is_in_question = inside(path, "/tmp") and (self.workspace == "/" or not inside(path, self.workspace))
        is_ours = is_in_question and not inside(self._look_up(path, self.rules)[0], "/tmp")
        return self.tmp + path.removeprefix("/tmp") if is_ours else path

    def is_in_a_writable_folder(self, path: str) -> bool:
        """Whether the deepest rule for `path` allows writing, even if the file itself is guarded."""
        return self._look_up(path, self.rules)[1] is Access.WRITE

    def holds_something_closed(self, folder: str) -> bool:
        return any(access < Access.READ and inside(path, folder) for path, access in self.read_rules.items())

    def is_named(self, path: str) -> bool:
        return any(inside(path, one) for one in self.listed)

    def is_lifted(self, path: str) -> bool:
        return any(inside(path, one) for one in self.lifted)

    @cached_property
    def lifted(self) -> tuple[str, ...]:
        """The guarded and hidden paths that are themselves listed as writable. Listing a parent does not count."""
        unlisted = FilePolicy(self.workspace, self.tmp, self.home, self.layout, {}, self.own)
        named = (path for path, access in self.listed.items() if access is Access.WRITE)
        return tuple(path for path in named if unlisted.access(path) < Access.READ)

    @cached_property
    def rules(self) -> dict[str, Access]:
        """Access by path; the deepest rule wins. `access` also guards files by name, and those in `run_by_git`."""
        if self._repository is None:
            return self.read_rules
        checkout, data = self._repository
        is_plain = self.reading(checkout) is Access.READ and checkout != "/tmp"
        return {**({checkout: Access.READ} if is_plain else {}), **self.read_rules, data: Access.WRITE}

    @property
    def checkout(self) -> str | None:
        """The git checkout that contains the workspace, if any."""
        return self._repository and self._repository[0]

    @cached_property
    def run_by_git(self) -> list[str]:
        """The hooks and config files of the workspace's repository, whatever their names."""
        from turnkeeper.sandbox import git

        if self._repository is None:
            return []
        checkout, data = self._repository
        named = [*git.run_from_elsewhere(checkout, data), *(child(data, name) for name in git.RUN_LATER)]
        return [path for path in named if not inside(self.workspace, path)]

    @cached_property
    def read_rules(self) -> dict[str, Access]:
        rules = self._usual_rules()
        for path, access in sorted(self.listed.items()):
            is_in_tmp = inside(path, "/tmp") and not inside(path, self.workspace)  # hidden from commands by default
            if Access.PRIVATE < (usual := self._look_up(path, rules)[1]) < access or (is_in_tmp and usual == access):
                rules[path] = access
        return rules

    @cached_property
    def _repository(self) -> tuple[str, str] | None:
        return self._find_repository()

    def _listing(self, listed: dict[str, Access]) -> "FilePolicy":
        return FilePolicy(self.workspace, self.tmp, self.home, self.layout, listed, self.own)

    def _find_repository(self) -> tuple[str, str] | None:
        from turnkeeper.sandbox import git

        found = git.repository_of(self.workspace)
        return found if found and self.reading(found[1]) >= Access.READ else None

    def _usual_rules(self) -> dict[str, Access]:
        workspace, layout = self.workspace, self.layout
        rules = _SYSTEM | layout.rules
        for path in [path for path in layout.rules if path.startswith(self.home.path) and self.home.is_private(path)]:
            del rules[path]  # a link must not open the Turnkeeper home
        if not any(inside(folder, workspace) for folder in layout.folders):
            for path in [path for path in rules if path.startswith(workspace) and inside(path, workspace)]:
                if path in layout.linked:  # a folder of dotfiles, which the user has chosen to work on
                    rules[path] = Access.GUARDED
                elif path in layout.on_path:  # the project's own tools
                    del rules[path]
        rules |= self.home.rules | dict.fromkeys((*self.own.kept, self.own.workspace), Access.READ)
        if self.own.name == OWNER:
            rules[self.home.scripts] = Access.READ
        is_anothers = self.home.space_holding(workspace) not in (None, self.own.folder)
        if rules.get(workspace) is not Access.PRIVATE and not is_anothers:
            rules[workspace] = Access.WRITE
        return rules | {self.tmp: Access.WRITE}

    def _look_up(self, path: str, rules: Mapping[str, Access]) -> tuple[str, Access]:
        """Find the deepest rule. Hidden and private paths match in any letter case, because macOS ignores case."""
        for above in upward(path):
            if above in rules:
                return above, rules[above]
            folder, _, name = (folded := above.casefold()).rpartition("/")
            if folded in self.home.private:
                return above, Access.PRIVATE
            if folded in self._closed or (is_hidden(name) and (folder or "/") in self.layout.folded_folders):
                return above, Access.HIDDEN
        raise AssertionError("there is a rule for the root")
