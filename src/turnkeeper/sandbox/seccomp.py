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

from turnkeeper.sandbox.kernel import libc, syscall

_NAMES = "socket socketpair connect bind sendto sendmsg sendmmsg setsid keyctl add_key request_key capset seccomp"
_MACHINES = {
    "x86_64": (0xC000003E, (41, 53, 42, 49, 44, 46, 307, 112, 250, 248, 249, 126, 317)),
    "aarch64": (0xC00000B7, (198, 199, 203, 200, 206, 211, 269, 157, 219, 217, 218, 91, 277)),
}
IS_SUPPORTED = os.uname().machine in _MACHINES
_ARCHITECTURE, _NUMBERS = _MACHINES.get(os.uname().machine, (0, ()))
CALLS = dict(zip(_NAMES.split(), _NUMBERS, strict=False))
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


@functools.cache
def _program(*, any_network: bool) -> bytes:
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
    return b"".join(code + allow)


class Filter:
    def __init__(self, *, any_network: bool) -> None:
        program = _program(any_network=any_network)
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

    def address(self) -> bytes:
        """Copy the call's socket address. The command can change the original, so we act on this copy ourselves."""
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            pointer, length = self.arguments[1] & (1 << 56) - 1, self.arguments[2] & 0xFFFFFFFF
            data = os.pread(memory.fileno(), min(length, 128), pointer)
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
