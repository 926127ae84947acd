"""An effect that may have happened, after a timeout or a restore, is not had again unless a person says so."""

import asyncio
import shutil
import tarfile

import pytest

from tests.support.cues import Held, said
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper import Agent, tool
from turnkeeper.app.wiring import load_home
from turnkeeper.commandline.opening import open_store
from turnkeeper.core.messages import Assistant
from turnkeeper.core.replies import Reply
from turnkeeper.testing import FakeChannel, ScriptedModel, VirtualClock, call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    async def pay() -> str:
        """Pay."""
        paid.append(1)
        return "Paid."

    return pay


def payer():
    return ScriptedModel(lambda request: "Done." if len(request.messages) > 1 else call("pay"))


async def mark_as_a_backup(site):
    async with open_store(load_home(site.home)) as store:
        await store.write(lambda db: db.run("INSERT INTO backups (taken_at) VALUES (0)"))


@pytest.mark.parametrize("repeatable", [False, True])
async def test_a_call_that_times_out_is_unknown_unless_it_has_no_effect(site, paid, repeatable):
    @tool(timeout=0.01, repeatable=repeatable)
    async def pay() -> str:
        """Pay."""
        paid.append(1)
        await asyncio.Future()

    client = await site.serve(ScriptedModel(call("pay"), call("pay"), "Done."), tools=[pay])
    turn = await client.wait(await client.submit(session="s"))
    outcomes = {one["outcome"] for one in await client.listed("/v1/sessions/s/messages") if one["role"] == "tool"}
    if repeatable:
        assert (turn["reason"], outcomes, paid) == ("answered", {"failed"}, [1, 1])
    else:
        assert (outcomes, paid) == ({"unknown"}, [1]) and "unknown" in turn["pending"]["prompt"]


async def test_a_call_that_a_new_message_cut_off_is_not_repeated_unasked_and_the_person_is_told(site, paid):
    began = asyncio.Event()

    @tool
    async def pay(note: str) -> str:
        """Pay."""
        paid.append(1)
        began.set()
        await asyncio.Future()

    client = await site.serve(ScriptedModel(call("pay", note="a"), call("pay", note="b"), "Left."), tools=[pay])
    first = await client.submit(session="s")
    await began.wait()
    second = await client.wait(await client.submit("Did it go through?", session="s", busy="interrupt"))
    assert "earlier call to pay" in second["pending"]["prompt"] and paid == [1]
    assert "A call to pay was cut off" in (await client.turn(first))["notice"]


@pytest.fixture
def began():
    return asyncio.Event()


@pytest.fixture
def slow_pay(paid, began):
    @tool
    async def pay() -> str:
        """Pay."""
        paid.append(1)
        if not began.is_set():
            began.set()
            await asyncio.Future()
        return "Paid."

    return pay


@pytest.mark.parametrize("by_a_child", [False, True])
async def test_what_a_child_had_begun_is_in_doubt_when_a_new_message_cuts_it_off(
    site, slow_pay, paid, began, by_a_child
):
    delegate = call("delegate_task", goal="Pay.")
    model = ScriptedModel(delegate, call("pay"), *[delegate, call("pay"), "I may not."] * by_a_child, call("pay"))
    client = await site.serve(model, tools=[slow_pay])
    first = await client.submit(session="s")
    await began.wait()
    second = await client.wait(await client.submit("Use the other card.", session="s", busy="interrupt"))
    assert "is unknown" in second["pending"]["prompt"] and paid == [1]
    assert "cut off after it had called pay" in (await client.turn(first))["notice"]


async def test_a_child_that_has_only_looked_and_written_a_file_leaves_no_doubt(site):
    look = call("delegate_task", goal="Look.")
    work = [call("terminal", command="ls"), call("write_file", path="notes.txt", content="Seen.")]
    client = await site.serve(ScriptedModel(look, work, held := Held(), look, "Done."))
    first = await client.submit(session="s")
    await held.reached()
    assert (await client.run("Look elsewhere.", session="s", busy="interrupt"))["reason"] == "answered"
    assert "cut off" not in (await client.turn(first))["notice"]


async def test_a_chat_is_told_of_a_call_that_it_cut_off_and_the_doubt_lasts_until_it_approves(
    site, slow_pay, paid, began
):
    pay = call("pay")
    model = ScriptedModel(pay, "It is sunny. " * 99, "The gist.", "Hello.", pay, "Left.", pay, "Paid.", pay, "Again.")
    async with FakeChannel(Agent(model, tools=[slow_pay]), home=site.home) as chat:
        await chat.say("Pay.")
        await began.wait()
        await chat.say("What is the weather?")
        assert "A call to pay was cut off" in await chat.reply()
        for text in ("/compress", "Hello."):
            await chat.reply()
            await chat.say(text)
        assert await chat.reply() == "Hello."
    async with FakeChannel(Agent(model, tools=[slow_pay]), home=site.home) as chat:
        for verdict, answer in (("no", "Left."), ("yes", "Paid.")):
            await chat.say("Now pay.")
            assert "may repeat an earlier call to pay" in await chat.reply() and paid == [1]
            await chat.say(verdict)
            assert answer in (await chat.reply(), await chat.reply())
        await chat.say("Pay the next one.")
        assert await chat.reply() == "Again."


async def test_approving_another_payment_does_not_settle_the_one_that_was_killed(site):
    (site.workspace / "pay.sh").write_text("test $1 != 31 || sleep 60")
    pay = [call("terminal", command=f"sh pay.sh {n}", timeout=0.01 if n == 31 else 60) for n in (31, 32, 33, 31)]
    client = await site.serve(ScriptedModel(*pay))
    turn = await client.wait(await client.submit())
    assert turn["pending"]["arguments"]["command"] == "sh pay.sh 32"
    await client.approve(turn)
    assert (await client.wait(turn))["pending"]["arguments"]["command"] == "sh pay.sh 31"
    await client.stop(turn)
    assert "killed at its timeout" in (await client.ended(turn))["notice"]


async def test_a_stop_of_a_waiting_turn_keeps_what_it_had_written(site):
    asks = Reply(Assistant("There are two ways to go.", (call("clarify", question="Which?"),)))
    client = await site.serve(ScriptedModel(asks))
    turn = await client.wait(await client.submit())
    await client.stop(turn)
    assert (await client.ended(turn))["answer"] == {"text": "There are two ways to go.", "kind": "partial", "files": []}


@sqlite_only
async def test_a_turn_that_finished_after_its_backup_does_not_pay_again(site, receiver, pay, paid, tmp_path):
    client = await site.serve(ScriptedModel(held := Held(call("pay")), "Done."), tools=[pay])
    turn = await client.submit(deliver=["webhook:out"])
    await held.reached()
    assert (await site.cli("backup", tmp_path / "b.tar.gz")).returncode == 0
    held.release()
    await client.delivered(turn)
    await client.close()
    shutil.rmtree(site.home)
    with tarfile.open(tmp_path / "b.tar.gz") as archive:
        archive.extractall(site.home, filter="data")
    site.configure()

    client = await site.serve(payer(), tools=[pay])
    waiting = await client.wait(turn)
    assert "restored from a backup" in waiting["pending"]["prompt"] and paid == [1]
    await client.stop(turn)
    assert "backup" in (await client.delivered(turn))["notice"]
    assert len({headers["webhook-id"] for headers, _ in receiver.attempts}) == 1  # so the receiver knows the repeat


async def test_what_was_asked_or_queued_before_a_restore_is_asked_anew_and_later_work_is_not(site, pay, paid):
    site.configure('[tools]\napprovals = "always"')
    client = await site.serve(payer(), tools=[pay])
    asked = await client.wait(await client.submit(session="s"))
    queued = await client.submit(session="s")
    await client.close()
    await mark_as_a_backup(site)
    site.configure('[tools]\napprovals = "never"')

    model = ScriptedModel(lambda request: "Done." if said(request)[-1] == "Paid." else call("pay"))
    client = await site.serve(model, tools=[pay])
    again = await client.wait(asked)
    old = {"pending": asked["pending"]["id"], "approve": True}
    assert (await client.request("POST", f"/v1/turns/{asked['id']}/decision", old))[0] == 409
    assert "backup" in again["pending"]["prompt"] and paid == []
    await client.approve(again)
    assert "backup" in (await client.wait(queued))["pending"]["prompt"] and paid == [1]
    assert (await client.run())["reason"] == "answered" and paid == [1, 1]


async def test_a_firing_missed_before_a_restore_has_no_effect_and_the_next_one_has(site, pay, paid):
    clock = VirtualClock()
    client = await site.serve(payer(), tools=[pay], clock=clock)
    job = await client.post("/v1/jobs", {"name": "rent", "prompt": "Pay.", "schedule": "every 1h"})
    await client.close()
    await mark_as_a_backup(site)
    clock.advance(5400)
    client = await site.serve(payer(), tools=[pay], clock=clock)
    (missed,) = await until(lambda: client.listed(f"/v1/jobs/{job['id']}/runs"))
    assert (await client.ended(missed))["reason"] == "effect_unknown" and paid == []
    clock.advance(3600)
    assert await until(lambda: paid)


@pytest.mark.parametrize("schedule", ["every 1h", "0 * * * *"])
async def test_firings_between_a_backup_and_its_restore_count_against_a_jobs_times(site, receiver, pay, paid, schedule):
    client = await site.serve(payer(), tools=[pay], clock=(clock := VirtualClock()))
    plan = {"name": "instalment", "prompt": "Pay.", "schedule": schedule, "times": 4, "deliver": ["webhook:out"]}
    job = f"/v1/jobs/{(await client.post('/v1/jobs', plan))['id']}"
    await client.close()
    await mark_as_a_backup(site)
    clock.advance(3 * 3600)
    client = await site.serve(payer(), tools=[pay], clock=clock)
    await until(lambda: len(receiver.attempts) == 2)
    assert "fired 3 of its 4 times" in str(receiver.attempts) and paid == []
    clock.advance(3600)
    await until(lambda: paid)
    assert (await client.get(job))["state"] == "done"


async def test_a_command_that_was_killed_at_its_timeout_is_not_repeated_unasked(site):
    (site.workspace / "pay.sh").write_text("echo paid >> ledger; test -e again || sleep 60")
    script = ScriptedModel(
        call("terminal", command="sh pay.sh 31", timeout=2),
        call("terminal", command="cat ledger && touch again"),
        *[call("terminal", command="cd . && timeout 600 bash ./pay.sh 31", timeout=600)] * 2,
        "Paid.",
    )
    client = await site.serve(script)
    turn = await client.wait(await client.submit())
    assert "may repeat an earlier call to terminal" in turn["pending"]["prompt"] and "bash ./pay.sh" in str(
        turn["pending"]
    )
    assert (site.workspace / "again").exists() and (site.workspace / "ledger").read_text() == "paid\n"
    await client.approve(turn)
    ended = await client.wait(turn)
    assert (ended["reason"], ended["notice"]) == ("answered", None)  # the person has settled the doubt


@pytest.mark.parametrize(("first", "second"), [(True, False), (False, True), (True, True)])
async def test_delegating_is_no_way_round_a_timeout(site, first, second):
    pay = call("terminal", command="echo paid >> ledger; sleep 60", timeout=0.01)
    by_a_child = [call("delegate_task", goal="Pay."), pay, "It failed."]
    client = await site.serve(model := ScriptedModel(*by_a_child if first else [pay], *by_a_child * second, pay))
    assert "is unknown" in (await client.wait(await client.submit()))["pending"]["prompt"]
    assert any(said(request)[-1].startswith("Denied") for request in model.requests) == second


async def test_a_message_that_interrupts_a_restored_turn_takes_over_its_doubt(site, pay, paid):
    client = await site.serve(ScriptedModel(held := Held()), tools=[pay])
    turn = await client.submit(session="s")
    await held.reached()
    await client.close()
    await mark_as_a_backup(site)
    client = await site.serve(model := ScriptedModel(call("pay")), tools=[pay])
    await client.wait(turn)
    second = await client.wait(await client.submit("What is this about?", session="s", busy="interrupt"))
    assert "backup" in second["pending"]["prompt"] and "backup" in said(model.requests[-1])[-2] and paid == []


async def test_a_task_that_had_not_started_is_blocked_by_a_restore(site, pay, paid):
    task = await site.json("board", "add", "Pay the rent")
    await mark_as_a_backup(site)
    client = await site.serve(payer(), tools=[pay])
    assert "backup" in (await client.get(f"/v1/tasks/{task['id']}"))["blocked_for"] and paid == []
    await client.post(f"/v1/tasks/{task['id']}/unblock", {})
    assert await until(lambda: paid)
