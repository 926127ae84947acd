"""The sandbox's interface to tools. Modules that only commands need are imported when the first command runs."""

import logging
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from turnkeeper.config.settings import ToolSettings
from turnkeeper.core.errors import ConfigError
from turnkeeper.sandbox.home import GuardedHome
from turnkeeper.sandbox.paths import entries
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.settings import listed_in
from turnkeeper.sandbox.user_folder import UserFolders
from turnkeeper.system.threads import in_thread

if TYPE_CHECKING:
    from turnkeeper.sandbox.backend import Backend
    from turnkeeper.sandbox.guarded import Surveyor
    from turnkeeper.sandbox.permits import Permits
    from turnkeeper.sandbox.proxy import Proxy
    from turnkeeper.sandbox.runs import Runs
    from turnkeeper.sandbox.watch import Watch

_MOST_KEPT = 128

log = logging.getLogger(__name__)
Kind = Literal["bubblewrap", "landlock", "none", "off"]


class _Choice(NamedTuple):
    kind: Kind
    backend: "Backend | None" = None
    problems: tuple[str, ...] = ()  # why each preferred backend is unavailable


class Sandbox:
    """`environment` is the whole environment of commands. `own_environment` names this machine's proxy, if any.

    Raises ConfigError for a wrong setting, or if bubblewrap is required and does not work.
    """

    def __init__(
        self, settings: ToolSettings, home: Path, environment: Mapping[str, str], own_environment: Mapping[str, str]
    ) -> None:
        self.settings, self.environment, self._own_environment = settings, environment, own_environment
        self.home = GuardedHome(home)
        self.listed = listed_in(settings, self.home, environment)
        self._for_reading: dict[tuple[Path, str], FilePolicy] = {}
        if settings.sandbox == "required" and self.kind != "bubblewrap":
            raise ConfigError(f'[tools] sandbox is "required", but {self.problems[0]}: fix that, or set it to "auto".')

    @property
    def kind(self) -> Kind:
        """The backend in use. The first access blocks while the backends are tested."""
        return self._choice.kind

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

    def policy(self, workspace: Path, session: str, *, may_be_stale: bool = False) -> FilePolicy:
        """The session's file policy. Use `may_be_stale` only to ask whether a single file can be read."""
        layout, last = self._user_folders.layout(may_be_stale=may_be_stale), self._for_reading.get((workspace, session))
        if may_be_stale and last and last.layout is layout:
            return last
        policy = FilePolicy(str(workspace), self.home.tmp_of(session), self.home, layout, self.listed.paths)
        if may_be_stale:
            if len(self._for_reading) >= _MOST_KEPT:
                self._for_reading.clear()
            self._for_reading[workspace, session] = policy
        return policy

    @cached_property
    def runs(self) -> "Runs | None":
        """None if commands cannot be confined."""
        if (backend := self._choice.backend) is None:
            return None
        from turnkeeper.sandbox.runs import Runs

        return Runs(backend, self.home, self._watch, self.permits, self.environment, self._new_proxy)

    @cached_property
    def permits(self) -> "Permits":
        """Hold a permit while making an approved change, or a command that runs meanwhile is blamed for it."""
        from turnkeeper.sandbox.permits import Permits

        return Permits(self.home.permits)

    @cached_property
    def surveyor(self) -> "Surveyor":
        from turnkeeper.sandbox.guarded import Surveyor

        return Surveyor(self._user_folders.paths)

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
        if self.settings.sandbox == "off":
            return _Choice("off")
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

    def _new_proxy(self) -> "Proxy | None":
        from turnkeeper.sandbox.hosts import parse
        from turnkeeper.sandbox.proxy import Proxy

        if self.settings.network is True:
            return None
        return Proxy(list(map(parse, self.listed.hosts)) if self.settings.network else [], self._own_environment)
