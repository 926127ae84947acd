"""The Responses format, by what the provider receives and what comes of its events."""

import asyncio
import json
import threading

import pytest
from msgspec.structs import replace

from tests.support.provider import DONE, HANG_UP, chunk, error, raw, sse
from tests.support.responses import (
    ResponsesProvider,
    ending,
    event,
    function_call,
    item_events,
    message,
    refusal,
    response,
    streamed,
    thought,
)
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.messages import Assistant, Call, Reasoning, Result, User
from turnkeeper.core.replies import Finish, ModelErrorKind, Usage
from turnkeeper.models.protocol import Request

ASKED = User("Read a and b.")
HELLO = message("hi", "Hello there.")
READ = function_call("a", '{"path":"a"}')
WORKING = (
    *(thought("plan"), message("note", "First a.", phase="commentary"), READ),
    *(thought("more"), message("next", "Then b.", phase="commentary"), function_call("b", '{"path":"b"}')),
)
KEEPALIVE = sse({"type": "keepalive", "sequence_number": 1})


@pytest.fixture
def provider():
    with ResponsesProvider() as provider:
        provider.script(streamed(HELLO))
        yield provider


def after(reply):
    return ASKED, reply.message, *([Result(call.id, "Seven.") for call in reply.message.calls] or [User("Go on.")])


def whole(*items, **fields):
    return raw(json.dumps(response(*items, **fields)).encode())


def sent_back(provider):
    """The items of the model's own that the latest request holds, without our ids for calls."""
    items = provider.requests[-1].body["input"]
    own = [one for one in items if one["type"] in ("reasoning", "function_call") or one.get("role") == "assistant"]
    return without_call_ids(own)


def without_call_ids(items):
    return [{name: value for name, value in item.items() if name != "call_id"} for item in items]


async def test_a_reply_is_streamed_and_counted_and_nothing_is_stored_at_the_provider(provider, connect):
    client = connect("responses", max_output_tokens=500)
    reply = await client.ask()
    assert (reply.message, reply.finish, "".join(client.streamed)) == (
        Assistant("Hello there."),
        "done",
        "Hello there.",
    )
    assert reply.usage == Usage(100, 10, 60, 30, 4, pytest.approx(120 / 1e6))
    (request,) = provider.requests
    assert (request.path, request.body["store"], request.body["max_output_tokens"]) == ("/v1/responses", False, 500)
    assert request.body["include"] == ["reasoning.encrypted_content"]
    assert [(tool["name"], tool["strict"]) for tool in request.body["tools"]] == [("read_file", False)]


@pytest.mark.parametrize(
    "reply",
    [
        streamed(*WORKING),
        whole(*WORKING),
        raw(ending(*WORKING)),
        raw(*map(item_events, range(6), WORKING), ending()),
        raw(*(item_events(0, item) for item in WORKING), ending(*WORKING)),
        raw(*(item_events(place, item)[-1] for place, item in enumerate(WORKING)), DONE),
        raw(*(item_events(place, item)[:-1] for place, item in enumerate(WORKING)), ending(*WORKING)),
    ],
    ids=["streamed", "whole", "only the end", "empty end", "one index", "only whole items", "no whole items"],
)
async def test_the_output_goes_back_as_it_came(provider, connect, reply):
    provider.script(reply)
    client = connect("responses")
    first = await client.ask(ASKED)
    assert first.message.text == "".join(client.streamed) == "First a.\n\nThen b."
    assert [call.arguments for call in first.message.calls] == ['{"path":"a"}', '{"path":"b"}']
    await client.ask(*after(first))
    assert sent_back(provider) == without_call_ids(WORKING)


@pytest.mark.parametrize("send", [streamed, whole])
async def test_commentary_is_no_part_of_a_final_answer_but_goes_back(provider, connect, send):
    items = thought("plan"), message("a", "Almost.", phase="commentary"), message("b", "{}", phase="final_answer")
    provider.script(send(*items), send(*items[:2]))
    client = connect("responses")
    first = await client.ask(ASKED)
    assert first.message.text == "".join(client.streamed) == "{}"
    assert (await client.ask(*after(first))).message.text == "Almost."
    assert sent_back(provider) == without_call_ids(items)


async def test_a_call_is_taken_once_though_each_event_gives_it_a_new_id(outcome):
    steps = [step.replace(b"fc_a", b"fc_%d" % n) for n, step in enumerate([*item_events(0, READ), ending(READ)])]
    assert [call.arguments for call in (await outcome(raw(*steps), "responses")).message.calls] == ['{"path":"a"}']


async def test_a_call_that_only_the_last_event_holds_does_not_double_another(outcome):
    other = function_call("b", '{"path":"b"}')
    reply = await outcome(raw(item_events(1, other), ending(READ, other)), "responses")
    assert [call.arguments for call in reply.message.calls] == ['{"path":"a"}', '{"path":"b"}']


PLAIN_HELLO = {"type": "message", "role": "assistant", "content": "Hello there."}
OPEN_THOUGHT = thought("open", encrypted=False) | {"content": [{"type": "reasoning_text", "text": "Hm."}]}


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ((thought("bare", encrypted=False), HELLO), [PLAIN_HELLO]),
        ((HELLO, thought("last")), [PLAIN_HELLO]),
        ((thought("idle"), message("blank", ""), HELLO), [PLAIN_HELLO]),
        ((HELLO | {"phase": "final_answer"},), [PLAIN_HELLO | {"phase": "final_answer"}]),
        ((OPEN_THOUGHT, HELLO), [OPEN_THOUGHT, HELLO]),
    ],
)
async def test_only_reasoning_that_the_provider_can_take_goes_back(provider, connect, items, expected):
    provider.script(streamed(*items))
    client = connect("responses")
    await client.ask(*after(await client.ask(ASKED)))
    assert sent_back(provider) == expected


async def test_another_model_or_a_changed_reply_gets_plain_items(provider, connect):
    provider.script(streamed(*WORKING))
    first = await connect("responses").ask(ASKED)
    changed = replace(first, message=replace(first.message, text="Other words, and more of them."))
    for name, reply in (("other", first), ("m", changed)):
        await connect("responses", name=name).ask(*after(reply))
        said, *calls = sent_back(provider)
        assert (said["content"], ["id" in one for one in calls]) == (reply.message.text, [False, False])


async def test_a_history_that_the_adapter_or_chat_completions_stored_goes_on(provider, connect):
    adapters = Reasoning(f"m at responses {provider.url}", {"parts": [{"part_kind": "thinking", "id": "rs_1"}]})
    chats = Reasoning(f"m at {provider.url}", {"reasoning_content": "Hm."})
    history = [ASKED, Assistant("Which?", (), chats), User("a")]
    history += Assistant("", (Call("abc", "read file", "{}"),), adapters), Result("abc", " ")
    assert (await connect("responses").ask(*history)).message.text == "Hello there."
    assert [item.get("name", item.get("content")) for item in sent_back(provider)] == ["Which?", "read_file"]


async def test_each_request_extends_the_one_before_under_its_conversations_cache_key(provider, connect):
    provider.script(streamed(*WORKING))
    client, memo = connect("responses"), {}
    history = after(await client.ask(ASKED, memo=memo))
    await client.ask(*history, memo=memo)
    await client.ask(*history)
    await client.ask(*history, may_call=False)
    await client.ask(User("Another conversation."))
    first, second, afresh, summary, other = provider.requests
    assert memo and second.data.startswith(first.data.removesuffix(b"]}")) and afresh.data == second.data
    assert summary.body == second.body | {"tool_choice": "none"}
    assert other.body["prompt_cache_key"] != first.body["prompt_cache_key"]


async def test_images_go_with_their_message(provider, connect):
    urls = ("data:image/png;base64,AAAA", "https://pictures.invalid/a.png")
    await connect("responses").ask(User("What is it?", urls), system="", tools=())
    (item,) = provider.requests[0].body["input"]
    assert [part.get("text") or part["image_url"] for part in item["content"]] == ["What is it?", *urls]


@pytest.mark.parametrize("render", [streamed, whole])
@pytest.mark.parametrize(
    ("items", "reason", "finish", "faulty"),
    [
        ((refusal("I will not."), READ), None, Finish.REFUSED, []),
        ((HELLO, READ), "content_filter", Finish.REFUSED, []),
        ((READ, function_call("b", '{"path":')), "max_output_tokens", Finish.LENGTH, [False, True]),
        ((thought("long"),), "max_output_tokens", Finish.LENGTH, []),
        ((), None, Finish.DONE, []),
    ],
)
async def test_how_a_response_ended_is_its_finish(outcome, render, items, reason, finish, faulty):
    fields = {"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {}
    reply = await outcome(render(*items, **fields), "responses")
    assert (reply.finish, [bool(call.error) for call in reply.message.calls]) == (finish, faulty)
    assert reply.usage.output_tokens == 10


async def test_a_reply_that_fills_the_limit_was_cut_off_though_it_is_called_completed(outcome):
    assert (await outcome(streamed(HELLO), "responses", max_output_tokens=10)).finish is Finish.LENGTH


def failed(code, said="It failed."):
    return ending(status="failed", error={"code": code, "message": said})


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (raw(item_events(0, HELLO), failed("server_error")), ModelErrorKind.UNAVAILABLE),
        (raw(failed("rate_limit_exceeded")), ModelErrorKind.RATE_LIMIT),
        (raw(failed("bio_policy")), ModelErrorKind.FILTERED),
        (raw(ending(status="failed")), ModelErrorKind.UNAVAILABLE),
        (raw(event("error", code="context_length_exceeded", message="Too much.")), ModelErrorKind.OVERFLOW),
        (raw(b'data: {"type":"error","error":{"code":"insufficient_quota"}}\n\n'), ModelErrorKind.QUOTA),
        (whole(status="failed", error={"code": "rate_limit_exceeded", "message": "Wait."}), ModelErrorKind.RATE_LIMIT),
        (whole(status="queued"), ModelErrorKind.UNAVAILABLE),
        (raw(item_events(0, HELLO), HANG_UP), ModelErrorKind.CUT),
        (raw(item_events(0, READ)), ModelErrorKind.CUT),
        (whole(HELLO, status="incomplete", incomplete_details={"reason": "novel"}), ModelErrorKind.PROTOCOL),
        (raw(b'{"choices": []}'), ModelErrorKind.PROTOCOL),
        (raw(chunk(content="Hi."), DONE), ModelErrorKind.PROTOCOL),
        (raw(b"data: ", b"x" * (2**24 + 1)), ModelErrorKind.PROTOCOL),
    ],
)
async def test_a_response_that_fails_is_a_fault_of_its_kind(outcome, reply, kind):
    assert (await outcome(reply, "responses")).kind is kind


async def test_a_keepalive_is_a_sign_of_life_only_while_an_item_is_open(provider, connect):
    provider.script(raw(KEEPALIVE, threading.Event()))
    assert "first_byte_seconds" in (await connect("responses", first_byte_seconds=0.1).ask()).message
    noticed = threading.Event()
    provider.script(raw(item_events(0, thought("slow"))[0], KEEPALIVE, noticed, ending(thought("slow"), HELLO)))
    async with asyncio.timeout(20):
        reply = await connect("responses").model.reply(Request("", [ASKED]), lambda _: noticed.set())
    assert reply.message.text == "Hello there."


@pytest.mark.parametrize(
    ("field", "said"),
    [
        ("include", "Encrypted content is not supported with this model."),
        ("prompt_cache_key", "Unknown parameter: 'prompt_cache_key'."),
    ],
)
async def test_a_field_that_the_model_refuses_is_left_out_from_then_on(provider, connect, field, said):
    refused = error(400, said, type="invalid_request_error", param=field)
    provider.script(lambda request: refused if field in request.body else streamed(HELLO))
    client = connect("responses")
    assert (await client.ask()).kind is ModelErrorKind.ADAPTED
    assert (await client.ask()).message.text == "Hello there."


async def test_a_model_that_is_known_not_to_reason_is_never_asked_for_its_reasoning(provider, connect):
    await connect("responses", name="gpt-4.1-mini").ask()
    assert "include" not in provider.requests[0].body


async def test_a_session_goes_on_when_its_reasoning_cannot_be_decrypted(site, provider):
    stale = error(400, "The encrypted content could not be verified.", code="invalid_encrypted_content")
    provider.script(
        streamed(thought("old"), function_call("a", '{"path":"a.txt"}')),
        lambda request: stale if b"sealed-old" in request.data else streamed(thought("new"), HELLO),
    )
    (site.workspace / "a.txt").write_text("plover")
    site.configure(provider.config("responses"))
    client = await site.serve()
    for text in ("Read it.", "Again."):
        assert (await client.run(text, session="s"))["answer"]["text"] == "Hello there."
    assert b"plover" in provider.requests[-1].data and b"sealed-new" in provider.requests[-1].data


SCHEMA = {"name": "answer", "schema": {"type": "object"}, "strict": True}
NAMED = {"type": "function", "function": {"name": "read_file"}}
FLAT = {"type": "function", "name": "read_file"}


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        (
            {"reasoning_effort": "low", "reasoning": {"summary": "auto"}},
            {"reasoning": {"effort": "low", "summary": "auto"}},
        ),
        ({"max_completion_tokens": 99}, {"max_output_tokens": 99}),
        ({"max_tokens": 99}, {"max_output_tokens": 99}),
        (
            {"verbosity": "low", "response_format": {"type": "json_schema", "json_schema": SCHEMA}},
            {"text": {"verbosity": "low", "format": {"type": "json_schema", **SCHEMA}}},
        ),
        ({"response_format": {"type": "json_object"}}, {"text": {"format": {"type": "json_object"}}}),
        ({"tool_choice": NAMED}, {"tool_choice": FLAT}),
        (
            {"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [NAMED]}}},
            {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [FLAT]}},
        ),
        ({"stream_options": {"include_usage": True}}, {"stream_options": {}}),
        (
            {"include": ["message.output_text.logprobs"]},
            {"include": ["reasoning.encrypted_content", "message.output_text.logprobs"]},
        ),
        ({"temperature": 0.5, "prompt_cache_key": "own"}, {"temperature": 0.5, "prompt_cache_key": "own"}),
    ],
)
async def test_options_that_were_written_for_chat_completions_keep_their_effect(provider, connect, written, sent):
    await connect("responses", extra_body=written, max_output_tokens=500).ask()
    assert sent.items() <= provider.requests[0].body.items()


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"reasoning_effort": "low", "reasoning": {"effort": "high"}}, "reasoning.effort twice"),
        ({"verbosity": "low", "text": "plain"}, "text must be a table"),
        ({"previous_response_id": "resp_1"}, "cannot set 'previous_response_id'"),
        ({"include": "all"}, "must be a list"),
    ],
)
async def test_options_that_cannot_work_are_refused_at_the_start(connect, written, said):
    with pytest.raises(ConfigError, match=said):
        connect("responses", extra_body=written)
