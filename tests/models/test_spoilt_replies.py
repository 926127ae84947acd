"""Replies that hold nothing, and tool calls that the provider refuses from its own model."""

import pytest

from tests.support.provider import DONE, chunk, error, message_start, raw, say, sse
from turnkeeper.core.replies import Finish, ModelErrorKind

SLIP = error(400, "Failed to call a function.", code="tool_use_failed")


@pytest.mark.parametrize(
    ("kind", "response"),
    [
        ("openai", raw(b": hello\n\n", chunk(role="assistant"), DONE)),
        ("openai", raw(sse({"choices": [], "usage": {"prompt_tokens": 9}}), DONE)),
        ("openai", raw(b'{"choices": []}')),
        ("openai", raw(b'{"choices": [{"message": null, "finish_reason": "stop"}]}')),
        ("anthropic", raw(message_start(), sse({"type": "message_stop"}))),
        ("anthropic", raw(DONE)),
    ],
)
async def test_a_reply_that_ends_properly_with_nothing_in_it_is_empty(outcome, kind, response):
    reply = await outcome(response, kind)
    assert reply.is_empty and reply.finish is Finish.DONE


@pytest.mark.parametrize(
    "event",
    [
        chunk("function_call_filter: MALFORMED_FUNCTION_CALL"),
        sse({"choices": [{"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}),
        sse({"error": {"code": "tool_use_failed", "status_code": 400}}),
        sse({"x_groq": {"error": "Failed to call a function."}}),
    ],
)
async def test_a_malformed_call_is_known_inside_a_stream(outcome, event):
    assert (await outcome(raw(event, DONE))).kind is ModelErrorKind.MALFORMED_CALL


async def test_a_finish_reason_may_carry_the_filters_cause(outcome):
    assert (await outcome(raw(chunk("content_filter: PROHIBITED_CONTENT"), DONE))).finish is Finish.REFUSED


async def test_turns_try_again_and_end_with_the_real_reason(site, provider):
    site.configure(provider.config())
    client = await site.serve()
    endings = []
    for script in (SLIP, SLIP, say("Hi")), (SLIP,), (raw(DONE),):
        provider.script(*script)
        endings.append(await client.run())
    assert [turn["reason"] for turn in endings] == ["answered", "provider_rejected", "empty_response"]
    assert "tool calls" in endings[1]["notice"] and len(provider.requests) == 3 + 4 + 4
