"""Runs a child process on pipes or on a new terminal, and collects its output."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Literal

from turnkeeper.sandbox.backend import Launch
from turnkeeper.system import terminals
from turnkeeper.system.processes import Child
from turnkeeper.tools.output.printout import Printout
from turnkeeper.tools.output.renderer import Renderer
from turnkeeper.tools.output.saved import SavedOutput
from turnkeeper.tools.streams import Reader, Writer

Wiring = Literal["no input", "errors apart", "input", "terminal"]
END_OF_FILE = b"\x04"  # Ctrl-D
_QUIET = 0.25  # seconds without output, after which a program may be waiting for input


class Capture:
    """Leaving `with` kills the child, so a cancelled call takes its processes with it. Raises OSError."""

    child: Child  # once it has started

    def __init__(self, wiring: Wiring, file: SavedOutput | None = None) -> None:
        self.input: Writer | None = None
        self.terminal: int | None = None  # the child's end, which we hold too, so that closing it is no hang-up
        self._stdin: int | None = None
        self._stderr: int | None = None
        self._until_the_start, self._until_the_end = contextlib.ExitStack(), contextlib.ExitStack()
        self._readers: list[Reader] = []
        self._reading_the_rest: asyncio.Task[None] | None = None
        self._closed = asyncio.Event()
        self.has_a_terminal = wiring == "terminal"
        try:
            self.output = self.errors = self._open_terminal(file) if self.has_a_terminal else self._open_pipe(file)
            if wiring == "errors apart":
                self._stderr, self.errors = self._pipe_to(Printout(Renderer()))
            elif wiring == "input":
                self._stdin, writing = os.pipe()
                self._until_the_start.callback(os.close, self._stdin)
                self.input = self._until_the_end.enter_context(contextlib.closing(Writer(writing)))
        except OSError:
            self.close()
            raise

    def start(self, command: Sequence[str], cwd: str, launch: Launch) -> Child:
        with self._until_the_start:
            self.child = Child(
                [*launch.prefix, *command],
                cwd=cwd,
                env=launch.environment,
                input=self._stdin,
                output=self._stdout,
                errors=self._stderr,
                pass_fds=launch.descriptors,
                before_exec=_on_a_terminal(launch) if self.has_a_terminal else launch.before_exec,
            )
        self._reading_the_rest = asyncio.create_task(self._read_the_rest(), context=Context())
        return self.child

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *exception: object) -> None:
        self.child.kill()
        self.close()

    def close(self) -> None:
        """Release the descriptors. Output that has not been read is lost."""
        self.terminal = None
        self._closed.set()
        if self._reading_the_rest:
            self._reading_the_rest.cancel()
        self._until_the_start.close()
        self._until_the_end.close()

    @property
    def exit_code(self) -> int | None:
        """The exit code as a shell reports it: 128 plus the number for a signal. None until all output is in."""
        code = self.child.returncode if self._closed.is_set() else None
        return 128 - code if code is not None and code < 0 else code

    async def finish(self, seconds: float) -> bool:
        """Wait up to `seconds`, and return whether the child ended. If not, it is left running."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.child.wait()
        if self.child.returncode is not None:
            await self._closed.wait()
        return self.exit_code is not None

    async def finish_without_input(self, seconds: float) -> bool:
        """Like `finish`. A terminal has no end of file, so type one whenever the program may be waiting."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.input and await self.until_quiet():
                    if not self.input.unread:
                        self.input.write(END_OF_FILE)
                await self.child.wait()
        return await self.finish(0)

    async def until_quiet(self) -> bool:
        """Wait for a pause in the output. False if the child has ended."""
        received = None
        while received != self.output.received:
            received = self.output.received
            if await self.finish(_QUIET):
                return False
        return True

    async def stop(self) -> None:
        self.child.kill()
        await self.finish(5)  # a process that is stuck in the kernel ignores even SIGKILL
        self.close()

    async def _read_the_rest(self) -> None:
        try:
            await self.child.wait()
            for reader in self._readers:
                await reader.drain()
        finally:
            self._reading_the_rest = None
            self.close()

    def _read(self, descriptor: int, printout: Printout) -> None:
        self._readers.append(self._until_the_end.enter_context(contextlib.closing(Reader(descriptor, printout))))

    def _open_pipe(self, file: SavedOutput | None) -> Printout:
        self._stdout, printout = self._pipe_to(Printout(Renderer(), file))
        return printout

    def _pipe_to(self, printout: Printout) -> tuple[int, Printout]:
        reading, writing = os.pipe()
        self._until_the_start.callback(os.close, writing)
        self._read(reading, printout)
        return writing, printout

    def _open_terminal(self, file: SavedOutput | None) -> Printout:
        ours, theirs = terminals.open_terminal()
        self.terminal = self._stdin = self._stdout = theirs
        self._until_the_end.callback(os.close, theirs)
        printout = Printout(Renderer(terminals.SIZE, self._answer), file)
        self._read(ours, printout)
        self.input = self._until_the_end.enter_context(contextlib.closing(Writer(os.dup(ours))))
        return printout

    def _answer(self, data: bytes) -> None:
        if self.input and not self.input.unread:  # A program that asks and never reads must not fill our memory.
            self.input.write(data)


def _on_a_terminal(launch: Launch) -> Callable[[], None]:
    def before_exec() -> None:
        terminals.restore_signals()
        if not launch.takes_the_terminal:
            terminals.take_control()
        if launch.before_exec:
            launch.before_exec()

    return before_exec
