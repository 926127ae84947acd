"""The OpenAI-compatible routes, through the official SDK with its own retries."""

import asyncio
import json
import re
import threading

import openai
import pytest

from tests.support import provider as wire
from tests.support.blobs import data_url, png
from tests.support.cues import Held, echo, said
from tests.support.gateway import KEY, until
from turnkeeper.testing import ScriptedModel, call, fail

HI = [{"role": "user", "content": "Hi."}]
IMAGE = data_url(png())


def sdk(client, **options):
    return openai.AsyncOpenAI(base_url=f"{client.url}/v1", api_key=KEY, **options)


async def chat(api, stream, **fields):
    reply = await api.chat.completions.create(**{"model": "any", "messages": HI} | fields, stream=stream)
    if not stream:
        return reply.choices[0].message.content, reply.choices[0].finish_reason == "stop", reply.turn
    chunks = [chunk async for chunk in reply]
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    return text, chunks[-1].choices[0].finish_reason == "stop", chunks[-1].turn


async def respond(api, stream, **fields):
    reply = await api.responses.create(**{"model": "any", "input": "Hi."} | fields, stream=stream)
    if stream:
        events = [event async for event in reply]
        reply = events[-1].response
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == reply.output_text
    return reply.output_text, reply.status == "completed", reply.turn


@pytest.fixture(
    params=[(chat, False), (chat, True), (respond, False), (respond, True)], ids=lambda p: f"{p[0].__name__}-{p[1]}"
)
def ask(request):
    route, stream = request.param

    async def ask(client, **fields):
        async with sdk(client) as api:
            return await route(api, stream, **fields)

    return ask


async def test_completed_limited_and_failed_are_told_apart(site, ask):
    site.configure("[agent]\nmax_steps = 1")
    client = await site.serve(ScriptedModel("Hello.", call("terminal", command="true"), "So far.", fail("unavailable")))
    assert (await ask(client))[:2] == ("Hello.", True)
    text, is_complete, turn = await ask(client)
    assert (text, is_complete, turn["reason"]) == (f"So far.\n\n{turn['notice']}", False, "step_limit")
    with pytest.raises(openai.APIError) as raised:
        await ask(client)
    assert raised.value.code == "provider_unavailable" and len(await client.listed("/v1/turns")) == 3


@pytest.mark.parametrize(("fault", "status"), [("auth", 502), ("overflow", 400)])
async def test_a_failure_has_its_status_and_is_not_to_be_retried(site, fault, status):
    client = await site.serve(ScriptedModel(fail(fault)))
    async with client.http.post("/v1/chat/completions", json={"messages": HI}) as reply:
        assert (reply.status, reply.headers["x-should-retry"]) == (status, "false")
        assert reply.headers["X-Turn-Id"] == (await reply.json())["turn"]["id"]


async def test_the_messages_are_the_history_of_a_new_session(site):
    site.configure('[agents.terse]\ninstructions = "Be terse."')
    client = await site.serve(model := ScriptedModel("Seen."))
    content = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": IMAGE}}]
    roles = [("system", "Rhyme."), ("assistant", "Welcome."), ("user", "A"), ("user", "B"), ("assistant", None)]
    messages = [{"role": role, "content": text} for role, text in [*roles, ("assistant", "C"), ("user", content)]]
    async with sdk(client) as api:
        await chat(api, False, messages=messages, model="terse", temperature=0.3)
        assert [one.id async for one in api.models.list()] == ["turnkeeper", "terse"]
    (request,) = model.requests
    *history, last = said(request)[1:]
    assert history == ["Welcome.", "A\n\nB", "C"] and last.startswith("What is it?\n[The user attached an image")
    assert request.messages[-1].images == (IMAGE,)
    assert "Be terse.\n\nRhyme." in request.system


async def test_a_session_goes_on_by_header_or_by_previous_response(site):
    client = await site.serve(model := ScriptedModel(echo))
    stale = [{"role": "user", "content": "Ignored."}, {"role": "assistant", "content": "Ignored."}]
    async with sdk(client) as api:
        await chat(api, False, extra_headers={"X-Session-Id": "s"})
        *_, turn = await chat(api, True, messages=stale + HI, extra_headers={"X-Hermes-Session-Id": "s"})
        content = [{"role": "user", "content": [{"type": "input_image", "image_url": IMAGE}]}]
        await respond(api, False, input=content, previous_response_id=f"resp_{turn['id']}")
    assert said(model.requests[2])[:-1] == ["Hi.", "Echo Hi.", "Hi.", "Echo Hi."]
    assert model.requests[2].messages[-1].images == (IMAGE,)


async def test_a_conversation_takes_every_message_of_a_response_and_no_reasoning(site):
    client = await site.serve(model := ScriptedModel(echo))
    thought = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]}
    async with sdk(client) as api:
        for _ in range(2):
            await respond(
                api, False, input=[*HI, thought, {"role": "assistant", "content": "Yes?"}, *HI], conversation="s"
            )
    assert said(model.requests[1]) == ["Hi.", "Yes?", "Hi.", "Echo Hi.", "Hi.", "Yes?", "Hi."]


@pytest.mark.parametrize(
    "messages",
    [
        [],
        [{"role": "assistant", "content": "A"}],
        [{"role": "user", "content": [{"type": "file"}]}],
        [{"role": "x"}, *HI],
    ],
)
async def test_what_cannot_be_a_turn_is_refused(site, messages):
    client = await site.serve(ScriptedModel("Unused."))
    assert (await client.request("POST", "/v1/chat/completions", {"messages": messages}))[0] == 400
    assert await client.listed("/v1/turns") == []


async def test_text_streams_live_and_a_failure_after_it_is_an_error_event(site, provider):
    site.configure(provider.config() + "max_retries = 0")
    provider.script(wire.raw(wire.chunk(content="The dose is 1"), gate := threading.Event(), wire.HANG_UP))
    async with sdk(await site.serve()) as api:
        stream = await api.chat.completions.create(model="m", messages=HI, stream=True)
        await anext(stream)
        assert (await anext(stream)).choices[0].delta.content == "The dose is 1"
        gate.set()
        with pytest.raises(openai.APIError) as raised:
            await anext(stream)
    assert raised.value.code == "stream_cut"


@pytest.mark.parametrize(("second", "repeats"), [("The dose is 10 mg.", False), ("Take 10 mg.", True)])
async def test_a_retry_goes_on_where_it_can_and_is_marked_where_it_cannot(site, provider, second, repeats):
    site.configure(provider.config())
    broken = wire.raw(wire.chunk(content="The dose is 1"), gate := threading.Event(), wire.HANG_UP)
    provider.script(broken, wire.say(second))
    text = ""
    async with sdk(await site.serve()) as api:
        async for chunk in await api.chat.completions.create(model="m", messages=HI, stream=True):
            if text := text + (chunk.choices[0].delta.content or ""):
                gate.set()
    assert text.endswith(second) and (text != second) == ("begins again" in text) == repeats


async def test_what_a_gate_rejects_never_reaches_the_stream(site, provider):
    site.configure(provider.config())
    gates = [threading.Event(), threading.Event()]
    promise, draft = (
        wire.raw(wire.chunk(content=text), gate, wire.chunk("stop"))
        for text, gate in zip(("Let me check the logs first", "Premature."), gates, strict=True)
    )
    edit, check = wire.call("write_file", path="a.py", content="1"), wire.call("terminal", command="true")
    provider.script(promise, edit, draft, check, wire.say("Verified."))
    client = await site.serve()
    async with sdk(client) as api:
        stream = await api.chat.completions.create(model="m", messages=HI, stream=True)
        async for _, name, _ in client.events((await client.listed("/v1/turns"))[0]):
            if name == "text.delta" and gates:
                gates.pop(0).set()
        assert "".join([chunk.choices[0].delta.content or "" async for chunk in stream]) == "Verified."


async def test_a_caller_with_a_key_may_leave_and_come_back(site):
    client = await site.serve(model := ScriptedModel(held := Held("Kept.")))
    async with sdk(client, default_headers={"Idempotency-Key": "k"}) as api:
        await (await api.chat.completions.create(model="any", messages=HI, stream=True)).close()
        await held.reached()
        await until(lambda: client.gateway.api.streams == 0)
        again = asyncio.create_task(chat(api, False))
        await until(lambda: client.gateway.api.streams == 1)
        held.release()
        assert ((await again)[0], len(model.requests)) == ("Kept.", 1)


async def test_the_sdks_own_retry_after_a_timeout_starts_no_second_turn(site):
    client = await site.serve(model := ScriptedModel(held := Held()))
    async with sdk(client) as api:
        first = asyncio.create_task(chat(api, False))
        await held.reached()
        first.cancel()
        await client.ended((await client.listed("/v1/turns"))[0])
    retry = {"x-stainless-retry-count": "1"}
    status, reply = await client.request("POST", "/v1/chat/completions", {"messages": HI}, retry)
    assert (status, reply["error"]["code"], len(model.requests)) == (409, "client_disconnected", 1)


async def test_a_shutdown_is_no_disconnect_and_the_retry_finds_the_resumed_turn(site):
    client = await site.serve(ScriptedModel(held := Held()))
    async with sdk(client, max_retries=0) as api:
        asking = asyncio.create_task(chat(api, False))
        await held.reached()
        await client.close()
        with pytest.raises(openai.InternalServerError, match="can be resumed"):
            await asking
    client = await site.serve(ScriptedModel("Resumed."))
    (turn,) = await client.listed("/v1/turns")
    await client.ended(turn)
    reply = await client.post("/v1/chat/completions", {"messages": HI}, {"x-stainless-retry-count": "1"})
    assert (reply["turn"]["id"], reply["choices"][0]["message"]["content"]) == (turn["id"], "Resumed.")
    await client.post("/v1/chat/completions", {"messages": HI})
    await client.post("/v1/chat/completions", {"messages": HI}, {"x-stainless-retry-count": "1"})
    assert len(await client.listed("/v1/turns")) == 3  # a later message in the same words is no retry of that one


async def test_a_mistyped_profile_is_not_found_and_runs_nothing(site, ask):
    site.configure('[agents.read-only]\ntools = ["read_file"]')
    client = await site.serve(ScriptedModel("Hello."))
    with pytest.raises(openai.NotFoundError, match='Did you mean "read-only"') as raised:
        await ask(client, model="ReadOnly")
    assert (raised.value.code, raised.value.type, raised.value.param) == (
        "model_not_found",
        "invalid_request_error",
        "model",
    )
    assert await client.listed("/v1/turns") == []


PROFILES = (
    "read-only",
    "qa",
    "ops",
    "coder",
    "mini",
    "chat",
    "agent",
    "gpt-4o-safe",
    "gpt-4",
    "o2",
    "Поиск",
    "openai",
    "gemini",
)
NEAR_MISSES = {
    "read-only": (
        *("Read-Only", " read-only ", "read only", "read_only", "readonly", "read-onyl", "red-only", "raed-onyl"),
        *("read", "read-on", "read-only2", "readonlyagent", "turnkeeper/read-only", "turnkeeper-read-only"),
        *("agents.read-only", "profile:raed-only", "read-only:latest", "turnkeeper-readonyl", "gpt-read-only"),
    ),
    "qa": ("QA", "aq", "q", "qaa", "q-a", "qs", "turnkeeper/qa"),
    "ops": ("osp", "op", "opps", "ops-bot"),
    "coder": ("codr", "code", "coders"),
    "gpt-4o-safe": ("gpt-4o-saef", "gpt4o-safe", "openai/gpt-4o-safe", "gpt-4o-safe:latest", "gpt-4o-safe-agent"),
    "Поиск": ("поиск", "Поикс"),
}
ORDINARY = (
    *("turnkeeper", "hermes-agent", "", "x", "any", "default", "auto", "gpt-4o", "gpt-4o-mini", "gpt-4.1", "o1", "o3"),
    *("o4-mini", "gpt-3.5-turbo", "gpt-5-chat-latest", "openai/gpt-4o-mini", "claude-sonnet-4-5", "deepseek-chat"),
    *("qwen2.5-coder:7b", "llama3.2", "gemini-2.5-flash", "codex-mini-latest", "minimax-m2", "chatgpt-4o-latest"),
    "gemini-2.0-flash-exp",
    "z" * 100_000,
)


async def test_near_misses_are_told_from_the_names_that_clients_send_by_default(site):
    site.configure(*(f'[agents."{name}"]' for name in PROFILES))
    client = await site.serve(ScriptedModel("Hello."))

    async def meant(model):
        status, reply = await client.request("POST", "/v1/responses", {"model": model, "input": "Hi."})
        return status if status != 404 else re.search(r'Did you mean "(.+?)"', reply["error"]["message"])[1]

    expected = {model: profile for profile, models in NEAR_MISSES.items() for model in models}
    expected |= dict.fromkeys((*ORDINARY, *PROFILES), 200)
    assert dict(zip(expected, await asyncio.gather(*map(meant, expected)), strict=True)) == expected


FINDING = "The disk is at 91 percent, and the logs of March take up most of it. " * 3 + "They can go."
SAVED = "I looked at that file."


@pytest.mark.parametrize("route", [chat, respond])
@pytest.mark.parametrize("aside", ["begun live", "replayed", "gated"])
async def test_an_answer_beside_a_call_is_streamed_once(site, provider, route, aside):
    site.configure(provider.config())
    gates = [threading.Event(), threading.Event()]
    name, arguments = ("terminal", {"command": "./check"}) if aside == "gated" else ("read_file", {"path": "check"})
    (site.workspace / "check").write_text("#!/bin/sh")
    (site.workspace / "check").chmod(0o755)
    its_call = wire.chunk(
        tool_calls=[{"index": 0, "id": "c", "function": {"name": name, "arguments": json.dumps(arguments)}}]
    )
    pause = [gates[0]] if aside == "begun live" else []
    provider.script(
        *([wire.call("write_file", path="a.py", content="1")] if aside == "gated" else []),
        wire.raw(
            wire.chunk(content=FINDING[:30]),
            *pause,
            wire.chunk(content=FINDING[30:]) + its_call + wire.chunk("tool_calls") + wire.DONE,
        ),
        wire.raw(
            wire.chunk(content=SAVED[:15]), gates[1], wire.chunk(content=SAVED[15:]), wire.chunk("stop"), wire.DONE
        ),
    )
    text = ""
    async with sdk(client := await site.serve()) as api:
        async for delta in deltas(api, route):
            text += delta
            for gate, cue in zip(gates, (FINDING[:30], SAVED[:15]), strict=True):
                if cue in text:
                    gate.set()
    (turn,) = await client.listed("/v1/turns")
    assert turn["answer"]["text"] == f"{FINDING}\n\n{SAVED}"
    assert text == (f"{SAVED}\n\n{FINDING}" if aside == "gated" else turn["answer"]["text"])


async def deltas(api, route):
    if route is chat:
        async for chunk in await api.chat.completions.create(model="m", messages=HI, stream=True):
            yield chunk.choices[0].delta.content or ""
    else:
        async for event in await api.responses.create(model="m", input="Hi.", stream=True):
            yield event.delta if event.type == "response.output_text.delta" else ""


async def test_a_call_printed_as_text_never_reaches_the_stream(site, provider):
    site.configure(provider.config())
    printed = '<tool_call>{"name": "read_file", "arguments": {"path": "a"}}</tool_call>'
    provider.script(
        wire.raw(wire.chunk(content=printed), gate := threading.Event(), wire.chunk("stop"), wire.DONE),
        wire.say("Read."),
    )
    client = await site.serve()
    async with sdk(client) as api:
        stream = await api.chat.completions.create(model="m", messages=HI, stream=True)
        async for _, name, _ in client.events((await client.listed("/v1/turns"))[0]):
            if name == "text.delta":
                gate.set()
        assert "".join([chunk.choices[0].delta.content or "" async for chunk in stream]) == "Read."
