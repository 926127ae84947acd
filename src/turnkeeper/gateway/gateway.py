"""One node of the gateway: an engine, its API, and the work that it does in the background."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Literal, Self

from msgspec import Struct

from turnkeeper.core.endings import Reason
from turnkeeper.core.errors import StoreError
from turnkeeper.delivery.worker import DeliveryWorker
from turnkeeper.gateway import links
from turnkeeper.gateway.address import local_url
from turnkeeper.gateway.http.api import Api
from turnkeeper.gateway.http.errors import ApiError
from turnkeeper.gateway.keyring import Keyring
from turnkeeper.gateway.supervisor import Supervisor, Work
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store import system_events

_ELECTION_SECONDS = 0.5
_FLUSH_SECONDS = 2
CheckStatus = Literal["ok", "degraded", "down"]


class Check(Struct, frozen=True):
    """One health check. `down` marks the whole node as down; `degraded` is for a part that it can work without."""

    status: CheckStatus
    detail: str = ""


class Gateway:
    """Features add to `api`, `delivery_worker.transports` and the attributes below before `async with`."""

    def __init__(self, engine: Engine, key: str) -> None:
        self.engine = engine
        self.api = Api(engine.home.settings.server, Keyring(engine.store, key), engine.vault.scanner, self.service_of)
        self.delivery_worker = DeliveryWorker(engine)
        self.leader_tasks: dict[str, Work] = {"deliveries": self.delivery_worker.run}  # run by the leader alone
        self.node_tasks: dict[str, Work] = {"election": self._stand_for_election}  # run by every gateway
        self.checks: dict[str, Callable[[], Check]] = {}
        self.on_open: list[Callable[[], Awaitable[None]]] = []
        self.on_close: list[Callable[[], Awaitable[None]]] = []
        self.leaving: Reason | None = None
        self.asked_to_leave = asyncio.Event()
        self.leads = False
        self._supervisor = Supervisor()
        self._hurried = asyncio.Event()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            # The port comes first, so that a gateway that cannot listen takes no turn. Requests wait for the engine.
            stack.push_async_callback(self.api.close)
            await self.api.start()
            await stack.enter_async_context(self.engine)
            stack.push_async_callback(self.api.keyring.close)
            stack.push_async_callback(self.api.close)
            for close in self.on_close:
                stack.push_async_callback(close)
            stack.push_async_callback(self._supervisor.close)
            for begin in self.on_open:
                await begin()
            for name, work in self.node_tasks.items():
                self._supervisor.start(name, work)
            self.api.ready.set()
            await self._record_startup()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._stack:
            self.leave(Reason.SHUTDOWN)
            assert self.leaving
            drain_seconds = self.engine.home.settings.server.drain_seconds
            self.engine.observers.begin_drain(drain_seconds)
            await self.engine.wind_down(drain_seconds, self.leaving)
            flushing = asyncio.create_task(self.delivery_worker.flush(_FLUSH_SECONDS))
            waits = [flushing, asyncio.create_task(self._hurried.wait())]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            for task in waits:
                task.cancel()

    @property
    def local_url(self) -> str:
        """The gateway's address as seen from this machine."""
        return local_url(self.engine.home.settings.server.host, int(self.api.url.rpartition(":")[2]))

    def link_to(self, file: str, origin: str = "") -> str:
        """A signed link to a stored file. `origin` is the address that a caller has used, if there is a caller."""
        base = self.engine.home.settings.server.public_url or origin or self.local_url
        return links.link(base, self.api.keyring.owners_key, file, self.engine.clock.now())

    def service_of(self, user: str) -> Service:
        """The service for requests that bear this user's key."""
        return Service(self.engine, Principal.of_user("api", user, self.engine.home.users), self.check_open)

    def hurry(self) -> None:
        """Cut a shutdown short: wait for no turn, delivery or hook. The store keeps them all for the next start."""
        self._hurried.set()
        self.engine.pool.hurry()
        self.engine.observers.hurry()

    def leave(self, why: Reason) -> None:
        """Stop admitting messages over HTTP, and signal the code that runs the gateway to shut it down."""
        self.leaving = self.leaving or why
        self.asked_to_leave.set()

    def health(self) -> dict[str, Check]:
        trouble = self.engine.store.trouble
        checks = {"store": Check("down", trouble) if trouble else Check("ok")}
        for name in (*self.node_tasks, *(self.leader_tasks if self.leads else ())):
            problem = self._supervisor.problems.get(name)
            checks[name] = Check("down", problem) if problem else Check("ok")
        checks |= {name: check() for name, check in self.checks.items() if name not in self._supervisor.problems}
        observers = self.engine.observers.stuck()
        if stuck := [name for name, is_stuck in observers.items() if is_stuck]:
            checks["hooks"] = Check("degraded", f"Stuck, with events waiting in the store: {', '.join(stuck)}.")
        elif observers:
            checks["hooks"] = Check("ok")
        return checks | ({"admission": Check("down", "Shutting down.")} if self.leaving else {})

    def check_open(self) -> None:
        if self.leaving:
            message = "The gateway is shutting down, and takes no new work. Send it again, unchanged."
            raise ApiError(503, "shutting_down", message, {"Retry-After": "1"})

    async def _record_startup(self) -> None:
        platforms, now = ["api", *self.engine.targets.kinds], self.engine.clock.now()
        with contextlib.suppress(StoreError):  # /health reports the outage.
            await self.engine.store.write(system_events.add, "gateway.startup", now, platforms=platforms)

    async def _stand_for_election(self) -> None:
        while True:
            with contextlib.suppress(StoreError):  # /health reports the outage, in which no other node can be elected.
                self.leads = await self.engine.store.leads()
            if self.leads:
                for name, work in self.leader_tasks.items():
                    self._supervisor.start(name, work)
            else:
                await self._supervisor.cancel(*self.leader_tasks)
            await asyncio.sleep(_ELECTION_SECONDS)
