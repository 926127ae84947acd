"""The sandbox's interface to tools. Modules that only commands need are imported when the first command runs."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from turnkeeper.config.settings import ToolSettings
from turnkeeper.config.users import Space
from turnkeeper.core.errors import ConfigError
from turnkeeper.sandbox.home import GuardedHome
from turnkeeper.sandbox.paths import Access, entries
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.settings import expanded, listed_in
from turnkeeper.sandbox.user_folder import Layout, UserFolders
from turnkeeper.system.threads import in_thread

if TYPE_CHECKING:
    from turnkeeper.sandbox.allow_list import AllowList
    from turnkeeper.sandbox.backend import Backend
    from turnkeeper.sandbox.guarded import Surveyor
    from turnkeeper.sandbox.permits import Permits
    from turnkeeper.sandbox.proxy import Proxy
    from turnkeeper.sandbox.runs import Runs
    from turnkeeper.sandbox.watch import Watch

_MOST_KEPT = 128
_OWNERS = Space()

log = logging.getLogger(__name__)
Kind = Literal["bubblewrap", "landlock", "none", "off"]


class _Choice(NamedTuple):
    kind: Kind
    backend: "Backend | None" = None
    problems: tuple[str, ...] = ()  # why each preferred backend is unavailable


class Sandbox:
    """`environment` is the whole environment of the owner's commands. `own_environment` names this machine's proxy.

    `workspaces` are the owner's, which members must not see.
    Raises ConfigError for a wrong setting, or if bubblewrap is required and does not work.
    """

    def __init__(
        self,
        settings: ToolSettings,
        home: Path,
        environment: Mapping[str, str],
        own_environment: Mapping[str, str],
        workspaces: Iterable[str] = (),
    ) -> None:
        self.settings, self.environment, self._own_environment = settings, environment, own_environment
        self.home = GuardedHome(home)
        self.listed = listed_in(settings, self.home, environment)
        self._workspaces = tuple(workspaces)
        # A feature may give a command more variables. It is asked with the command and its folder, and must be fast.
        self.variables_for: Callable[[str, str, FilePolicy], Mapping[str, str]] = lambda command, folder, policy: {}
        self._allowed: AllowList | None = None
        self._for_reading: dict[tuple[Path, str, Space], FilePolicy] = {}
        if settings.sandbox == "required" and self.kind != "bubblewrap":
            raise ConfigError(f'[tools] sandbox is "required", but {self.problems[0]}: fix that, or set it to "auto".')

    @property
    def kind(self) -> Kind:
        """The backend of the owner's commands. The first access blocks while the backends are tested."""
        return "off" if self.settings.sandbox == "off" else self._choice.kind

    def kind_for(self, policy: FilePolicy) -> Kind:
        """The commands of a member or a group are sandboxed whatever the settings say."""
        return self._choice.kind if policy.is_confined else self.kind

    def environment_for(self, policy: FilePolicy) -> Mapping[str, str]:
        return policy.environment or self.environment

    @property
    def problems(self) -> tuple[str, ...]:
        return self._choice.problems

    @property
    def is_missing(self) -> bool:
        """Whether a sandbox is wanted and none works. Where the kernel has Landlock, no backend has to be tested."""
        if self.settings.sandbox == "off":
            return False
        from turnkeeper.sandbox import kernel

        return not kernel.has_landlock() and self.kind == "none"

    def policy(
        self, workspace: Path, session: str, space: Space = _OWNERS, *, may_be_stale: bool = False
    ) -> FilePolicy:
        """The session's file policy. Use `may_be_stale` only to ask whether a single file can be read."""
        layout = self._user_folders.layout(may_be_stale=may_be_stale)
        last = self._for_reading.get((workspace, session, space))
        if may_be_stale and last and last.layout is layout:
            return last
        policy = self._new_policy(str(workspace), self.home.tmp_of(session, space), space, layout)
        if may_be_stale:
            if len(self._for_reading) >= _MOST_KEPT:
                self._for_reading.clear()
            self._for_reading[workspace, session, space] = policy
        return policy

    def _new_policy(self, workspace: str, tmp: str, space: Space, layout: Layout) -> FilePolicy:
        own = self.home.folders_of(space)
        if not space.is_confined:
            return FilePolicy(workspace, tmp, self.home, layout, self.listed.paths, own)
        from turnkeeper.sandbox.allow_list import AllowList, OwnersFolders
        from turnkeeper.sandbox.confined_policy import ConfinedPolicy

        if self._allowed is None or self._allowed.layout is not layout:
            workspaces = (os.path.realpath(expanded(one, self.environment)) for one in self._workspaces)
            writable = (path for path, access in self.listed.paths.items() if access is Access.WRITE)
            owners = OwnersFolders(tuple(workspaces), (_current_folder(), *writable))
            self._allowed = AllowList(layout, self.environment, owners)
        return ConfinedPolicy(workspace, tmp, self.home, self._allowed, {}, own)

    def proxy(self, *, is_confined: bool) -> "Proxy":
        """A new proxy for one session, which allows what the settings do."""
        from turnkeeper.sandbox.hosts import parse
        from turnkeeper.sandbox.proxy import Proxy

        listed = list(map(parse, self.listed.hosts)) if self.settings.network else []
        is_open = self.settings.network is True
        return Proxy(listed, self._own_environment, any_public=is_open, any_host=is_open and not is_confined)

    def bubblewrap(self, *, is_confined: bool) -> tuple[str, ...]:
        """bubblewrap with its options for isolation, or nothing if it is not in force. The first call blocks."""
        from turnkeeper.sandbox.bubblewrap import Bubblewrap

        backend = self._choice.backend if is_confined or self.settings.sandbox != "off" else None
        return backend.command if isinstance(backend, Bubblewrap) else ()

    @cached_property
    def runs(self) -> "Runs | None":
        """None if commands cannot be confined."""
        if (backend := self._choice.backend) is None:
            return None
        from turnkeeper.sandbox.runs import Runs

        return Runs(backend, self.home, self._watch, self.permits, self._new_proxy)

    @cached_property
    def permits(self) -> "Permits":
        """Hold a permit while making an approved change, or a command that runs meanwhile is blamed for it."""
        from turnkeeper.sandbox.permits import Permits

        return Permits(self.home.permits)

    @cached_property
    def surveyor(self) -> "Surveyor":
        from turnkeeper.sandbox.guarded import Surveyor

        return Surveyor(self._user_folders.paths, self.home.space_holding)

    async def recover(self) -> None:
        """Revert the changes to guarded files made by the commands of a Turnkeeper process that was killed."""
        if entries(self.home.records):
            await in_thread(self._watch.recover)

    async def close(self) -> None:
        if "_choice" in vars(self) and self._choice.backend and self.runs:
            await self.runs.close()

    @cached_property
    def _watch(self) -> "Watch":
        from turnkeeper.sandbox.records import Records
        from turnkeeper.sandbox.watch import Watch

        return Watch(self.surveyor, self.permits, Records(self.home.records))

    @cached_property
    def _user_folders(self) -> UserFolders:
        return UserFolders(self.environment, self.home.linked_credentials)

    @cached_property
    def _choice(self) -> _Choice:
        if os.uname().sysname != "Linux":
            return _Choice("none", problems=("bubblewrap and Landlock need Linux",))
        from turnkeeper.sandbox.bubblewrap import Bubblewrap

        try:
            return _Choice("bubblewrap", Bubblewrap(self.environment))
        except OSError as error:
            problem = str(error.strerror)
        from turnkeeper.sandbox import kernel
        from turnkeeper.sandbox.confinement import Landlock

        try:
            return _Choice("landlock", Landlock(), (problem,))
        except OSError as error:
            if kernel.has_landlock():  # Then `is_missing` was false, and no warning was given at the start.
                log.warning("Commands run without a sandbox: %s, and %s.", problem, error.strerror)
            return _Choice("none", problems=(problem, str(error.strerror)))

    def _new_proxy(self, policy: FilePolicy) -> "Proxy | None":
        is_open = self.settings.network is True and not policy.is_confined
        return None if is_open else self.proxy(is_confined=policy.is_confined)


def _current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return "/"
