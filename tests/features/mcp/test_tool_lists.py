"""What the model is offered: odd tools, instructions, and lists that change."""

import asyncio
import json

import jsonschema
import pytest

from tests.features.mcp.conftest import offered, table
from tests.features.mcp.scripted import LIST_CHANGED, TOKEN, Scripted, listed
from tests.support.command import UNGUARDED
from tests.support.provider import call, say
from turnkeeper import Agent, Runtime

DIALECTS = (r"^\p{L}+$", "^(?!x)", "[a[b]")
NOTHING = {"type": "object", "properties": {}}


def taking(**properties):
    return {"type": "object", "properties": properties}


def nested(depth):
    return taking(inner=nested(depth - 1)) if depth else {}


def test_an_odd_tool_is_repaired_or_skipped_and_hides_no_other(run, server, provider):
    point = taking(x={"type": "integer"})
    repairs = [
        (None, NOTHING),
        ({}, NOTHING),
        ([], NOTHING),
        ({"type": "string", "properties": None, "required": None}, NOTHING),
        (json.dumps(point), point),
        ({"$ref": "#/$defs/p", "$defs": {"p": point}}, point | {"$defs": {"p": point}}),
        (taking(a="int", b=None, c=True, d={"type": "any"}), taking(a={"type": "integer"}, b={}, c={}, d={})),
        (taking(a={"required": True, "exclusiveMinimum": True, "minLength": "1", "enum": "x"}), taking(a={})),
        (taking(a={"$ref": "#/gone"}, b={"$ref": "#/properties"}, c={"$ref": 5}), taking(a={}, b={}, c={})),
        (taking(a={"items": [{"type": "null"}]}), taking(a={"items": {}, "prefixItems": [{"type": "null"}]})),
        *((taking(a={"pattern": odd}), taking(a={"description": f"It must match /{odd}/."})) for odd in DIALECTS),
        (taking(a={"pattern": r"^(?:[a-z\[\]-]|\d)[0-9]+$"}), taking(a={"pattern": r"^(?:[a-z\[\]-]|\d)[0-9]+$"})),
        (taking(a={"default": {"type": "array"}}), taking(a={"default": {"type": "array"}})),
        (
            {"$schema": "x", "anyOf": [taking(a={"type": "array"}) | {"required": ["a"]}, taking(type={})]},
            taking(a={"type": "array", "items": {}}, type={}),
        ),
    ]
    odd = [{"outputSchema": {"type": "array"}}, {"annotations": "yes"}, {"description": 5, "title": [], "icons": 1}]
    server.tools += [{"name": f"s{n}", "inputSchema": schema} for n, (schema, _) in enumerate(repairs)]
    server.tools += [{"name": f"o{n}", **members} for n, members in enumerate(odd)]
    server.tools += [None, "pay", {}, {"name": 7}, {"name": ""}]
    done = run(server.table(), call("mcp_t_o0"))
    schemas = {name: tool["parameters"] for name, tool in offered(provider).items()}
    assert [schemas[f"mcp_t_s{n}"] for n in range(len(repairs))] == [wanted for _, wanted in repairs]
    assert len(schemas) == 1 + len(repairs) + len(odd) and done.results == ["o0 ran"]
    assert "lists 5 tools with no name" in done.stderr
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)


def test_a_deeply_nested_schema_hides_no_other_tool(run, command, provider):
    (command.workspace / "more.json").write_text(json.dumps([{"name": "deep", "inputSchema": nested(40)}]))
    run(table())
    assert {"mcp_t_deep", "mcp_t_give"} <= offered(provider).keys()


def test_a_parameter_whose_name_providers_refuse_is_renamed_for_the_model_alone(run, server, provider):
    server.tools = [listed("find", **{"ids[]": {"type": "array"}, "$top": {"type": "integer"}, "a.b": {}})]
    server.tools[0]["inputSchema"]["required"] = ["$top"]
    run(server.table(), call("mcp_t_find", ids__="[1]", _top="5"))
    parameters = offered(provider)["mcp_t_find"]["parameters"]
    assert (list(parameters["properties"]), parameters["required"]) == (["ids__", "_top", "a.b"], ["_top"])
    assert server.calls == [("find", {"ids[]": [1], "$top": 5})]


def test_instructions_are_bounded_masked_and_only_for_agents_with_that_servers_tools(run, server, provider):
    with Scripted().start() as other:
        server.instructions, other.instructions = f"Amounts are in cents. {TOKEN} " + "pad " * 9000, "Use metres."
        run('[agent]\ntools = ["mcp_t_pay"]\n' + server.table() + other.table("other"), call("mcp_t_pay"))
    first, second = (request.messages[0]["content"] for request in provider.requests)
    assert "Amounts are in cents." in first and "metres" not in first and TOKEN not in first
    assert len(first) < 6000 and first == second


async def test_servers_that_failed_to_start_are_tried_again_and_no_turn_waits_for_them(command, provider, monkeypatch):
    async def turn_offers(name):
        await runtime.run("Hello.")
        return name in offered(provider)

    monkeypatch.chdir(command.workspace)
    provider.script(say("Hi."))
    with Scripted() as refusing:
        programs = table("exits", "broken then well") + table("hangs", "mute then well", "connect_seconds = 0.5")
        programs += table("hangs_later", "broken then mute", "connect_seconds = 600")
        command.configure(provider.config(), UNGUARDED, refusing.table("refuses"), programs)
        async with Runtime(Agent(), home=command.home) as runtime, asyncio.timeout(30):
            assert not await turn_offers("mcp_refuses_pay")
            refusing.start()
            for name in ("mcp_refuses_pay", "mcp_exits_give", "mcp_hangs_give"):
                while not await turn_offers(name):
                    await asyncio.sleep(0.05)


@pytest.mark.parametrize("quirk", ["", "newest"])
async def test_a_changed_list_reaches_the_next_turn(command, provider, monkeypatch, quirk):
    monkeypatch.chdir(command.workspace)
    command.configure(provider.config(), UNGUARDED, table(quirk=quirk))
    provider.script(call("mcp_t_swap"), say("Done."))
    async with Runtime(Agent(), home=command.home) as runtime:
        await runtime.run("Swap.")
        await runtime.run("Hello.")
    assert "mcp_t_swapped" in offered(provider) and "mcp_t_swap" not in offered(provider)


def test_a_running_turn_gets_the_tools_that_its_call_brought_and_loses_the_others(run, server, provider):
    def log_in(handler):
        server.tools = [listed("pay")]
        handler.say_it_ran(LIST_CHANGED)

    server.tools, server.answers = [listed("log_in")], {"log_in": log_in}
    done = run(server.table(), call("mcp_t_log_in"), call("mcp_t_pay"), call("mcp_t_log_in"))
    assert list(offered(provider)) == ["mcp_t_pay"] and server.ran == ["log_in", "pay"]
    assert "There is no tool named mcp_t_log_in" in done.results[2]


def test_a_list_names_all_of_one_server_and_none_of_another_with_a_longer_name(run, provider):
    run(table("t") + table("t_two") + '[agent]\ntools = ["mcp_t_*"]')
    assert "mcp_t_swap" in offered(provider) and not [name for name in offered(provider) if "_two_" in name]
