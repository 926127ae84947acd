import contextlib
import shutil
from urllib.parse import quote

import apsw

from tests.support.cues import Held, echo, said
from tests.support.gateway import until
from tests.support.provider import say
from tests.support.stores import sqlite_only
from turnkeeper.testing import ScriptedModel, VirtualClock, call, fail


async def test_a_reset_stops_the_turn_and_what_was_queued_stays_in_the_old_history(site):
    model = ScriptedModel(held := Held(), echo)
    client = await site.serve(model)
    running, queued = [await client.submit(text, session="s") for text in ("Old.", "Also old.")]
    await held.reached()
    await client.post("/v1/sessions/s/reset")
    await client.run("New.", session="s")
    assert [(await client.turn(turn))["reason"] for turn in (running, queued)] == ["session_reset", "answered"]
    assert said(model.requests[-1]) == ["New."]


async def test_a_history_read_from_the_store_is_the_one_that_was_cached(site):
    def lines(request):
        if not request.may_call:
            return "The gist."
        return call("read_file", path="a") if request.messages[-1].text.startswith("Q") else "A " * 2000

    model = ScriptedModel(lines, context_window=8000)
    site.configure('[agent]\ntools = ["read_file"]')
    client = await site.serve(model)
    for n in range(9):
        await client.run(f"Q{n}", session="s")
    await client.close()
    before = model.requests[-1].messages
    await (await site.serve(model)).run("Again.", session="s")
    assert "The gist." in before[0].text and model.requests[-1].messages[: len(before)] == before


async def test_any_printable_name_works_in_a_path(site):
    client, name = await site.serve(ScriptedModel("Hi.")), "ops/{a} b?%2F#é"
    await client.run(session=name)
    assert (await client.get(f"/v1/sessions/{quote(name, safe='')}"))["name"] == name


async def test_the_transcript_and_the_sessions_are_paged(site):
    client = await site.serve(ScriptedModel(call("read_file", path="a"), "Read.", fail("auth")))
    for session in "ssab":
        await client.run(session=session)

    async def walked(path, limit):
        page = await client.get(f"{path}?limit={limit}")
        items = page["data"]
        while page["next"]:
            page = await client.get(f"{path}?limit={limit}&after={page['next']}")
            items += page["data"]
        return items

    whole = await walked("/v1/sessions/s/messages", 100)
    assert [one["role"] for one in whole] == ["notice", "user", "assistant", "tool", "assistant", "user"]
    assert whole[0]["reason"] == "provider_auth"
    assert [await walked("/v1/sessions/s/messages", limit) for limit in (1, 2, 3)] == [whole] * 3
    assert [one["name"] for one in await walked("/v1/sessions", 2)] == ["b", "a", "s"]


async def test_delete_waits_for_open_turns_and_then_erases(site):
    model = ScriptedModel(held := Held("It is xylophonist."), "Who?")
    client = await site.serve(model)
    turn = await client.submit("My trade is xylophonist.", session="s", key="k")
    assert (await client.request("DELETE", "/v1/sessions/s"))[0] == 409
    held.release()
    await client.ended(turn)
    assert [(await client.request("DELETE", "/v1/sessions/s"))[0] for _ in range(2)] == [204, 404]
    assert site.files_holding("ylophonist") == []
    await client.run("Anew.", session="s", key="k")
    assert said(model.requests[-1]) == ["Anew."]


@sqlite_only
async def test_erasing_is_finished_once_a_reader_has_left(site, caplog):
    client = await site.serve(ScriptedModel("It is xylophonist."))
    await client.run(session="s")
    with contextlib.closing(apsw.Connection(str(site.home / "state.db"))) as reader:
        reader.execute("BEGIN; SELECT * FROM turns").fetchall()
        assert (await client.request("DELETE", "/v1/sessions/s"))[0] == 204 and "lingers" in caplog.text
    await until(lambda: not site.files_holding("ylophonist"))


@sqlite_only
async def test_erasing_is_finished_before_the_store_closes(site):
    client = await site.serve(ScriptedModel("It is xylophonist."))
    await client.run(session="s")
    with contextlib.closing(apsw.Connection(str(site.home / "state.db"))) as reader:
        reader.execute("BEGIN; SELECT * FROM turns").fetchall()
        await client.request("DELETE", "/v1/sessions/s")
        reader.execute("COMMIT")
        await client.close()
        assert site.files_holding("ylophonist") == []


async def test_a_list_goes_on_past_turns_that_were_deleted(site):
    client = await site.serve(ScriptedModel("Hi."))
    older, newer = await client.run(), await client.run()
    page = await client.get("/v1/turns?limit=1")
    assert await client.listed(f"/v1/turns?after={newer['id']}") == [older]
    await client.request("DELETE", f"/v1/sessions/{newer['session']}")
    assert await client.get(f"/v1/turns?after={page['next']}") == {"data": [older], "next": None}


async def test_old_turns_go_unless_a_delivery_is_still_owed(site, receiver):
    site.configure("[store]\nkeep_days = 1\n[server]\ndelivery_seconds = 1e6")
    clock, receiver.status = VirtualClock(), 503
    client = await site.serve(ScriptedModel("Hi."), clock=clock)
    _, owed = await client.run(session="old"), await client.run(session="owed", deliver=["webhook:out"])
    clock.advance(80_000)
    young = await client.run(session="young")

    async def old_is_gone():
        clock.advance(3600 * (clock.now() < VirtualClock().now() + 150_000))
        return len(await client.listed("/v1/sessions")) < 3

    await until(old_is_gone)
    assert [turn["id"] for turn in await client.listed("/v1/turns")] == [young["id"], owed["id"]]


async def test_old_turns_go_though_a_hook_that_was_removed_never_heard_of_them(site, provider):
    site.write("hooks/stuck/HOOK.yaml", "events: [agent:end]")
    site.write("hooks/stuck/handler.py", "import threading\ndef handle(event, context): threading.Event().wait()")
    site.configure(provider.config(), "[store]\nkeep_days = 1e-9")
    provider.script(say("Hi."))
    client = await site.spawn()
    await client.run()
    await client.kill()
    shutil.rmtree(site.home / "hooks")
    client = await site.serve(ScriptedModel("Hi."))

    async def is_gone():
        return not await client.listed("/v1/turns")

    assert await until(is_gone)
