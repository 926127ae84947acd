"""A view is a mount namespace that is set up once and reused by commands with the same mounts. It needs no process.

Bubblewrap rereads the whole mount table for each bind, which in a full home directory is most of a command's cost.
A command that starts from a view needs only one bind.
"""

import asyncio
import contextlib
import logging
import os
import select
import subprocess
from contextvars import Context
from typing import BinaryIO, NamedTuple

from turnkeeper.sandbox.mounts import Mounts
from turnkeeper.system.threads import in_thread

log = logging.getLogger(__name__)
OPTIONS = ("--dev-bind", "/", "/", "--proc", "/proc", "--tmpfs", "/dev/shm")  # for a command run from a view
_KEPT_FOR = 300  # seconds without use, since a view's mounts keep a disk from being ejected


class _View(NamedTuple):
    signature: object
    namespace: BinaryIO
    table: BinaryIO  # mountinfo, which signals POLLPRI once a mount has been added or removed

    def is_intact(self) -> bool:
        changes = select.poll()
        changes.register(self.table, select.POLLPRI)
        return not changes.poll(0)


class ViewCache:
    """Holds at most one view. `bubblewrap` is the argv prefix that runs bwrap in the commands' user namespace."""

    def __init__(self, bubblewrap: list[str]) -> None:
        self._bubblewrap = bubblewrap
        self._view: _View | None = None
        self._wanted: object = None  # the signature of the last command's mounts
        self._making: asyncio.Task[None] | None = None
        self._expiry: asyncio.TimerHandle | None = None

    def take(self, mounts: Mounts, held: contextlib.ExitStack) -> int | None:
        """Return a descriptor of the view with these mounts, or None. A second miss in a row starts building one."""
        signature, last = mounts.signature(), self._wanted
        self._wanted = signature
        if self._view and self._view.signature == signature and self._view.is_intact():
            self._keep(self._view)
            held.callback(os.close, descriptor := os.dup(self._view.namespace.fileno()))
            return descriptor
        self._keep(None)
        if signature is not None and signature == last and not (self._making and not self._making.done()):
            self._making = asyncio.create_task(self._make(mounts, signature), context=Context())
        return None

    def close(self) -> None:
        if self._making:
            self._making.cancel()
        self._keep(None)

    def _keep(self, view: _View | None) -> None:
        if self._expiry:
            self._expiry.cancel()
        if self._view and view is not self._view:
            self._view.namespace.close()
            self._view.table.close()
        self._view = view
        self._expiry = view and asyncio.get_running_loop().call_later(_KEPT_FOR, self._keep, None)

    async def _make(self, mounts: Mounts, signature: object) -> None:
        try:
            self._keep(await in_thread(self._build, mounts, signature))
        except (OSError, ValueError) as error:
            log.debug("Commands go on making their own mounts: %s", error)

    def _build(self, mounts: Mounts, signature: object) -> _View:
        descriptors: list[int] = []
        try:
            # A command can mount its own /proc only if the machine's /proc is fully visible.
            options = mounts.options(descriptors, proc=("--bind", "/proc", "/proc"))
            argv = [*self._bubblewrap, *options, "--remount-ro", "/dev", "--", "/bin/sh", "-c", "echo $$; read -r _"]
            pipe = subprocess.PIPE
            with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, env={}, pass_fds=descriptors) as holder:
                assert holder.stdout
                process = f"/proc/{int(holder.stdout.readline())}"
                return _View(signature, open(f"{process}/ns/mnt", "rb"), open(f"{process}/mountinfo", "rb"))
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
