"""The one way in which a command gets an engine, and the one way in which it gets a store."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from turnkeeper.app.wiring import load_home, new_engine
from turnkeeper.commandline import exiting, output
from turnkeeper.commandline.logs import logging_to
from turnkeeper.commandline.signals import Signals
from turnkeeper.config.home import Home
from turnkeeper.runtime.engine import Engine
from turnkeeper.store.opening import store_of, vault_of
from turnkeeper.store.protocol import Store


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
    """For looking at records. It needs no model, and runs no plugin."""
    home = home or load_home()
    store = store_of(home, vault_of(home))
    await store.open()
    try:
        yield store
    finally:
        await store.close()
