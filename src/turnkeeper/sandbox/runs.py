"""Running commands in the sandbox: what each one holds while it runs, and what a session's commands share."""

import asyncio
import functools
import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import Context

from msgspec import Struct, field

from turnkeeper.sandbox.backend import Backend, Launch, Loopback, Request
from turnkeeper.sandbox.environment import with_caches
from turnkeeper.sandbox.git import checkouts_above
from turnkeeper.sandbox.git_identity import GitIdentity
from turnkeeper.sandbox.home import GuardedHome
from turnkeeper.sandbox.hosts import Host
from turnkeeper.sandbox.paths import Access, inside
from turnkeeper.sandbox.permits import Permits
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.proxy import Proxy
from turnkeeper.sandbox.watch import Watch, Writer
from turnkeeper.system.processes import Child
from turnkeeper.system.threads import in_thread

log = logging.getLogger(__name__)
_PAUSES = (0.1,) * 20 + (0.5,) * 40  # seconds between scans; short at first, because a server starts early
_LATER_PAUSE = 2
_PRUNE_EVERY = 3600
_MOST_USED = 10


class Findings(Struct):
    """What the sandbox has observed in a session since the last report."""

    refused: list[Host] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)
    missed_a_port: bool = False  # a connection on the loopback found nothing
    servers: dict[int, Host] = field(default_factory=dict)  # as `Loopback.servers` returns them
    open_ports: set[int] = field(default_factory=set)  # loopback ports of its servers and of allowed services
    has_used_the_network: bool = False


class _Session(Struct):
    proxy: Proxy | None
    tmp: str
    loopback: Loopback | None = None
    commands: int = 0
    has_background: bool = False
    missed_a_port: bool = False
    servers: dict[int, Host] = field(default_factory=dict)
    reported: dict[int, Host] = field(default_factory=dict)  # the servers that the model already knows of
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Run:
    """A command that has started. The task `over` finishes once the command has ended and released its resources."""

    def __init__(self, session: _Session, writer: Writer, over: "asyncio.Task[bool]", connections: int) -> None:
        self._session, self._writer, self._over, self._connections = session, writer, over, connections

    async def was_set_up(self) -> bool:
        """Wait for the command to end. False means that the sandbox could not be set up, so none of it ran."""
        return await asyncio.shield(self._over)

    async def findings(self, *, has_ended: bool, names_a_server: bool) -> Findings:
        if has_ended:
            await asyncio.shield(self._over)
        session, found = self._session, Findings(set_aside=self._writer.set_aside)
        self._writer.set_aside = {}
        found.missed_a_port, session.missed_a_port = session.missed_a_port, False
        if session.proxy:
            found.refused, found.failures = session.proxy.take_refusals()
            found.has_used_the_network = session.proxy.connections > self._connections
        if names_a_server or not has_ended:  # otherwise reuse the last listing, as each takes milliseconds
            await _look_for_servers(session)
        servers = session.servers if session.loopback else {}
        found.servers = {port: outer for port, outer in servers.items() if session.reported.get(port) != outer}
        session.reported = servers
        found.open_ports = {*servers, *(one.port or 0 for one in servers.values())}
        found.open_ports |= session.proxy.local_ports if session.proxy else set()
        return found


class Runs:
    """Starts and monitors commands. `new_proxy` makes a session's proxy, or returns None for an open network."""

    def __init__(
        self,
        backend: Backend,
        home: GuardedHome,
        watch: Watch,
        permits: Permits,
        new_proxy: Callable[[FilePolicy], Proxy | None],
    ) -> None:
        self._backend, self._home, self._permits, self._new_proxy = backend, home, permits, new_proxy
        self._watch = watch
        # Those with a command running, by /tmp folder. A user whose role has changed must not keep the old network.
        self._sessions: dict[tuple[str, bool], _Session] = {}
        self._following: set[asyncio.Task[bool]] = set()
        self._prune_at = 0.0

    async def start(self, request: Request, spawn: Callable[[Launch], Child], held: ExitStack) -> Run:
        """Start a confined command, and keep the resources in `held` until it ends. Raises OSError."""
        session = self._join(request, held)
        writer = Writer(_roots(request.policy, request.folder, *request.named), request.lifted)
        held.enter_context(self._watch.watching(writer))
        environment = await in_thread(self._prepare, request, writer)
        if request.lifted:
            held.enter_context(self._permits.granted(request.lifted))
        async with session.lock:
            session.loopback = session.loopback or await self._backend.loopback(request.session, session.proxy)
            launch = await session.loopback.confine(request, writer.began_with, environment, held)
        writer.can_write = launch.can_write
        self._watch.record(writer)
        # A member's servers are not published: one could take the port of a service on the machine.
        session.has_background |= request.in_background and not request.policy.is_confined
        child = spawn(launch)
        launch.after_start()
        return self._followed(child, launch, session, writer, held)

    def start_outside(self, policy: FilePolicy, launch: Launch, spawn: Callable[[Launch], Child]) -> Run:
        """Start an approved command unconfined. A permit keeps other commands from being blamed for its changes."""
        with ExitStack() as held:
            held.enter_context(self._permits.granted(_roots(policy)))
            return self._followed(spawn(launch), launch, _Session(None, ""), Writer(()), held)

    def _followed(self, child: Child, launch: Launch, session: _Session, writer: Writer, held: ExitStack) -> Run:
        task = asyncio.create_task(self._follow(child, launch, session, writer, held.pop_all()), context=Context())
        self._following.add(task)
        task.add_done_callback(self._following.discard)
        return Run(session, writer, task, session.proxy.connections if session.proxy else 0)

    async def close(self) -> None:
        """Wait briefly for the commands, which the caller must already have killed, then close the backend."""
        if self._following:
            await asyncio.wait(self._following, timeout=5)
        self._backend.close()

    def _join(self, request: Request, held: ExitStack) -> _Session:
        name, policy = (request.policy.tmp, request.policy.is_confined), request.policy
        session = self._sessions[name] = self._sessions.get(name) or _Session(self._new_proxy(policy), policy.tmp)
        session.commands += 1
        if session.proxy:
            session.proxy.approved = list(request.hosts)

        def leave() -> None:
            session.commands -= 1
            if not session.commands:
                del self._sessions[name]
                loopback, session.loopback = session.loopback, None
                if loopback:
                    loopback.close()

        held.callback(leave)
        return session

    def _prepare(self, request: Request, writer: Writer) -> dict[str, str]:
        """Create the command's folders, run the first scan, and return the command's environment. This blocks."""
        policy, own = request.policy, request.policy.own
        for folder in (policy.tmp, own.cache, own.git_settings):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        os.chmod(policy.tmp, 0o700)  # this also updates the ctime, which keeps the folder from being pruned
        if time.monotonic() >= self._prune_at:
            self._prune_at = time.monotonic() + _PRUNE_EVERY
            self._home.prune_tmp(frozenset(session.tmp for session in list(self._sessions.values())))
        self._watch.check(writer)
        checkouts = [folder for survey in writer.began_with for folder in survey.git_folders]
        git = GitIdentity(own.git_settings, request.environment, own.name if policy.is_confined else None)
        ours = git.variables([*filter(None, [policy.checkout]), *checkouts], policy)
        return with_caches(request.environment, own.cache) | ours

    async def _follow(self, child: Child, launch: Launch, session: _Session, writer: Writer, held: ExitStack) -> bool:
        with held:
            pauses = iter(_PAUSES)
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(next(pauses, _LATER_PAUSE)):
                        await child.wait()
                has_ended = child.returncode is not None
                await in_thread(functools.partial(self._watch.check, writer, has_ended=has_ended))
                session.missed_a_port |= bool(session.loopback and session.loopback.has_refused())
                if has_ended:
                    return launch.was_set_up()
                await _look_for_servers(session)


async def _look_for_servers(session: _Session) -> None:
    """List the session's servers if it has a background command. Others, such as a test's, are not for the user."""
    try:
        if session.loopback and session.has_background:
            session.servers = await session.loopback.servers()
    except (OSError, ValueError) as error:
        log.info("The sandbox's servers could not be listed: %s", error)


def _roots(policy: FilePolicy, *used: str) -> tuple[str, ...]:
    """The folders to scan for guarded files: the writable ones, and the checkouts that the command uses."""
    writable = [path for path, access in policy.rules.items() if access is Access.WRITE and not policy.is_scratch(path)]
    others = [path for path in writable if not inside(path, policy.workspace) and os.path.isdir(path)]
    above = (folder for path in used[:_MOST_USED] for folder in checkouts_above(path))
    checkouts = (folder for folder in above if any(inside(folder, one) for one in writable))
    return tuple(dict.fromkeys((*(path for path in writable if path == policy.workspace), *others, *checkouts)))
