import contextlib
import threading

from tests.support import provider as wire
from tests.support.cues import Held
from tests.support.gateway import until
from turnkeeper.testing import ScriptedModel, call


async def test_text_streams_live_and_a_reader_who_reconnects_misses_and_repeats_nothing(site, provider):
    gate = threading.Event()
    provider.script(
        wire.raw(wire.chunk(content="One, "), gate, wire.chunk(content="two."), wire.chunk("stop"), wire.DONE)
    )
    site.configure(provider.config())
    client = await site.serve()
    turn = await client.submit()
    async with contextlib.aclosing(client.events(turn)) as events:
        assert (await anext(events))[1] == "turn.started"
        last_id, _, first = await anext(events)
    gate.set()
    rest = [(name, data) async for _, name, data in client.events(turn, last_id)]
    assert first["text"] + "".join(data["text"] for name, data in rest[:-1]) == "One, two."
    assert rest[-1] == ("turn.ended", await client.turn(turn))


async def test_a_try_that_breaks_off_is_taken_back(site, provider):
    gate = threading.Event()
    provider.script(wire.raw(wire.chunk(content="The dose is 1"), gate, wire.HANG_UP), wire.say("It is 10."))
    site.configure(provider.config())
    client, shown = await site.serve(), ""
    async for _, name, data in client.events(await client.submit()):
        shown = "" if name == "text.reset" else shown + data.get("text", "")
        if shown:
            gate.set()
    assert shown == "It is 10."


async def test_events_can_be_read_again_from_any_of_them_after_the_end(site):
    model = ScriptedModel(
        call("write_file", path="a.py", content="x"), "Draft.", call("terminal", command="sh -n a.py"), "Done."
    )
    client = await site.serve(model)
    turn = await client.run()
    events = [event async for event in client.events(turn)]
    tool_events = ["tool.started", "tool.finished"]
    assert [name for _, name, _ in events] == [
        "turn.started",
        *tool_events,
        "text.delta",
        "text.reset",
        *tool_events,
        "text.delta",
        "turn.ended",
    ]
    assert [data.get("gated") for _, name, data in events if name == "text.delta"] == [True, None]
    for place, (event_id, _, _) in enumerate(events, 1):
        assert [event async for event in client.events(turn, event_id)] == events[place:]


async def test_a_reader_who_reads_nothing_holds_up_no_turn(site):
    client = await site.serve(ScriptedModel(held := Held(call("read_file", path="big")), "x" * 8_000_000))
    turn = await client.submit()
    async with client.http.get(f"/v1/turns/{turn['id']}/events"):
        held.release()
        assert (await client.ended(turn))["reason"] == "answered"


async def test_too_many_streams_are_refused_before_anything_is_accepted(site):
    site.configure("[server]\nmax_streams = 1")
    client = await site.serve(ScriptedModel(Held()))
    turn = await client.submit()
    async with client.http.get(f"/v1/turns/{turn['id']}/events"):
        assert (await client.request("GET", f"/v1/turns/{turn['id']}/events"))[0] == 429
        assert (await client.request("POST", "/v1/turns?wait=5", {"input": "x"}))[0] == 429
    await until(lambda: client.gateway.api.streams == 0)
    assert len(await client.listed("/v1/turns")) == 1
