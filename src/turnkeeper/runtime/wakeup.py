"""For background work that sleeps until its table changes, one of its turns ends, or a time comes."""

import asyncio

from turnkeeper.runtime.engine import Engine
from turnkeeper.store.protocol import Change, News

_LONGEST_SLEEP = 30  # a machine that has been suspended finds out this soon


class Wakeup:
    def __init__(self, engine: Engine, topic: str, sessions: str) -> None:
        """`sessions` is how the names of its sessions begin."""
        self._clock, self._topic, self._sessions = engine.clock, topic, sessions
        self._rung = asyncio.Event()
        engine.listeners.append(self._hear)

    def reset(self) -> None:
        """Before looking, so that a change in between is not missed."""
        self._rung.clear()

    async def wait(self, until: float | None = None) -> None:
        latest = self._clock.now() + _LONGEST_SLEEP
        sleep = asyncio.create_task(self._clock.sleep_until(min(until or latest, latest)))
        sleep.add_done_callback(lambda _: None if sleep.cancelled() else self._rung.set())
        try:
            await self._rung.wait()
        finally:
            sleep.cancel()

    def _hear(self, change: Change | News | None) -> None:
        if isinstance(change, Change):
            if change.what == "ended" and change.session.startswith(self._sessions):
                self._rung.set()
        elif change is None or change.topic == self._topic:
            self._rung.set()
