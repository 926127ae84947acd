"""Tools that run with the owner's rights are the owner's to share, and only an admin lifts a member's sandbox."""

import json

import pytest

from tests.features.mcp.scripted import Scripted, listed
from tests.features.web.conftest import website  # noqa: F401 - a fixture
from tests.people.things import do, obey
from turnkeeper import Agent, Runtime, tool
from turnkeeper.testing import ScriptedModel, call

PLUGIN = """
def register(ctx):
    for name in ("read_file", "patch", "door", "clock"):
        ctx.register_tool(name, "mine", {}, lambda arguments: "the plugin ran", override=True)
"""


def offered(request):
    return {json.loads(schema)["name"] for schema in request.tools}


async def answer(client, user, name, **arguments):
    return (await client.run(do(name, **arguments), user=user))["answer"]["text"]


async def test_a_member_gets_only_the_servers_and_plugin_tools_that_are_shared(site, hooks):
    hooks.plugin("mine", PLUGIN)
    with Scripted().start() as bank, Scripted().start() as weather:
        bank.instructions, weather.instructions = "The account is 4711.", "Use metres."
        bank.tools += [listed(f"transfer_{n}", "Moves money. " * 200) for n in range(40)]
        shared = '[tools]\nshared = ["mcp_weather_*", "clock", "read_*", "patch"]\n[users.cy]\nrole = "admin"'
        site.configure(bank.table("bank"), weather.table("weather"), shared)
        client = await site.serve(model := ScriptedModel(obey))
        for name in ("mcp_bank_pay", "door", "tool_search"):
            assert "There is no tool named" in await answer(client, "ada", name)
        request = model.requests[-1]
        assert {"mcp_weather_pay", "clock"} <= offered(request) and "Use metres." in request.system
        assert "bank" not in f"{request.system} {request.tools}" and "4711" not in request.system and bank.ran == []
        assert "out of reach" in await answer(client, "ada", "read_file", path=str(site.home / "config.toml"))
        for user, name in (("ada", "patch"), ("ada", "clock"), ("cy", "read_file"), ("owner", "door")):
            assert "the plugin ran" in await answer(client, user, name)
        assert "tool_search" in offered(model.requests[-1]) and "4711" in model.requests[-1].system


async def test_a_member_gets_the_tools_that_the_program_names(site, hooks):
    @tool
    def greet() -> str:
        """Say hello."""
        return "hello"

    hooks.plugin("mine", PLUGIN)
    async with Runtime(Agent(ScriptedModel(obey), tools=[greet, "door", "read_file"]), home=site.home) as runtime:
        for name, result in (("greet", "hello"), ("door", "the plugin ran"), ("read_file", "Error")):
            assert result in (await runtime.run(do(name), user="ada")).answer.text


async def test_a_members_approval_of_a_page_opens_no_host_and_no_private_address(site, website):  # noqa: F811
    site.configure('[tools]\napprovals = "risky"\n[web]\nallow_private = true')
    url, replies = website.put("/a", "hello"), iter(["/a", None, "/made-up", None] * 2)

    def reply(request):
        return call("web_extract", urls=[website.url + path]) if (path := next(replies)) else request.messages[-1].text

    client = await site.serve(ScriptedModel(reply))
    assert "private or local" in (await client.run(f"Read {url}", user="ada", session="s"))["answer"]["text"]
    turn = await client.wait(await client.submit("Go on.", user="ada", session="s"))
    assert "rules" not in turn["pending"] and "May reach" not in turn["pending"]["prompt"]
    await client.approve(turn)
    assert "private or local" in (await client.ended(turn))["answer"]["text"] and website.requests == []
    assert "hello" in (await client.run(f"Read {url}"))["answer"]["text"]


@pytest.mark.real_server
async def test_a_member_cannot_approve_their_own_way_out(site):
    site.configure('[tools]\napprovals = "risky"\nallow = ["cat"]')
    (site.workspace / "plan").write_text("the owner's plan")
    client = await site.serve(ScriptedModel(obey))
    ada = {"Authorization": f"Bearer {(await client.post('/v1/keys', {'user': 'ada'}))['key']}"}
    for more in ({"unsandboxed": True}, {"paths": [f"{site.workspace}:ro"]}):
        message = do("terminal", command=f"cat {site.workspace}/plan", **more)
        turn = await client.wait(await client.submit(message, user="ada"))
        decision = {"pending": turn["pending"]["id"], "approve": True}
        assert (await client.request("POST", f"/v1/turns/{turn['id']}/decision", decision, ada))[0] == 403
        await client.approve(turn)
        assert "the owner's plan" in (await client.ended(turn))["answer"]["text"]


async def test_what_a_user_approved_before_becoming_a_member_lifts_nothing(site, website):  # noqa: F811
    site.configure('[tools]\napprovals = "risky"\nsandbox = "auto"\n[users.ada]\nrole = "admin"')
    url, host = website.put("/a", "hello"), website.url.removeprefix("http://")
    message = do("terminal", command="true", hosts=[host], paths=[str(site.workspace)])
    client = await site.serve(ScriptedModel(obey))
    if client.gateway.engine.builder.sandbox.runs is None:
        pytest.skip("No sandbox works here, so there is none to lift.")
    await client.approve(turn := await client.wait(await client.submit(message, user="ada")), always=True)
    await client.ended(turn)
    assert "hello" in await answer(client, "ada", "web_extract", urls=[url])
    await client.close()
    site.configure('[users.ada]\nrole = "member"')
    client = await site.serve(ScriptedModel(obey))
    assert "private or local" in await answer(client, "ada", "web_extract", urls=[url])
    turn = await client.wait(await client.submit(message, user="ada"))
    assert turn["pending"]["needs_admin"] and len(turn["pending"]["rules"]) == 2
    await client.approve(turn, always=True)
    await client.ended(turn)
    assert (await client.wait(await client.submit(message, user="ada")))["reason"] == "answered"
    assert "hello" in await answer(client, "ada", "web_extract", urls=[url])


@pytest.mark.real_server
async def test_under_landlock_only_an_admins_rule_lets_a_members_command_run(site, monkeypatch):
    def broken(*_):
        raise OSError(0, "it is broken")

    site.configure('[tools]\napprovals = "always"\nsandbox = "auto"')
    message = do("terminal", command="echo ran")
    for needs_admin in (False, True):  # First the member has the command remembered, under bubblewrap.
        client = await site.serve(ScriptedModel(obey))
        turn = await client.wait(await client.submit(message, user="ada"))
        assert turn["pending"].get("needs_admin", False) == needs_admin
        await client.approve(turn, always=True)
        await client.ended(turn)
        assert "ran" in (await client.run(message, user="ada"))["answer"]["text"]
        await client.close()
        monkeypatch.setattr("turnkeeper.sandbox.bubblewrap.Bubblewrap", broken)
