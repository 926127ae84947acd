"""Emptying the outbox: in order for each target, part by part, until each is confirmed or dead."""

import asyncio
import contextlib
import logging
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from turnkeeper.runtime.carriers import Carrier, Parcel, SendError, for_people
from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.lanes import Lanes, Progress
from turnkeeper.runtime.patience import persist
from turnkeeper.store import outbox, views
from turnkeeper.store.outbox import Attempt
from turnkeeper.store.protocol import Change, Db, News

log = logging.getLogger(__name__)
T = TypeVar("T")
_LONGEST_BACK_OFF = 300
_LONGEST_RETRY_AFTER = 3600
_LONGEST_SEND = 120


class Courier:
    """Each kind of target adds itself to `carriers`. Only one process at a time calls `run`."""

    def __init__(self, engine: Engine) -> None:
        self.carriers: dict[str, Carrier] = {}
        self._store, self._clock = engine.store, engine.clock
        self._lifetime = engine.home.settings.server.delivery_seconds
        self._lanes: Lanes | None = None
        self._alarms: dict[str, asyncio.Task[None]] = {}
        self._look = asyncio.Event()
        engine.listeners.append(self._hear)

    async def run(self) -> None:
        lanes = self._lanes = Lanes(self._send_next)
        try:
            await self.hurry()
            while True:
                self._look.clear()
                for target in await self._store.read(outbox.targets):
                    lanes.wake(target)
                with contextlib.suppress(TimeoutError):  # a lane that has met an outage is taken up at the next look
                    await asyncio.wait_for(self._look.wait(), 5)
        finally:
            self._lanes = None
            await lanes.cancel()
            for alarm in self._alarms.values():
                alarm.cancel()

    async def hurry(self, prefix: str = "") -> None:
        """Try at once whatever is backing off, for the targets that begin so."""
        await self._store.write(outbox.hurry, prefix, self._clock.now())

    async def flush(self, seconds: float) -> None:
        """Before a shutdown: wait for the sends that are due, so that they are not left in doubt."""
        if self._lanes:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._lanes.idle(), seconds)

    def _hear(self, change: Change | News | None) -> None:
        if change is None:
            self._look.set()
        elif self._lanes and isinstance(change, News) and change.topic == outbox.TOPIC:
            self._lanes.wake(change.key)

    async def _send_next(self, target: str) -> Progress:
        if alarm := self._alarms.pop(target, None):
            alarm.cancel()
        if not await self._store.leads():  # it has been replaced, and is about to be told
            return "idle"
        attempt = await self._store.write(outbox.begin, target, self._clock.now())
        if isinstance(attempt, float):
            self._alarms[target] = asyncio.create_task(self._wake_at(target, attempt))
        if not isinstance(attempt, Attempt):
            return "idle"
        kind, _, address = target.partition(":")
        parcel = await self._patiently(lambda: self._store.read(_parcel, attempt, address))
        try:
            if parcel and not await self._send(self.carriers.get(kind), parcel, attempt):
                return "idle"
        except SendError as error:
            await self._failed(target, attempt, error)
        else:
            await self._patiently(lambda: self._store.write(outbox.sent, attempt))
        return "more"

    async def _send(self, carrier: Carrier | None, parcel: Parcel, attempt: Attempt) -> bool:
        """False if another courier has taken it over."""
        if carrier is None:
            raise SendError("Its channel is not configured. Add it to config.toml, then retry.", permanent=True)
        try:
            parts = carrier.parts(parcel)
            for index in range(attempt.parts_sent, len(parts)):
                if index > attempt.parts_sent and not await self._record_parts(attempt, index):
                    return False
                async with asyncio.timeout(_LONGEST_SEND):
                    may_repeat = attempt.in_doubt and index == attempt.parts_sent
                    await carrier.send(parcel, index, parts[index], may_repeat=may_repeat)
        except SendError:
            raise
        except Exception as error:
            log.exception("Delivery %s met an error that its carrier does not know", attempt.id)
            raise SendError(f"{type(error).__name__}: {error}", in_doubt=True) from error
        return True

    def _record_parts(self, attempt: Attempt, parts_sent: int) -> Awaitable[bool]:
        return self._patiently(lambda: self._store.write(outbox.part_sent, attempt, parts_sent))

    async def _failed(self, target: str, attempt: Attempt, error: SendError) -> None:
        kind, _, address = target.partition(":")
        now, due_at = self._clock.now(), None
        if error.permanent or now - attempt.queued_at >= self._lifetime:
            log.warning("Delivery %s to %s is dead: %s", attempt.id, target, error)
        else:
            log.info("Delivery %s to %s failed, and will be tried again: %s", attempt.id, target, error)
            back_off = min(
                self.carriers[kind].retry_seconds(address) * 2 ** min(attempt.failures, 30), _LONGEST_BACK_OFF
            )
            pause = min(error.retry_after or back_off * random.uniform(0.8, 1.2), _LONGEST_RETRY_AFTER)
            due_at = min(now + pause, attempt.queued_at + self._lifetime)
        await self._patiently(lambda: self._store.write(outbox.failed, attempt, str(error), error.in_doubt, due_at))

    async def _wake_at(self, target: str, instant: float) -> None:
        await self._clock.sleep_until(instant)
        self._hear(News(outbox.TOPIC, target))

    def _patiently(self, attempt: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """A receipt that is not stored would mean a repeat."""
        return persist(attempt)


async def _parcel(db: Db, attempt: Attempt, address: str) -> Parcel | None:
    """None for a request that has been decided meanwhile."""
    if attempt.turn is None:
        return Parcel(attempt.id, address, attempt.body or "")
    turn = await views.turn(db, attempt.turn)
    if attempt.kind == "request":
        pending = turn.pending if turn.pending and turn.pending.id == attempt.body else None
        return Parcel(attempt.id, address, pending.prompt, turn, pending) if pending else None
    if turn.merged_into:
        turn = await views.turn(db, turn.merged_into)
    title = (await views.accepted(db, turn.id)).title if turn.notice else ""
    return Parcel(attempt.id, address, for_people(turn, title), turn)
