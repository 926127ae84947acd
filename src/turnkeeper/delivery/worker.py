"""Sends the outbox in order for each target and session, part by part, until a delivery is confirmed or dead."""

import asyncio
import contextlib
import functools
import logging
import random
from typing import Any, NamedTuple

from turnkeeper.config.targets import is_conversation
from turnkeeper.core.backoff import backoff
from turnkeeper.core.endings import Status
from turnkeeper.core.entries import Accepted
from turnkeeper.core.errors import DamageError, NotFoundError
from turnkeeper.delivery.transport import OutboundMessage, SendError, Transport, for_people, transfer_seconds
from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.keyed_workers import KeyedWorkers, WorkResult
from turnkeeper.runtime.outages import retry_on_outage
from turnkeeper.store import lookups, outbox
from turnkeeper.store.damage import unless_damaged
from turnkeeper.store.notifications import ChangedElsewhere
from turnkeeper.store.outbox import Attempt, Head, Queue
from turnkeeper.store.protocol import Db

log = logging.getLogger(__name__)
_LONGEST_BACK_OFF = 300
_LONGEST_RETRY_AFTER = 3600
_PARALLEL_SENDS = 16  # to one webhook, so that a few sends that hang hold up no others


class _BackOff(NamedTuple):
    """Its times are monotonic, so a step of the wall clock neither shortens nor lengthens it."""

    delivery: str
    since: float  # the last failure; the store has counted the time spent trying up to then
    until: float
    timer: asyncio.Task[None]


class DeliveryWorker:
    """Each kind of target adds itself to `transports`. Only one process at a time calls `run`."""

    def __init__(self, engine: Engine) -> None:
        self.transports: dict[str, Transport[Any]] = {}
        self._store, self._clock = engine.store, engine.clock
        self._lifetime = engine.home.settings.server.delivery_seconds
        self._workers: KeyedWorkers | None = None
        self._slots: dict[str, asyncio.Semaphore] = {}  # by target
        self._back_offs: dict[Queue, _BackOff] = {}
        self._paused_until: dict[str, float] = {}  # by target
        self._poll_now = asyncio.Event()
        engine.subscribe(ChangedElsewhere, lambda _: self._poll_now.set())
        engine.subscribe(outbox.DeliveryDue, lambda due: self._wake(due.queue))

    async def run(self) -> None:
        workers = self._workers = KeyedWorkers(self._send_next)
        try:
            await self.hurry()
            while True:
                self._poll_now.clear()
                for queue, is_failing in await self._store.read(outbox.queues):
                    back_off = self._back_offs.get(queue)
                    if not (is_failing and back_off) or back_off.timer.done():
                        workers.wake(queue.key)
                with contextlib.suppress(TimeoutError):  # the next poll resumes a queue that met an outage
                    await asyncio.wait_for(self._poll_now.wait(), 5)
        finally:
            self._workers = None
            await workers.cancel()
            for queue in list(self._back_offs):
                self._cancel_back_off(queue)

    async def hurry(self, prefix: str = "") -> None:
        """Retry at once every delivery that is backing off and whose target begins with `prefix`."""
        await self._store.write(outbox.hurry, prefix, self._clock.now())

    async def flush(self, seconds: float) -> None:
        """Before a shutdown: wait for the sends that are due, so that they are not left in doubt."""
        if self._workers:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._workers.idle(), seconds)

    def _wake(self, queue: Queue) -> None:
        if self._workers:
            self._workers.wake(queue.key)

    async def _send_next(self, key: str) -> WorkResult:
        queue = Queue.of(key)
        at_once = 1 if is_conversation(queue.target) else _PARALLEL_SENDS  # in a chat, parts must not interleave
        async with self._slots.setdefault(queue.target, asyncio.Semaphore(at_once)):
            head = await self._store.read(outbox.head, queue)
            if head and self._must_wait(queue, head):
                return "idle"
            earlier = self._cancel_back_off(queue)
            if not head or not await self._store.leads():  # a deposed leader must not send
                return "idle"
            is_retry = earlier and earlier.delivery == head.id and head.failures
            return await self._try(queue, head, earlier.since if earlier and is_retry else self._clock.monotonic())

    def _must_wait(self, queue: Queue, head: Head) -> bool:
        """Whether the delivery is backing off, or its target asked for a pause. A manual retry skips both waits."""
        if head.attempts and not head.failures:
            return False
        back_off = self._back_offs.get(queue)
        if back_off and back_off.delivery == head.id and self._clock.monotonic() < back_off.until:
            return True
        if (left := self._paused_until.get(queue.target, 0) - self._clock.monotonic()) > 0:
            self._back_off(queue, head.id, left, back_off.since if back_off else self._clock.monotonic())
        return left > 0

    async def _try(self, queue: Queue, head: Head, trying_since: float) -> WorkResult:
        if not (attempt := await self._store.write(outbox.begin, head.id)):
            return "more"
        kind, _, address = queue.target.partition(":")
        pause = self._paused_until.get(queue.target)
        try:
            outbound = await retry_on_outage(lambda: self._store.read(_outbound, attempt, address))
            if outbound and not await self._send(self.transports.get(kind), outbound, attempt):
                return "idle"
        except NotFoundError:  # The turn has just been deleted, and this delivery with it.
            return "more"
        except DamageError as error:
            await self._failed(queue, attempt, SendError(str(error), permanent=True), trying_since)
        except SendError as error:
            await self._failed(queue, attempt, error, trying_since)
        else:
            if self._paused_until.get(queue.target) == pause:  # keep a pause that was asked for during this send
                self._paused_until.pop(queue.target, None)
            await retry_on_outage(lambda: self._store.write(outbox.sent, attempt))
        return "more"

    async def _send(self, transport: Transport[Any] | None, outbound: OutboundMessage, attempt: Attempt) -> bool:
        """Send the remaining parts. Return False if another worker took the delivery over, or a person discarded it."""
        if transport is None:
            raise SendError("Its channel is not configured. Add it to config.toml, then retry.", permanent=True)
        try:
            parts = transport.parts(outbound)
            seconds = transfer_seconds(sum(sent.file.bytes for sent in outbound.files))
            for index in range(attempt.parts_sent, len(parts)):
                record_progress = functools.partial(self._store.write, outbox.part_sent, attempt, index)
                if index > attempt.parts_sent and not await retry_on_outage(record_progress):
                    return False
                async with asyncio.timeout(seconds):
                    may_repeat = attempt.in_doubt and index == attempt.parts_sent
                    await transport.send(outbound, index, parts[index], may_repeat=may_repeat)
        except SendError:
            raise
        except Exception as error:
            log.exception("Delivery %s met an error that its transport does not know", attempt.id)
            raise SendError(f"{type(error).__name__}: {error}", in_doubt=True) from error
        return True

    async def _failed(self, queue: Queue, attempt: Attempt, error: SendError, trying_since: float) -> None:
        """Schedule a retry, or mark the delivery dead. Only time spent trying counts, not downtime or queueing."""
        kind, _, address = queue.target.partition(":")
        now, due_at = self._clock.monotonic(), None
        tried = attempt.tried_seconds + now - trying_since
        if error.permanent or tried >= self._lifetime:
            log.warning("Delivery %s to %s is dead: %s", attempt.id, queue.target, error)
        else:
            log.info("Delivery %s to %s failed, and will be tried again: %s", attempt.id, queue.target, error)
            first = self.transports[kind].retry_seconds(address)
            usual = backoff(attempt.failures + 1, first=first, longest=_LONGEST_BACK_OFF)
            pause = min(error.retry_after or usual * random.uniform(0.8, 1.2), _LONGEST_RETRY_AFTER)
            if error.retry_after:
                self._paused_until[queue.target] = now + pause
            pause = min(pause, self._lifetime - tried)
            self._back_off(queue, attempt.id, pause, now)
            due_at = self._clock.now() + pause
        record = functools.partial(outbox.failed, in_doubt=error.in_doubt, tried_seconds=tried, due_at=due_at)
        await retry_on_outage(lambda: self._store.write(record, attempt, str(error)))

    def _back_off(self, queue: Queue, delivery: str, seconds: float, since: float) -> None:
        async def timer(until: float) -> None:
            while (left := until - self._clock.monotonic()) > 0:
                await self._clock.sleep_until(self._clock.now() + left)
            self._wake(queue)

        self._cancel_back_off(queue)
        until = self._clock.monotonic() + seconds
        self._back_offs[queue] = _BackOff(delivery, since, until, asyncio.create_task(timer(until)))

    def _cancel_back_off(self, queue: Queue) -> _BackOff | None:
        if back_off := self._back_offs.pop(queue, None):
            back_off.timer.cancel()
        return back_off


async def _outbound(db: Db, attempt: Attempt, address: str) -> OutboundMessage | None:
    """None for a request that has been decided meanwhile."""
    body = db.vault.open(attempt.body, str) if attempt.body else ""
    if attempt.turn is None:
        return OutboundMessage(attempt.id, address, body)
    turn = await lookups.turn(db, attempt.turn)
    if attempt.kind == "files":
        return OutboundMessage(attempt.id, address, body, turn)
    if attempt.kind == "request":
        pending = turn.pending if turn.pending and turn.pending.id == body else None
        return (
            OutboundMessage(attempt.id, address, pending.prompt, turn, pending, attempt.is_for_an_admin)
            if pending
            else None
        )
    if turn.merged_into:
        turn = await lookups.turn(db, turn.merged_into)
    accepted = None if turn.status is Status.COMPLETED else await unless_damaged(db, lookups.accepted, turn.id)
    title = accepted.title if isinstance(accepted, Accepted) else ""
    return OutboundMessage(attempt.id, address, for_people(turn, title), turn)
