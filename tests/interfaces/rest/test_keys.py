"""A request that is sent again: with an Idempotency-Key, or by an SDK that retries without one."""

import asyncio

import pytest

from tests.support.cues import Held
from tests.support.gateway import until
from turnkeeper.app.wiring import load_home, new_engine
from turnkeeper.core.endings import Reason
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.testing import ScriptedModel

CHAT, WORDS = "/v1/chat/completions", {"messages": [{"role": "user", "content": "Go on."}]}
JOB = {"prompt": "Report.", "schedule": "@yearly"}
KEY, RETRY = {"Idempotency-Key": "k"}, {"x-stainless-retry-count": "1"}


async def retried(client):
    """The id of the turn that a retry gets."""
    return (await client.request("POST", CHAT, WORDS, RETRY))[1]["turn"]["id"]


async def lost_in_a_restart(site, callers=1):
    """A new gateway, and the turns that it took over from the last. All but the first were still queued."""
    site.configure("[server]\nmax_running = 1")
    client = await site.serve(ScriptedModel(held := Held()))
    asking = [asyncio.create_task(client.request("POST", CHAT, WORDS)) for _ in range(callers)]
    await held.reached()

    async def all_are_stored():
        return len(await client.listed("/v1/turns")) == callers

    await until(all_are_stored)
    await client.gateway.engine.wind_down()
    assert [status for status, _ in await asyncio.gather(*asking)] == [503] * callers
    await client.close()
    site.configure("[server]\nmax_running = 10")
    client = await site.serve(ScriptedModel(held := Held("Resumed.")))
    return client, await client.listed("/v1/turns"), held


@pytest.mark.parametrize("has_ended", [True, False])
async def test_each_lost_turn_goes_to_one_retry_and_to_no_later_one(site, has_ended):
    client, lost, held = await lost_in_a_restart(site, callers=2)
    if has_ended:
        held.release()
        await asyncio.gather(*map(client.ended, lost))
    retries = [asyncio.create_task(retried(client)) for _ in lost]
    if not has_ended:
        await until(lambda: client.gateway.api.streams == 2)
        await client.submit("This is stored behind both retries.")
        held.release()
    assert sorted(await asyncio.gather(*retries)) == sorted(turn["id"] for turn in lost)
    await client.close()
    assert await retried(await site.serve(ScriptedModel("New."))) not in [turn["id"] for turn in lost]


async def test_a_caller_that_began_again_was_done_with_its_lost_turn(site):
    client, (lost,), held = await lost_in_a_restart(site)
    held.release()
    await client.ended(lost)
    second = (await client.post(CHAT, WORDS))["turn"]["id"]
    assert await retried(client) not in (lost["id"], second)


async def test_a_disconnect_is_reported_to_one_retry(site):
    client = await site.serve(ScriptedModel(held := Held(), "New."))
    asking = asyncio.create_task(client.request("POST", CHAT, WORDS))
    await held.reached()
    asking.cancel()
    lost = await client.ended((await client.listed("/v1/turns"))[0])
    assert [await retried(client) == lost["id"] for _ in range(2)] == [True, False]


async def test_an_ending_that_another_process_wrote_is_not_handed_out_twice(site):
    site.configure("[server]\nmax_running = 1")
    client = await site.serve(ScriptedModel(held := Held()))
    await client.submit("This keeps the other queued.")
    await held.reached()
    asking = asyncio.create_task(client.request("POST", CHAT, WORDS))
    (queued,) = await until(lambda: client.listed("/v1/turns?status=queued"))
    async with new_engine(load_home(site.home)) as other:
        await Service(other, Principal("cli")).stop(queued["id"])
    assert (await asking)[0] == 409
    held.release()
    assert await retried(client) != queued["id"]


async def test_a_retry_without_a_key_does_not_get_the_turn_of_a_key(site):
    client = await site.serve(ScriptedModel(held := Held(), "New."))
    keyed = asyncio.create_task(client.post(CHAT, WORDS, KEY))
    await held.reached()
    assert (await client.post(CHAT, WORDS, RETRY))["turn"]["answer"]["text"] == "New."
    held.release()
    await keyed


async def test_a_draining_gateway_still_gives_a_key_its_turn(site):
    client = await site.serve(ScriptedModel("Once."))
    job = await client.post("/v1/jobs", JOB)
    requests = [(CHAT, WORDS), ("/v1/responses", {"input": "Hi."}), (f"/v1/jobs/{job['id']}/run", None)]

    async def send(prefix):
        replies = [await client.request("POST", *one, {"Idempotency-Key": prefix + one[0]}) for one in requests]
        return [reply.get("id", status) for status, reply in replies]

    first = await send("first")
    client.gateway.leave(Reason.SHUTDOWN)
    assert (await send("first"), await send("new")) == (first, [503] * 3)


async def test_a_retry_gets_the_turn_of_a_caller_that_left_during_a_drain(site):
    client = await site.serve(ScriptedModel(held := Held()))
    asking = asyncio.create_task(client.request("POST", CHAT, WORDS))
    await held.reached()
    client.gateway.leave(Reason.SHUTDOWN)
    asking.cancel()
    await until(lambda: client.gateway.api.streams == 0)
    await client.post("/v1/jobs", JOB)  # This commit comes behind the one that records the disconnect.
    held.release()
    lost = await client.ended((await client.listed("/v1/turns"))[0])
    assert (lost["reason"], await retried(client)) == ("answered", lost["id"])
    assert (await client.request("POST", CHAT, WORDS, RETRY))[0] == 503


async def test_a_key_saves_one_job_one_task_and_one_comment(site):
    site.configure("[agents.old]")
    client = await site.serve(ScriptedModel("Unused."))
    task = await client.post("/v1/tasks", {"title": "Discuss", "triage": True})
    requests = [
        ("/v1/jobs", JOB | {"agent": "old"}, {"paused": True}),
        ("/v1/tasks", {"title": "Pay", "assignee": "old", "triage": True}, {"parents": [task["id"]]}),
        (f"/v1/tasks/{task['id']}/comments", {"text": "Once."}, {"text": "Twice."}),
    ]
    made = []
    for path, body, other in requests:
        replies = await asyncio.gather(*(client.request("POST", path, body, KEY) for _ in range(4)))
        assert sorted(status for status, _ in replies) == [200, 200, 200, 201]
        (one,) = {reply["id"] for _, reply in replies}
        status, refusal = await client.request("POST", path, body | other, KEY)
        assert status == 409 and one in refusal["error"]["message"]
        made.append((200, one))
    await client.close()

    (site.home / "config.toml").write_text((site.home / "config.toml").read_text().replace("[agents.old]", ""))
    client = await site.serve(ScriptedModel("Unused."))
    replies = [await client.request("POST", path, body, KEY) for path, body, _ in requests]
    assert [(status, reply["id"]) for status, reply in replies] == made
    lists = await client.listed("/v1/jobs"), await client.listed("/v1/tasks"), replies[2][1]["comments"]
    assert [len(one) for one in lists] == [1, 2, 1]


async def test_a_refused_request_leaves_its_key_free_and_no_key_makes_two(site):
    client = await site.serve(ScriptedModel("Unused."))
    for path, wrong, right in [
        ("/v1/jobs", JOB | {"schedule": "whenever"}, JOB),
        ("/v1/tasks", {"title": "Pay", "parents": ["k_absent"]}, {"title": "Pay", "triage": True}),
    ]:
        sent = [(wrong, KEY), (right, KEY), (right, None), (right, None)]
        assert [(await client.request("POST", path, *one))[0] for one in sent] == [400, 201, 201, 201]


async def test_a_stop_by_key_holds_whether_it_comes_before_or_after_its_request(site):
    client = await site.serve(model := ScriptedModel(held := Held()))
    turn = await client.submit(key="k")
    await held.reached()
    for headers in (KEY, {"Idempotency-Key": "late"}, {"Idempotency-Key": "late"}):
        await client.post("/v1/turns/stop", None, headers)
    assert (await client.ended(turn))["reason"] == "user_stop"
    status, refusal = await client.request("POST", CHAT, WORDS, {"Idempotency-Key": "late"})
    assert (status, len(model.requests)) == (409, 1) and "stopped" in refusal["error"]["message"]
    assert (await client.request("POST", "/v1/turns/stop"))[0] == 400
