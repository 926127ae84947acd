"""A server that runs as our child, through the SDK's stdio client.

The SDK leaves two gaps. It hides the process, so a wrapper command puts the server under our guard and reports its
exit status. It reads lines of any length and parses them strictly, so a codec limits and repairs them first.
"""

import asyncio
import codecs
import contextlib
import json
import logging
import math
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from typing import Any

import anyio
from mcp import types
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS, StdioServerParameters, stdio_client

from turnkeeper.core.text import one_line
from turnkeeper.features.mcp.settings import McpSettings
from turnkeeper.models.payloads import storable
from turnkeeper.models.sse import MOST_LINE_BYTES
from turnkeeper.system.files import expanded
from turnkeeper.system.processes import start_guard
from turnkeeper.system.threads import in_thread

log = logging.getLogger(__name__)

_EXIT_SECONDS = 2  # from the end of a session until its server is killed
# The SDK lets us pass one descriptor, standard error, so that is the guard's pipe. The server's errors go to the FIFO
# in $0. The last line there is the wrapper's, and gives the exit status after a marker that no server prints.
# `echo` ends a last message that lacks its line break.
_WRAPPER = (
    r'echo $$ >&2 || exit; exec 2>/dev/null; (exec "$@" 2>"$0"); s=$?; (echo); printf "\n%s\n" "$0:exit:$s" >"$0"'
)
_CODEC = "turnkeeper_mcp"
_EXTRA_DEPTH = 128  # beyond what is stored, so that one deeply nested schema does not cost a whole list of tools
_link: ContextVar["StdioLink"] = ContextVar("link")


class StdioLink:
    modes = ("legacy", "auto")  # older servers exit or fall silent unless the handshake is the first thing they get

    def __init__(self, name: str, settings: McpSettings, inherited: Mapping[str, str]) -> None:
        self.is_over = False
        self.trouble: str | None = None  # why the server ended
        self._name, self._settings = one_line(name), settings
        self._environment = {**inherited, **settings.env}
        self._last_words = ""

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        _link.set(self)
        self.is_over, self.trouble = False, None
        async with contextlib.AsyncExitStack() as stack:
            os.mkfifo(fifo := stack.enter_context(tempfile.TemporaryDirectory(prefix="turnkeeper-")) + "/errors")
            guard, lifeline = start_guard()
            kill = stack.callback(lifeline.close)
            in_thread(guard.wait)
            logging_errors = asyncio.create_task(self._log_errors(fifo))
            logging_errors.add_done_callback(lambda _: kill())  # the server's children must not outlive it
            stack.callback(logging_errors.cancel)
            incoming, to_server = await stack.enter_async_context(stdio_client(self._command(fifo), errlog=lifeline))
            # The SDK's writer waits for the server to read. Without this buffer, a stuck server would delay a stop.
            outgoing, unsent = anyio.create_memory_object_stream[Any](math.inf)

            async def send() -> None:
                with unsent, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    async for message in unsent:
                        await to_server.send(message)
                self.is_over = True
                asyncio.get_running_loop().call_later(_EXIT_SECONDS, kill)

            sending = asyncio.create_task(send())
            try:
                yield incoming, outgoing
                await sending
            except BaseException:
                sending.cancel()
                kill()
                raise

    def note(self, line: bytes | bytearray) -> None:
        """Log a line of the server's that is not a message."""
        if text := one_line(line.decode(errors="replace"), 1000):
            self._last_words = f", after saying: {text}"
            log.info("MCP server %s: %s", self._name, text)

    def _command(self, fifo: str) -> StdioServerParameters:
        command = self._settings.command.strip()
        program = str(expanded(command)) if command.startswith("~") else command
        if not (found := shutil.which(program, path=self._environment.get("PATH", os.defpath))):
            advice = "Put its arguments in args" if " " in command else "Install it, or give its full path"
            raise FileNotFoundError(f"there is no program {command}. {advice}")
        # The SDK adds these variables from our own environment, even if they hold a secret.
        withheld = " ".join(name for name in DEFAULT_INHERITED_ENV_VARS if name not in self._environment)
        args = ["-c", f"unset {withheld}; {_WRAPPER}", fifo, found, *self._settings.args]
        return StdioServerParameters(command="/bin/sh", args=args, env=self._environment, encoding=_CODEC)

    async def _log_errors(self, fifo: str) -> None:
        """Log the server's standard error, until the wrapper reports that the server has exited."""
        errors, loop, status = asyncio.StreamReader(), asyncio.get_running_loop(), b""
        with os.fdopen(os.open(fifo, os.O_RDWR), "rb", 0) as pipe:  # opening it read-only would wait for the wrapper
            transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(errors), pipe)
            with contextlib.closing(transport):
                while not status:
                    with contextlib.suppress(ValueError):  # a line that is too long is dropped
                        line, _, status = (await errors.readline()).partition(os.fsencode(f"{fifo}:exit:"))
                        self.note(line)
        self.is_over = True
        self.trouble = self.trouble or f"it exited with status {int(status)}{self._last_words}"


class _Decoder(codecs.IncrementalDecoder):
    """Turns the server's output into whole lines that the SDK can parse, and logs the other lines."""

    def __init__(self, errors: str = "strict") -> None:
        self._link, self._line = _link.get(), bytearray()

    def decode(self, input: Any, final: bool = False) -> str:
        first, *others = input.split(b"\n")
        self._line += first
        if len(self._line) > MOST_LINE_BYTES:
            self._link.trouble = "it sent a message of more than 16 MiB"
            raise ValueError(self._link.trouble)
        *lines, self._line = self._line, *map(bytearray, others)
        return "".join(map(self._repaired, lines))

    def _repaired(self, line: bytearray) -> str:
        try:  # the SDK's parser refuses the lone surrogates that JavaScript writes
            value = storable(json.loads(line.decode("utf-8-sig", "replace")), depth=-_EXTRA_DEPTH)
            types.jsonrpc_message_adapter.validate_python(value, by_name=False)
        except (ValueError, RecursionError):
            self._link.note(line)  # many servers print a banner
            return ""
        return json.dumps(value) + "\n"


codecs.register({_CODEC: codecs.CodecInfo(codecs.utf_8_encode, codecs.utf_8_decode, incrementaldecoder=_Decoder)}.get)
