"""Nothing is left of what is deleted, and what is still to be done goes on."""

import pytest

from tests.features.board.test_board import add, reaches
from tests.support.cues import said
from tests.support.damage import tamper
from tests.support.gateway import until
from tests.support.provider import say
from turnkeeper import Agent
from turnkeeper.app.wiring import load_home
from turnkeeper.testing import FakeChannel, ScriptedModel, VirtualClock, call, fail

DAY = 86_400


async def holders(site, word):
    """The tables, and on SQLite the files, in which the word is."""
    if not load_home(site.home).settings.store.url:
        return site.files_holding(word[1:])  # the search index shares a word's beginning with the one before
    tables = await tamper(site, "SELECT tablename FROM pg_tables WHERE schemaname = 'turnkeeper'")
    return [name for (name,) in tables if await tamper(site, f"SELECT 1 FROM {name} one WHERE one::text ~ $1", word)]


async def test_a_tasks_session_takes_its_task_comments_and_notes_along(site, receiver):
    receiver.status = 503
    client = await site.serve(model := ScriptedModel("It is a quokka.", "Done."))
    task, other = (
        await add(client, "Name the quokka", triage=True, deliver=["webhook:out"]),
        await add(client, "B", triage=True),
    )
    child = await add(client, "Write", parents=[task["id"], other["id"]])
    await client.post(f"/v1/tasks/{task['id']}/comments", {"text": "A small quokka."})
    await client.post(f"/v1/tasks/{task['id']}/unblock")
    await reaches(client, task, "done")
    assert await holders(site, "quokka")
    assert (await client.request("DELETE", f"/v1/sessions/{task['session']}"))[0] == 204
    assert await holders(site, "quokka") == [] and (await client.request("GET", f"/v1/tasks/{task['id']}"))[0] == 404

    await client.post(f"/v1/tasks/{other['id']}/unblock")
    assert (await reaches(client, child, "done"))["parents"] == [other["id"]]
    assert "quokka" not in said(model.requests[-1])[0]


async def test_a_task_that_waited_for_a_deleted_one_is_left_to_a_person(site):
    client = await site.serve(ScriptedModel("Done."))
    parent = await add(client, "First", triage=True)
    child = await add(client, "Second", parents=[parent["id"]])
    await client.request("DELETE", f"/v1/sessions/{parent['session']}")
    assert "was deleted" in (await reaches(client, child, "blocked"))["blocked_for"]
    await client.post(f"/v1/tasks/{child['id']}/unblock")
    await reaches(client, child, "done")


async def test_a_session_takes_the_finished_tasks_that_it_made_and_leaves_the_open_ones(site):
    lines = []
    client = await site.serve(ScriptedModel(lambda _: lines.pop(0) if lines else "Done."))
    held = await add(client, "Held", triage=True)
    lines.append(
        [call("kanban_create", title="Feed the quokka"), call("kanban_create", title="Later", parents=[held["id"]])]
    )
    await client.run(session="s")
    later, fed, _ = await client.listed("/v1/tasks")
    await reaches(client, fed, "done")
    assert later["id"] in (await site.cli("sessions", "delete", "s")).stderr
    assert await holders(site, "quokka") == []
    assert [task["title"] for task in await client.listed("/v1/tasks")] == ["Later", "Held"]


@pytest.mark.parametrize("how", ["done", "removed"])
async def test_a_session_takes_the_jobs_that_it_made_and_that_are_over(site, how):
    schedule = "1h" if how == "done" else "every 1h"
    make = [
        call("cronjob", action="create", prompt=text, schedule=when)
        for text, when in (("quokka", schedule), ("Later", "9d"))
    ]
    client = await site.serve(ScriptedModel(make, "Done."), clock=(clock := VirtualClock()))
    await client.run(session="s")
    later, job = await client.listed("/v1/jobs")
    clock.advance(3600)
    await client.ended((await until(lambda: client.listed(f"/v1/jobs/{job['id']}/runs")))[0])
    if how == "removed":
        await client.request("DELETE", f"/v1/jobs/{job['id']}")
    assert f"cron remove {later['id']}" in (await site.cli("sessions", "delete", "s")).stderr
    assert await holders(site, "quokka") == [] and [one["prompt"] for one in await client.listed("/v1/jobs")] == [
        "Later"
    ]


async def test_a_triage_card_stops_quoting_a_deleted_turn(site):
    site.configure("[board]\ntriage = true")
    client = await site.serve(ScriptedModel(fail("rejected", "No quokka allowed.")))
    await client.run(session="s")
    (card,) = await until(lambda: client.listed("/v1/tasks"))
    assert "quokka" in card["body"]
    await client.request("DELETE", "/v1/sessions/s")
    assert await holders(site, "quokka") == [] and len(await client.listed("/v1/tasks")) == 1


async def test_a_chat_leaves_neither_its_name_nor_its_settings_nor_its_notes(site):
    async with FakeChannel(Agent(ScriptedModel("Hello.")), home=site.home, users=("ann",)) as chat:
        for text in ("Hi.", "/compact"):
            await chat.say(text)
            await chat.reply()
    unhandled = "INSERT INTO inbox (channel, identity, session, body, received_at) VALUES ('fake', 'x', $1, $2, 0)"
    await tamper(site, unhandled, "fake:chat", '"quokka"')
    assert (await site.cli("sessions", "delete", "fake:chat")).returncode == 0
    assert await holders(site, "quokka") == await holders(site, "fake:chat") == []


async def test_finished_tasks_and_jobs_go_after_keep_days_unless_an_open_task_needs_them(site):
    site.configure("[store]\nkeep_days = 1")
    client = await site.serve(
        model := ScriptedModel(lambda request: f"Did {said(request)[0][-6:]}"), clock=(clock := VirtualClock())
    )
    old, needed = await add(client, "quokka"), await add(client, "plover")
    waiting = await add(client, "Next", parents=[needed["id"]], triage=True)
    await client.post(f"/v1/tasks/{old['id']}/comments", {"text": "A small quokka."})
    await client.post("/v1/jobs", {"prompt": "quokka", "schedule": "in 1h"})
    await client.post("/v1/jobs", {"prompt": "Yearly.", "schedule": "every 365d"})
    await reaches(client, old, "done"), await reaches(client, needed, "done")

    async def are_gone():
        clock.advance(DAY / 4)
        return not await holders(site, "quokka")

    await until(are_gone)
    assert [task["id"] for task in await client.listed("/v1/tasks")] == [waiting["id"], needed["id"]]
    assert [job["prompt"] for job in await client.listed("/v1/jobs")] == ["Yearly."]
    await client.post(f"/v1/tasks/{waiting['id']}/unblock")
    await reaches(client, waiting, "done")
    assert "Did plover" in said(model.requests[-1])[0]


def test_delete_asks_on_a_terminal_unless_it_is_told_yes(command, provider):
    provider.script(say("Hello."))
    for session in ("a", "b"):
        command.turn("Hi.", "--session", session)
    refused, agreed = command.terminal("sessions", "delete", "a"), command.terminal("sessions", "delete", "a")
    for terminal, answer, status in ((refused, "\n", 1), (agreed, "y\n", 0)):
        terminal.expect("has 1 turn")
        terminal.expect("[y/N]")
        assert len(command.json("sessions", "list")) == 2
        terminal.type(answer)
        assert terminal.exit_status() == status
    assert command.terminal("sessions", "delete", "b", "--yes").exit_status() == 0
    assert command.json("sessions", "list") == []


async def test_delete_says_that_it_drops_an_unsent_delivery(site, receiver):
    receiver.status = 503
    client = await site.serve(ScriptedModel("Done."))
    await client.run(session="owed", deliver=["webhook:out"])
    assert "Dropped 1 message still waiting" in (await site.cli("sessions", "delete", "owed")).stderr


async def test_a_deletion_over_http_logs_that_it_drops_one(site, receiver, caplog):
    receiver.status = 503
    client = await site.serve(ScriptedModel("Done."))
    await client.run(session="owed", deliver=["webhook:out"])
    await client.request("DELETE", "/v1/sessions/owed")
    assert "owed was deleted with deliveries still unsent: 1" in caplog.text
