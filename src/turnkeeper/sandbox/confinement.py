"""Runs commands under Landlock and a seccomp filter. This is the fallback sandbox, which needs no namespace."""

import os
import socket
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack

from turnkeeper.sandbox import kernel, landlock, seccomp
from turnkeeper.sandbox.backend import Launch, Request
from turnkeeper.sandbox.broker import Bound, Broker
from turnkeeper.sandbox.environment import with_proxy
from turnkeeper.sandbox.guarded import Survey
from turnkeeper.sandbox.hosts import LOCALHOST, Host
from turnkeeper.sandbox.listeners import listeners_here
from turnkeeper.sandbox.proxy import Proxy
from turnkeeper.sandbox.relay import Acceptor
from turnkeeper.system.threads import in_thread


class Landlock:
    """The constructor blocks while it tests for support, and raises OSError with the reason if there is none."""

    def __init__(self) -> None:
        if not (kernel.has_landlock() and seccomp.IS_SUPPORTED):
            raise OSError(0, "Landlock needs Linux 6.2 or later on x86-64 or ARM64, with that module turned on")
        install = seccomp.Filter(any_network=False).install
        try:
            subprocess.run(["/bin/sh", "-c", ":"], stdin=subprocess.DEVNULL, env={}, preexec_fn=install, check=True)
        except (OSError, subprocess.SubprocessError):
            raise OSError(0, "the seccomp filter that goes with Landlock is not allowed here") from None

    async def loopback(self, session: str, proxy: Proxy | None) -> "_SharedLoopback":
        return _SharedLoopback(proxy)

    def close(self) -> None:
        pass


class _SharedLoopback:
    def __init__(self, proxy: Proxy | None) -> None:
        self._proxy, self._bound, self._has_refused = proxy, Bound(), False
        self._serving = proxy and Acceptor(socket.create_server(("127.0.0.1", 0)), proxy.serve)

    async def confine(self, request: Request, surveys: list[Survey], env: Mapping[str, str], held: ExitStack) -> Launch:
        ruleset = landlock.Ruleset(request.policy, tcp=self._proxy is None, terminal=request.terminal)
        held.callback(os.close, ruleset.descriptor)
        calls = seccomp.Filter(any_network=self._proxy is None, is_confined=request.policy.is_confined)
        ours, theirs = map(held.enter_context, socket.socketpair())

        def restrict() -> None:
            """Runs in the child between fork and exec, so it must not take a lock or import anything."""
            listener = calls.install()
            ruleset.enforce()
            theirs.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, listener.to_bytes(4, "little"))])

        def take_calls() -> None:
            _, (listener,), _, _ = socket.recv_fds(ours, 1, 1)
            os.set_inheritable(listener, False)
            held.callback(Broker(listener, request.policy, self._bound, self._admits if self._proxy else None).close)

        env = {**(with_proxy(env, self._serving.port) if self._serving else env), "TMPDIR": request.policy.tmp}
        return Launch(env, before_exec=restrict, after_start=take_calls, can_write=ruleset.is_writable)

    async def servers(self) -> dict[int, Host]:
        listeners = await in_thread(listeners_here) if self._bound.inodes else []
        own = (one for one in reversed(listeners) if one.inode in self._bound.inodes.get(one.port, ()))
        return {one.port: Host("localhost" if one.address == "127.0.0.1" else one.address, one.port) for one in own}

    def has_refused(self) -> bool:
        has_refused, self._has_refused = self._has_refused, False
        return has_refused

    def close(self) -> None:
        if self._serving:
            self._serving.close()

    def _admits(self, place: Host) -> bool:
        assert self._proxy and self._serving
        if place == Host("127.0.0.1", self._serving.port):
            return True
        is_allowed = place.name in LOCALHOST and self._proxy.allows(place)
        self._proxy.connections += is_allowed
        self._has_refused |= place.is_loopback and not is_allowed
        return is_allowed
