import asyncio
import base64
import hmac

import pytest

from tests.support.cues import Held
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper import TurnkeeperError
from turnkeeper.testing import ScriptedModel, VirtualClock, fail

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

    async def refused():
        return [one for one in await client.listed("/v1/deliveries?status=pending") if one["error"]]

    await until(refused)
    receiver.status = 200
    await client.post(f"/v1/deliveries/{turn['deliveries'][0]['id']}/retry")
    await client.delivered(turn)
    assert len(receiver.turns) == 2


@pytest.mark.parametrize("status", [302, 404])
async def test_any_other_refusal_is_retried_for_a_day(site, receiver, status):
    clock, receiver.status, receiver.headers = VirtualClock(), status, {"Location": "/elsewhere"}
    client = await site.serve(ScriptedModel("Report."), clock=clock)
    turn = await client.run(**OUT)

    async def refused():
        return [one for one in await client.listed("/v1/deliveries?status=pending") if one["error"]]

    await until(refused)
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
