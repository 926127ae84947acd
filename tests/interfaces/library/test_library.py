import asyncio
import logging
import threading

import pytest

from tests.support.cues import Held, echo, said
from turnkeeper import Agent, Reason, Runtime, Status, TurnkeeperError, tool
from turnkeeper.testing import ScriptedModel, call, fail


@pytest.fixture
def runtime(site):
    def build(*lines, tools=(), **options):
        model = ScriptedModel(*lines)
        opened = Runtime(Agent(model, tools=tools, approvals=options.pop("approvals", None)), home=site.home, **options)
        opened.requests = model.requests
        return opened

    return build


@tool(repeatable=True)
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}."


async def test_a_turn_calls_a_function_and_its_session_remembers(runtime):
    async with runtime(call("weather", city="Oslo"), echo, tools=[weather]) as opened:
        turn = await opened.run("Rain?", session="me")
        await opened.run("Sure?", session="me")
    assert turn.status == Status.COMPLETED
    assert turn.reason == Reason.ANSWERED
    assert turn.answer.text == "Echo Rain in Oslo."
    assert turn.origin == "library"
    assert said(opened.requests[-1])[0] == "Rain?" and len(opened.requests[0].tools) == 1


def test_a_failure_is_a_value_and_needs_no_event_loop(tmp_path):
    turn = Agent(ScriptedModel(fail("quota", "No credit."))).run_sync("Hi.", home=tmp_path)
    assert (turn.reason, turn.answer, turn.error.message) == (Reason.PROVIDER_QUOTA, None, "No credit.")


@pytest.mark.parametrize("misdeed", [ZeroDivisionError(), SystemExit(3), KeyboardInterrupt(), asyncio.CancelledError()])
async def test_whatever_a_tool_raises_the_turn_goes_on(runtime, misdeed):
    @tool
    def blocking() -> str:
        raise misdeed

    @tool
    async def awaited() -> str:
        raise misdeed

    lines = [call("blocking"), call("awaited"), call("missing"), call("blocking", extra=1)]
    async with runtime(lines, "Done.", tools=[blocking, awaited]) as opened:
        assert (await opened.run("Go.")).reason is Reason.ANSWERED
    assert [message.failed for message in opened.requests[1].messages[2:]] == [True] * 4


async def test_repeatable_calls_really_overlap(runtime):
    both = threading.Barrier(2)

    @tool(repeatable=True)
    def meet(name: str) -> str:
        both.wait(20)
        return name

    async with runtime([call("meet", name="a"), call("meet", name="b")], "Done.", tools=[meet]) as opened:
        await opened.run("Go.")
    assert said(opened.requests[1])[2:] == ["a", "b"]


async def test_a_stop_abandons_a_tool_that_will_not_be_cancelled(runtime):
    began, freed = threading.Event(), threading.Event()

    @tool
    def stuck() -> str:
        began.set()
        return str(freed.wait())

    async with runtime(call("stuck"), "Next.", tools=[stuck]) as opened:
        turn = await opened.submit("Go.", session="s")
        await asyncio.to_thread(began.wait)
        await opened.stop(turn)
        assert (await opened.wait(turn)).reason is Reason.USER_STOP
        await opened.run("And?", session="s")
    freed.set()
    assert "unknown" in said(opened.requests[1])[2] and "may have run" in said(opened.requests[1])[3]


async def test_cancelling_run_stops_its_turn(runtime):
    async with runtime(held := Held()) as opened:
        running = asyncio.create_task(opened.run("Go.", key="k"))
        await held.reached()
        running.cancel()
        await asyncio.wait([running])
        assert (await opened.run("Go.", key="k")).reason is Reason.USER_STOP


async def test_a_waiting_turn_goes_on_when_it_is_decided(runtime):
    async with runtime(call("clarify", question="Which city?"), echo, tools=["clarify"]) as opened:
        turn = await opened.run("Rain?")
        assert (turn.status, turn.pending.prompt) == (Status.WAITING, "Which city?")
        await opened.decide(turn, answer="Oslo")
        assert (await opened.wait(turn)).answer.text == "Echo Oslo"
        with pytest.raises(TurnkeeperError, match="not waiting"):
            await opened.decide(turn, answer="Bergen")


async def test_leaving_releases_a_turn_and_another_runtime_resumes_it(runtime):
    async with runtime(held := Held()) as opened:
        turn = await opened.submit("Go.")
        waiting = asyncio.create_task(opened.wait(turn))
        await held.reached()
    with pytest.raises(TurnkeeperError, match="closed before"):
        await waiting
    async with runtime("Resumed.") as opened:
        assert (await opened.resume(turn)).answer.text == "Resumed."
        names = [event.name async for event in opened.events(turn)]
        assert names == ["turn.started", "turn.resumed", "text.delta", "turn.ended"]


async def test_a_live_owner_keeps_its_turn_and_others_queue_behind_it(runtime):
    async with runtime(held := Held("First.")) as first, runtime(echo) as second:
        turn = await first.submit("One.", session="s")
        await held.reached()
        with pytest.raises(TurnkeeperError, match="still running"):
            await second.resume(turn)
        behind = await second.submit("Two.", session="s")
        held.release()
        await second.wait(behind)
    assert said(second.requests[0]) == ["One.", "First.", "Two."]


async def test_listeners_hear_everything_before_the_runtime_closes_whatever_others_do(runtime):
    opened, heard = runtime(call("weather", city="Oslo"), "Wet.", tools=[weather]), []
    opened.on("turn.ended")(lambda event: 1 / 0)
    for name in ("turn.started", "tool.finished", "turn.ended"):
        opened.on(name)(lambda event: heard.append(event.name))
    async with opened:
        assert (await opened.run("Rain?")).reason is Reason.ANSWERED
    assert heard == ["turn.started", "tool.finished", "turn.ended"]


async def test_each_ending_logs_one_line_with_the_tail(runtime, caplog):
    caplog.set_level(logging.INFO, "turnkeeper")
    async with runtime("Hi.", call("weather", city="Oslo"), fail("auth"), tools=[weather]) as opened:
        await opened.run("One.")
        await opened.run("Two.")
    endings = [
        (record.levelname, record.getMessage().split()[-1])
        for record in caplog.records
        if " ended: " in record.getMessage()
    ]
    assert endings == [("INFO", "tail=assistant"), ("WARNING", "tail=tool")]


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (lambda: Agent(tools=[print]), "is not a tool"),
        (lambda: Agent(ScriptedModel("Hi."), tools=["read_fil"]), 'Did you mean "read_file"'),
        (lambda: Agent(approvals="sometimes"), "wrong argument"),
        (lambda: Agent(max_steps=0), "1 or more"),
    ],
)
def test_a_wrong_agent_is_named(tmp_path, agent, message):
    with pytest.raises(TurnkeeperError, match=message):
        agent().run_sync("Hi.", home=tmp_path)


async def test_a_key_resumes_the_turn_that_an_earlier_runtime_left(runtime):
    async with runtime(held := Held()) as opened:
        first = await opened.submit("Work.", key="k")
        await held.reached()
    async with runtime("Done.") as opened:
        turn = await opened.run("Work.", key="k")
    assert (turn.id, turn.answer.text) == (first.id, "Done.")


async def test_an_argument_of_the_wrong_type_is_refused_and_approves_nothing(runtime):
    async with runtime(call("terminal", command="true"), tools=["terminal"], approvals="always") as opened:
        turn = await opened.run("Work.")
        with pytest.raises(TurnkeeperError, match="approve must be bool"):
            await opened.decide(turn, approve="no")
        with pytest.raises(TurnkeeperError, match="text must be str, not NoneType"):
            await opened.run(None)
        assert (await opened.wait(turn)).status == Status.WAITING
