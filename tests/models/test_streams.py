import asyncio
import itertools
import json
import socket
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.gateway import until
from tests.support.provider import (
    DONE,
    HANG_UP,
    block,
    chunk,
    cut,
    held,
    message_end,
    message_start,
    never,
    raw,
    say,
    sse,
)
from turnkeeper.config.settings import ModelSettings
from turnkeeper.core.replies import Finish, ModelErrorKind
from turnkeeper.models.chat_completions import ChatCompletions

HI = chunk(content="Hi")
FOR_EVER = threading.Event()


def slowly(pieces):
    for piece in pieces:
        time.sleep(0.01)
        yield piece


def read(*reads):
    """The streamed text and the reply. A socket cannot promise where its reads end, so this goes without one."""
    reader = ChatCompletions(ModelSettings(), "here").reader()
    streamed = "".join(reader.feed(one) for one in reads if one) + reader.end()
    assert reader.complete
    return streamed, reader.reply().message.text


async def test_text_arrives_before_the_reply_ends(provider, connect):
    gate = threading.Event()
    provider.script(raw(HI, gate, chunk("stop", content=" there"), DONE))
    client = connect()
    asking = asyncio.create_task(client.ask())
    await until(lambda: client.streamed)
    gate.set()
    assert ((await asking).message.text, client.streamed) == ("Hi there", ["Hi", " there"])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    texts=st.lists(st.text("ab \n\r\u2028\x85é中😀"), min_size=1, max_size=5),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    cuts=st.lists(st.integers(0, 400), max_size=40),
)
def test_no_framing_or_split_loses_text(texts, newline, cuts):
    lines = ["\ufeff: hello", "", "data:", "", "retry: 5", "event: ping", "data: ping", ""]
    for text in texts:
        lines += [
            'data:{"choices":',
            f'data: [{{"delta": {{"content": {json.dumps(text, ensure_ascii=False)}}}}}]}}',
            "",
        ]
    stream = newline.join([*lines, 'data: {"choices": [{"finish_reason": "stop"}]}']).encode()
    reads = [stream[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None])]
    assert read(*reads) == ("".join(texts),) * 2


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("<think>hm</think>\n\nYes.", "Yes."),
        ("\n<thinking>a</thinking> <think>b</think>Yes.", "Yes."),
        ("<think>never closed", ""),
        ("<think>only this</think>\n", ""),
        ("<thead><tr>", "<thead><tr>"),
        ("Write `<think>x</think>`.", "Write `<think>x</think>`."),
        (" goes on", " goes on"),
        ("<thi", "<thi"),
        ("a\ud83d\ude00b", "a😀b"),
        ("\ude00a\0\ud83d", "\ufffda\ufffd\ufffd"),
    ],
    ids=ascii,
)
def test_only_the_answer_is_kept_wherever_the_deltas_end(written, answer):
    for pieces in [list(written), *([written[:at], written[at:]] for at in range(len(written)))]:
        assert read(*(chunk(content=piece) for piece in pieces), chunk("stop")) == (answer, answer)


WHOLE = {
    "optional fields": [
        sse({"choices": []}),
        sse({"choices": [{}]}),
        sse({"error": None}),
        HI,
        chunk("stop") * 2,
        DONE,
    ],
    "an end marker and no finish": [HI, DONE],
    "a finish and no end marker": [HI, chunk("stop")],
    "a finish, then a broken connection": [HI + chunk("stop"), slowly([HANG_UP])],
    "a finish, then silence": [HI, chunk("STOP"), FOR_EVER],
    "a body that stays open": [HI, DONE, FOR_EVER],
    "parts": [chunk(content=[{"type": "thinking", "thinking": []}, {"type": "text", "text": "H"}, "i"]), DONE],
    "an empty refusal": [chunk("stop", content="Hi", refusal="")],
    "plain JSON": [b"\n ", json.dumps({"choices": [{"message": {"content": "Hi"}}]}, indent=1).encode()],
}


@pytest.mark.parametrize("case", WHOLE)
async def test_a_whole_reply_is_accepted(outcome, case):
    reply = await outcome(raw(*WHOLE[case]), idle_seconds=0.2)
    assert (reply.message.text, reply.finish) == ("Hi", Finish.DONE)


async def test_plain_json_carries_calls_in_both_formats(outcome):
    made = [{"function": {"name": "f", "arguments": json.dumps({"n": n})}} for n in (1, 2)]
    chat = {"choices": [{"message": {"tool_calls": made}, "finish_reason": "tool_calls"}]}
    message = {"content": [{"type": "tool_use", "name": "f", "input": {"n": n}} for n in (1, 2)]}
    for kind, body in ("openai", chat), ("anthropic", message):
        reply = await outcome(raw(json.dumps(body).encode()), kind)
        assert [json.loads(one.arguments) for one in reply.message.calls] == [{"n": 1}, {"n": 2}]


async def test_invalid_utf8_is_replaced(outcome):
    assert (await outcome(raw(HI.replace(b"Hi", b"H\xffi"), DONE))).message.text == "H\ufffdi"


@pytest.mark.parametrize(
    ("said", "finish"),
    [("stop", Finish.DONE), ("length", Finish.LENGTH), ("refusal", Finish.REFUSED), ("pause_turn", Finish.PAUSED)],
)
async def test_a_finish_is_reported(outcome, kind, said, finish):
    assert (await outcome(say("Some", said), kind)).finish is finish


async def test_a_refusal_field_outweighs_a_normal_finish(outcome):
    assert (await outcome(raw(chunk(refusal="No."), chunk("stop"), DONE))).finish is Finish.REFUSED


async def test_reasoning_without_text_is_an_empty_reply(provider, connect):
    provider.script(raw(chunk(reasoning_content="Hm."), chunk("stop"), DONE))
    client = connect()
    assert ((await client.ask()).message.text, client.streamed) == ("", [])


@pytest.mark.parametrize(
    ("response", "error"),
    [
        (say("Hi", "tired"), ModelErrorKind.PROTOCOL),
        (say("Hi", "error"), ModelErrorKind.UNAVAILABLE),
        (cut("Hi"), ModelErrorKind.CUT),
    ],
)
async def test_a_bad_ending_is_never_success(outcome, kind, response, error):
    assert (await outcome(response, kind)).kind is error


BROKEN = {
    "neither finish nor end marker": ([HI], ModelErrorKind.CUT),
    "half an event": ([HI, HI[:20]], ModelErrorKind.CUT),
    "a break after reasoning": ([chunk(reasoning="Hm"), HANG_UP], ModelErrorKind.CUT),
    "a break before output": ([chunk(role="assistant"), HANG_UP], ModelErrorKind.UNAVAILABLE),
    "nothing": ([], ModelErrorKind.UNAVAILABLE),
    "not JSON": ([HI, b"data: {oops\n\n", DONE], ModelErrorKind.PROTOCOL),
    "the wrong shape": ([sse({"choices": 3})], ModelErrorKind.PROTOCOL),
    "other JSON": ([b'{"models": []}'], ModelErrorKind.PROTOCOL),
    "endless nesting": ([b'data: {"error":' + b"[" * 100_000 + b"\n\n"], ModelErrorKind.PROTOCOL),
    "deep reasoning": ([chunk(extra_content=json.loads("[" * 99 + "]" * 99)), DONE], ModelErrorKind.PROTOCOL),
    "a line past the cap": ([b"data: ", [b"x" * 2**20] * 17, FOR_EVER], ModelErrorKind.PROTOCOL),
    "a reply past the cap": ([[b":" + b"x" * 2**20 + b"\n"] * 65, FOR_EVER], ModelErrorKind.PROTOCOL),
}


@pytest.mark.parametrize("case", BROKEN)
async def test_a_broken_reply_is_told_apart(outcome, case):
    pieces, error = BROKEN[case]
    assert (await outcome(raw(*pieces))).kind is error


async def test_a_web_page_points_at_the_base_url(outcome):
    error = await outcome(raw(b"<html>Sign in</html>", headers={"Content-Type": "text/html"}))
    assert error.kind is ModelErrorKind.PROTOCOL and "base_url" in error.message


@pytest.mark.parametrize("filler", [b": ping\n\n", b"x", chunk(content="")], ids=["pings", "trickle", "empty deltas"])
async def test_bytes_are_not_progress(outcome, filler):
    before = await outcome(raw(slowly(itertools.repeat(filler))), first_byte_seconds=0.1)
    after = await outcome(raw(HI, slowly(itertools.repeat(filler))), idle_seconds=0.1)
    assert before.kind is ModelErrorKind.UNAVAILABLE and "first_byte_seconds" in before.message
    assert after.kind is ModelErrorKind.CUT and "idle_seconds" in after.message


async def test_anthropic_pings_are_not_progress(outcome):
    text = block(0, {"type": "text", "text": "Hi"})
    pings = slowly(itertools.repeat(sse({"type": "ping"})))
    assert (await outcome(raw(message_start(), text, pings), "anthropic", idle_seconds=0.1)).kind is ModelErrorKind.CUT


async def test_unknown_anthropic_events_and_blocks_are_skipped(outcome):
    search = block(0, {"type": "server_tool_use", "name": "search"}, {"type": "input_json_delta", "partial_json": "{}"})
    pieces = sse({"type": "news"}), search, block(1, {"type": "text", "text": "Hi"}), message_end("end_turn")
    message = (await outcome(raw(*pieces), "anthropic")).message
    assert (message.text, message.calls) == ("Hi", ())


async def test_steady_output_outlasts_both_deadlines(outcome):
    steady = raw(slowly([chunk(reasoning="."), HI] * 40), DONE)
    assert (await outcome(steady, first_byte_seconds=0.6, idle_seconds=0.6)).message.text == "Hi" * 40


async def test_silence_times_out(outcome):
    assert (await outcome(never(), first_byte_seconds=0.05)).kind is ModelErrorKind.UNAVAILABLE


async def test_a_closed_port_is_unavailable(connect):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        error = await connect(base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}").ask()
    assert error.kind is ModelErrorKind.UNAVAILABLE and "127.0.0.1" in error.message


async def test_a_connection_is_used_again_and_its_loss_is_ordinary(provider, connect):
    def drop(request):
        raise ConnectionAbortedError

    provider.script(raw(b'{"choices": [{"message": {"content": "Hi"}}]}'), drop, say("Back."))
    client = connect()
    await client.ask()
    assert (await client.ask()).kind is ModelErrorKind.UNAVAILABLE
    assert [request.port for request in provider.requests] == [provider.requests[0].port] * 2
    assert (await client.ask()).message.text == "Back."


async def test_cancelling_drops_the_connection(provider, connect):
    dropped = threading.Event()

    class Endless:
        def __iter__(self):
            try:
                yield from slowly(itertools.repeat(HI))
            finally:
                dropped.set()

    provider.script(raw(Endless()))
    client = connect()
    asking = asyncio.create_task(client.ask())
    await until(lambda: client.streamed)
    asking.cancel()
    assert await asyncio.to_thread(dropped.wait, 20)
    assert asking.cancelled()


async def test_requests_never_wait_for_a_free_connection(provider, connect):
    gate = threading.Event()
    provider.script(held(gate, say("Hi")))
    client = connect()
    asking = asyncio.gather(*(client.ask() for _ in range(120)))
    await provider.asked(120)
    gate.set()
    assert {reply.message.text for reply in await asking} == {"Hi"}
