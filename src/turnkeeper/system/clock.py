"""Time, behind a protocol so that tests can move it."""

import asyncio
import time
from typing import Protocol

_LEAST_STEP = 1.0  # seconds; a smaller change is drift, or the time between reading the two clocks
_LONGEST_CLAIM = 5.0  # seconds; a longer gap after a journal's last entry is not counted as the turn's time


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since the epoch, by the wall clock. NTP, a person or a suspend may step it."""

    def monotonic(self) -> float:
        """Seconds from any start, for durations."""

    async def sleep_until(self, instant: float) -> None:
        """Sleep for the time that now remains until `instant`, even if the wall clock is stepped meanwhile."""


class SystemClock:
    now = staticmethod(time.time)
    monotonic = staticmethod(time.monotonic)

    async def sleep_until(self, instant: float) -> None:
        await asyncio.sleep(instant - time.time())


class SteadyClock:
    """Continues from a journal's last entry and never jumps, so that the time between entries is a true duration."""

    __slots__ = ("_clock", "_offset")

    def __init__(self, clock: Clock, last_at: float) -> None:
        now = clock.now()
        self._clock = clock
        self._offset = (now if 0 <= now - last_at < _LONGEST_CLAIM else last_at) - clock.monotonic()

    def now(self) -> float:
        return self._clock.monotonic() + self._offset

    def monotonic(self) -> float:
        return self._clock.monotonic()

    async def sleep_until(self, instant: float) -> None:
        await self._clock.sleep_until(self._clock.now() + instant - self.now())


class Steps:
    """Notices when the wall clock is stepped."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._offset = clock.now() - clock.monotonic()

    def unhandled(self) -> float:
        """Return how far the clock has stepped (negative if backward), less the steps passed to `handled`."""
        step = self._clock.now() - self._clock.monotonic() - self._offset
        return step if abs(step) >= _LEAST_STEP else 0

    def handled(self, step: float) -> None:
        self._offset += step
