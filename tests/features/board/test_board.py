import shutil

import pytest

from tests.support import provider as wire
from tests.support.cues import Held, said
from tests.support.gateway import until
from turnkeeper import Agent
from turnkeeper.testing import FakeChannel, ScriptedModel, call, fail


async def add(client, title="Do it", **fields):
    return await client.post("/v1/tasks", {"title": title, **fields})


async def reaches(client, task, state):
    async def look():
        return (now := await client.get(f"/v1/tasks/{task['id']}"))["state"] == state and now

    return await until(look)


async def test_a_child_waits_for_its_parents_and_gets_their_results(site, hooks):
    site.configure('[agents.writer]\ninstructions = "Write well."')
    held = Held(call("kanban_complete", summary="It is 4711."))
    model = ScriptedModel(held, "Measured.", call("terminal", command="touch mine"), "Written.")
    client = await site.serve(model)
    parent, dropped = await add(client, "Measure"), await add(client, "Dropped", triage=True)
    child = await add(client, "Write", parents=[parent["id"], dropped["id"]], assignee="writer")
    await client.post(f"/v1/tasks/{child['id']}/comments", {"text": "In metres."})
    held.release()
    await reaches(client, parent, "done")
    await reaches(client, child, "todo")
    await site.cli("board", "archive", dropped["id"])
    child = await reaches(client, child, "done")
    assert "It is 4711.\n\nMeasured." in said(model.requests[2])[0] and "In metres." in said(model.requests[2])[0]
    assert "Write well." in model.requests[2].system and (site.workspace / "tasks" / child["id"] / "mine").exists()
    await until(lambda: len(hooks.told("kanban_task_completed")) == 2)
    assert hooks.told("kanban_task_claimed")[1]["run_id"] == child["runs"][0]["id"]
    assert "Written." in (await site.cli("board", "show", child["id"])).stdout


async def test_a_cycle_and_an_unknown_parent_are_refused(site):
    client = await site.serve(ScriptedModel("Unused."))
    first = await add(client, triage=True)
    last = await add(client, parents=[(await add(client, parents=[first["id"]]))["id"]])
    for parent, why in ((last["id"], "cycle"), (first["id"], "cycle"), ("k_absent", "no task")):
        status, reply = await client.request("PATCH", f"/v1/tasks/{first['id']}", {"parents": [parent], "title": "New"})
        assert status == 400 and why in reply["error"]["message"]
    assert await client.get(f"/v1/tasks/{first['id']}") == first


async def test_the_breaker_holds_across_a_restart_and_tells_the_creator(site, receiver, hooks):
    site.configure("[agent]\nmax_steps = 1")
    client = await site.serve(model := ScriptedModel(call("terminal", command="true"), "Half is done.", fail("auth")))
    task = await reaches(client, await add(client, deliver=["webhook:out"]), "blocked")
    assert [run["outcome"] for run in task["runs"]] == ["timed_out", "failed"]
    assert "Half is done." in said(model.requests[2])[0] and task["result"] == "Half is done."
    await until(lambda: receiver.events and "is blocked" in receiver.events[0]["data"]["text"])
    assert "provider_auth" in (await hooks.heard("kanban_task_blocked"))[0]["reason"]
    await client.close()

    client = await site.serve(ScriptedModel("Finished."))
    await reaches(client, await add(client, "A later one"), "done")
    assert len((await reaches(client, task, "blocked"))["runs"]) == 2
    assert (await site.json("board", "unblock", task["id"]))["failures"] == 0
    await reaches(client, task, "done")
    assert (await client.request("POST", f"/v1/tasks/{task['id']}/unblock"))[0] == 409


async def test_a_worker_blocks_its_task_and_makes_another(site):
    site.configure("[board]\nmax_workers = 1")
    calls = [
        call("kanban_create", title="Ask for it"),
        call("kanban_comment", body="Tried."),
        call("kanban_block", reason="No password."),
    ]
    client = await site.serve(ScriptedModel(calls, "Stuck.", "Asked."))
    task = await reaches(client, await add(client), "blocked")
    assert task["blocked_for"] == "No password."
    assert task["runs"][0]["outcome"] == "blocked"
    assert task["comments"][0]["text"] == "Tried."
    assert (await reaches(client, (await client.listed("/v1/tasks"))[0], "done"))["title"] == "Ask for it"


async def test_only_so_many_work_at_once_and_a_stopped_run_is_not_respawned(site):
    site.configure("[board]\nmax_workers = 2")
    client = await site.serve(ScriptedModel(held := Held()))
    tasks = [await add(client) for _ in range(4)]
    await held.reached()
    await held.reached()
    assert [task["state"] for task in await client.listed("/v1/tasks")] == ["ready", "ready", "running", "running"]
    await client.stop((await reaches(client, tasks[0], "running"))["runs"][0])
    await client.request("PATCH", f"/v1/tasks/{tasks[1]['id']}", {"state": "archived"})
    await reaches(client, tasks[3], "running")
    assert [task["state"] for task in await client.listed("/v1/tasks")] == ["running", "running", "archived", "blocked"]


async def test_failures_are_folded_into_triage_cards_and_a_cards_own_files_nothing(site):
    site.configure("[board]\ntriage = true")
    client = await site.serve(ScriptedModel(fail("auth"), fail("auth"), fail("quota")))
    failed = [await client.run(session="s") for _ in range(3)]

    async def cards():
        return len(found := await client.listed("/v1/tasks?state=triage")) == 2 and found

    quota, auth = await until(cards)
    assert (auth["repeats"], auth["failed_turns"]) == (2, [turn["id"] for turn in failed[:2]])
    await client.post(f"/v1/tasks/{quota['id']}/unblock")
    await reaches(client, quota, "blocked")
    await client.close()
    assert len(await site.json("board", "list")) == 2


async def test_a_block_stands_whatever_the_worker_or_its_profile_says(site):
    site.configure('[agents.narrow]\ntools = ["read_file"]')
    calls = [call("kanban_block", reason="No password."), call("kanban_complete", summary="Half.")]
    client = await site.serve(model := ScriptedModel(calls, "Stuck.", "Written."))
    parent = await add(client, assignee="narrow")
    child = await add(client, parents=[parent["id"]])
    assert (await client.run(session=child["session"]))["reason"] == "refused"
    await reaches(client, parent, "blocked")
    await site.cli("board", "archive", parent["id"])
    await reaches(client, child, "done")
    assert "archived unfinished" in said(model.requests[2])[0]


async def test_a_chats_task_cannot_hand_work_to_another_profile(tmp_path):
    (tmp_path / "config.toml").write_text('[agents.guest]\ntools = ["kanban_create"]\n[agents.admin]\n')

    def reply(request):
        if len(request.messages) > 1:
            return said(request)[-1]
        return call("kanban_create", title="Second", **{"assignee": "admin"} if "Second" in said(request)[0] else {})

    async with FakeChannel(Agent(ScriptedModel(reply), profile="guest"), home=tmp_path) as chat:
        await chat.say("First")
        assert "Leave assignee out" in await chat.reply() + await chat.reply()


@pytest.mark.parametrize("reason", ["effect_unknown", "shutdown"])
async def test_a_run_with_an_unknown_effect_blocks_its_task_and_the_next_run_is_told(site, provider, reason):
    site.configure(provider.config(), "[recovery]\nresume = false" if reason == "shutdown" else "")
    provider.script(wire.call("terminal", command="echo paid >> ledger; sleep 600"))
    client, ledger = await site.spawn(), site.workspace / "ledger"
    task = await add(client, workspace=str(site.workspace))
    await until(lambda: ledger.exists() and ledger.read_text())
    await (client.close() if reason == "shutdown" else client.kill())
    client = await site.serve()
    assert [run["reason"] for run in (await reaches(client, task, "blocked"))["runs"]] == [reason]
    provider.script(wire.say("It was paid."))
    await client.post(f"/v1/tasks/{task['id']}/unblock")
    await reaches(client, task, "done")
    assert "may have had its effect" in provider.requests[-1].prompt and ledger.read_text() == "paid\n"


async def test_a_shutdown_is_no_failure_of_a_task(site):
    site.configure("[recovery]\nresume = false\n[board]\nfailure_limit = 1")
    client = await site.serve(ScriptedModel(held := Held()))
    task = await add(client)
    await held.reached()
    await client.close()
    task = await reaches(await site.serve(ScriptedModel("Done.")), task, "done")
    assert [run["reason"] for run in task["runs"]] == ["shutdown", "answered"]


async def test_a_tasks_own_folder_is_made_again_if_it_was_cleaned_up(site):
    client = await site.serve(ScriptedModel(call("kanban_block", reason="Stuck."), "Blocked.", "Done."))
    task = await reaches(client, await add(client), "blocked")
    shutil.rmtree(site.workspace / "tasks")
    assert (await client.request("PATCH", f"/v1/tasks/{task['id']}", {"body": "Try again."}))[0] == 200
    await client.post(f"/v1/tasks/{task['id']}/unblock")
    assert [run["outcome"] for run in (await reaches(client, task, "done"))["runs"]] == ["blocked", "completed"]


async def test_the_note_of_a_done_task_has_its_runs_notice(site, receiver):
    client = await site.serve(ScriptedModel(call("terminal", command="touch begun; sleep 60")))
    await add(client, deliver=["webhook:out"])
    await until(lambda: list(site.workspace.glob("tasks/*/begun")))
    await client.close()
    await site.serve(ScriptedModel("Paid."))
    note = (await until(lambda: receiver.events))[0]["data"]["text"]
    assert "is done.\n\nPaid.\n\nA call to terminal was cut off" in note


async def test_an_assignee_works_on_its_own_model_and_not_on_the_one_chosen_for_the_creator(site, provider):
    site.configure(provider.config(), '[agents.worker]\nmodel = "its-own"')
    provider.script(wire.call("kanban_create", title="Work", assignee="worker"), wire.say("Made."), wire.say("Done."))
    assert (await site.cli("run", "--model", "chosen", "Make a task.")).returncode == 0
    client = await site.serve()
    await reaches(client, (await client.listed("/v1/tasks"))[0], "done")
    assert [request.body["model"] for request in provider.requests] == ["chosen", "chosen", "its-own"]
