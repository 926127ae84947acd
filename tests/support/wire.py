"""Loopback: a port for a server, and a TCP relay that can be cut, as a network can."""

import asyncio
import contextlib
import socket


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Wire:
    """While it is cut, nothing passes and nothing is refused."""

    def __init__(self, port):
        self._port, self._whole, self._relays = port, asyncio.Event(), set()
        self._whole.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._remote_result, "127.0.0.1")
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for remote_result in self._relays:
            remote_result.cancel()

    def cut(self):
        self._whole.clear()

    def mend(self):
        self._whole.set()

    async def _remote_result(self, reader, writer):
        self._relays.add(asyncio.current_task())
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
        self._relays.discard(asyncio.current_task())

    async def _pump(self, reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while True:
                data = await reader.read(65536)
                await self._whole.wait()
                if not data:
                    return
                writer.write(data)
