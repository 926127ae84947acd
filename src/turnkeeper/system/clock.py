"""Time, behind a protocol so that tests can move it."""

import asyncio
import time
from typing import Protocol

_LEAST_STEP = 1.0  # seconds; less is drift, or the time between two readings
_LONGEST_CLAIM = 5.0


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since the epoch, by the wall clock. NTP, a person or a suspend may step it."""

    def monotonic(self) -> float:
        """Seconds from any start, for durations."""

    async def sleep_until(self, instant: float) -> None:
        """For as long as that instant is away now, whatever the wall clock does meanwhile."""


class SystemClock:
    now = staticmethod(time.time)
    monotonic = staticmethod(time.monotonic)

    async def sleep_until(self, instant: float) -> None:
        await asyncio.sleep(instant - time.time())


class SteadyClock:
    """Goes on from a journal's last entry and never steps, so that the time between entries is a true duration."""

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
        """Seconds forward, or negative seconds back, that nobody has called `handled` for."""
        step = self._clock.now() - self._clock.monotonic() - self._offset
        return step if abs(step) >= _LEAST_STEP else 0

    def handled(self, step: float) -> None:
        self._offset += step
