"""Runs commands in their own namespaces. This is the preferred sandbox, where the machine allows it."""

import asyncio
import functools
import os
import socket
import stat
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from turnkeeper.sandbox import view
from turnkeeper.sandbox.backend import Launch, Request
from turnkeeper.sandbox.environment import with_proxy
from turnkeeper.sandbox.guarded import Survey
from turnkeeper.sandbox.hosts import Host, on_the_loopback
from turnkeeper.sandbox.listeners import Listener
from turnkeeper.sandbox.mounts import Mounts
from turnkeeper.sandbox.namespace import Namespace, as_a_path, run
from turnkeeper.sandbox.paths import inside, parent
from turnkeeper.sandbox.programs import trusted
from turnkeeper.sandbox.proxy import Proxy
from turnkeeper.sandbox.relay import Acceptor, Stream, closing, relay
from turnkeeper.system.files import open_folder
from turnkeeper.system.threads import in_thread

# --new-session is left out: the child never has the user's terminal, and must stay in the process group that we kill.
_ISOLATION = "--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try --cap-drop ALL"
_SPARE_NAMESPACES = 4
_MOST_PROJECTS = 4  # projects whose guarded files are mounted read-only; in the others they are only watched
_MOST_SERVERS = 32


class Bubblewrap:
    """The constructor blocks while it tests bubblewrap, and raises OSError with the reason if the test fails."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        bwrap, nsenter = (trusted(name, environment.get("PATH", "")) for name in ("bwrap", "nsenter"))
        if bwrap is None:
            raise OSError(0, "bubblewrap (bwrap) is not installed")
        self.command = (bwrap, *_ISOLATION.split(), "--die-with-parent")
        # The terminal is taken inside the sandbox. Otherwise Ctrl-C would kill bubblewrap, and all that it runs.
        self.take_the_terminal = (trusted("setsid", "/usr/bin:/bin") or "setsid", "--ctty")
        self._new_namespace = functools.partial(Namespace, self.command[0], nsenter or "/usr/bin/nsenter", environment)
        try:
            self._spare = [self._tested_namespace()]
        except OSError as error:
            missing = f"{error.filename}: " if error.filename else ""
            raise OSError(0, f"bubblewrap does not work here ({missing}{error.strerror})") from None

    def _tested_namespace(self) -> Namespace:
        with ExitStack() as undo, ExitStack() as stack:
            undo.callback((namespace := self._new_namespace()).close)
            stack.callback(os.close, root := os.open("/", os.O_PATH))
            mounts = "--ro-bind-fd 0 / --dev /dev --proc /proc --perms 0555 --tmpfs /tmp".split()  # noqa: SIM905
            run([*namespace.entrance, *self.command, *mounts, "/bin/sh", "-c", ":"], {}, root)
            undo.pop_all()
        return namespace

    async def loopback(self, session: str, proxy: Proxy | None) -> "_OpenNetwork":
        if proxy is None:
            return _OpenNetwork(self)
        self._spare.sort(key=lambda one: one.last_session == session)  # prefer the one that may cache its mounts
        namespace = self._spare.pop() if self._spare else await in_thread(self._new_namespace)
        namespace.last_session = session
        try:
            return _OwnNetwork(self, namespace, proxy, Acceptor(await namespace.listen(0), proxy.serve))
        except BaseException:
            namespace.close()
            raise

    def give_back(self, namespace: Namespace) -> None:
        """Keep a namespace for the next session. Once it has no process and no listener, it is safe to reuse."""
        if len(self._spare) < _SPARE_NAMESPACES:
            self._spare.append(namespace)
        else:
            namespace.close()

    def close(self) -> None:
        while self._spare:
            self._spare.pop().close()


class _OpenNetwork:
    def __init__(self, bubblewrap: Bubblewrap) -> None:
        self._bubblewrap = bubblewrap
        self._stubs: set[str] = set()

    async def confine(self, request: Request, surveys: list[Survey], env: Mapping[str, str], held: ExitStack) -> Launch:
        mounts = Mounts(request.policy, *_to_guard(request, surveys))
        self._stubs |= mounts.stubs()
        reading, writing = os.pipe()  # bubblewrap reads a byte from this pipe once its mounts are in place
        descriptors = [reading]
        held.callback(lambda: list(map(os.close, descriptors)))
        os.write(writing, b".")
        os.close(writing)
        prefix = self._prefix(request, mounts, descriptors, held)
        inner = self._bubblewrap.take_the_terminal if request.terminal else ()
        return Launch(
            {**env, "TMPDIR": "/tmp"},
            (*prefix, "--block-fd", str(reading), "--chdir", request.folder, "--", *inner),
            tuple(descriptors),
            takes_the_terminal=bool(inner),
            can_write=mounts.can_write,
            was_set_up=lambda: not os.read(reading, 1),
        )

    def _prefix(self, request: Request, mounts: Mounts, descriptors: list[int], held: ExitStack) -> list[str]:
        return [*self._bubblewrap.command, *mounts.options(descriptors)]

    async def servers(self) -> dict[int, Host]:
        return {}

    def has_refused(self) -> bool:
        return False

    def close(self) -> None:
        """Remove empty mount points, which look like the machine's files. Doing so earlier would undo the mounts."""
        for path in sorted(self._stubs, reverse=True):
            with suppress(OSError), ExitStack() as stack:
                stack.callback(os.close, folder := open_folder(parent(path)))
                status = os.lstat(name := os.path.basename(path), dir_fd=folder)
                if stat.S_ISDIR(status.st_mode):
                    os.rmdir(name, dir_fd=folder)
                elif not status.st_size:
                    os.unlink(name, dir_fd=folder)


class _OwnNetwork(_OpenNetwork):
    def __init__(self, bubblewrap: Bubblewrap, namespace: Namespace, proxy: Proxy, serving: Acceptor) -> None:
        super().__init__(bubblewrap)
        self._namespace, self._proxy, self._serving = namespace, proxy, serving
        self._forwarded: dict[int, Acceptor] = {}  # to the machine's services, by port
        self._published: dict[int, Acceptor] = {}  # to the session's servers, by their port in the sandbox
        self._failures, self._is_closed = namespace.failed_connections(), False

    async def confine(self, request: Request, surveys: list[Survey], env: Mapping[str, str], held: ExitStack) -> Launch:
        ports = self._proxy.local_ports
        for port in self._forwarded.keys() - ports:
            self._forwarded.pop(port).close()
        for port in ports - self._forwarded.keys():
            with suppress(OSError):  # a server of the session already has that port
                listener = await self._namespace.listen(port)
                self._forwarded[port] = Acceptor(listener, functools.partial(self._proxy.forward, port))
        return await super().confine(request, surveys, with_proxy(env, self._serving.port), held)

    def _prefix(self, request: Request, mounts: Mounts, descriptors: list[int], held: ExitStack) -> list[str]:
        # A terminal has a name only in a /dev that was made for it.
        if request.terminal or (ready := self._namespace.views.take(mounts, held)) is None:
            return [*self._namespace.entrance, *super()._prefix(request, mounts, descriptors, held)]
        return [*self._namespace.entrance, f"--mount={as_a_path(ready)}", *self._bubblewrap.command, *view.OPTIONS]

    async def servers(self) -> dict[int, Host]:
        ours = {self._serving.port, *self._forwarded}
        found = {one.port: one for one in await in_thread(self._namespace.listeners) if one.port not in ours}
        for port in self._published.keys() - found.keys():
            self._published.pop(port).close()
        for port in sorted(found)[:_MOST_SERVERS]:
            if port not in self._published and not self._is_closed:
                self._published[port] = Acceptor(_listen_outside(port), functools.partial(self._relay_to, found[port]))
        return {port: Host("localhost", acceptor.port) for port, acceptor in self._published.items()}

    def has_refused(self) -> bool:
        before, self._failures = self._failures, self._namespace.failed_connections()
        return self._failures > before

    def close(self) -> None:
        super().close()
        self._is_closed = True
        for acceptor in (self._serving, *self._forwarded.values(), *self._published.values()):
            acceptor.close()
        self._bubblewrap.give_back(self._namespace)

    async def _relay_to(self, server: Listener, client: Stream) -> None:
        address = on_the_loopback(server.address)
        with await self._namespace.new_socket() as made:
            is_mapped = made.family == socket.AF_INET6 and ":" not in address
            await asyncio.get_running_loop().sock_connect(made, ("::ffff:" * is_mapped + address, server.port))
            async with closing(Stream(*await asyncio.open_connection(sock=made))) as inner:
                await relay(client, inner)


def _listen_outside(port: int) -> socket.socket:
    """Listen on the machine's loopback: on `port` if it is free and unprivileged, otherwise on any port."""
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", port * (port >= 1024)))
    return socket.create_server(("127.0.0.1", 0))


def _to_guard(request: Request, surveys: list[Survey]) -> tuple[list[str], list[str]]:
    """Return the guarded files and the git folders to mount, from the projects nearest to the command.

    A mount point cannot be deleted, so a project or a .git that the command deletes whole gets no mounts.
    """
    policy, used = request.policy, (request.folder, *request.named)
    guarded = {folder: paths for survey in surveys for folder, paths in survey.guarded.items() if paths}
    of_git = {folder: paths for survey in surveys for folder, paths in survey.git_folders.items()}
    deleted = [path for path in request.deleted if not inside(policy.workspace, path) and "/.git" not in path]
    projects = _outside(list(guarded), deleted)
    projects.sort(key=lambda folder: (folder != policy.workspace, not any(inside(path, folder) for path in used)))
    chosen = projects[:_MOST_PROJECTS]
    paths = [*policy.run_by_git, *(path for folder in chosen for path in guarded[folder])]
    pinned = [path for folder in chosen for path in of_git.get(folder, ())]
    gone = [path for path in request.deleted if path.endswith("/.git")]
    return _outside(paths, gone), _outside(pinned, gone)


def _outside(paths: list[str], folders: list[str]) -> list[str]:
    return [path for path in paths if not any(inside(path, folder) for folder in folders)]
