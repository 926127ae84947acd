import asyncio
import os
import threading
import time

import pytest

from tests.support.provider import error, held, say
from turnkeeper.core.replies import ModelErrorKind


@pytest.fixture
def counting(tmp_path):
    """Settings whose command prints key-1, then key-2, and so on."""
    command = 'echo noise >&2; echo >> "$RUNS"; echo key-$(($(wc -l < "$RUNS")))'
    return {"api_key_command": command, "environment": {"PATH": os.defpath, "RUNS": str(tmp_path / "runs")}}


def keys_sent(provider):
    return [request.key for request in provider.requests]


async def test_a_fault_about_the_key_moves_to_the_next(provider, connect, kind):
    provider.script(*map(error, (401, 500, 402, 413, 404, 429)), say("Hi"))
    client = connect(kind, api_key=("a", "b", "c"))
    for _ in range(8):
        await client.ask()
    assert (client.model.keys, "".join(keys_sent(provider))) == (3, "abbccabb")


async def test_a_rate_limit_does_not_lead_back_to_a_refused_key(provider, connect):
    provider.script(error(401), error(429), say("Hi"))
    client = connect(api_key=("a", "b"))
    for _ in range(3):
        await client.ask()
    assert keys_sent(provider) == ["a", "b", "b"]


async def test_a_refused_key_gets_another_chance_later(provider, connect, monkeypatch):
    provider.script(error(402), error(429), say("Hi"))
    client = connect(api_key=("a", "b"))
    await client.ask()
    monkeypatch.setattr("turnkeeper.models.keys.monotonic", lambda: time.monotonic() + 301)
    for _ in range(2):
        await client.ask()
    assert keys_sent(provider) == ["a", "b", "a"]


async def test_a_long_wait_counts_only_once_every_key_has_one(provider, connect):
    provider.script(error(429, headers={"Retry-After": "3600"}))
    client = connect(api_key=("a", "b"))
    assert [(await client.ask()).retry_after for _ in range(2)] == [None, 3600]
    assert keys_sent(provider) == ["a", "b"]


async def test_turns_that_fail_together_move_on_by_one_key(provider, connect):
    gate = threading.Event()
    provider.script(held(gate, error(401)))
    client = connect(api_key=("a", "b", "c"))
    both = asyncio.gather(client.ask(), client.ask())
    await provider.asked(2)
    gate.set()
    await both
    await client.ask()
    assert keys_sent(provider) == ["a", "a", "b"]


async def test_the_command_runs_once_and_again_when_its_key_is_refused(provider, connect, counting):
    provider.script(say("Hi"), say("Hi"), error(429), error(401, "key-1 has expired"), say("Hi"))
    client = connect(api_key=(), **counting)
    await asyncio.gather(client.ask(), client.ask())
    outcomes = [await client.ask() for _ in range(3)]
    assert (client.model.keys, keys_sent(provider)) == (2, ["key-1"] * 4 + ["key-2"])
    assert outcomes[1].message == "HTTP 401: *** has expired"


async def test_the_command_takes_over_from_the_listed_keys(provider, connect, counting):
    provider.script(error(401))
    client = connect(api_key=("a", "b"), **counting)
    for _ in range(4):
        await client.ask()
    assert (client.model.keys, keys_sent(provider)) == (3, ["a", "b", "key-1", "key-2"])


@pytest.mark.parametrize("command", ["echo secret; exit 3", "true", "echo secret; echo more", "read key", "if"])
async def test_a_command_that_gives_no_key_sends_nothing(provider, connect, command):
    failure = await connect(api_key=(), api_key_command=command).ask()
    assert (failure.kind, provider.requests) == (ModelErrorKind.AUTH, [])
    assert "api_key_command" in failure.message and "secret" not in failure.message
