import resource
import threading

import pytest

from tests.support import provider as wire
from tests.support.damage import tamper
from tests.support.gateway import until


@pytest.fixture
def store_table():
    """A file's size can be limited from outside, which a database server's cannot."""
    return ""


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a running process")
async def test_nothing_is_acknowledged_while_the_store_cannot_grow_and_finished_work_is_held(site, provider):
    gate = threading.Event()
    provider.script(wire.held(gate, wire.say("Kept.")))
    site.configure(provider.config())
    client = await site.spawn()
    turn = await client.submit()
    await provider.asked(1)
    resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    gate.set()
    status, reply = await client.request("POST", "/v1/turns", {"input": "Refused."})
    assert (status, reply["error"]["code"]) == (503, "store_unavailable") and await client.health_is(503)
    assert (await client.turn(turn))["status"] == "running"
    resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    await until(lambda: client.health_is(200))
    assert (await client.ended(turn))["answer"]["text"] == "Kept."
    assert len(provider.requests) == len(await client.listed("/v1/turns")) == 1


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a running process")
async def test_health_stays_down_while_only_small_writes_fit(site, provider):
    provider.script(wire.say("Kept."))
    site.configure(provider.config())
    client = await site.spawn()
    room = (site.home / "state.db-wal").stat().st_size + 300_000
    resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    assert (await client.request("POST", "/v1/turns", {"input": "word " * 80_000}))[0] == 503

    async def small_writes_have_committed():
        assert await client.health_is(503)
        return await tamper(site, "SELECT 1 FROM probe WHERE writes > 1")

    await until(small_writes_have_committed)
    resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert (await client.run())["reason"] == "answered" and await client.health_is(200)
    assert len(await client.listed("/v1/sessions")) == 1
