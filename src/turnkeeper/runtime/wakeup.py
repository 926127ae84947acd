"""Lets a background task sleep until its table changes, one of its turns ends, or a given time arrives."""

import asyncio

from turnkeeper.runtime.engine import Engine
from turnkeeper.store.notifications import ChangedElsewhere, Notification, TurnChanged

_LONGEST_SLEEP = 30  # seconds; bounds the delay after the machine wakes from suspension


class Wakeup:
    def __init__(self, engine: Engine, topic: type[Notification], *, origin: str) -> None:
        self._clock, self._origin = engine.clock, origin
        self._woken = asyncio.Event()
        engine.subscribe(topic, lambda _: self._woken.set())
        engine.subscribe(ChangedElsewhere, lambda _: self._woken.set())
        engine.subscribe(TurnChanged, self._on_turn)

    def reset(self) -> None:
        """Call this before checking for work, so that a change during the check is not missed."""
        self._woken.clear()

    async def wait(self, until: float | None = None) -> None:
        latest = self._clock.now() + _LONGEST_SLEEP
        sleep = asyncio.create_task(self._clock.sleep_until(min(until or latest, latest)))
        sleep.add_done_callback(lambda _: None if sleep.cancelled() else self._woken.set())
        try:
            await self._woken.wait()
        finally:
            sleep.cancel()

    def _on_turn(self, change: TurnChanged) -> None:
        if change.what == "ended" and change.origin == self._origin:
            self._woken.set()
