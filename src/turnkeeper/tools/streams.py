"""Our ends of a command's pipes or terminal. Neither reading nor writing ever blocks the event loop."""

import asyncio
import os
import time

from turnkeeper.tools.output.printout import Printout

_READ_BYTES = 65_536
_LAST_READS = 64  # more than a pipe or a terminal holds, yet finite: a daemon that escaped may write for ever
_SLICE = 1024  # bytes. A few bytes of escape sequences can redraw a whole screen, so they are rendered in slices
_TURN = 0.005  # seconds of rendering, after which other tasks run


class Reader:
    """Feeds a descriptor, which it owns, to `printout`."""

    def __init__(self, descriptor: int, printout: Printout) -> None:
        self._descriptor: int | None = descriptor
        self._printout, self._loop = printout, asyncio.get_running_loop()
        self._unrendered = b""
        self._next_turn: asyncio.Handle | None = None
        os.set_blocking(descriptor, False)
        self._loop.add_reader(descriptor, self._on_data)

    async def drain(self) -> None:
        """Read what is left, once the program has ended."""
        self._pause()
        for _ in range(_LAST_READS):
            if not (self._unrendered or self._read()):
                return
            while not self._render():  # noqa: ASYNC110 - this only lets other tasks run
                await asyncio.sleep(0)

    def close(self) -> None:
        self._pause()
        self._unrendered = b""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            self._printout.finish()

    def _on_data(self) -> None:
        if self._read() and not self._render():
            self._pause()
            self._next_turn = self._loop.call_soon(self._go_on)

    def _go_on(self) -> None:
        if not self._render():
            self._next_turn = self._loop.call_soon(self._go_on)
        elif self._descriptor is not None:
            self._loop.add_reader(self._descriptor, self._on_data)

    def _pause(self) -> None:
        if self._next_turn:
            self._next_turn.cancel()
        if self._descriptor is not None:
            self._loop.remove_reader(self._descriptor)

    def _read(self) -> bool:
        """Read one chunk, and return whether there was any data."""
        if self._descriptor is None:
            return False
        try:
            self._unrendered = os.read(self._descriptor, _READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:  # This is how a terminal says that its other end is closed.
            self._unrendered = b""
        if not self._unrendered:
            self.close()
        return bool(self._unrendered)

    def _render(self) -> bool:
        """Render for one turn, and return whether everything that was read is done."""
        deadline = time.monotonic() + _TURN
        length = _READ_BYTES if self._printout.renderer.only_adds(self._unrendered) else _SLICE
        while self._unrendered:
            data, self._unrendered = self._unrendered[:length], self._unrendered[length:]
            self._printout.feed(data)
            if time.monotonic() > deadline:
                break
        return not self._unrendered


class Writer:
    """Writes to a descriptor, which it owns. What the program does not take yet waits in `unread`."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = descriptor
        self._loop = asyncio.get_running_loop()
        self.unread = bytearray()
        self.is_open = True
        self.is_broken = False  # the program closed its end before it had taken everything
        os.set_blocking(descriptor, False)

    def write(self, data: bytes) -> None:
        if self.is_open:
            self.unread += data
            self._write()

    def end(self) -> None:
        """Close the descriptor once the program has taken everything."""
        self.is_open = False
        self._write()

    def close(self) -> None:
        self.is_open = False
        self.unread.clear()
        if self._descriptor is not None:
            self._loop.remove_writer(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None

    def _write(self) -> None:
        if self._descriptor is None:
            return
        try:
            del self.unread[: os.write(self._descriptor, self.unread) if self.unread else 0]
        except BlockingIOError:
            pass
        except OSError:
            self.is_broken = True
            self.close()
            return
        if self.unread:
            self._loop.add_writer(self._descriptor, self._write)
        elif self.is_open:
            self._loop.remove_writer(self._descriptor)
        else:
            self.close()
