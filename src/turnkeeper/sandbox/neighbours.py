"""System calls with which a member's command could affect other users under Landlock, which does not check them.

All commands run as one OS user, who may change the mode of any file in the home and signal any of its processes.
"""

import contextlib
import ctypes
import errno
import os
import struct
from collections.abc import Collection, Iterator

from turnkeeper.sandbox.kernel import syscall
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.seccomp import CALLS, Call

_HERE, _NO_FOLLOW = -100, 0x100  # AT_FDCWD and AT_SYMLINK_NOFOLLOW
_LONGEST_PATH = 4096
_TIMES = struct.calcsize("4q")


def change_metadata(call: Call, policy: FilePolicy) -> None:
    """Make the change ourselves, to a file that we have opened and checked. Raises OSError."""
    first, second, third, fourth, *_ = call.arguments
    match call.name:
        case "chmod":
            _change_mode(call, policy, _HERE, first, second)
        case "fchmod":
            _change_mode(call, policy, first, 0, second)
        case "fchmodat":
            _change_mode(call, policy, first, second, third)
        case "utimensat":
            times = call.memory(third, _TIMES).ljust(_TIMES, b"\xff") if third else None
            with _writable(call, policy, first, second, follow=not fourth & _NO_FOLLOW) as file:
                syscall(CALLS["utimensat"], _HERE, os.fsencode(file), times, 0)
        case _:  # A command's files are already its user's and group's, and it may give them to no other.
            user, group = map(_signed, (third, fourth) if call.name == "fchownat" else (second, third))
            if user not in (-1, os.getuid()) or group not in (-1, os.getgid()):
                raise OSError(errno.EPERM, "")
    call.fail(0)


def send_signal(call: Call, sessions: Collection[int]) -> None:
    """Let a signal through only to the caller's process session, or to one of `sessions`. Raises OSError."""
    target = _signed(call.arguments[0])
    if target == -1 or (target and os.getsid(abs(target)) not in (os.getsid(call.thread), *sessions)):
        raise OSError(errno.EPERM, "")
    call.proceed()


def _change_mode(call: Call, policy: FilePolicy, folder: int, pointer: int, mode: int) -> None:
    with _writable(call, policy, folder, pointer) as file:
        os.chmod(file, mode & 0o1777)


@contextlib.contextmanager
def _writable(call: Call, policy: FilePolicy, folder: int, pointer: int, *, follow: bool = True) -> Iterator[str]:
    """Yield a path to the file that the call names, which no rename can redirect. With no name it is `folder`."""
    process = f"/proc/{call.thread}"
    start = f"{process}/cwd" if _signed(folder) == _HERE else f"{process}/fd/{_signed(folder)}"
    name = os.fsdecode(call.memory(pointer, _LONGEST_PATH).partition(b"\0")[0]) if pointer else ""
    if name.startswith("/proc/self/"):  # the C library reaches an open file in this way
        name = process + name.removeprefix("/proc/self")
    flags = os.O_PATH | (os.O_NOFOLLOW if name and not follow else 0)
    opened = os.open(os.path.join(start, name) if name else start, flags)
    try:
        real = os.readlink(file := f"/proc/self/fd/{opened}")
        if not (real.startswith("/") and policy.is_in_a_writable_folder(real)):
            raise OSError(errno.EACCES, "")
        yield file
    finally:
        os.close(opened)


def _signed(argument: int) -> int:
    return ctypes.c_int(argument).value
