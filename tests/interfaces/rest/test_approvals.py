"""Approving for always and denying with a reason, over HTTP; and the list of remembered approvals."""

import json

import pytest

from tests.redaction.test_secrets import PASTED
from tests.support.cues import in_doubt, said
from turnkeeper.core.messages import User
from turnkeeper.testing import ScriptedModel, call


def obey(request):
    """Runs each message as a command. "in FOLDER: COMMAND" names its folder, and "delegate: TEXT" hands it on."""
    last = request.messages[-1]
    if not isinstance(last, User):
        return "Done."
    message = last.text.partition("\n\n")[0]  # a delegated goal is followed by the role of the child
    how, _, text = message.partition(": ")
    if how == "delegate":
        return call("delegate_task", goal=text)
    if how.startswith("in "):
        return call("terminal", command=text, workdir=how.removeprefix("in "))
    return call("terminal", command=message)


@pytest.fixture
async def client(site):
    site.configure('[tools]\napprovals = "always"')
    return await site.serve(ScriptedModel(obey))


async def asks(client, text):
    return (await client.wait(await client.submit(text)))["status"] == "waiting"


async def remember(client, text):
    turn = await client.wait(await client.submit(text))
    await client.approve(turn, always=True)
    return await client.ended(turn)


def decide(client, turn, **fields):
    return client.request("POST", f"/v1/turns/{turn['id']}/decision", {"pending": turn["pending"]["id"], **fields})


async def test_always_outlasts_a_restart_and_is_no_wider_than_the_call(site, client):
    (site.workspace / "sub").mkdir()
    await remember(client, "echo ran >> marks")
    await client.close()
    client = await site.serve(ScriptedModel(obey))
    assert not await asks(client, "echo ran >> marks")
    for other in ("echo ran >> other", "echo ran >> marks; touch two", "in sub: echo ran >> marks"):
        assert await asks(client, other)
    assert (site.workspace / "marks").read_text() == "ran\nran\n"


async def test_the_turn_its_event_and_its_timeline_say_what_always_means(site, client):
    turn = await client.wait(await client.submit("touch one"))
    assert turn["pending"]["rules"] == [{"kind": "command", "value": "touch one", "folder": str(site.workspace)}]
    await client.approve(turn, always=True)
    waits = [data async for _, name, data in client.events(turn) if name == "turn.waiting"]
    assert waits == [{"pending": turn["pending"]}]
    spans = await client.listed(f"/v1/turns/{turn['id']}/timeline")
    assert [span["result"] for span in spans if span["kind"] == "approval"] == ["approved for always"]


async def test_a_revoked_approval_stops_holding_within_a_running_turn(site):
    async def revoke_and_repeat(_):
        (approval,) = await client.listed("/v1/approvals")
        assert (await client.request("DELETE", f"/v1/approvals/{approval['id']}"))[0] == 204
        assert (await client.request("DELETE", f"/v1/approvals/{approval['id']}"))[0] == 404
        return mark

    site.configure('[tools]\napprovals = "always"')
    mark = call("terminal", command="echo ran >> marks")
    client = await site.serve(ScriptedModel(mark, mark, revoke_and_repeat, "Done."))
    turn = await client.wait(await client.submit())
    await client.approve(turn, always=True)
    assert (await client.wait(turn))["status"] == "waiting"
    assert (site.workspace / "marks").read_text() == "ran\nran\n"


async def test_the_list_is_paged_newest_first_and_a_cursor_outlasts_its_approval(site, client):
    for name in "abc":
        await remember(client, f"touch {name}")
    first = await client.get("/v1/approvals?limit=2")
    assert [(one["user"], one["value"]) for one in first["data"]] == [("owner", "touch c"), ("owner", "touch b")]
    await client.request("DELETE", f"/v1/approvals/{first['data'][-1]['id']}")
    rest = await client.get(f"/v1/approvals?after={first['next']}")
    assert ([one["value"] for one in rest["data"]], rest["next"]) == (["touch a"], None)
    assert [len(await client.listed(f"/v1/approvals?user={user}")) for user in ("owner", "fake:ann")] == [2, 0]
    assert (await client.request("GET", "/v1/approvals?after=soon"))[0] == 400


async def test_the_command_line_lists_and_revokes_while_a_gateway_runs(site, client):
    command = f"echo 'one\n\u202e{'x' * 5000}'"
    await remember(client, command)
    (approval,) = await site.json("approvals", "list")
    assert [approval] == await client.listed("/v1/approvals") and approval["value"] == command
    _, row = (await site.cli("approvals", "list")).stdout.splitlines()
    assert f"owner  run in {site.workspace}: echo 'one\\n\\u202e" in row and len(row) < 400
    assert await site.json("approvals", "revoke", approval["id"]) == approval
    assert await asks(client, command)
    again = await site.cli("approvals", "revoke", approval["id"])
    assert (again.returncode, again.stderr) == (2, f"There is no remembered approval '{approval['id']}'.\n")


async def test_a_secret_in_a_remembered_command_is_sealed_and_masked(site, client):
    turn = await remember(client, f"echo {PASTED} > got")
    assert not await asks(client, f"echo {PASTED} > got")
    assert await asks(client, f"echo {PASTED[:-1]}x > got")
    stored = await client.gateway.engine.store.read(lambda db: db.run("SELECT rule FROM approvals"))
    (approval,) = await client.listed("/v1/approvals")
    shown = [approval, [data async for _, _, data in client.events(turn)], [rule for (rule,) in stored]]
    shown += [(await site.cli("approvals", *words)).stdout for words in (["list"], ["revoke", approval["id"]])]
    assert all("> got" in json.dumps(one) and PASTED not in json.dumps(one) for one in shown)
    assert site.files_holding(PASTED) == []


async def test_the_reason_for_a_denial_reaches_the_model(site):
    site.configure('[tools]\napprovals = "always"')
    client = await site.serve(model := ScriptedModel(call("terminal", command="touch one"), "Left."))
    turn = await client.wait(await client.submit())
    assert (await decide(client, turn, approve=False, answer="Call it two."))[0] == 200
    await client.ended(turn)
    assert said(model.requests[-1])[-1].endswith("The user says: Call it two.")
    assert not (site.workspace / "one").exists()


async def test_a_decision_that_makes_no_sense_is_refused_and_the_turn_waits_on(site):
    site.configure('[tools]\napprovals = "always"')
    client = await site.serve(ScriptedModel(*in_doubt(call), call("clarify", question="Which?")))
    turn = await client.wait(await client.submit())

    async def refuses(**fields):
        status, reply = await decide(client, turn, **fields)
        assert status == 400 and (await client.turn(turn))["pending"] == turn["pending"]
        return reply["error"]["message"]

    assert "Give either" in await refuses(always=True)
    assert "Only a denial takes both" in await refuses(approve=True, answer="But gently.")
    assert "Only an approval" in await refuses(approve=False, always=True)
    assert "waiting for approve" in await refuses(answer="Fine.")
    assert "`always`" in await refuses(approve=True, always="yes")
    await client.approve(turn)
    turn = await client.wait(turn)
    assert "rules" not in turn["pending"]
    assert "cannot be approved for always" in await refuses(approve=True, always=True)
    await decide(client, turn, approve=False)
    turn = await client.wait(turn)
    assert "Only an approval" in await refuses(answer="This.", always=True)
    assert await client.listed("/v1/approvals") == []
