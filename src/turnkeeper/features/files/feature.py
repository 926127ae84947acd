"""Adds `send_file`, `/v1/files`, `turnkeeper files`, and the sweep of blobs."""

import asyncio
import contextlib
import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from turnkeeper.app.feature import Command, Feature
from turnkeeper.config.home import Home
from turnkeeper.core.errors import StoreError
from turnkeeper.features.files.tool import send_file
from turnkeeper.runtime.engine import Engine
from turnkeeper.store import files
from turnkeeper.tools.protocol import Tool

if TYPE_CHECKING:
    from turnkeeper.gateway.gateway import Gateway
    from turnkeeper.gateway.supervisor import Work

_SWEEP_SECONDS = 60


class FilesFeature(Feature):
    commands = (Command("files", "turnkeeper.features.files.command", "List, save and delete stored files."),)

    def tools(self, engine: Engine) -> Iterable[Tool]:
        return [send_file(engine)]

    def check(self, home: Home) -> None:
        from turnkeeper.gateway.links import check_public_url

        check_public_url(home.settings.server.public_url)

    def routes(self, gateway: "Gateway") -> Iterable[object]:
        from turnkeeper.features.files.routes import FileRoutes

        return [FileRoutes(gateway)]

    def leader_tasks(self, gateway: "Gateway") -> Mapping[str, "Work"]:
        return {"files": functools.partial(_sweep_for_ever, gateway.engine)}


async def _sweep_for_ever(engine: Engine) -> None:
    """Whoever deletes something sweeps at once. This catches what a crash or an outage has left, and what expires."""
    while True:
        with contextlib.suppress(StoreError):  # /health reports the outage.
            while await engine.store.read(files.has_expired, now := engine.clock.now()):
                await engine.store.write(files.delete_expired, now)
        await engine.blobs.sweep()
        await asyncio.sleep(_SWEEP_SECONDS)


FEATURE = FilesFeature()
