"""Bubblewrap around a command: everything is read-only but the workspace, and the home is hidden."""

import shutil
import subprocess
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from turnkeeper.config.settings import ToolSettings
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.text import one_line
from turnkeeper.tools.home import GuardedHome, inside

_Mount = tuple[str, ...]  # an option of bwrap, whose last word is the mount point
_SYSTEM: list[_Mount] = [("--ro-bind", "/", "/"), ("--dev", "/dev"), ("--proc", "/proc"), ("--tmpfs", "/tmp")]


class Sandbox:
    def __init__(self, settings: ToolSettings, home: GuardedHome, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._home = home
        self._environment = environment
        if settings.sandbox == "required" and self.problem:
            raise ConfigError(f'[tools] sandbox is "required", but {self.problem}: fix that, or set it to "auto".')

    @cached_property
    def problem(self) -> str | None:
        """Why a sandbox that is wanted cannot be had. The first use blocks while it tries one."""
        if self._settings.sandbox == "off":
            return None
        if self._program is None:
            return "bubblewrap (bwrap) is not installed"
        argv = [*self._command(_SYSTEM), "/bin/sh", "-c", ":"]
        try:
            trial = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=10, check=False)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"bubblewrap does not start here ({type(error).__name__})"
        complaint = one_line(trial.stderr.decode(errors="replace")) or f"exit status {trial.returncode}"
        return f"bubblewrap does not work here ({complaint})" if trial.returncode else None

    def prefix(self, workspace: str, folder: str) -> list[str]:
        """What goes before a command that runs in `folder`. Empty if there is no sandbox."""
        if self._settings.sandbox == "off" or self.problem:
            return []
        mounts = [*_SYSTEM, ("--bind", workspace, workspace)]
        options = ["--setenv", "TMPDIR", "/tmp", "--chdir", folder]
        if Path(self._home.path).is_dir():
            mounts += self._hide_home(workspace)
            options += ["--remount-ro", self._home.path]  # or a write there would seem to succeed, and vanish
        mounts.sort(key=lambda mount: len(Path(mount[-1]).parts))  # the outer first; at one point, the later wins
        return [*self._command(mounts), *options, "--"]

    def _hide_home(self, workspace: str) -> list[_Mount]:
        home = self._home
        # A mount point cannot be renamed, so no command can move the home out from under its cover.
        above = [str(parent) for parent in Path(home.path).parents if inside(str(parent.parent), workspace)]
        mounts: list[_Mount] = [("--bind", folder, folder) for folder in above if folder != "/"]
        mounts.append(("--tmpfs", home.path))
        for folder in home.open_folders:
            mounts.append(("--bind-try" if inside(folder, workspace) else "--ro-bind-try", folder, folder))
        for file in map(Path, home.private_files):
            if str(file.parent) != home.path and file.exists():
                mounts.append(("--ro-bind", "/dev/null", str(file)))
        return mounts

    @cached_property
    def _program(self) -> str | None:
        found = shutil.which("bwrap", path=self._environment.get("PATH", ""))
        return found and str(Path(found).absolute())

    def _command(self, mounts: list[_Mount]) -> list[str]:
        # No --new-session: the child has no terminal to begin with, and must stay in the group that we kill.
        isolation = ["--unshare-all", *(["--share-net"] if self._settings.network else []), "--cap-drop", "ALL"]
        return [str(self._program), *isolation, "--die-with-parent", *(word for mount in mounts for word in mount)]
