"""Wake-ups between nodes, by NOTIFY.

They are sent in batches after their commit, because a transaction that notifies holds a database-wide lock until it
is on disk. A lost wake-up only causes a delay, since every node also polls the rows.
"""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator

import msgspec
from msgspec.structs import replace

from turnkeeper.store.notifications import Listener, Notification, TurnChanged
from turnkeeper.store.postgres.database import OUTAGES, Connection, Database

log = logging.getLogger(__name__)

_CHANNEL = "turnkeeper"
_MOST_BYTES = 7900  # of one payload
_PING_SECONDS = 2
_decode = msgspec.json.Decoder(tuple[str, list[tuple[str, msgspec.Raw]]]).decode


class Notifier:
    def __init__(self, database: Database, name: str, listener: Listener, on_gap: Callable[[], None]) -> None:
        """`on_gap` is called when wake-ups may have been missed."""
        self._database, self._name, self._listener, self._on_gap = database, name, listener, on_gap
        self._tag = os.urandom(4).hex()
        self._unsent: dict[bytes, None] = {}
        self._due, self._sent = asyncio.Event(), asyncio.Event()

    async def start(self) -> None:
        self._task = asyncio.create_task(self._run(await self._connect()))

    def send(self, notifications: Iterable[Notification]) -> None:
        for one in notifications:
            body = replace(one, ending=None, is_remote=True) if isinstance(one, TurnChanged) else one
            self._unsent[msgspec.json.encode((type(one).__name__, body))] = None
            self._sent.clear()
            self._due.set()

    async def stop(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._sent.wait(), 1)
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _connect(self) -> Connection:
        connection = await self._database.connect(self._name, synchronous_commit="off")
        await connection.add_listener(_CHANNEL, self._receive)
        self._sent.set()
        return connection

    async def _run(self, connection: Connection | None) -> None:
        while True:
            try:
                if connection is None:
                    self._unsent.clear()
                    connection = await asyncio.wait_for(self._connect(), 10)
                    self._on_gap()
                await self._relay(connection)
            except OUTAGES as error:
                log.debug("Wake-ups from other nodes are interrupted: %s", error)
            except Exception:
                log.exception("Wake-ups from other nodes met a bug")
            finally:
                if connection:
                    connection.terminate()
            connection = None
            await asyncio.sleep(0.2)

    async def _relay(self, connection: Connection) -> None:
        connection.add_termination_listener(lambda _: self._due.set())
        while True:
            ping = asyncio.get_running_loop().call_later(_PING_SECONDS, self._due.set)
            await self._due.wait()
            ping.cancel()
            self._due.clear()
            payloads, self._unsent = list(self._payloads(self._unsent)), {}
            query = f"SELECT pg_notify('{_CHANNEL}', payload) FROM unnest($1::text[]) payload"
            await connection.execute(query, payloads, timeout=5)
            if not self._unsent:
                self._sent.set()

    def _payloads(self, encoded: Iterable[bytes]) -> Iterator[str]:
        batches: list[list[bytes]] = []
        room = 0
        for one in encoded:
            if len(one) >= room:
                batches.append([])
                room = _MOST_BYTES
            batches[-1].append(one)
            room -= len(one) + 1
        return (f'["{self._tag}",[{b",".join(batch).decode()}]]' for batch in batches)

    def _receive(self, _connection: object, _pid: int, _channel: str, payload: object) -> None:
        topics = {topic.__name__: topic for topic in Notification.__subclasses__()}  # Only these have subscribers.
        try:
            sender, batch = _decode(str(payload))
            known = [(topics[name], body) for name, body in batch if name in topics and sender != self._tag]
            received = [msgspec.json.decode(body, type=topic) for topic, body in known]
        except msgspec.DecodeError:  # The sender runs another version, in a rolling upgrade.
            self._on_gap()
            return
        for notification in received:
            self._listener(notification)
