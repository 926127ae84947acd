"""A seccomp filter that passes a command's connections to us: Landlock checks only TCP ports, not addresses."""

import ctypes
import errno
import fcntl
import functools
import os
import socket
import struct
from collections.abc import Iterable
from typing import NamedTuple

from turnkeeper.sandbox import kernel
from turnkeeper.sandbox.kernel import libc, syscall

_NAMES = "socket socketpair connect bind sendto sendmsg sendmmsg setsid keyctl add_key request_key capset seccomp"
_MACHINES = {
    "x86_64": (0xC000003E, (41, 53, 42, 49, 44, 46, 307, 112, 250, 248, 249, 126, 317)),
    "aarch64": (0xC00000B7, (198, 199, 203, 200, 206, 211, 269, 157, 219, 217, 218, 91, 277)),
}
IS_SUPPORTED = os.uname().machine in _MACHINES
_ARCHITECTURE, _NUMBERS = _MACHINES.get(os.uname().machine, (0, ()))
# The calls that matter only for a member's command, with their numbers on x86-64 and, if it has them, on ARM64.
_OF_MEMBERS = {
    "chmod": (90,),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "utimensat": (280, 88),
    "chown": (92,),
    "lchown": (94,),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "sigqueue": (129, 138),
    "tgsigqueue": (297, 240),
    "fcntl": (72, 25),
    "ioctl": (16, 29),
    "prlimit": (302, 261),
    "setpriority": (141, 140),
}
_IS_ARM = os.uname().machine == "aarch64"
CALLS = dict(zip(_NAMES.split(), _NUMBERS, strict=False))
CALLS |= {name: numbers[_IS_ARM] for name, numbers in _OF_MEMBERS.items() if len(numbers) > _IS_ARM}
_BY_NUMBER = {number: name for name, number in CALLS.items()}
METADATA = ("chmod", "fchmod", "fchmodat", "utimensat", "chown", "lchown", "fchown", "fchownat")
SIGNALS = ("kill", "tkill", "tgkill", "sigqueue", "tgsigqueue")
_EXTENDED_ATTRIBUTES = (*(range(5, 17) if _IS_ARM else range(188, 200)), *range(463, 467))
_WATCHES = (27, 262) if _IS_ARM else (254, 300)  # inotify and fanotify report the names in any folder
_SHARED_MEMORY = (180, 181, *range(186, 197)) if _IS_ARM else (29, 30, 31, 64, 65, 66, *range(68, 72), 220, 240, 241)
_OTHER_METADATA = (452, 469, *(() if _IS_ARM else (132, 235, 261)))  # programs fall back on those in METADATA
_PIDFD_SEND_SIGNAL = 424
_SCOPES_SIGNALS = 6  # Landlock's ABI
_SET_OWNER = {"fcntl": (8, 15), "ioctl": (0x8901, 0x8902)}  # these choose a process to get SIGIO
_IO_URING_SETUP, _X32 = 425, 0x40000000  # both would bypass the filter
_FAST_OPEN = 0x20000000  # MSG_FASTOPEN makes a send connect, without a call to `connect`

_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_NO_NEW_PRIVILEGES, _NEW_LISTENER, _WAIT_KILLABLY = 38, 1 << 3, 1 << 5
_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103

_Code = list[bytes]


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> _Code:
    return [struct.pack("=HBBI", code, if_true, if_false, value)]


def _load(offset: int) -> _Code:
    return _op(0x20, offset)


def _argument(place: int, mask: int = 0xFFFFFFFF) -> _Code:
    return _load(16 + 8 * place) + _op(0x54, mask)


def _return(verdict: int) -> _Code:
    return _op(0x06, verdict)


def _where(values: Iterable[int], then: _Code) -> _Code:
    """Code that runs `then` if the loaded word is one of `values`. `then` must end in a verdict."""
    return [op for value in values for op in _op(0x15, value, 0, len(then)) + then]


def _for_members(*, checks_signals: bool) -> _Code:
    """Landlock checks none of these calls, and before Linux 6.12 no signals."""
    allow, absent, refuse = _return(_ALLOW), _return(_FAIL | errno.ENOSYS), _return(_FAIL | errno.EPERM)
    code = _where([CALLS[name] for name in METADATA if name in CALLS], _return(_NOTIFY))
    code += _where(_EXTENDED_ATTRIBUTES, _return(_FAIL | errno.ENOTSUP))
    code += _where((*_WATCHES, *_SHARED_MEMORY, *_OTHER_METADATA), absent)
    only_itself = _argument(0) + _where([0], allow) + refuse
    code += _where([CALLS["prlimit"]], only_itself)
    code += _where([CALLS["setpriority"]], _argument(1) + _where([0], only_itself) + refuse)
    if checks_signals:
        code += _where([CALLS[name] for name in SIGNALS], _return(_NOTIFY)) + _where([_PIDFD_SEND_SIGNAL], absent)
        for name, requests in _SET_OWNER.items():
            code += _where([CALLS[name]], _argument(1) + _where(requests, refuse) + allow)
    return code


@functools.cache
def _program(*, any_network: bool, is_confined: bool, checks_signals: bool) -> bytes:
    allow, absent, refuse = _return(_ALLOW), _return(_FAIL | errno.ENOSYS), _return(_FAIL | errno.EACCES)
    kind, internet = _argument(1, 0xF), (socket.AF_INET, socket.AF_INET6)
    streams = kind + _where([socket.SOCK_STREAM], allow) + refuse  # a datagram can be sent with no connection
    tcp = _argument(2) + _where([0, socket.IPPROTO_TCP], streams) + refuse
    routing = _argument(2) + _where([0], allow) + refuse
    families = _where(internet, allow if any_network else tcp) + _where([socket.AF_UNIX], streams)
    code = _load(4) + _op(0x15, _ARCHITECTURE, 1) + absent + _load(0) + _op(0x35, _X32, 0, 1) + absent
    code += _where([_IO_URING_SETUP, CALLS["keyctl"], CALLS["add_key"], CALLS["request_key"]], absent)
    code += _where([CALLS["connect"], CALLS["bind"], CALLS["setsid"]], _return(_NOTIFY))
    code += _where([CALLS["socket"]], _argument(0) + families + _where([socket.AF_NETLINK], routing) + refuse)
    code += _where([CALLS["socketpair"]], kind + _where([socket.SOCK_STREAM, socket.SOCK_SEQPACKET], allow) + refuse)
    for name, place in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        code += _where([CALLS[name]], _argument(place, _FAST_OPEN) + _where([0], allow) + refuse)
    return b"".join(code + (_for_members(checks_signals=checks_signals) if is_confined else []) + allow)


class Filter:
    def __init__(self, *, any_network: bool, is_confined: bool = False) -> None:
        checks_signals = kernel.landlock_abi() < _SCOPES_SIGNALS
        program = _program(any_network=any_network, is_confined=is_confined, checks_signals=checks_signals)
        self._code = ctypes.create_string_buffer(program)
        self._header = struct.pack("HP", len(program) // 8, ctypes.addressof(self._code))

    def install(self) -> int:
        """Call in a new child. Drops all capabilities for good, and returns the descriptor that receives calls."""
        libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        syscall(CALLS["capset"], struct.pack("=Ii", 0x20080522, 0), bytes(24))
        return syscall(CALLS["seccomp"], 1, _NEW_LISTENER | _WAIT_KILLABLY, self._header)


class Call(NamedTuple):
    """A system call that waits for our answer. Its methods raise OSError once its thread is gone."""

    listener: int
    id: int
    thread: int
    number: int
    arguments: tuple[int, ...]

    @classmethod
    def receive(cls, listener: int) -> "Call":
        fcntl.ioctl(listener, _RECEIVE, notice := bytearray(80))
        identity, thread, _, number, _, _, *arguments = struct.unpack("=QIIiIQ6Q", notice)
        return cls(listener, identity, thread, number, tuple(arguments))

    @property
    def name(self) -> str:
        return _BY_NUMBER[self.number]

    def address(self) -> bytes:
        return self.memory(self.arguments[1], min(self.arguments[2] & 0xFFFFFFFF, 128))

    def memory(self, pointer: int, length: int) -> bytes:
        """Copy an argument. The command can change the original, so we act on this copy ourselves."""
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            data = os.pread(memory.fileno(), length, pointer & (1 << 56) - 1)
        fcntl.ioctl(self.listener, _IS_VALID, struct.pack("=Q", self.id))  # the thread's id was not reused meanwhile
        return data

    def succeed_with(self, made: socket.socket) -> None:
        """Replace the socket in the call's first argument with `made`, and let the call return success."""
        number = self.arguments[0] & 0xFFFFFFFF
        with open(f"/proc/{self.thread}/fdinfo/{number}") as facts:
            flags = next(int(line.split()[1], 8) for line in facts if line.startswith("flags:"))
        made.setblocking(not flags & os.O_NONBLOCK)
        request = struct.pack("=QIIII", self.id, 1, made.fileno(), number, flags & os.O_CLOEXEC)
        fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, bytearray(request))
        self.fail(0)

    def fail(self, code: int) -> None:
        fcntl.ioctl(self.listener, _SEND, struct.pack("=QqiI", self.id, 0, -code, 0))

    def proceed(self) -> None:
        fcntl.ioctl(self.listener, _SEND, struct.pack("=QqiI", self.id, 0, 0, 1))
