"""The promise holds under seeded faults, and the simulator notices when a protection is taken out."""

import asyncio
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from turnkeeper.core.entries import ToolStarted
from turnkeeper.runtime.scribe import Scribe
from turnkeeper.store import admission, fence, outbox, settling
from turnkeeper.testing.simulator.runs import report, worlds


@pytest.mark.parametrize("first", [0, 150])
def test_the_promise_holds(first):
    for seed, world in worlds(range(first, first + 150)):
        assert not world.breaches, report(seed, world)


def test_a_gateway_that_is_killed_as_it_closes_comes_to_an_end():
    ((seed, world),) = worlds([13969])
    assert not world.breaches, report(seed, world)


def test_a_seed_replays_exactly():
    line = [sys.executable, "-m", "turnkeeper.testing.simulator", "--schedules", "30", "--trace"]
    one, other = (subprocess.check_output(line, env=os.environ | {"PYTHONHASHSEED": salt}) for salt in "12")
    assert one == other and b"crashes" in one


def test_a_spin_is_reported_with_its_seed(monkeypatch):
    async def spin(*_):
        while True:
            await asyncio.sleep(0)

    monkeypatch.setattr(Scribe, "load_history", spin)
    with pytest.raises(RuntimeError, match="spins") as caught:
        list(worlds([7]))
    assert "--first 7 " in caught.value.__notes__[0]


def without_deduplication(patch):
    patch(admission, "_identity", lambda submission: (None, None))
    return "has 2 turns"


def without_the_fence(patch):
    async def advance(db, position, *rest, fenced=fence.advance):
        ((seq, claim),) = await db.run("SELECT seq, claim FROM turns WHERE n = $1", position.n)
        return await fenced(db, replace(position, seq=seq, claim=claim), *rest)

    patch(fence, "advance", advance)
    return "had its effect 2 times"


def without_intent_before_effect(patch):
    async def commit(self, *intents, careful=Scribe.commit):
        if not (intents and isinstance(intents[0], ToolStarted)):
            return await careful(self, *intents)
        interruption = await careful(self)
        for intent in () if interruption else intents:
            self.note(intent)
        return interruption

    patch(Scribe, "commit", commit)
    return "had its effect 2 times"


def without_the_outbox_in_the_endings_transaction(patch):
    async def add_ending(db, *rest, at_once=outbox.add_ending):
        async def later():
            await asyncio.sleep(0.005)
            await at_once(db, *rest)

        return asyncio.create_task(later())  # which a crash of its process cancels

    patch(outbox, "add_ending", add_ending)
    return "has no delivery for its target"


def without_closing_open_calls(patch):
    patch(settling, "closing", lambda *arguments, whole=settling.closing: whole(*arguments)[-1:])
    return "has no result"


@pytest.mark.parametrize(
    "take_out",
    [
        without_deduplication,
        without_the_fence,
        without_intent_before_effect,
        without_the_outbox_in_the_endings_transaction,
        without_closing_open_calls,
    ],
)
def test_it_catches_the_loss_of_a_protection(take_out, monkeypatch):
    symptom = take_out(monkeypatch.setattr)
    seeds = sorted(range(2000), key=lambda seed: seed != 1299)  # few need the fence; try one that does first
    assert any(symptom in breach for _, world in worlds(seeds) for breach in world.breaches)
