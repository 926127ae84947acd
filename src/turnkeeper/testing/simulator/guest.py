"""A member who uses the owner's session names and idempotency keys, and is deleted while faults strike."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConflictError, NotAllowedError
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store import erasure, restores
from turnkeeper.store.submission import Submission
from turnkeeper.testing.simulator import blobs
from turnkeeper.testing.simulator.store import Disk
from turnkeeper.testing.simulator.world import World

NAME = "guest"
INSTRUCTIONS = "This turn is the guest's."
_ONE_SEED_IN = 16
Ask = Callable[[Callable[[Engine], Awaitable[Any]]], Awaitable[Any]]


def has_files(world: World) -> bool:
    return world.seed % _ONE_SEED_IN == 3


class Guest:
    """`ask` retries a request until a gateway has answered it."""

    def __init__(self, world: World, disk: Disk, ask: Ask) -> None:
        self._world, self._disk, self._ask = world, disk, ask
        self.has_files = has_files(world)
        self._tries_left = 30
        self.comes = self.has_files or world.seed % _ONE_SEED_IN == 11

    async def visit(self) -> None:
        for n in range(self._world.chance.randint(1, 3)):
            sending = self._send(f"message {n} of s0")
            await (asyncio.gather(sending, self._upload(f"file_{n}")) if self.has_files else sending)
            await self._world.linger(0.1)
        await self.delete()

    async def _upload(self, file: str) -> None:
        content = self._world.chance.choice(blobs.CONTENTS)

        async def upload(engine: Engine) -> None:
            if self._tries_files():
                await blobs.upload_and_delete(engine, NAME, file, content)

        await self._ask(upload)

    def _tries_files(self) -> bool:
        """Storing takes many steps, which never all succeed where faults are at their most frequent."""
        self._tries_left -= 1
        return self.has_files and self._tries_left >= 0

    async def _send(self, key: str) -> None:
        options = TurnOptions(instructions=INSTRUCTIONS, max_steps=4)
        message = Submission(
            text="The guest's words.", session="s0", key=key, options=options, can_ask=True, deliver=("webhook:guest",)
        )

        async def submit(engine: Engine) -> Any:
            async with engine.blobs.hold(NAME) as hold:
                images = [await blobs.stored_image(hold, content) for content in blobs.CONTENTS[: self._tries_files()]]
                service = Service(engine, Principal("api")).acting_for(NAME)
                return await service.submit_and_show(replace(message, images=tuple(images)))

        while True:
            with contextlib.suppress(NotAllowedError):
                _, turn = await self._ask(submit)
                break
            self._world.note("The guest is suspended by a restore, and is to be resumed")
            await self._ask(lambda engine: engine.store.write(restores.resume_users))
        self._world.breaches += [f"The guest was given turn {turn.id}, of {turn.user}."] * (turn.user != NAME)

    async def delete(self) -> None:
        """A deletion that a fault cuts off is run again, as a person would."""
        self._world.note("The guest is to be deleted")
        self._world.breaches += blobs.lost(self._disk)
        while True:
            with contextlib.suppress(ConflictError):  # A paused gateway has yet to stop a turn.
                await self._ask(lambda engine: erasure.erase(engine.store, engine.clock, NAME, features=()))
                break
        self._world.faults["user deleted"] += 1

    def leftovers(self) -> list[str]:
        run = self._disk.connection.execute
        tables = run("SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'").fetchall()
        holding = (name for (name,) in tables if NAME in repr(run(f"SELECT * FROM {name}").fetchall()))
        return [*(f"The table {name} still names the guest." for name in holding), *blobs.leftovers(self._disk)]
