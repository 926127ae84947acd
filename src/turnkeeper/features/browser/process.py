"""Our end of a worker process: starting it, asking it, and serving its proxy."""

import asyncio
import socket
from collections.abc import Awaitable, Mapping, Sequence
from pathlib import Path

from turnkeeper.features.browser.messages import Reply, Request, Start, receive, send
from turnkeeper.sandbox.proxy import Proxy
from turnkeeper.sandbox.relay import Acceptor, Stream
from turnkeeper.system.processes import Child
from turnkeeper.system.threads import in_thread


class WorkerLostError(Exception):
    """The worker gave no answer, and has been killed. The message is a clause that says why."""


class WorkerProcess:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str], folder: Path) -> None:
        self._socket, theirs = socket.socketpair()
        self._stream: Stream | None = None
        self._serving: Acceptor | None = None
        self._is_killed = False
        self._output = folder / "output"
        with theirs, self._output.open("wb") as output:
            number = theirs.fileno()
            self._child = Child([*command, str(number)], env=environment, cwd=folder, output=output, pass_fds=[number])

    @property
    def is_running(self) -> bool:
        return self._child.returncode is None and not self._is_killed

    async def start(self, start: Start, proxy: Proxy, seconds: float) -> Reply:
        """The worker first hands over a listening socket, since under bubblewrap only it can reach its loopback."""

        async def connect() -> Reply:
            _, descriptors, _, _ = await in_thread(socket.recv_fds, self._socket, 1, 1)
            if not descriptors:
                return Reply(broken=(await in_thread(self._output.read_bytes))[-1000:].decode(errors="replace") or "?")
            listener = socket.socket(fileno=descriptors[0])
            listener.set_inheritable(False)
            self._serving = Acceptor(listener, proxy.serve)
            self._stream = Stream(*await asyncio.open_connection(sock=self._socket))
            return await self._exchange(start)

        return await self._within(seconds, connect())

    async def ask(self, request: Request, seconds: float) -> Reply:
        return await self._within(seconds, self._exchange(request))

    def kill(self) -> None:
        self._is_killed = True
        self._child.kill()
        serving, self._serving = self._serving, None
        if serving:
            serving.close()

    async def stop(self) -> None:
        self.kill()
        await self._child.wait()
        (self._stream.writer if self._stream else self._socket).close()

    async def _exchange(self, message: Start | Request) -> Reply:
        assert self._stream
        await send(self._stream.writer, message)
        return await receive(self._stream.reader, Reply)

    async def _within(self, seconds: float, answer: Awaitable[Reply]) -> Reply:
        """A worker whose answer is not awaited to the end is killed, or it might still click."""
        try:
            async with asyncio.timeout(seconds):
                reply = await answer
        except TimeoutError:
            reply = Reply(broken=f"the page did not answer within {seconds:g} seconds")
        except (OSError, EOFError, ValueError):
            reply = Reply(broken="it crashed")
        except BaseException:
            self.kill()
            raise
        if reply.broken:
            self.kill()
            raise WorkerLostError(reply.broken)
        return reply
