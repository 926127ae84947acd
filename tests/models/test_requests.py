import asyncio
import subprocess
import sys
import threading

import pytest

from tests.support.provider import DONE, KEY, block, chunk, error, held, message_end, raw, say
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.messages import Assistant, Call, Reasoning, Result, User
from turnkeeper.core.replies import ModelErrorKind

CALLS = (Call("a" * 9, "read_file", '{"path": "a"}'), Call("b" * 9, "read_file", "{}"))
HISTORY = (
    User("Read both."),
    Assistant(" \n", CALLS),
    Result("a" * 9, ""),
    Result("b" * 9, "No path.", failed=True),
    User("Only the first."),
    Assistant("Done."),
    User("Thanks."),
)
BREAKPOINT = b',"cache_control":{"type":"ephemeral"}'


def after(reply):
    message = reply.message
    return User("Hello."), message, *(Result(one.id, "ok") for one in message.calls), User("Go on.")


async def test_the_memo_changes_nothing_and_each_request_extends_the_last(provider, connect, kind):
    client, memo = connect(kind), {}
    for end in (1, 4, 4, 5, 7):
        await client.ask(*HISTORY[:end], memo=memo)
        await client.ask(*HISTORY[:end])
    bodies = [request.data.replace(BREAKPOINT, b"") for request in provider.requests]
    assert bodies[::2] == bodies[1::2]
    assert all(bodies[-1].startswith(body.rstrip(b"]}")) for body in bodies)


async def test_a_message_is_encoded_once_for_a_memo(provider, connect, kind):
    client, memo = connect(kind), {}
    await client.ask(User("First."), memo=memo)
    await client.ask(User("Never looked at."), Assistant("Yes."), User("Second."), memo=memo)
    assert b"First." in provider.requests[1].data and provider.requests[1].prompt == "Second."


async def test_anthropic_groups_results_and_marks_the_cache(provider, connect):
    await connect("anthropic", base_url=provider.url.removesuffix("/v1")).ask(*HISTORY[:5])
    (request,) = provider.requests
    assert (request.path, request.headers["x-api-key"], request.body["max_tokens"]) == ("/v1/messages", KEY, 16_384)
    assert [[one["type"] for one in message["content"]] for message in request.messages] == [
        ["text"],
        ["tool_use", "tool_use"],
        ["tool_result", "tool_result", "text"],
    ]
    assert request.messages[2]["content"][1]["is_error"]
    assert request.body["tools"][0]["input_schema"] == {"type": "object"}
    ends = request.body["tools"][-1], request.body["system"][-1], request.messages[-1]["content"][-1]
    assert all("cache_control" in end for end in ends) and request.data.count(BREAKPOINT) == 3


async def test_no_call_is_possible_when_none_may_be_made(provider, connect):
    for kind in "openai", "anthropic":
        await connect(kind, extra_body={"tool_choice": "auto"}).ask(*HISTORY, may_call=False)
    chat, anthropic = (request.body for request in provider.requests)
    assert not {"tools", "tool_choice"} & chat.keys()
    assert anthropic["tools"] and anthropic["tool_choice"] == {"type": "none"}


async def test_nothing_empty_is_sent(provider, connect, kind):
    await connect(kind, api_key=()).ask(system="", tools=())
    (request,) = provider.requests
    assert not {"tools", "system"} & request.body.keys() and (len(request.messages), request.key) == (1, "")


async def test_images_go_in_each_format(provider, connect):
    urls = "data:image/png;base64,AAAA", "https://pictures.invalid/a.png"
    for kind in "openai", "anthropic":
        await connect(kind).ask(User("Look.", urls))
    chat, anthropic = (request.messages[-1]["content"] for request in provider.requests)
    assert tuple(part["image_url"]["url"] for part in chat[1:]) == urls
    assert [part["source"] for part in anthropic[:2]] == [
        {"type": "base64", "media_type": "image/png", "data": "AAAA"},
        {"type": "url", "url": urls[1]},
    ]


async def test_settings_reach_the_request(provider, connect, kind):
    await connect(kind, headers={"user-agent": "mine"}, extra_body={"top_k": 5}, max_output_tokens=99).ask()
    (request,) = provider.requests
    assert request.headers.get_all("User-Agent") == ["mine"]
    assert request.body["top_k"] == 5
    assert request.body["max_tokens"] == 99


async def test_extra_body_cannot_replace_the_conversation(connect):
    with pytest.raises(ConfigError, match="messages"):
        connect(extra_body={"messages": []})


async def test_mistral_gets_a_bridge_from_a_result_to_a_user(provider, connect):
    await connect("mistral").ask(*HISTORY[:5])
    assert [message["role"] for message in provider.requests[0].messages][-3:] == ["tool", "assistant", "user"]


async def test_reasoning_goes_back_to_its_origin_only(provider, connect):
    provider.script(
        raw(chunk(reasoning_content="Let me "), chunk(reasoning_content="see."), chunk("stop", content="Hi"))
    )
    history = after(await connect().ask())
    for client in connect(), connect(name="other"), connect("anthropic"):
        await client.ask(*history)
    assert [b"Let me see." in request.data for request in provider.requests[1:]] == [True, False, False]
    assert provider.requests[1].messages[2]["reasoning_content"] == "Let me see."


async def test_signatures_follow_their_call_to_its_new_id(provider, connect):
    signature = {"google": {"thought_signature": "c2ln"}}
    text = {"type": "reasoning.text", "index": 0}
    details = [{**text, "text": "One "}, {**text, "text": "two"}, {**text, "signature": "s"}]
    details.append({"type": "reasoning.encrypted", "id": "theirs", "data": "x"})
    made = [{"index": 0, "id": "first", "function": {"name": "f"}}]
    made.append({"index": 1, "id": "theirs", "function": {"name": "f"}, "extra_content": signature})
    provider.script(
        raw(*(chunk(reasoning="x", reasoning_details=[one]) for one in details), chunk(tool_calls=made), DONE)
    )
    client = connect()
    await client.ask(*after(await client.ask()))
    sent = provider.requests[1].messages[2]
    assert [one.get("extra_content") for one in sent["tool_calls"]] == [None, signature]
    assert "reasoning" not in sent
    assert sent["reasoning_details"] == [
        {**text, "text": "One two", "signature": "s"},
        {"type": "reasoning.encrypted", "id": sent["tool_calls"][1]["id"], "data": "x"},
    ]


async def test_anthropic_thinking_goes_back_signed_and_in_place(provider, connect):
    thinking = [{"thinking": "One "}, {"thinking": "two"}, {"signature": "sig"}]
    blocks = [
        block(0, {"type": "thinking", "thinking": ""}, *thinking),
        block(1, {"type": "text", "text": ""}, {"text": "Looking."}),
        block(2, {"type": "redacted_thinking", "data": "sealed"}),
        block(3, {"type": "tool_use", "name": "f"}, {"partial_json": "{}"}),
        block(4, {"type": "thinking"}, {"thinking": "cut before its signature"}),
    ]
    provider.script(raw(*blocks, message_end("max_tokens")))
    client = connect("anthropic")
    await client.ask(*after(await client.ask()))
    *sent, use = provider.requests[1].messages[1]["content"]
    assert use["type"] == "tool_use" and client.streamed == ["Looking."]
    assert sent == [
        {"type": "thinking", "thinking": "One two", "signature": "sig"},
        {"type": "text", "text": "Looking."},
        {"type": "redacted_thinking", "data": "sealed"},
    ]


THOUGHT = {
    "openai": raw(chunk("stop", content="Hi", reasoning_content="Hmm")),
    "anthropic": raw(block(0, {"type": "thinking", "thinking": "Hmm", "signature": "s"}), message_end("end_turn")),
}
QUIRKS = [  # the format, the refusal, and bytes that come into the request or leave it
    ("openai", "Unsupported parameter: 'max_tokens'", b'"max_completion_tokens":9', True),
    ("openai", "Unknown field stream_options", b"stream_options", False),
    ("openai", "messages.2.reasoning_content: property is unsupported", b"Hmm", False),
    ("openai", "The `reasoning_content` must be passed back", b'"reasoning_content":""', True),
    ("openai", "Function call is missing a thought_signature", b"skip_thought_signature_validator", True),
    ("openai", "Unexpected role 'user' after role 'tool'", b"I have the results.", True),
    ("anthropic", "Content of type `thinking` is not supported", b"Hmm", False),
    ("anthropic", "max_tokens: 16384 > 8192, which is the maximum", b'"max_tokens":8192', True),
    ("anthropic", "max_tokens is too large", b'"max_tokens":4096', True),
    ("openai", "Function tools with reasoning_effort are not supported for m", b'"reasoning_effort":"none"', True),
    ("anthropic", "tools.0.custom.eager_input_streaming: Extra inputs are not permitted", b"eager_input", False),
    ("anthropic", "Unknown field in tools[0]", b"eager_input", False),
    ("anthropic", "system.0.cache_control: Extra inputs are not permitted", b"cache_control", False),
]


@pytest.mark.parametrize(("kind", "refusal", "sign", "comes"), QUIRKS)
async def test_a_quirk_is_adapted_to_once_and_remembered(provider, connect, kind, refusal, sign, comes):
    provider.script(THOUGHT[kind], error(400, refusal))
    client, memo = connect(kind, api_key=("one", "two"), max_output_tokens=9 if kind == "openai" else None), {}
    history = *HISTORY, (await client.ask()).message, User("More.")
    failures = [await client.ask(*history, memo=memo) for _ in range(2)]
    assert [failure.kind for failure in failures] == [ModelErrorKind.ADAPTED, ModelErrorKind.REJECTED]
    assert [(sign in one.data, one.key) for one in provider.requests[1:]] == [(not comes, "one"), (comes, "one")]


@pytest.mark.parametrize("refusal", ["Unsupported parameter: 'max_tokens'", "reasoning_content is unsupported"])
async def test_a_refusal_of_what_we_never_sent_is_final(provider, connect, refusal):
    provider.script(error(400, refusal))
    foreign = Assistant("Hi", reasoning=Reasoning("elsewhere", {"reasoning_content": "Hmm"}))
    assert (await connect().ask(User("A"), foreign, User("B"))).kind is ModelErrorKind.REJECTED


async def test_every_request_that_met_a_quirk_may_be_sent_again(provider, connect):
    gate = threading.Event()
    provider.script(
        lambda one: held(gate, error(400, "No stream_options")) if "stream_options" in one.body else say("Hi")
    )
    client = connect()
    both = asyncio.gather(client.ask(), client.ask())
    await provider.asked(2)
    gate.set()
    assert [failure.kind for failure in await both] == [ModelErrorKind.ADAPTED] * 2
    assert (await client.ask()).message.text == "Hi"


def test_heavy_libraries_load_only_when_they_are_needed(provider):
    script = f"""
import asyncio, sys
from turnkeeper.config.settings import ModelSettings
from turnkeeper.core.messages import User
from turnkeeper.models.endpoints import open_model
from turnkeeper.models.protocol import Request

model = open_model(ModelSettings("openai", "gpt-4o", {provider.url!r}, input_price=1, output_price=1), {{}})
assert "aiohttp" not in sys.modules
with asyncio.Runner() as runner:
    assert runner.run(model.reply(Request("", [User("Hi")]), print)).usage.cost_usd
    runner.run(model.close())
assert "genai_prices" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


async def test_a_message_goes_with_the_time_that_it_was_sent(provider, connect, kind):
    await connect(kind).ask(User("Hello.", sent="Tuesday noon"))
    assert "Tuesday noon" in provider.requests[0].prompt and provider.requests[0].prompt.endswith("Hello.")
