"""The to-do list, as the model and a client get it."""

from tests.support.cues import said
from tests.support.stores import sqlite_only
from turnkeeper.core.messages import Result
from turnkeeper.testing import ScriptedModel, call

PLAN = [{"id": "a", "content": "Read the bank file", "status": "in_progress"}, {"id": "b", "content": "Match rows"}]


def results(request):
    return [message.text for message in request.messages if isinstance(message, Result)]


async def test_the_list_survives_a_summary_and_a_restart_and_is_its_sessions_own(site):
    def first(request):
        if not request.may_call:
            return "A summary."
        script = {"Plan.": call("todo", todos=PLAN), "Talk.": "Words. " * 9000}
        return script.get(said(request)[-1].rpartition("\n")[2], "Done.")

    client = await site.serve(model := ScriptedModel(first, context_window=16_000))
    for text in ("Plan.", "Talk.", "Go on."):
        await client.run(text, session="s")
    assert "A summary." in (head := model.requests[-1].messages[0].text) and not results(model.requests[-1])
    assert "a. [in_progress] Read the bank file\nb. [pending] Match rows" in head
    await client.close()

    ticks = [call("todo", todos=[{"id": one, "status": "completed"}], merge=True) for one in "ab"]
    client = await site.serve(model := ScriptedModel(ticks, "Done.", call("todo"), "Done."))
    turn = await client.run(session="s")
    lists = [data["items"] async for _, name, data in client.events(turn) if name == "todo.updated"]
    assert [[item["status"] for item in items] for items in lists] == [["completed", "pending"], ["completed"] * 2]
    assert lists[-1][1] == {"id": "b", "content": "Match rows", "status": "completed"}
    await client.run(session="other")
    assert results(model.requests[-1]) == ["The list is empty."]


@sqlite_only
async def test_a_change_that_makes_no_sense_is_refused_and_leaves_the_list(site):
    changes = [
        call("todo", todos=[{"content": "One"}, {"id": 1, "content": "Two\n\x1b[2Jlines"}]),
        call("todo", todos=[{"id": "9", "status": "completed"}], merge=True),
        call("todo", todos=[{"id": "x", "content": "A"}, {"id": "x", "content": "B"}]),
        call("todo", todos=[{"content": str(n)} for n in range(49)], merge=True),
        call("todo", todos=[{"content": "One", "status": "finished"}]),
        call("todo", todos=[{"content": "One", "status": "cancelled"}], merge=True),
        call("todo", todos=[]),
    ]
    site.configure('[tools]\napprovals = "always"')
    await (await site.serve(model := ScriptedModel(changes, "Done."))).run()
    made, unknown, twice, many, status, merged, emptied = results(model.requests[-1])
    assert made == "2. [pending] One\n1. [pending] Two [2Jlines" and emptied == "The list is empty."
    assert "needs content" in unknown and 'the id "x"' in twice and "at most 50" in many and "finished" in status
    assert merged == made.replace("pending", "cancelled", 1)
