"""A member who uses the owner's session names and idempotency keys, and is deleted while faults strike."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConflictError, NotAllowedError
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store import erasure, restores
from turnkeeper.store.submission import Submission
from turnkeeper.testing.simulator.store import Disk
from turnkeeper.testing.simulator.world import World

NAME = "guest"
INSTRUCTIONS = "This turn is the guest's."
_ONE_SEED_IN = 16
Ask = Callable[[Callable[[Engine], Awaitable[Any]]], Awaitable[Any]]


class Guest:
    """`ask` retries a request until a gateway has answered it."""

    def __init__(self, world: World, disk: Disk, ask: Ask) -> None:
        self._world, self._disk, self._ask = world, disk, ask
        self.comes = world.seed % _ONE_SEED_IN == 11

    async def visit(self) -> None:
        for n in range(self._world.chance.randint(1, 3)):
            await self._send(f"message {n} of s0")
            await self._world.linger(0.1)
        await self.delete()

    async def _send(self, key: str) -> None:
        options = TurnOptions(instructions=INSTRUCTIONS, max_steps=4)
        message = Submission(
            text="The guest's words.", session="s0", key=key, options=options, can_ask=True, deliver=("webhook:guest",)
        )

        def submit(engine: Engine) -> Awaitable[Any]:
            return Service(engine, Principal("api")).acting_for(NAME).submit_and_show(message)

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
        while True:
            with contextlib.suppress(ConflictError):  # A paused gateway has yet to stop a turn.
                await self._ask(lambda engine: erasure.erase(engine.store, engine.clock, NAME, features=()))
                break
        self._world.faults["user deleted"] += 1

    def leftovers(self) -> list[str]:
        run = self._disk.connection.execute
        tables = run("SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'").fetchall()
        holding = (name for (name,) in tables if NAME in repr(run(f"SELECT * FROM {name}").fetchall()))
        return [f"The table {name} still names the guest." for name in holding]
