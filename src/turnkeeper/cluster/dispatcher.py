"""DBOS decides which node drives a session. This is the only module that imports it.

The `drive` workflow has no DBOS steps: a turn resumes from its journal, and its claim fences a replaced driver.
"""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer

from turnkeeper.cluster.stream_relay import StreamRelay
from turnkeeper.core.endings import Reason
from turnkeeper.core.errors import StoreError
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.store.notifications import NodeRejoined, TurnChanged
from turnkeeper.store.postgres import cluster
from turnkeeper.store.postgres.database import LONGEST_IDLE_SECONDS
from turnkeeper.store.postgres.store import PostgresStore
from turnkeeper.system.threads import in_thread

T = TypeVar("T")

# These must match `enqueue_drive`. Never change the version: workflows queued under the old one would be stranded.
_WORKFLOW, _QUEUE, _VERSION = "drive", "sessions", "turnkeeper"
TABLES_CONFIG: DBOSConfig = {"name": "turnkeeper", "dbos_system_schema": "turnkeeper_dbos", "use_listen_notify": False}
_SWEEP_SECONDS = 0.5
_TIDY_SECONDS = 5
_LINGER_SECONDS = 0.25
_HEAD_START_SECONDS = 0.04  # The node that admitted a turn tries first, so that the nodes do not all compete.
_destroying = threading.Lock()  # A process has one DBOS, and its shutdown may outlast the gateway that began it.


def join_cluster(gateway: Gateway) -> None:
    store = gateway.engine.store
    assert isinstance(store, PostgresStore)
    DbosDispatcher(gateway, store).install()
    gateway.node_tasks["live text"] = StreamRelay(gateway.engine, store).run


def _destroy(wait_seconds: int = 0) -> None:
    with _destroying:
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=wait_seconds)


class DbosDispatcher:
    def __init__(self, gateway: Gateway, store: PostgresStore) -> None:
        self._gateway, self._store, self._pool = gateway, store, gateway.engine.pool
        self._max_running = gateway.engine.home.settings.server.max_running
        self._is_launched = self._is_waking = False
        self._driving = 0
        self._lingering: set[str] = set()  # sessions just driven here, whose workflows DBOS may still see as running
        self._ending: Awaitable[None] | None = None

    def install(self) -> None:
        gateway = self._gateway
        gateway.engine.dispatcher = self
        gateway.engine.subscribe(NodeRejoined, self._on_rejoin)
        gateway.on_open.append(self._launch)
        gateway.node_tasks["dispatch"] = self._sweep
        gateway.leader_tasks["tidying"] = self._tidy
        gateway.on_close.append(self._end)

    async def _launch(self) -> None:
        """Launch DBOS from a thread, because otherwise it takes over this event loop's executor."""
        await self._call(self._launch_now, asyncio.get_running_loop())
        self._is_launched = True

    def _launch_now(self, loop: asyncio.AbstractEventLoop) -> None:
        with _destroying:  # Wait for an earlier shutdown, which would destroy the new instance too.
            pass
        logging.getLogger("dbos").addHandler(logging.NullHandler())  # DBOS's own handler would not redact secrets.
        DBOS(
            config={
                **TABLES_CONFIG,
                "system_database_url": self._store.database.url.replace("postgres://", "postgresql://", 1),
                "application_version": _VERSION,
                "executor_id": self._store.heartbeat.executor,
                "serializer": DBOSPortableJSONSerializer(),
                "sys_db_pool_size": 5,
                "db_engine_kwargs": {"pool_use_lifo": True},  # This reuses prepared statements.
                "max_executor_threads": 8,
                "sys_db_idle_transaction_timeout_sec": LONGEST_IDLE_SECONDS,
                "log_level": "ERROR",
            }
        )

        @DBOS.workflow(name=_WORKFLOW)
        async def drive(session: str) -> None:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._drive(session), loop))

        try:
            DBOS.launch()
            DBOS.register_queue(
                _QUEUE, partition_concurrency=1, worker_concurrency=self._max_running, on_conflict="always_update"
            )
        except BaseException:
            _destroy()
            raise

    async def _drive(self, session: str) -> None:
        """Run the session's turns until none is ready. A waiting turn is enqueued again when it gets its decision."""
        self._driving += 1
        try:
            await self._pool.workers.drain(session)
            if self._gateway.leaving:
                with contextlib.suppress(StoreError):  # A later sweep finds the session.
                    await self._store.write(cluster.enqueue, session)
        finally:
            self._driving -= 1
            self._lingering.add(session)
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._lingering.discard, session)
            if self._driving + 1 >= self._max_running:
                self._wake_soon()

    def _wake_soon(self) -> None:
        def wake() -> None:
            self._is_waking = False
            self._wake()

        if not self._is_waking:
            self._is_waking = True
            asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, wake)

    def _wake(self) -> None:
        if self._is_launched:
            DBOS.wake_queue(_QUEUE)

    def _may_run_ahead(self, queued: TurnChanged) -> bool:
        """DBOS takes some 40 ms to hand a workflow out. Meanwhile a turn may begin here, fenced by its claim.

        It does so if no other node would be sooner: this one still drives the session, or is idle and took the turn.
        """
        if queued.session in self._lingering or self._pool.workers.is_busy(queued.session):
            return True
        is_idle = self._is_launched and not (self._driving or self._pool.running or self._gateway.leaving)
        return is_idle and not queued.is_remote

    def dispatch(self, queued: TurnChanged) -> None:
        if self._may_run_ahead(queued):
            self._pool.workers.wake(queued.session)
        if queued.is_remote:
            self._wake_soon()
        else:
            self._wake()

    async def catch_up(self) -> None:
        """`_sweep` does this, on a schedule of its own."""

    def _on_rejoin(self, _: NodeRejoined) -> None:
        for scope in self._pool.running.values():  # Other nodes own these turns by now.
            scope.leave(Reason.RESTART)

    async def _sweep(self) -> None:
        """Give every open turn in the store a driver, even if its workflow was lost."""
        while not self._gateway.leaving:
            with contextlib.suppress(StoreError):  # /health reports the outage.
                await self._sweep_once()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._gateway.asked_to_leave.wait(), _SWEEP_SECONDS)
        self._stop_taking_work()
        await asyncio.Future()

    async def _sweep_once(self) -> None:
        if self._gateway.leads and (dead := await self._store.read(cluster.dead_executors)):
            await self._call(DBOS.recover_workflows, dead)
            self._wake()
        for session, is_ours in await self._store.read(cluster.stranded, self._store.heartbeat.executor):
            if is_ours:
                self._pool.workers.wake(session)
            elif self._gateway.leads:
                await self._store.write(cluster.enqueue, session)
                self._wake()

    async def _tidy(self) -> None:
        """Delete finished workflows, which DBOS would keep for ever."""
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            with contextlib.suppress(StoreError):
                if self._is_launched and (finished := await self._store.read(cluster.finished_workflows)):
                    await self._call(DBOS.delete_workflows, finished)

    def _stop_taking_work(self) -> None:
        if self._is_launched:
            self._is_launched = False
            seconds = int(self._gateway.engine.home.settings.server.drain_seconds) + 2 if self._driving else 0
            self._ending = in_thread(_destroy, seconds)

    async def _end(self) -> None:
        self._stop_taking_work()
        if self._ending:
            with contextlib.suppress(TimeoutError):  # The database is down. Other nodes recover what is left.
                await asyncio.wait_for(self._ending, 5)

    async def _call(self, function: Callable[[T], object], argument: T) -> None:
        try:
            await in_thread(function, argument)
        except Exception as error:
            raise self._store.database.explain(error) from error
