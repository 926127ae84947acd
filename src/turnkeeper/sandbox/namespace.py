"""A loopback-only network namespace that commands join. Open descriptors keep it alive, so it needs no process."""

import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from typing import BinaryIO

from turnkeeper.core.text import one_line
from turnkeeper.sandbox.listeners import Listener, listeners_in
from turnkeeper.sandbox.paths import parent
from turnkeeper.sandbox.view import ViewCache
from turnkeeper.system.threads import in_thread

_AGENT = (sys.executable, "-I", "-S", f"{parent(__file__)}/namespace_agent.py")
_FILES = 5
_FIRST_SOCKETS, _MORE_SOCKETS = 4, 32


class Namespace:
    """The constructor blocks, and raises OSError with bubblewrap's error. Some Pythons need `environment` to run."""

    def __init__(self, bwrap: str, nsenter: str, environment: Mapping[str, str]) -> None:
        self._nsenter, self._environment = nsenter, environment
        self._sockets: list[socket.socket] = []
        in_a_new_network = [bwrap, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/"]
        self._files = self._run_agent(in_a_new_network, _FIRST_SOCKETS)
        self.views = ViewCache([*self.entrance, bwrap, "--unshare-user", "--cap-drop", "ALL"])
        self.last_session = ""

    @property
    def entrance(self) -> list[str]:
        """The argv prefix that runs a command inside this namespace."""
        user, net = (as_a_path(file.fileno()) for file in self._files[:2])
        return [self._nsenter, f"--user={user}", f"--net={net}", "--preserve-credentials"]

    def listeners(self) -> list[Listener]:
        """The sockets that listen in this namespace. This blocks."""
        return listeners_in(self._files[3:])

    def failed_connections(self) -> int:
        """The total number of failed TCP connection attempts in this namespace."""
        counters = os.pread(self._files[2].fileno(), 8192, 0).splitlines()
        names, numbers = (line.split() for line in counters if line.startswith(b"Tcp:"))
        return int(numbers[names.index(b"AttemptFails")])

    async def listen(self, port: int) -> socket.socket:
        """Listen on `port` inside the namespace, on both loopback addresses. Raises OSError."""
        listener = await self.new_socket()
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("", port))
            listener.listen(128)
        except OSError:
            listener.close()
            raise
        return listener

    async def new_socket(self) -> socket.socket:
        """Return a socket that was made inside the namespace. It stays in that network whichever process uses it."""
        while not self._sockets:
            for file in await in_thread(self._run_agent, self.entrance, _MORE_SOCKETS):
                file.close()
        made = self._sockets.pop()
        made.setblocking(False)
        return made

    def close(self) -> None:
        self.views.close()
        for file in self._files:
            file.close()
        for unused in self._sockets:
            unused.close()

    def _run_agent(self, entrance: list[str], sockets: int) -> list[BinaryIO]:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                run([*entrance, "--", *_AGENT, str(sockets)], self._environment, theirs.fileno())
            _, descriptors, _, _ = socket.recv_fds(ours, 1, _FILES + sockets)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        files: list[BinaryIO] = [open(one, "rb", buffering=0) for one in descriptors[:_FILES]]  # noqa: SIM115
        self._sockets += [socket.socket(fileno=descriptor) for descriptor in descriptors[_FILES:]]
        if len(descriptors) <= _FILES:
            raise OSError(0, "too many files are open")
        return files


def as_a_path(descriptor: int) -> str:
    """A path by which a child can open our descriptor without inheriting it."""
    return f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}"


def run(argv: list[str], environment: Mapping[str, str], stdin: int = subprocess.DEVNULL) -> None:
    """Run a set-up command to completion. Raises OSError with the program's error output."""
    try:
        done = subprocess.run(argv, stdin=stdin, capture_output=True, cwd="/", env=environment, timeout=20, check=False)
    except subprocess.TimeoutExpired:
        raise OSError(0, f"{argv[0]} did not finish") from None
    if done.returncode:
        raise OSError(0, one_line(done.stderr.decode(errors="replace")) or f"exit status {done.returncode}")
