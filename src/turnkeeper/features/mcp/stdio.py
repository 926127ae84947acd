"""A server that we start. The SDK's own launcher would leave it running after SIGKILL, with our terminal as its log."""

import asyncio
import contextlib
import json
import logging
import os
import shutil
import socket
import tempfile
from collections.abc import AsyncIterator, Mapping
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from turnkeeper.core.text import one_line
from turnkeeper.features.mcp.settings import McpSettings
from turnkeeper.models.payloads import storable
from turnkeeper.models.sse import MOST_LINE_BYTES
from turnkeeper.system.files import expanded
from turnkeeper.system.processes import Child

log = logging.getLogger(__name__)

# A Child has one descriptor, for its output. So that is a socket, which serves as input too, and errors go to a FIFO.
_REDIRECT = 'exec "$@" <&1 2>"$0"'
_EXTRA_DEPTH = 128  # beyond what is stored, so that one deeply nested schema does not cost a whole list of tools


class StdioLink:
    modes = ("legacy", "auto")  # older servers exit or fall silent unless the handshake is the first thing they get

    def __init__(self, name: str, settings: McpSettings, inherited: Mapping[str, str]) -> None:
        self.is_over = False
        self.trouble: str | None = None  # how it ended
        self._name, self._settings = one_line(name), settings
        self._environment = {**inherited, **settings.env}
        self._last_words = ""

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        ours, theirs = socket.socketpair()
        with ours, theirs, tempfile.TemporaryDirectory(prefix="turnkeeper-") as folder:
            os.mkfifo(fifo := f"{folder}/errors")
            argv = ["/bin/sh", "-c", _REDIRECT, fifo, self._program(), *self._settings.args]
            async with contextlib.AsyncExitStack() as stack:
                errors = await _reader_of(fifo, stack)
                reader, writer = await asyncio.open_unix_connection(sock=ours, limit=MOST_LINE_BYTES)
                stack.callback(writer.transport.abort)
                child = Child(argv, env=self._environment, output=theirs.fileno())
                stack.callback(child.kill)
                theirs.close()
                heard, incoming = anyio.create_memory_object_stream[SessionMessage]()
                outgoing, unsent = anyio.create_memory_object_stream[SessionMessage]()
                for work in (self._log(errors), self._receive(reader, heard, child), _send(unsent, writer)):
                    stack.callback(asyncio.create_task(work).cancel)
                yield incoming, outgoing
                await child.wait()  # the end of its input tells it to exit; the caller sets the deadline

    def _program(self) -> str:
        command = self._settings.command.strip()
        program = str(expanded(command)) if command.startswith("~") else command
        if found := shutil.which(program, path=self._environment.get("PATH", os.defpath)):
            return found
        advice = "Put its arguments in args" if " " in command else "Install it, or give its full path"
        raise FileNotFoundError(f"there is no program {command}. {advice}")

    async def _receive(
        self, reader: asyncio.StreamReader, heard: ObjectSendStream[SessionMessage], child: Child
    ) -> None:
        async with heard:
            try:
                while line := await reader.readline():
                    if message := self._parsed(line):
                        with contextlib.suppress(anyio.BrokenResourceError):  # the session is over
                            await heard.send(message)
            except ValueError:
                self.trouble = "it sent a message of more than 16 MiB"
                child.kill()
            except ConnectionError:
                log.debug("MCP server %s left some of its input unread", self._name)
            self.is_over = True
            with contextlib.suppress(TimeoutError):
                status = await asyncio.wait_for(child.wait(), 1)
                self.trouble = self.trouble or f"it exited with status {status}{self._last_words}"

    def _parsed(self, line: bytes) -> SessionMessage | None:
        try:  # the SDK's parser refuses the lone surrogates that JavaScript writes
            value = json.loads(line.decode("utf-8-sig", "replace"))
            value = storable(value, depth=-_EXTRA_DEPTH)
            return SessionMessage(types.jsonrpc_message_adapter.validate_python(value, by_name=False))
        except (ValueError, RecursionError):
            self._note(line)  # many print a banner here
            return None

    async def _log(self, errors: asyncio.StreamReader) -> None:
        while True:
            with contextlib.suppress(ValueError):  # a line that is too long is dropped
                if not (line := await errors.readline()):
                    return
                self._note(line)

    def _note(self, line: bytes) -> None:
        if text := one_line(line.decode(errors="replace"), 1000):
            self._last_words = f", after saying: {text}"
            log.info("MCP server %s: %s", self._name, text)


async def _reader_of(fifo: str, stack: contextlib.AsyncExitStack) -> asyncio.StreamReader:
    reader = asyncio.StreamReader()
    pipe = stack.enter_context(os.fdopen(os.open(fifo, os.O_RDWR), "rb", 0))  # read-only would wait for the child
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    stack.callback(transport.close)
    return reader


async def _send(unsent: ObjectReceiveStream[SessionMessage], writer: asyncio.StreamWriter) -> None:
    """It never waits for the server to read, so one that is stuck cannot hold up a stop."""
    async with unsent:
        async for each in unsent:
            writer.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
    with contextlib.suppress(OSError):
        writer.write_eof()
