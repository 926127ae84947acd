"""More tools than a request can hold."""

import json

import pytest

from tests.features.mcp.conftest import found, offered
from tests.features.mcp.scripted import Scripted, listed
from tests.support.provider import call, calls, error, say
from turnkeeper import Agent, Runtime, tool

REFUND = listed("refundInvoice", "Give a customer their money back.", cents={"type": "integer"})


def fillers(count, description="Does nothing much."):
    return [listed(f"filler{n}", description) for n in range(count)]


def declared(request):
    return [one.get("function", one)["name"] for one in request.body["tools"]]


def dispatch(name, **arguments):
    return call("tool_call", name=name, arguments=arguments)


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_a_found_tool_is_approved_under_its_own_name_and_runs_after_a_restart(command, provider, server, wire):
    server.tools = [*fillers(125), REFUND]
    command.configure(provider.config(wire), '[tools]\napprovals = "always"\nsandbox = "off"', server.table())
    search = call("tool_search", query="refund invoices")
    provider.script(search, lambda request: dispatch(found(request)[0]["name"], cents="5"), say("Done."))
    async with Runtime(Agent(), home=command.home) as runtime:
        turn = await runtime.run("Refund me.")
    assert (turn.pending.tool, turn.pending.arguments) == ("mcp_t_refundInvoice", {"cents": "5"})
    async with Runtime(Agent(), home=command.home) as runtime:
        await runtime.decide(turn, approve=True)
        assert (await runtime.wait(turn)).status == "completed"
        started = [event.data["name"] async for event in runtime.events(turn) if event.name == "tool.started"]
    assert server.calls == [("refundInvoice", {"cents": 5})] and started == ["tool_search", "mcp_t_refundInvoice"]
    first, _, last = provider.requests
    assert len(declared(first)) < 30 and first.body["tools"] == last.body["tools"]
    assert '"name": "tool_call"' in json.dumps(last.messages), "the history names only tools that are declared"


@pytest.mark.parametrize(("count", "is_deferred"), [(127, False), (128, True)])
def test_search_begins_at_129_tools_of_an_agents_own_list(run, server, provider, count, is_deferred):
    server.tools = [*fillers(200), REFUND]
    names = ["read_file", *(f"mcp_t_filler{n}" for n in range(count))]
    attempts = call("tool_search", query="refund"), dispatch("mcp_t_refundInvoice"), call("mcp_t_filler0")
    done = run(f"[agent]\ntools = {json.dumps(names)}\n" + server.table(), *attempts)
    assert len(declared(provider.requests[0])) == (3 if is_deferred else 128)
    assert "refund" not in done.results[0] and "There is no tool named" in done.results[1]
    assert server.ran == ["filler0"]


def test_in_a_small_window_only_the_large_server_is_deferred_and_results_hold_whole_schemas(command, provider, server):
    server.tools = fillers(12, "Counts stock. " * 300)
    provider.script(call("tool_search", query="stock"), say("Done."))
    with Scripted().start() as small:
        command.configure(provider.config(), "context_window = 12000", server.table(), small.table("small"))
        command.turn()
    assert list(offered(provider)) == ["mcp_small_pay"]
    last = provider.requests[-1]
    assert 0 < len(found(last)) < 5 and "Other matches: " in last.results[0]


def test_tools_are_deferred_to_fit_a_limit_that_the_provider_states(command, provider, server):
    def within_the_limit(request):
        refusal = f"Request too large on tokens per minute (TPM): Limit 8000, Requested {len(request.data) // 4}"
        return error(413, refusal) if len(request.data) > 32_000 else say("Hello.")

    server.tools = fillers(30, "Counts stock. " * 90)
    provider.script(within_the_limit)
    command.configure(provider.config(), "context_window = 131072", server.table())
    assert command.turn()["reason"] == "answered"
    assert ["tool_search" in declared(request) for request in provider.requests] == [False, True]


def test_a_mistaken_search_or_dispatch_tells_the_model_how_to_go_on(run, server, provider):
    server.tools = [*fillers(130), REFUND, listed("ship", "发送包裹")]
    mistakes = [
        ("tool_search", {"query": "zebra"}),
        ("tool_search", {"query": "包裹"}),
        ("tool_call", {"name": "mcp_t_refund_invoice"}),
        ("tool_call", {"name": "mcp_t_refundInvoice", "cents": 5}),
        ("tool_call", {"name": "mcp_t_refundInvoice", "arguments": '{"cents": 5}'}),
    ]
    nothing, chinese, misspelt, flat, quoted = run(server.table(), calls(*mistakes)).results
    assert nothing.startswith("No tool matches.") and "mcp_t_refundInvoice" in nothing
    assert "mcp_t_ship" in chinese and 'Did you mean "mcp_t_refundInvoice"?' in misspelt and "unknown `cents`" in flat
    assert quoted == "refundInvoice ran" and server.calls == [("refundInvoice", {"cents": 5})]


def test_a_dispatch_that_is_printed_or_nested_runs_nothing(run, server):
    server.tools = fillers(130)
    nested = call("tool_call", name="tool_call", arguments={"name": "mcp_t_filler0"})
    done = run(server.table(), say('tool_call(name="mcp_t_filler0")'), nested)
    assert "cannot call itself" in done.results[0] and not server.calls


def test_too_many_functions_are_searched_for_too(command, provider):
    functions = [tool(lambda: "ran", name=name) for name in ("tool_search", *(f"f{n}" for n in range(130)))]
    provider.script(call("tool_search_", query="f129"), lambda request: dispatch(found(request)[0]["name"]), say("Ok."))
    Agent(tools=functions).run_sync("Work.", home=command.home)
    assert len(set(declared(provider.requests[0]))) == 128 and provider.requests[-1].results[-1] == "ran"


PLUGIN = """
def register(ctx):
    def limit(tool_name, args, **_):
        if tool_name == "mcp_t_refundInvoice" and args["cents"] == 900:
            return {"action": "block", "message": "Too much."}

    ctx.register_hook("pre_tool_call", limit)
    schema = {"parameters": {"properties": {"ids": {"type": "array"}}}}
    ctx.register_tool("echo", schema=schema, handler=lambda arguments, **_: repr(arguments))
"""


def test_plugins_get_the_real_tool_and_converted_arguments(run, command, server):
    (folder := command.home / "plugins" / "limit").mkdir(parents=True)
    (folder / "plugin.yaml").write_text("name: limit")
    (folder / "__init__.py").write_text(PLUGIN)
    server.tools = [*fillers(130), REFUND]
    tables = '[plugins]\nenabled = ["limit"]\n' + server.table()
    done = run(tables, dispatch("mcp_t_refundInvoice", cents="900"), call("echo", ids="[1]"))
    assert done.results == ["Blocked: Too much.", "{'ids': [1]}"] and not server.calls
