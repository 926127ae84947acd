from tests.support.cues import Held, echo, said
from tests.support.gateway import until
from turnkeeper.testing import ScriptedModel, call


async def test_a_session_runs_in_order_and_holds_up_no_other(site):
    model = ScriptedModel(held := Held(echo), echo)
    client = await site.serve(model)
    turns = [await client.submit(str(n), session="s") for n in range(4)]
    await held.reached()
    assert (await client.run("other"))["answer"]["text"] == "Echo other"
    held.release()
    await client.ended(turns[-1])
    assert said(model.requests[-1]) == ["0", "Echo 0", "1", "Echo 1", "2", "Echo 2", "3"]


async def test_reject_and_a_full_queue_accept_nothing(site):
    site.configure("[server]\nmax_queued = 2")
    client = await site.serve(ScriptedModel(held := Held()))
    await client.submit(session="s", busy="reject")
    await held.reached()
    statuses = [
        (await client.request("POST", "/v1/turns", {"input": "x", "session": "s", "busy": busy}))[0]
        for busy in ("reject", "queue", "queue", "queue", "interrupt")
    ]
    assert statuses == [409, 202, 202, 429, 429]
    assert [turn["status"] for turn in await client.listed("/v1/turns")] == ["queued", "queued", "running"]


async def test_interrupts_form_a_chain_of_at_most_three(site):
    client, turns = await site.serve(ScriptedModel(held := Held())), []
    for _ in range(4):
        turns.append(await client.submit(session="s", busy="interrupt"))
        await held.reached()
    turns.append(await client.submit(session="s", busy="interrupt"))
    held.release()
    turns = [await client.ended(turn) for turn in turns]
    assert [turn["reason"] for turn in turns] == ["superseded"] * 3 + ["answered"] * 2
    assert [turn["interrupt_depth"] for turn in turns] == [0, 1, 2, 3, 0]
    assert [turn["trigger"] for turn in turns] == ["message", *["interrupt"] * 3, "message"]


async def test_a_waiting_turn_is_superseded_too(site):
    client = await site.serve(ScriptedModel(call("clarify", question="Which?"), "Fine."))
    waiting = await client.wait(await client.submit(session="s"))
    assert (await client.run(session="s", busy="interrupt"))["interrupt_depth"] == 1
    assert (await client.turn(waiting))["reason"] == "superseded"


async def test_steers_join_before_the_next_call_and_end_with_their_host(site, receiver):
    model = ScriptedModel(first := Held(call("read_file", path="a")), second := Held("In metres."))
    client = await site.serve(model)
    host = await client.submit(session="s")
    await first.reached()
    steers = [
        await client.submit(text, session="s", busy="steer", deliver=["webhook:out"])
        for text in ("Metres.", "Briefly.")
    ]
    first.release()
    await second.reached()
    assert said(model.requests[1])[-1] == "Metres.\n\nBriefly."
    second.release()
    host = await client.ended(host)
    for steer in [await client.turn(steer) for steer in steers]:
        assert (steer["reason"], steer["merged_into"], steer["ended_at"]) == ("steered", host["id"], host["ended_at"])
    await client.delivered(steers[0])
    assert [turn["id"] for turn in receiver.turns] == [host["id"]] and len(await client.listed("/v1/deliveries")) == 1


async def test_a_steer_that_comes_too_late_is_the_next_turn(site):
    client = await site.serve(ScriptedModel(held := Held(), echo))
    await client.submit(session="s")
    await held.reached()
    steer = await client.submit("Metres.", session="s", busy="steer")
    held.release()
    steer = await client.ended(steer)
    assert (steer["answer"]["text"], steer["merged_into"], steer["trigger"]) == ("Echo Metres.", None, "message")


async def test_a_stop_hits_its_own_turn_only_and_a_cancelled_one_leaves_no_history(site):
    model = ScriptedModel(held := Held(), echo)
    client = await site.serve(model)
    running, dropped, kept = [await client.submit(text, session="s") for text in ("Wipe.", "Dropped.", "Kept.")]
    await held.reached()
    for turn in (dropped, running, running):
        await client.stop(turn)
    reasons = [(await client.ended(turn))["reason"] for turn in (running, dropped, kept)]
    assert reasons == ["user_stop", "cancelled", "answered"]
    assert said(model.requests[-1])[::2] == ["Wipe.", "Kept."]


async def test_a_stop_from_another_process_kills_a_running_command(site):
    client = await site.serve(ScriptedModel(call("terminal", command="echo began > marks; sleep 600")))
    turn = await client.submit()
    await until((site.workspace / "marks").exists)
    assert (await site.cli("turns", "stop", turn["id"])).returncode == 0
    assert (await client.ended(turn))["reason"] == "user_stop"


async def test_a_steer_does_not_join_a_turn_from_before_a_reset(site):
    site.configure("[server]\nmax_running = 1")
    client = await site.serve(model := ScriptedModel(held := Held(), echo))
    await client.submit("Elsewhere.")
    await held.reached()
    await client.submit("Old.", session="s")
    await client.post("/v1/sessions/s/reset")
    steer = await client.submit("New.", session="s", busy="steer")
    held.release()
    assert (await client.ended(steer))["reason"] == "answered" and said(model.requests[-1]) == ["New."]
