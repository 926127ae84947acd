"""An event loop on which time passes only when nothing is left to do, so that a seed decides everything."""

import asyncio
from typing import Any

_EPOCH = 1_767_258_000
_MOST_ROUNDS_AT_AN_INSTANT = 100_000


class VirtualLoop(asyncio.BaseEventLoop):
    """The loop is its own selector, which advances time instead of waiting. It also implements `Clock`."""

    def __init__(self) -> None:
        super().__init__()
        self._time = 0.0
        self.offset = 0.0  # how far the wall clock has been stepped
        self._rounds_at_this_instant = 0
        self._selector = self

    def time(self) -> float:
        return self._time

    def now(self) -> float:
        return _EPOCH + self._time + self.offset

    def monotonic(self) -> float:
        return self._time

    async def sleep_until(self, instant: float) -> None:
        await asyncio.sleep(instant - self.now() + 1e-6)  # the margin keeps rounding from waking it early

    def select(self, timeout: float | None) -> list[Any]:
        if timeout is None:
            raise RuntimeError("Everything waits, and no timer is set.")
        self._rounds_at_this_instant = 0 if timeout else self._rounds_at_this_instant + 1
        if self._rounds_at_this_instant > _MOST_ROUNDS_AT_AN_INSTANT:
            self._rounds_at_this_instant = 0  # The loop runs again, to end its tasks.
            raise RuntimeError("Something spins, so that time cannot pass.")
        self._time += timeout
        return []

    def _process_events(self, _: list[Any]) -> None:
        """There is no I/O."""

    def _write_to_self(self) -> None:
        """There is no other thread to be woken by."""
