"""Performs `connect` and `bind` on behalf of a command under Landlock, which shares the machine's loopback.

The command may reach the proxy, the allowed local services, and the servers of its own session.
"""

import asyncio
import contextlib
import errno
import os
import select
import socket
import sys
from collections.abc import Callable
from contextvars import Context

from msgspec import Struct, field

from turnkeeper.sandbox import neighbours
from turnkeeper.sandbox.hosts import Host, on_the_loopback
from turnkeeper.sandbox.listeners import listeners_here
from turnkeeper.sandbox.paths import inside
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.seccomp import METADATA, SIGNALS, Call
from turnkeeper.system.processes import kill_session
from turnkeeper.system.threads import in_thread

_CONNECT_SECONDS = 10


class Bound(Struct):
    """The sockets that a session's commands have bound."""

    inodes: dict[int, set[int]] = field(default_factory=dict)  # of TCP sockets, by port
    on_every_address: set[int] = field(default_factory=set)  # ports requested on :: but bound to ::1
    files: set[str] = field(default_factory=set)


class Broker:
    """Answers one command's system calls. `admits` checks addresses outside the session; None allows them all."""

    def __init__(self, listener: int, policy: FilePolicy, bound: Bound, admits: Callable[[Host], bool] | None) -> None:
        self._listener, self._policy, self._bound, self._admits = listener, policy, bound, admits
        self._loop = asyncio.get_running_loop()
        self._answers: set[asyncio.Task[None]] = set()
        self._daemons: dict[int, str | None] = {}  # the start time of each process that called setsid, by pid
        self._poll = select.poll()
        self._poll.register(listener, select.POLLIN)
        self._loop.add_reader(listener, self._receive)

    def close(self) -> None:
        """Stop answering calls, and kill the processes that left the command's process session with setsid."""
        self._loop.remove_reader(self._listener)
        os.close(self._listener)
        for answer in self._answers:
            answer.cancel()
        for leader, began in self._daemons.items():
            if _start_time(leader) in (began, None):  # otherwise the pid now belongs to another process
                kill_session(leader)

    def _receive(self) -> None:
        events = sum(event for _, event in self._poll.poll(0))
        if events & select.POLLHUP:  # the last process has exited, and some kernels would block on a receive
            self._loop.remove_reader(self._listener)
        elif events:
            with contextlib.suppress(OSError):
                answer = self._loop.create_task(self._answer(Call.receive(self._listener)), context=Context())
                self._answers.add(answer)
                answer.add_done_callback(self._answers.discard)

    async def _answer(self, call: Call) -> None:
        try:
            if call.name == "setsid":
                self._daemons[call.thread] = _start_time(call.thread)
                call.proceed()
            elif call.name in METADATA:
                neighbours.change_metadata(call, self._policy)
            elif call.name in SIGNALS:
                neighbours.send_signal(call, [pid for pid, began in self._daemons.items() if _start_time(pid) == began])
            elif call.name == "bind":
                self._bind(call, call.address())
            else:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await self._connect(call, call.address())
        except (OSError, ValueError) as error:
            with contextlib.suppress(OSError):
                call.fail(getattr(error, "errno", None) or errno.EACCES)

    def _bind(self, call: Call, address: bytes) -> None:
        """Bind a wildcard address to the loopback instead, so that other machines cannot reach the server."""
        family = _family(address)
        if family == socket.AF_UNIX and (path := _path(call, address)) and not os.path.lexists(path):
            self._bound.files.add(os.path.realpath(path))
        if family not in (socket.AF_INET, socket.AF_INET6) or self._admits is None:
            call.proceed()
            return
        spelling, place = _place(address)
        if not place.is_loopback:
            raise OSError(errno.EADDRNOTAVAIL, "")
        with socket.socket(family) as made:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            made.bind((on_the_loopback(spelling), place.port))
            self._bound.inodes.setdefault(made.getsockname()[1], set()).add(os.fstat(made.fileno()).st_ino)
            self._bound.on_every_address.update([made.getsockname()[1]] * (spelling == "::"))
            call.succeed_with(made)

    async def _connect(self, call: Call, address: bytes) -> None:
        family = _family(address)
        if family == socket.AF_UNIX:
            await self._connect_to_a_file(call, _path(call, address))
        elif self._admits is None:
            call.proceed()
        else:
            spelling, place = _place(address)
            if not ((own := await self._own_addresses(place)) or self._admits(place)):
                raise OSError(errno.ECONNREFUSED if place.is_loopback else errno.ENETUNREACH, "")
            if own == {"::1"} and place.port in self._bound.on_every_address:
                family, spelling = socket.AF_INET6, "::1"
            with socket.socket(family) as made:
                made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                made.setblocking(False)
                await self._loop.sock_connect(made, (spelling, place.port))
                call.succeed_with(made)

    async def _own_addresses(self, place: Host) -> set[str]:
        """The addresses on which the session listens at this port. Empty if any other program listens there too."""
        if not (place.is_loopback and (own := self._bound.inodes.get(place.port or 0))):
            return set()
        listeners = [one for one in await in_thread(listeners_here) if one.port == place.port]
        return {one.address for one in listeners} if all(one.inode in own for one in listeners) else set()

    async def _connect_to_a_file(self, call: Call, path: str | None) -> None:
        if path is None:
            raise OSError(errno.ECONNREFUSED, "")
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, opened := os.open(path, os.O_PATH))
            real, policy = os.readlink(checked := f"/proc/self/fd/{opened}"), self._policy
            is_own = inside(real, policy.tmp) or (real in self._bound.files and inside(real, policy.workspace))
            if not (is_own or real in policy.listed):
                raise OSError(errno.EACCES, "")
            made = stack.enter_context(socket.socket(socket.AF_UNIX))
            made.setblocking(False)
            made.connect(checked)
            call.succeed_with(made)


def _family(address: bytes) -> int:
    return int.from_bytes(address[:2], sys.byteorder)


def _path(call: Call, address: bytes) -> str | None:
    """The path in a Unix socket address, or None for an abstract socket."""
    name = os.fsdecode(address[2:].partition(b"\0")[0])
    return os.path.join(f"/proc/{call.thread}/cwd", name) if name else None


def _place(address: bytes) -> tuple[str, Host]:
    """Return the IP address as text for its own family, and the Host that it stands for. Raises ValueError."""
    family = _family(address)
    spelling = socket.inet_ntop(family, address[4:8] if family == socket.AF_INET else address[8:24])
    name = spelling.removeprefix("::ffff:") if "." in spelling else spelling
    return spelling.replace("::ffff:0.0.0.0", "::ffff:127.0.0.1"), Host(name, int.from_bytes(address[2:4], "big"))


def _start_time(pid: int) -> str | None:
    try:
        with open(f"/proc/{pid}/stat", errors="replace") as status:
            return status.read().rpartition(") ")[2].split()[19]
    except OSError:
        return None
