import pytest

from tests.support import provider as wire
from tests.support.cues import Held, echo, said
from tests.support.gateway import until
from turnkeeper.core.messages import Assistant
from turnkeeper.core.replies import Reply, Usage
from turnkeeper.testing import ScriptedModel, VirtualClock, call, fail


def by_goal(**lines):
    """The parent delegates one task a keyword, and then reports what came back. Each child follows its own line."""

    def reply(request):
        goal = request.messages[0].text.split()[0]
        if goal in lines:
            return lines[goal](request) if callable(lines[goal]) else lines[goal]
        if len(request.messages) == 1:
            return [call("delegate_task", goal=name) for name in lines]
        return " + ".join(said(request)[2:])

    return ScriptedModel(reply)


async def test_children_run_side_by_side_while_the_parent_waits_as_a_row(site):
    held = Held(lambda request: request.messages[0].text.split()[0].upper())
    client = await site.serve(by_goal(one=held, two=held))
    parent = await client.submit()
    await held.reached()
    await held.reached()
    assert (await client.turn(parent))["status"] == "running"
    assert parent["id"] not in client.gateway.engine.pool.running
    held.release()
    parent = await client.wait(parent)
    assert (parent["answer"]["text"], parent["attempts"]) == ("ONE + TWO", 1)
    assert [child["origin"] for child in await client.listed(f"/v1/turns?parent={parent['id']}")] == ["delegate"] * 2
    await client.request("DELETE", f"/v1/sessions/{parent['session']}")
    assert await client.listed("/v1/turns") == []


async def test_a_child_that_fails_wakes_its_parent_with_the_reason(site):
    assert "provider_auth" in (await (await site.serve(by_goal(one=fail("auth")))).run())["answer"]["text"]


async def test_a_stop_reaches_the_children(site):
    client = await site.serve(by_goal(one=(held := Held())))
    parent = await client.submit()
    await held.reached()
    await client.stop(parent)
    assert [(await client.ended(turn))["reason"] for turn in await client.listed("/v1/turns")] == ["user_stop"] * 2


async def test_what_children_spend_counts_against_the_parent(site):
    site.configure("[agent]\nmax_cost_usd = 2")
    costly = Reply(Assistant("Done."), usage=Usage(cost_usd=1))
    assert (await (await site.serve(by_goal(one=costly, two=costly))).run())["reason"] == "cost_limit"


async def test_depth_is_bounded(site):
    model = ScriptedModel(
        lambda request: call("delegate_task", goal="Deeper.") if len(request.messages) == 1 else echo(request)
    )
    client = await site.serve(model)
    assert "no tool named delegate_task" in (await client.run())["answer"]["text"]
    assert len(await client.listed("/v1/turns")) == 3


async def test_resume_takes_up_a_killed_parent_with_its_children(site, provider):
    site.configure(provider.config())
    provider.script(
        wire.call("delegate_task", goal="Count."), wire.never(), wire.say("Seven."), lambda r: wire.say(r.results[0])
    )
    process = site.command.start("run", "Work.")
    await provider.asked(2)
    process.kill()
    process.wait()

    async def resumed():
        return (await site.cli("resume")).stdout

    assert await until(resumed) == "Seven.\n"
    assert len(provider.requests) == 4


async def test_a_childs_unknown_effect_is_not_had_again_by_a_new_child(site, provider):
    site.configure(provider.config())
    pay, delegate = "echo paid >> ledger; sleep 600", wire.call("delegate_task", goal="Pay.")
    provider.script(lambda r: wire.call("terminal", command=pay) if r.prompt.startswith("Pay") else delegate)
    client, ledger = await site.spawn(), site.workspace / "ledger"
    parent = await client.submit()
    await until(lambda: ledger.exists() and ledger.read_text())
    await client.kill()
    parent = await (await site.serve()).wait(parent)
    assert "unknown" in parent["pending"]["prompt"] and ledger.read_text() == "paid\n"


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("[agent]\nmax_seconds = 100", "answered"),
        ("[recovery]\nresume = false", "shutdown"),
        ("[recovery]\nexpire_seconds = 100", "expired"),
    ],
)
async def test_a_parent_fares_as_its_child_does_in_an_outage(site, setting, reason):
    site.configure(setting)
    client = await site.serve(by_goal(one=(held := Held())), clock=(clock := VirtualClock()))
    parent = await client.submit()
    await held.reached()
    await client.close()
    clock.advance(1000)
    client = await site.serve(by_goal(one="Done."), clock=clock)
    assert (await client.ended(parent))["reason"] == reason


async def test_the_time_that_children_work_counts_against_the_parent(site):
    site.configure("[agent]\nmax_seconds = 100")
    client = await site.serve(by_goal(one=(held := Held())), clock=(clock := VirtualClock()))
    parent = await client.submit()
    await held.reached()
    clock.advance(101)
    held.release()
    assert (await client.ended(parent))["reason"] == "time_limit"
