"""A call with no result has failed only if it surely did not run, or if the server says so."""

from tests.features.mcp.conftest import finished
from tests.features.mcp.scripted import listed
from tests.support.command import UNGUARDED
from tests.support.provider import call
from turnkeeper import Agent, Runtime

STREAM = "text/event-stream"


def saying(code, message, status=200):
    return lambda handler: handler.reply(status, error={"code": code, "message": message})


UNKNOWN = {
    "hangs_up": lambda handler: None,
    "bad_gateway": lambda handler: handler.send_error(502),
    "gateway_timeout": saying(-32000, "Upstream is slow.", 504),
    "request_timeout": lambda handler: handler.send_error(408),
    "only_accepts": lambda handler: handler.respond(202),
    "gives_a_page": lambda handler: handler.respond(200, "<p>Done</p>", "text/html"),
    "gives_half": lambda handler: handler.respond(200, '{"jsonrpc": "2.0", "res'),
    "ends_the_stream": lambda handler: handler.respond(200, ": working\n\n", STREAM),
    "gives_nonsense": lambda handler: handler.reply(result={"content": 5}),
    "relays_a_timeout": saying(-32001, "MCP error -32001: Request timed out"),
}
FAILED = {
    "forbids": lambda handler: handler.send_error(403),
    "throttles": lambda handler: handler.send_error(429),
    "rejects": saying(-32602, "No such card.", 400),
    "raises": saying(-32603, "No such card."),
    "declines": saying(-32000, "No such card."),
}


async def test_each_way_to_get_no_result_has_its_outcome_and_no_call_is_sent_twice(command, provider, server):
    server.answers = UNKNOWN | FAILED
    server.tools = list(map(listed, server.answers))
    command.configure(provider.config(), UNGUARDED, server.table())
    async with Runtime(Agent(), home=command.home) as runtime:
        ends = {name: await finished(runtime, provider, f"mcp_t_{name}") for name in server.answers}
    wanted = dict.fromkeys(UNKNOWN, "unknown") | dict.fromkeys(FAILED, "failed")
    assert {name: end["outcome"] for name, end in ends.items()} == wanted
    assert all("No such card." in ends[name]["result"] for name in ("rejects", "raises", "declines"))
    assert server.ran == list(server.answers)


async def test_a_refused_connection_is_a_failure_unless_it_was_to_resume_a_call(command, provider, server):
    def go_down(handler):
        server.stop()
        handler.respond(200, "id: 1\nretry: 1\ndata:\n\n", STREAM)

    server.answers["pay"] = go_down
    command.configure(provider.config(), UNGUARDED, server.table())
    async with Runtime(Agent(), home=command.home) as cut_off, Runtime(Agent(), home=command.home) as too_late:
        await finished(too_late, provider, "search_files")
        assert (await finished(cut_off, provider, "mcp_t_pay"))["outcome"] == "unknown"
        refused = await finished(too_late, provider, "mcp_t_pay")
    assert refused["outcome"] == "failed" and "did not run the call" in refused["result"]


def test_a_model_that_repeats_a_lost_call_does_not_pay_twice(command, provider, server):
    server.answers["pay"] = UNKNOWN["hangs_up"]
    command.configure(provider.config(), UNGUARDED, server.table())
    provider.script(call("mcp_t_pay"))
    assert command.turn()["reason"] == "effect_unknown" and server.ran == ["pay"]
