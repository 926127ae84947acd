"""Child processes that cannot outlive us, even when we get SIGKILL.

Each child has a guard: a small shell, outside the child's session, that reads a pipe whose other end we hold. The
kernel closes our end however we die, and the guard then kills the session. The guard starts first, and the child
writes its own id into the pipe before it becomes the program, so the program never runs unguarded.
"""

import asyncio
import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, TextIO, cast

from turnkeeper.system.threads import in_thread

# The pipe is standard input for both scripts, because dash cannot name a descriptor above 9.
_ANNOUNCE = 'echo $$ >&0 && exec "$@" </dev/null'
_ANNOUNCE_WITH_INPUT = 'echo $$ >&0 && exec "$@" <&2 2>&1'  # for the same reason, the input comes as descriptor 2
_GUARD = """
read -r leader || exit
read -r _
kill -s KILL -- "-$leader"
for stat in /proc/[0-9]*/stat; do
    read -r line <"$stat" || continue
    set -- ${line##*) }
    [ "$4" = "$leader" ] && kill -s KILL -- "-$3"
done
"""


class Child:
    """A program in a session of its own. When it ends, whatever it left running there is killed.

    It starts at once, with standard input from /dev/null and both output streams to `output`. Either `input` or
    `errors` can change that. A bad `cwd` raises OSError. A program that is not on the PATH of `env` exits 127.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: str | Path | None = None,
        input: int | None = None,
        output: int | IO[bytes] = subprocess.DEVNULL,
        errors: int | None = None,
        pass_fds: Sequence[int] = (),
        before_exec: Callable[[], None] | None = None,
    ) -> None:
        asyncio.get_running_loop()  # without one, fail before anything has started
        with contextlib.ExitStack() as undo:
            guard, lifeline = start_guard()
            undo.enter_context(guard)
            undo.callback(guard.kill)  # before its pipe closes, so that it is dismissed without acting
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _ANNOUNCE if input is None else _ANNOUNCE_WITH_INPUT, "sh", *argv],
                stdin=lifeline,
                stdout=output,
                stderr=next(one for one in (input, errors, output) if one is not None),
                cwd=cwd,
                env=env,
                start_new_session=True,
                pass_fds=pass_fds,
                preexec_fn=before_exec,
            )
            self.pid = self._process.pid
            self._ended = in_thread(self._reap, undo.pop_all())

    @property
    def returncode(self) -> int | None:
        """None while the program runs, and negative if a signal ended it."""
        return self._process.returncode

    def kill(self) -> None:
        """Kill the program and every process that it started. Does nothing once the program has ended."""
        if self.returncode is None:
            _kill_group(self.pid)

    async def wait(self) -> int:
        """Return the exit status. Cancelling the wait leaves the program running."""
        return await asyncio.shield(self._ended)

    async def stop(self) -> int:
        self.kill()
        return await self.wait()

    def _reap(self, guard: contextlib.ExitStack) -> int:
        """Wait for the exit, then kill what is left. This runs in a thread, so it works after the loop has closed."""
        with guard:
            status = self._process.wait()
            kill_session(self.pid)
        return status


def start_guard() -> tuple["subprocess.Popen[str]", TextIO]:
    """Return a guard and our end of its pipe. Once the pipe closes, it kills the session whose id was written there."""
    guard = subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, "turnkeeper-guard"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,
        text=True,
    )
    return guard, cast(TextIO, guard.stdin)


def _kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS says EPERM for a group of zombies
        os.killpg(group, signal.SIGKILL)


def kill_session(leader: int) -> None:
    """Kill the leader's group and, where /proc exists, the session's other groups, such as those `timeout` makes."""
    _kill_group(leader)
    try:
        names = os.listdir("/proc")  # noqa: PTH208 - a Path for each process would cost more than the command
    except OSError:
        return
    for pid in map(int, filter(str.isdigit, names)):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == leader:
                _kill_group(os.getpgid(pid))
