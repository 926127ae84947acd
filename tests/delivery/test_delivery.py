import asyncio
import base64
import hmac

import aiohttp
import pytest

from tests.support.cues import Held
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper import TurnkeeperError
from turnkeeper.testing import ScriptedModel, VirtualClock, call, fail

OUT = {"deliver": ["webhook:out"]}


async def test_endings_are_retried_in_order_under_one_id_and_signed(site, receiver):
    receiver.status = 500
    client = await site.serve(ScriptedModel("One.", fail("auth")))
    turns = [await client.run(session="s", **OUT) for _ in range(2)]
    await until(lambda: len(receiver.attempts) > 2)
    receiver.status = 200
    turns = [await client.delivered(turn) for turn in turns]
    assert [turn["reason"] for turn in receiver.turns] == ["answered", "provider_auth"]
    first, second = (turn["deliveries"][0] for turn in turns)
    ids = [headers["webhook-id"] for headers, _ in receiver.attempts]
    assert ids == [first["id"]] * first["attempts"] + [second["id"]]
    headers, body = receiver.attempts[-1]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    signature = hmac.digest(base64.b64decode(receiver.SECRET[6:]), signed, "sha256")
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(signature).decode()}"


async def test_a_sent_file_comes_as_a_link_that_needs_no_key(site, receiver):
    (site.workspace / "a.csv").write_text("1,2")
    client = await site.serve(ScriptedModel(call("send_file", path="a.csv"), "Here."))
    await client.delivered(await client.run(**OUT))
    (file,) = receiver.turns[0]["answer"]["files"]
    async with aiohttp.request("GET", file["url"]) as response:
        assert (file["filename"], await response.read()) == ("a.csv", b"1,2")


async def test_a_refusal_for_good_is_dead_and_can_be_retried_from_the_command_line(site, receiver):
    receiver.status, model = 410, ScriptedModel("Report.")
    client = await site.serve(model)
    turn = await client.delivered(await client.run(**OUT), "dead")
    (dead,) = await site.json("deliveries", "list", "--status", "dead")
    assert (dead["turn"], dead["attempts"], turn["reason"]) == (turn["id"], 1, "answered") and "410" in dead["error"]
    receiver.status = 200
    assert (await site.cli("deliveries", "retry", dead["id"])).returncode == 0
    await client.delivered(turn)
    assert (await client.request("POST", f"/v1/deliveries/{dead['id']}/retry"))[0] == 409 and len(model.requests) == 1


async def test_a_retry_does_not_wait_out_the_back_off_of_an_earlier_delivery(site, receiver):
    receiver.status = 500
    client = await site.serve(ScriptedModel("Report."), clock=VirtualClock())
    *_, turn = [await client.run(session="s", **OUT) for _ in range(2)]
    await failing(client)
    receiver.status = 200
    await client.post(f"/v1/deliveries/{turn['deliveries'][0]['id']}/retry")
    await client.delivered(turn)
    assert len(receiver.turns) == 2


@pytest.mark.parametrize("status", [302, 404])
async def test_any_other_refusal_is_retried_for_a_day(site, receiver, status):
    clock, receiver.status, receiver.headers = VirtualClock(), status, {"Location": "/elsewhere"}
    client = await site.serve(ScriptedModel("Report."), clock=clock)
    turn = await client.run(**OUT)
    await failing(client)
    clock.advance(86_400)
    await client.delivered(turn, "dead")
    assert len(receiver.attempts) == 2


async def test_a_receiver_that_hangs_holds_up_no_other(site, receiver):
    async with type(receiver)() as other:
        site.configure(other.config("other"))
        receiver.gate = asyncio.Event()
        client = await site.serve(ScriptedModel("Report."))
        turn = await client.run(deliver=["webhook:out", "webhook:other"])
        await until(lambda: other.turns)
        receiver.gate.set()
        await client.delivered(turn)


async def test_turns_that_were_superseded_or_cancelled_are_reported_too(site, receiver):
    client = await site.serve(ScriptedModel(held := Held(), "Done."))
    await client.submit(session="s", **OUT)
    await held.reached()
    await client.stop(await client.submit(session="s", **OUT))
    await client.delivered(await client.run(session="s", busy="interrupt", **OUT))
    assert [turn["reason"] for turn in receiver.turns] == ["cancelled", "superseded", "answered"]


@sqlite_only  # DBOS allows one node a process
async def test_of_two_gateways_on_one_store_only_one_sends_and_the_other_takes_over(site, receiver):
    first = await site.serve(ScriptedModel("One."))
    await until(lambda: first.gateway.leads)
    second = await site.serve(ScriptedModel("Two."))
    await second.delivered(await second.run(**OUT))
    await first.close()
    await second.delivered(await second.run(**OUT))
    assert len(receiver.attempts) == 2


@pytest.mark.parametrize("table", ['url = "example.org/hook"', 'url = "http://127.0.0.1/"\nsecret = "not base64!"'])
async def test_a_wrong_webhook_stops_the_start(site, table):
    site.configure(f"[webhooks.out]\n{table}")
    with pytest.raises(TurnkeeperError, match=r"\[webhooks.out\] (url|secret) must be"):
        await site.serve(ScriptedModel("Hi."))


async def failing(client, count=1):
    async def look():
        found = [one for one in await client.listed("/v1/deliveries?status=pending") if one["error"]]
        return len(found) >= count and found

    return await until(look)


@pytest.mark.parametrize("status", [413, 422])
async def test_a_body_that_can_never_pass_dies_and_the_next_goes_out(site, receiver, status):
    receiver.status, client = status, await site.serve(ScriptedModel("Report."))
    await client.delivered(await client.run(session="s", **OUT), "dead")
    receiver.status = 200
    await client.delivered(await client.run(session="s", **OUT))


async def test_a_failing_delivery_holds_up_only_its_session_until_it_is_discarded(site, receiver):
    receiver.status, client = 400, await site.serve(ScriptedModel("Report."), clock=VirtualClock())
    stuck, behind = [await client.run(session="s", **OUT) for _ in range(2)]
    (delivery,) = await failing(client)
    receiver.status = 200
    other = await client.delivered(await client.run(session="other", **OUT))
    assert (await site.json("deliveries", "discard", delivery["id"]))["status"] == "discarded"
    await client.delivered(behind)
    assert [turn["id"] for turn in receiver.turns] == [other["id"], behind["id"]]
    assert (await client.post("/v1/deliveries/retry", {}))["data"] == []
    await client.post(f"/v1/deliveries/{delivery['id']}/retry")
    await client.delivered(stuck)
    assert (await client.request("POST", f"/v1/deliveries/{delivery['id']}/discard"))[0] == 409


async def test_a_pause_that_a_receiver_asks_for_holds_for_all_its_sessions(site, receiver):
    clock, receiver.status, receiver.headers = VirtualClock(), 429, {"Retry-After": "60"}
    client = await site.serve(ScriptedModel("Report."), clock=clock)
    await client.run(**OUT)
    await failing(client)
    later = await client.run(**OUT)
    await client.gateway.delivery_worker.flush(5)
    assert len(receiver.attempts) == 1
    receiver.status = 200
    clock.advance(60)
    await client.delivered(later)


async def test_time_switched_off_or_behind_another_does_not_count_against_a_delivery(site, receiver):
    clock, receiver.status = VirtualClock(), 503
    client = await site.serve(ScriptedModel("Report."), clock=clock)
    first, second = [await client.run(session="s", **OUT) for _ in range(2)]
    await failing(client)
    clock.advance(50_000)
    await until(lambda: len(receiver.attempts) == 2)
    await client.close()
    clock.advance(2 * 86_400)
    client = await site.serve(ScriptedModel("Report."), clock=clock)
    await until(lambda: len(receiver.attempts) == 3)
    await client.gateway.delivery_worker.flush(5)
    assert await client.listed("/v1/deliveries?status=dead") == []
    clock.advance(40_000)
    await client.delivered(first, "dead")
    assert [one["turn"] for one in await failing(client)] == [second["id"]]


async def test_a_send_that_hangs_holds_up_no_other_sessions(site, receiver):
    receiver.gate, client = asyncio.Event(), await site.serve(ScriptedModel("Report."))
    await client.run(**OUT), await client.run(**OUT)
    assert await until(lambda: len(receiver.attempts) == 2)
    receiver.gate.set()


async def test_many_deliveries_are_retried_at_once(site, receiver):
    receiver.status, client = 410, await site.serve(ScriptedModel("Report."))
    turns = [await client.delivered(await client.run(**OUT), "dead") for _ in range(5)]
    ids, receiver.status = [turn["deliveries"][0]["id"] for turn in turns], 200
    assert (await site.cli("deliveries", "retry")).returncode == 2
    assert (await client.request("POST", "/v1/deliveries/retry", {"ids": [ids[0], "d_none"]}))[0] == 404
    assert "webhook:out" in (await site.cli("deliveries", "retry", "--target", "webhook:uot")).stderr
    assert [one["id"] for one in await site.json("deliveries", "retry", *ids[:2])] == ids[:2]
    await client.delivered(turns[0]), await client.delivered(turns[1])
    assert [one["id"] for one in await site.json("deliveries", "retry", "--all")] == ids[2:]
    await until(lambda: len(receiver.turns) == 5)


async def test_a_send_that_was_under_way_does_not_lift_a_pause(site, receiver):
    gate = receiver.gate = asyncio.Event()
    client = await site.serve(ScriptedModel("Report."), clock=VirtualClock())
    slow = await client.run(**OUT)
    await until(lambda: receiver.attempts)
    receiver.gate, receiver.status, receiver.headers = None, 429, {"Retry-After": "60"}
    await client.run(**OUT)
    await failing(client)
    gate.set()
    await client.delivered(slow)
    await client.run(**OUT)
    await client.gateway.delivery_worker.flush(5)
    assert len(receiver.attempts) == 2
