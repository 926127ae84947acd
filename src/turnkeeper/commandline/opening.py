"""How a command opens the home: with an engine, or only to look at its records."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from turnkeeper.app.wiring import load_home, new_engine
from turnkeeper.commandline import exiting, output
from turnkeeper.commandline.logs import logging_to
from turnkeeper.commandline.signals import Signals
from turnkeeper.config.home import Home
from turnkeeper.core.people import OWNER
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.records import Records
from turnkeeper.service.service import Service
from turnkeeper.store.opening import store_of, vault_of
from turnkeeper.store.protocol import Store
from turnkeeper.system.clock import SystemClock

if TYPE_CHECKING:
    from turnkeeper.service.people import People


@asynccontextmanager
async def open_engine() -> AsyncIterator[Engine]:
    home = load_home()
    with logging_to(home), output.results_only():
        engine = await new_engine(home).__aenter__()
        try:
            yield engine
        finally:
            with Signals() as signals:
                signals.on_next(engine.observers.hurry)
                engine.observers.begin_drain(home.settings.server.drain_seconds)
                await engine.__aexit__()
            exiting.allow(engine.observers.seconds_left())


@asynccontextmanager
async def open_store(home: Home | None = None) -> AsyncIterator[Store]:
    home = home or load_home()
    store = store_of(home, vault_of(home))
    await store.open()
    try:
        yield store
    finally:
        await store.close()


@asynccontextmanager
async def open_service(origin: str = "cli", *, user: str | None = None) -> AsyncIterator[Service]:
    async with open_engine() as engine:
        yield Service(engine, Principal.of_user(origin, OWNER, engine.home.users)).acting_for(user)


@asynccontextmanager
async def open_people(home: Home) -> AsyncIterator["People"]:
    from turnkeeper.service.people import People

    async with open_store(home) as store:
        yield People(home, store, SystemClock(), Principal("cli"))


@asynccontextmanager
async def open_records(home: Home | None = None, *, user: str | None = None) -> AsyncIterator[Records]:
    """Open only the store, so that no model is needed and no plugin runs."""
    home, owner = home or load_home(), Principal("cli")
    principal = owner if user is None else owner.acting_for(user, home.users)
    async with open_store(home) as store:
        yield Records(home, store, SystemClock(), principal)
