"""Runs a child process, and keeps only the start and the end of its output."""

import asyncio
import codecs
import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from turnkeeper.core.text import clean, size
from turnkeeper.system.processes import Child
from turnkeeper.tools.protocol import OUTPUT_CAP, ToolError

if TYPE_CHECKING:
    from turnkeeper.sandbox.backend import Launch

_READ_BYTES = 65_536
_LAST_READS = 32  # more than a pipe holds, yet finite: a daemon that escaped may write for ever


class Ends:
    """The start and the end of a text of any length."""

    def __init__(self) -> None:
        self._head = self._tail = ""
        self.length = 0

    def add(self, text: str) -> None:
        self._head += text[: OUTPUT_CAP - len(self._head)]
        self._tail = (self._tail + text)[-OUTPUT_CAP:]
        self.length += len(text)

    @property
    def is_in_a_word(self) -> bool:
        return bool(self._tail[-1:].strip())

    def render(self, limit: int) -> str:
        """The text, cut in the middle to about `limit` characters. `limit` must not exceed OUTPUT_CAP."""
        if self.length <= limit:
            return clean(self._head)
        half = limit // 2
        gap = f"\n[… {self.length - 2 * half:,} characters left out …]\n"
        return clean(self._head[:half] + gap + self._tail[len(self._tail) - half :])

    def within(self, most_bytes: int) -> str:
        """The text, cut in the middle if it has more than `most_bytes`."""
        limit = most_bytes
        while (used := size(text := self.render(limit))) > most_bytes and limit:
            limit = limit * most_bytes // used * 49 // 50
        return text

    def end(self, limit: int) -> str:
        return clean("…" * (self.length > limit) + self._tail[-limit:])


class _Stream:
    """Reads a descriptor, which it owns, whenever the descriptor has data."""

    def __init__(self, descriptor: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._ends = Ends()
        self._pipe: int | None = descriptor
        os.set_blocking(descriptor, False)
        self._loop.add_reader(descriptor, self._read)

    def take(self) -> Ends:
        ends, self._ends = self._ends, Ends()
        if self._pipe is not None and ends.is_in_a_word:
            ends.add("…")
            self._ends.add("…")
        return ends

    def _read(self) -> bool:
        """Read one chunk, and return whether there was any data."""
        if self._pipe is None:
            return False
        try:
            data = os.read(self._pipe, _READ_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._ends.add(self._decoder.decode(data))
        else:
            self._close()
        return bool(data)

    def drain(self) -> None:
        for _ in range(_LAST_READS):
            if not self._read():
                break
        self._close()

    def _close(self) -> None:
        if self._pipe is not None:
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = None
            self._ends.add(self._decoder.decode(b"", final=True))


class Capture:
    """Leaving `with` kills the child, so a cancelled call takes its processes with it."""

    def __init__(self, command: Sequence[str], cwd: str, launch: "Launch", *, errors_apart: bool = False) -> None:
        pipes = [os.pipe() for _ in range(1 + errors_apart)]
        self._streams = [_Stream(reading) for reading, _ in pipes]
        try:
            self.child = Child(
                [*launch.prefix, *command],
                cwd=cwd,
                env=launch.environment,
                output=pipes[0][1],
                errors=pipes[-1][1],
                pass_fds=launch.descriptors,
                before_exec=launch.before_exec,
            )
        except OSError as error:
            self._drain()
            raise ToolError(f"It could not be started in {cwd}: {error.strerror}.") from None
        finally:
            for _, writing in pipes:
                os.close(writing)

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *exception: object) -> None:
        self.child.kill()
        self._drain()

    @property
    def exit_code(self) -> int | None:
        """The exit code as a shell reports it: 128 plus the number for a signal. None while the child runs."""
        code = self.child.returncode
        return 128 - code if code is not None and code < 0 else code

    async def finish(self, seconds: float) -> bool:
        """Wait up to `seconds`, and return whether the child ended. If not, it is left running."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.child.wait()
        return self.exit_code is not None

    async def stop(self) -> None:
        self.child.kill()
        await self.finish(5)  # a process that is stuck in the kernel ignores even SIGKILL
        self._drain()

    def take(self) -> Ends:
        """Return the output since the last call. "…" marks a word that may be cut, so half a secret is redacted."""
        if self.exit_code is not None:
            self._drain()
        return self._streams[0].take()

    def take_errors(self) -> Ends:
        return self._streams[-1].take()

    def _drain(self) -> None:
        for stream in self._streams:
            stream.drain()
