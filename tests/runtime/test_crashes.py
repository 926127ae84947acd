"""A real gateway, killed at each kind of step. The fixture then checks the store against the promise."""

import asyncio
import contextlib
import json
import threading

import aiohttp
import pytest

from tests.support import provider as wire
from tests.support.gateway import until


@pytest.fixture(autouse=True)
def _with_a_provider(site, provider):
    site.configure(provider.config())


def marks(site):
    file = site.workspace / "marks"
    return file.read_text().split() if file.exists() else []


async def test_a_kill_at_every_kind_of_step_at_once_loses_and_repeats_nothing(site, provider, receiver):
    stalled, gate = set(), threading.Event()

    def reply(request):
        match request.prompt, len(request.results):
            case "in a tool", 0:
                return wire.call("terminal", command="echo tool >> marks; sleep 600")
            case "after a tool", 0:
                return wire.call("terminal", command="echo before >> marks")
            case "waiting", 0:
                return wire.call("clarify", question="Which?")
            case "backing off", _ if not gate.is_set():
                stalled.add(request.prompt)
                return wire.error(429, headers={"Retry-After": "1"})
            case "in a stream" | "after a tool", _ if not gate.is_set():
                stalled.add(request.prompt)
                return wire.raw(wire.chunk(content="Half"), threading.Event())
        return wire.say(f"Done: {request.prompt}.")

    provider.script(reply)
    receiver.gate = asyncio.Event()
    client = await site.spawn()
    names = ["sending", "in a stream", "in a tool", "after a tool", "waiting", "backing off"]
    turns = {name: await client.submit(name, session=name, deliver=["webhook:out"]) for name in names}
    turns["queued"] = await client.submit("queued", session="in a stream", deliver=["webhook:out"])
    pending = (await client.wait(turns["waiting"]))["pending"]
    await until(lambda: len(stalled) == 3 and "tool" in marks(site) and receiver.attempts)
    await client.kill()
    gate.set()
    receiver.gate.set()

    client = await site.spawn()
    await client.post(f"/v1/turns/{turns['waiting']['id']}/decision", {"pending": pending["id"], "answer": "This."})
    turns = {name: await client.delivered(turn) for name, turn in turns.items()}
    assert {name: turn["answer"]["text"] for name, turn in turns.items()} == {name: f"Done: {name}." for name in turns}
    assert [name for name, turn in turns.items() if turn["attempts"] == 1] == ["sending", "waiting", "queued"]
    assert sorted(marks(site)) == ["before", "tool"]
    assert len({headers["webhook-id"] for headers, _ in receiver.attempts}) == len(turns) == len(receiver.attempts) - 1
    (after_the_cut,) = [request for request in provider.requests if request.prompt == "in a tool" and request.results]
    assert "unknown" in after_the_cut.results[0]
    assert not any(b"Half" in request.data for request in provider.requests)


async def test_a_command_that_kills_the_gateway_is_not_run_again(site, provider):
    provider.script(wire.call("terminal", command="echo once >> marks; kill -9 $(cat pid); sleep 600"))
    client = await site.spawn()
    (site.workspace / "pid").write_text(str(client.process.pid))
    with contextlib.suppress(aiohttp.ClientError):
        await client.submit()
    await asyncio.to_thread(client.process.wait)
    client = await site.serve()
    (turn,) = await client.listed("/v1/turns")
    assert "unknown" in (await client.wait(turn))["pending"]["prompt"] and marks(site) == ["once"]


async def test_sigterm_admits_no_more_drains_and_releases_the_rest(site, provider):
    site.configure("[server]\ndrain_seconds = 600")
    gate = threading.Event()
    provider.script(
        lambda request: wire.held(gate, wire.say("In time.")) if request.prompt == "quick" else wire.never()
    )
    client = await site.spawn()
    quick, slow = await client.submit("quick", key="k"), await client.submit("slow")
    await provider.asked(2)
    client.process.terminate()

    await until(lambda: client.health_is(503))
    assert (await client.request("POST", "/v1/turns", {"input": "Late."}))[0] == 503
    assert (await client.submit("quick", key="k"))["id"] == quick["id"]
    gate.set()
    assert (await client.ended(quick))["reason"] == "answered"
    assert await client.close() == 0  # a second signal cuts the drain short
    provider.script(wire.say("Resumed."))
    slow = await (await site.serve()).ended(slow)
    assert (slow["answer"]["text"], slow["attempts"]) == ("Resumed.", 2)
    lines = [json.loads(line) for line in client.log.read_text().splitlines()]
    assert [line["turn"] for line in lines if "ended" in line["message"]] == [quick["id"]]


@pytest.mark.parametrize("busy", ["queue", "reject"])
async def test_a_gateway_leaves_a_killed_run_to_resume_until_a_message_supersedes_it(site, provider, busy):
    provider.script(wire.never(), wire.say("The new one."))
    process = site.command.start("run", "Old.", "--session", "s")
    await provider.asked(1)
    process.kill()
    process.wait()
    (old,) = await site.json("turns", "list")

    async def is_known_dead():
        """On PostgreSQL that takes `node_timeout_seconds`."""
        return any(old["id"] in warning for warning in (await site.json("doctor"))["warnings"])

    await until(is_known_dead)
    client = await site.serve()
    await client.run("Elsewhere.")
    assert [turn["status"] for turn in await client.listed("/v1/turns?session=s")] == ["running"]
    await client.run("New.", session="s", busy=busy)
    assert [turn["reason"] for turn in await client.listed("/v1/turns?session=s")] == ["answered", "superseded"]
