"""A clock that moves only when a test advances it."""

import asyncio


class VirtualClock:
    def __init__(self, start: float = 1_767_258_000) -> None:
        """`start` is in seconds since the epoch; the default is 2026-01-01T09:00:00Z."""
        self._now = start
        self._moved = asyncio.Event()

    def now(self) -> float:
        return self._now

    def monotonic(self) -> float:
        return self._now

    def advance(self, seconds: float) -> None:
        self._now += seconds
        self._moved.set()
        self._moved.clear()

    async def sleep_until(self, instant: float) -> None:
        while self._now < instant:
            await self._moved.wait()
