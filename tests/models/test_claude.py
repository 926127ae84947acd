"""What Claude needs, at Anthropic and through OpenRouter."""

import json

import pytest

from tests.models.test_streams import slowly
from tests.support.provider import DONE, block, chunk, error, message_end, message_start, raw, say, sse
from turnkeeper.core.messages import Assistant, Call, Result, User
from turnkeeper.core.replies import ModelErrorKind

CLAUDE = "anthropic/claude-sonnet-5.5"
CALL = Call("a" * 9, "read_file", "{}")
HISTORY = (User("Read.", ("https://pictures.invalid/a.png",)), Assistant("", (CALL,)), Result(CALL.id, "seven"))
THINKS = raw(block(0, {"type": "thinking", "thinking": "Hmm", "signature": "s"}), message_end("end_turn"))


async def test_openrouter_is_asked_to_cache_the_system_prompt_and_the_history(provider, connect):
    client, memo = connect("openrouter", name=CLAUDE), {}
    for end in (1, 3):
        await client.ask(*HISTORY[:end], memo=memo)
    for request in provider.requests:
        marks = [request.messages[place]["content"][-1].pop("cache_control") for place in (0, -1)]
        assert marks == [{"type": "ephemeral"}] * 2 and "cache_control" not in json.dumps(request.body)
    first, second = provider.requests
    assert second.messages[:2] == first.messages and "tool-streaming" in first.headers["x-anthropic-beta"]


async def test_other_models_and_own_cache_settings_get_no_breakpoints(provider, connect):
    await connect("openrouter", name="openai/gpt-5.4").ask()
    await connect("openai", name=CLAUDE).ask()
    await connect("openrouter", name=CLAUDE, extra_body={"cache_control": {"type": "ephemeral", "ttl": "1h"}}).ask()
    assert all("cache_control" not in json.dumps(request.messages) for request in provider.requests)


async def test_tool_input_is_asked_for_eagerly(provider, connect):
    await connect("anthropic").ask()
    assert provider.requests[0].body["tools"][0]["eager_input_streaming"] is True


@pytest.mark.parametrize("start", [{"type": "thinking"}, {"type": "tool_use", "name": "f"}], ids=["thinking", "call"])
async def test_pings_inside_an_open_block_outlast_the_deadlines(outcome, start):
    opening = sse({"type": "content_block_start", "index": 0, "content_block": start})
    pings = slowly([sse({"type": "ping"})] * 50)
    rest = sse({"type": "content_block_stop", "index": 0}), block(1, {"type": "text", "text": "Hi"})
    response = raw(message_start(), opening, pings, *rest, message_end("end_turn"))
    assert (await outcome(response, "anthropic", first_byte_seconds=0.4, idle_seconds=0.4)).message.text == "Hi"


async def test_openrouters_comments_keep_a_call_of_claudes_alive(outcome):
    opening = chunk(tool_calls=[{"index": 0, "function": {"name": "f"}}])
    response = raw(opening, slowly([b": working\n\n"] * 50), chunk("tool_calls"), DONE)
    assert (await outcome(response, "openrouter", name=CLAUDE, idle_seconds=0.4)).message.calls[0].name == "f"


@pytest.mark.parametrize("said", ["Invalid `signature` in `thinking` block", "each thinking block must have text"])
async def test_stale_reasoning_leaves_the_endpoint_as_it_was(provider, connect, said):
    provider.script(THINKS, error(400, said), say("Hi"))
    client = connect("anthropic", api_key=("one", "two"))
    history = User("One."), (await client.ask()).message, User("Two.")
    assert (await client.ask(*history)).kind is ModelErrorKind.STALE_REASONING
    await client.ask(*history)
    assert b"Hmm" in provider.requests[2].data and provider.requests[2].key == "one"


async def test_a_refused_thinking_setting_is_not_blamed_on_the_history(provider, connect):
    provider.script(THINKS, error(400, '"thinking.type.enabled" is not supported for this model.'))
    client = connect("anthropic")
    assert (await client.ask(User("One."), (await client.ask()).message, User("Two."))).kind is ModelErrorKind.REJECTED


async def test_thinking_pauses_for_a_tool_loop_that_has_lost_its_thinking(provider, connect):
    provider.script(error(400, "A final `assistant` message must start with a thinking block."), say("Hi"))
    client = connect("anthropic", extra_body={"thinking": {"type": "enabled", "budget_tokens": 2000}})
    assert (await client.ask(*HISTORY)).kind is ModelErrorKind.ADAPTED
    await client.ask(*HISTORY)
    await client.ask(*HISTORY, Assistant("Seven."), User("Thanks."))
    assert [request.body["thinking"]["type"] for request in provider.requests] == ["enabled", "disabled", "enabled"]
