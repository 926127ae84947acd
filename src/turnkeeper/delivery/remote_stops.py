"""Sending a stop from the outbox to the remote agent that runs the turn."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from turnkeeper.config.providers import endpoints
from turnkeeper.core.backoff import backoff
from turnkeeper.core.errors import ConfigError, StoreError
from turnkeeper.delivery.transport import OutboundMessage, SendError
from turnkeeper.models.keys import KeyPool
from turnkeeper.runtime.engine import Engine
from turnkeeper.store import outbox, remote_turns
from turnkeeper.store.notifications import TurnChanged
from turnkeeper.store.remote_turns import RemoteStop

if TYPE_CHECKING:
    from turnkeeper.models.proxy import ProxyModel

log = logging.getLogger(__name__)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60
_CLOSING_SECONDS = 5


class StopTransport:
    """Uses the current settings, as a resumed turn does, so a stop reaches a remote agent that has moved."""

    def __init__(self, engine: Engine) -> None:
        self._home, self._scanner = engine.home, engine.vault.scanner
        self._remotes: dict[int, ProxyModel] = {}

    def retry_seconds(self, address: str) -> float:
        return _FIRST_PAUSE

    def parts(self, outbound: OutboundMessage) -> Sequence[str]:
        return [outbound.text]

    async def send(self, outbound: OutboundMessage, index: int, part: str, *, may_repeat: bool) -> None:
        await self.stop(outbound.address, part)

    async def stop(self, address: str, body: str) -> None:
        stop = msgspec.json.decode(body, type=RemoteStop)
        if error := await self._remote(int(address)).stop(stop.key, stop.remote_turn, stop.user):
            message = f"The stop of turn {stop.key} has not reached the remote agent. {error.message}"
            raise SendError(message, retry_after=error.retry_after)

    async def close(self) -> None:
        for remote in self._remotes.values():
            await remote.close()

    def _remote(self, place: int) -> "ProxyModel":
        from turnkeeper.models.proxy import ProxyModel

        if place not in self._remotes:
            try:
                tables = endpoints(self._home)
            except ConfigError as error:
                raise SendError(str(error)) from None
            if place >= len(tables) or not tables[place].is_remote_agent or not tables[place].base_url:
                raise SendError("The remote agent is not in config.toml any more. Stop the turn there.", permanent=True)
            keys = KeyPool(tables[place], self._home.environment, self._scanner.add)
            self._remotes[place] = ProxyModel(tables[place], self._home.environment, keys)
        return self._remotes[place]


class _StopSender:
    """Sends stops for a command or a library's program, where there may be no gateway to run a delivery worker.

    A stop is harmless to repeat, so this claims nothing, and leaves in the outbox whatever it cannot send.
    """

    def __init__(self, engine: Engine) -> None:
        self._store, self._transport = engine.store, StopTransport(engine)
        self._task: asyncio.Task[None] | None = None
        self._is_due, self._has_tried = asyncio.Event(), asyncio.Event()
        self._reported: set[str] = set()
        engine.subscribe(outbox.DeliveryDue, lambda due: self._wake(due.queue.target.startswith(remote_turns.KIND)))
        # At the remote, a new turn would wait behind one that an earlier process failed to stop.
        engine.subscribe(TurnChanged, lambda change: self._wake(change.what == "queued"))

    def _wake(self, is_due: bool) -> None:
        if is_due:
            self._has_tried.clear()
            self._is_due.set()
            self._task = self._task or asyncio.create_task(self._run())

    async def close(self) -> None:
        if self._task:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_tried.wait(), _CLOSING_SECONDS)
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._transport.close()

    async def _run(self) -> None:
        failures = 0
        while True:
            self._is_due.clear()
            try:
                is_done = all([await self._send(*owed) for owed in await self._store.read(remote_turns.owed_stops)])
            except StoreError:
                is_done = False
            failures = 0 if is_done else failures + 1
            if not self._is_due.is_set():
                self._has_tried.set()
            pause = None if is_done else backoff(failures, first=_FIRST_PAUSE, longest=_LONGEST_PAUSE)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._is_due.wait()

    async def _send(self, delivery: str, address: str, body: str) -> bool:
        try:
            await self._transport.stop(address, body)
        except SendError as error:
            if delivery not in self._reported:
                self._reported.add(delivery)
                log.warning("%s It is kept as delivery %s, to be tried again.", error, delivery)
            return False
        await self._store.write(remote_turns.stop_confirmed, delivery)
        return True


def install(engine: Engine) -> None:
    settings = engine.home.settings
    tables = (settings.model, *settings.fallbacks, *settings.providers.values())
    if not engine.is_gateway and any(one and one.is_remote_agent for one in tables):
        engine.on_close.append(_StopSender(engine).close)
