"""Accepting connections, and passing bytes between two of them."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import NamedTuple

_MOST_CONNECTIONS = 256  # per listener, so that no command can use up the process's descriptors
_CHUNK = 262_144


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def read_head(self) -> list[bytes]:
        """The lines of an HTTP request or response, up to its body."""
        return (await self.reader.readuntil(b"\r\n\r\n")).removesuffix(b"\r\n\r\n").split(b"\r\n")

    def write_head(self, *lines: bytes) -> None:
        self.writer.write(b"\r\n".join([*lines, b"", b""]))


class Acceptor:
    """Serves each connection to `listener`, which it owns. Closing it also ends the accepted connections."""

    def __init__(self, listener: socket.socket, serve: Callable[[Stream], Awaitable[None]]) -> None:
        listener.setblocking(False)
        self.port: int = listener.getsockname()[1]
        self._listener, self._serve = listener, serve
        self._loop = asyncio.get_running_loop()
        self._connections: set[asyncio.Task[None]] = set()
        self._listen()

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        self._listener.close()
        for task in self._connections:
            task.cancel()

    def _listen(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener, self._accept)

    def _accept(self) -> None:
        try:
            connection = self._listener.accept()[0] if len(self._connections) < _MOST_CONNECTIONS else None
        except OSError:
            connection = None
        if connection is None:  # pause, and leave the connection in the kernel's queue
            self._loop.remove_reader(self._listener)
            self._loop.call_later(0.05, self._listen)
            return
        self._connections.add(task := self._loop.create_task(self._served(connection), context=Context()))
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: connection.close())

    async def _served(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with closing(Stream(*await asyncio.open_connection(sock=connection))) as client:
                await self._serve(client)


class closing:
    """Closes a stream on exit. Buffered data is sent first, unless the block ended with an exception."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    async def __aenter__(self) -> Stream:
        return self._stream

    async def __aexit__(self, kind: object, *_: object) -> None:
        writer = self._stream.writer
        try:
            if kind is None:
                writer.close()
                await writer.wait_closed()
        finally:
            if kind is not None or writer.transport.get_write_buffer_size():
                writer.transport.abort()


async def copy(source: Stream, target: Stream) -> None:
    """Copy data until `source` ends, then half-close `target`."""
    while data := await source.reader.read(_CHUNK):
        target.writer.write(data)
        await target.writer.drain()
    if target.writer.can_write_eof():
        target.writer.write_eof()


async def relay(client: Stream, server: Stream, *, before_the_reply: Awaitable[None] | None = None) -> None:
    """Copy both ways until the server has finished sending. The client may finish first and still read the reply."""

    async def send() -> None:
        try:
            await copy(client, server)
        except OSError:
            if client.reader.exception():  # if the server failed instead, its reply must still be relayed
                server.writer.transport.abort()

    sending = asyncio.create_task(send())
    try:
        if before_the_reply:
            await before_the_reply
        await copy(server, client)
    finally:
        sending.cancel()
