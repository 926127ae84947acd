import asyncio

from tests.support.cues import Held, said
from turnkeeper.core.messages import Assistant
from turnkeeper.core.replies import Reply, Usage
from turnkeeper.testing import ScriptedModel, VirtualClock, call, fail


async def test_a_message_is_accepted_and_then_answered(site):
    client = await site.serve(ScriptedModel(held := Held("Hello.")))
    status, turn = await client.request("POST", "/v1/turns", {"input": "Hi.", "session": "s"})
    assert (status, turn["status"], turn["reason"], turn["origin"]) == (202, "queued", None, "api")
    await held.reached()
    assert (await client.get(f"/v1/turns/{turn['id']}?wait=0.01"))["status"] == "running"
    held.release()
    assert (await client.wait(turn))["answer"] == {"text": "Hello.", "kind": "final", "files": []}
    assert (await client.post("/v1/turns?wait=30", {"input": "Again."}))["status"] == "completed"


async def test_a_key_makes_one_turn_however_it_is_repeated(site):
    model = ScriptedModel("Paid.")
    client = await site.serve(model)
    sent = await asyncio.gather(
        *(client.request("POST", "/v1/turns", {"input": "Pay."}, {"Idempotency-Key": "k"}) for _ in range(5))
    )
    assert sorted(status for status, _ in sent) == [200] * 4 + [202] and len({turn["id"] for _, turn in sent}) == 1
    await client.ended(sent[0][1])
    await client.close()
    client = await site.serve(model)
    assert (await client.submit("Pay.", key="k"))["id"] == sent[0][1]["id"] and len(model.requests) == 1
    assert (await client.request("POST", "/v1/turns", {"input": "Pay twice."}, {"Idempotency-Key": "k"}))[0] == 409


async def test_lists_are_filtered_and_paged_newest_first(site):
    client = await site.serve(ScriptedModel("Grüße aus Köln.", fail("auth"), "Third.", "Fourth."))
    ids = [(await client.run(f"Number {n}.", session=session))["id"] for n, session in enumerate("abab")]

    async def found(query):
        return [ids.index(turn["id"]) for turn in await client.listed(f"/v1/turns?{query}")]

    assert await found("session=a") == [2, 0]
    assert await found("status=failed") == await found("reason=provider_auth&origin=api") == [1]
    assert await found("status=running") == await found("origin=cli") == await found("search=%22%20OR%20*") == []
    assert await found("search=KÖLN") == [0] and (await found("search=KÖLN+number"))[0] == 0
    assert await found("status=completed&session=b") == await found("search=number&status=completed&session=b") == [3]
    assert await found("session=b&origin=api") == sorted(await found("search=number&session=b"), reverse=True) == [3, 1]
    assert await found("status=completed&reason=provider_auth") == await found("search=number&status=queued") == []
    first = await client.get("/v1/turns?limit=3")
    assert await found(f"after={first['next']}") == [0]
    assert (await client.get("/v1/turns?limit=4"))["next"] is None


async def test_a_profile_is_laid_over_the_agent(site):
    site.configure('[agent]\nmax_steps = 1\n[agents.terse]\ninstructions = "Be terse."\ntools = ["read_file"]')
    model = ScriptedModel(call("read_file", path="a"), "So far.")
    client = await site.serve(model)
    assert (await client.run(agent="terse"))["reason"] == "step_limit"
    assert model.requests[0].system.endswith("Be terse.") and len(model.requests[0].tools) == 1
    status, reply = await client.request("POST", "/v1/turns", {"input": "Hi.", "agent": "ters"})
    assert status == 400 and 'Did you mean "terse"?' in reply["error"]["message"]


async def test_no_more_than_max_running_turns_run_at_once(site):
    site.configure("[server]\nmax_running = 2")
    client = await site.serve(ScriptedModel(held := Held()))
    turns = [await client.submit() for _ in range(3)]
    await held.reached()
    await held.reached()
    assert sorted([(await client.turn(turn))["status"] for turn in turns]) == ["queued", "running", "running"]
    held.release()
    assert [(await client.ended(turn))["reason"] for turn in turns] == ["answered"] * 3


async def test_a_decision_is_bound_to_one_call_and_outlasts_a_restart(site):
    site.configure('[tools]\napprovals = "always"')
    model = ScriptedModel(*(call("write_file", path=name, content="x") for name in ("a.md", "b.md")), "Done.")
    client = await site.serve(model)
    turn = await client.wait(await client.submit())
    assert not client.gateway.engine.pool.running
    await client.close()
    client = await site.serve(model)
    path, approval = f"/v1/turns/{turn['id']}/decision", {"pending": turn["pending"]["id"], "approve": True}
    assert (await client.request("POST", path, {"pending": approval["pending"]}))[0] == 400
    await client.post(path, approval)
    second = (await client.wait(turn))["pending"]
    assert (await client.request("POST", path, approval))[0] == 409
    await client.post(path, {"pending": second["id"], "approve": False})
    assert (await client.ended(turn))["attempts"] == 1
    assert [file.name for file in site.workspace.iterdir()] == ["a.md"]


async def test_a_request_that_nobody_answers_expires(site):
    clock, model = VirtualClock(), ScriptedModel(call("clarify", question="Which?"), "I chose.")
    client = await site.serve(model, clock=clock)
    turn = await client.wait(await client.submit())
    clock.advance(3601)
    assert (await client.ended(turn))["reason"] == "answered" and "expired" in said(model.requests[1])[-1]


async def test_the_daily_cap_outlasts_deletion_and_lifts_at_midnight(site):
    site.configure("[agent]\ndaily_cost_usd = 2")
    clock = VirtualClock()
    client = await site.serve(ScriptedModel(Reply(Assistant("Done."), usage=Usage(cost_usd=1))), clock=clock)
    assert [(await client.run(session="s"))["reason"] for _ in range(2)] == ["answered"] * 2
    await client.request("DELETE", "/v1/sessions/s")
    assert (await client.run())["reason"] == "cost_limit"
    clock.advance(86_400)
    assert (await client.run())["reason"] == "answered"
