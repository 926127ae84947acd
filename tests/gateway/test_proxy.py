import asyncio
import contextlib
import threading

import pytest

from tests.support import provider as wire
from tests.support.command import Command
from tests.support.cues import Held, echo, said
from tests.support.gateway import KEY, Site, until
from turnkeeper.testing import ScriptedModel, call, fail


@pytest.fixture
async def front(site, tmp_path):
    """Starts a remote gateway on a model, and one in front of it."""
    (tmp_path / "remote").mkdir()
    with Command(tmp_path / "remote") as command:
        remote_site = Site(command, "[agent]\nmax_steps = 1")

        async def start(*lines, spawned=False):
            remote = await remote_site.serve(model := ScriptedModel(*lines))
            site.configure(f'[model]\nprovider = "proxy"\nbase_url = "{remote.url}/v1"\napi_key = "{KEY}"')
            return await (site.spawn() if spawned else site.serve()), remote, model

        yield start
        await site.close()
        await remote_site.close()


@pytest.mark.parametrize(
    ("lines", "spelled"),
    [
        (["Hello."], "response_complete"),
        ([call("terminal", command="true"), "So far."], "response_complete"),
        ([fail("quota")], "http_error"),
    ],
)
async def test_the_remote_ending_is_kept(front, hooks, lines, spelled):
    local, remote, _ = await front(*lines)
    turn = await local.run()
    (there,) = await remote.listed("/v1/turns")
    kept = ("status", "reason", "answer", "notice", "error")
    assert [turn[key] for key in kept] == [there[key] for key in kept]
    assert (await hooks.pair(turn))[1]["turn_exit_reason"] == f"gateway_proxy_{spelled}"


async def test_a_session_goes_on_there_until_it_is_reset(front):
    local, _, model = await front(echo)
    await local.run("One", session="née ✓")
    await local.run("Two", session="née ✓")
    await local.post("/v1/sessions/née ✓/reset")
    await local.run("Three", session="née ✓")
    assert [said(request) for request in model.requests[1:]] == [["One", "Echo One", "Two"], ["Three"]]


async def test_a_stop_reaches_the_remote(front, hooks):
    local, remote, _ = await front(held := Held())
    turn = await local.submit()
    await held.reached()
    await local.stop(turn)
    assert (await remote.ended((await remote.listed("/v1/turns"))[0]))["reason"] == "user_stop"
    assert (await hooks.pair(turn))[1]["turn_exit_reason"] == "interrupted_by_user"


async def test_after_a_crash_the_same_remote_turn_is_found(front, site):
    local, _, model = await front(held := Held("Once."), spawned=True)
    turn = await local.submit()
    await held.reached()
    await local.kill()
    held.release()
    assert ((await (await site.serve()).ended(turn))["answer"]["text"], len(model.requests)) == ("Once.", 1)


@pytest.mark.parametrize(
    ("response", "reason", "spelled"),
    [
        (wire.say(""), "empty_response", "empty_response"),
        (wire.cut("The dose is 1"), "stream_cut", "partial_response"),
        (
            wire.raw(wire.chunk(content="Half"), wire.sse({"error": {"message": "No."}})),
            "stream_cut",
            "partial_response",
        ),
        (wire.say("Half", "length"), "output_truncated", "partial_response"),
        (wire.error(401), "provider_auth", "http_error"),
        (wire.raw(b"data: {]\n\n"), "protocol_error", "protocol_error"),
        (wire.call("terminal"), "protocol_error", "protocol_error"),
    ],
)
async def test_another_agents_failure_is_classified_and_not_run_again(site, hooks, provider, response, reason, spelled):
    site.configure(provider.config("proxy"))
    provider.script(response)
    turn = await (await site.serve()).run()
    assert (turn["reason"], (await hooks.pair(turn))[1]["turn_exit_reason"]) == (reason, f"gateway_proxy_{spelled}")
    assert [("tools" in one.body, one.headers["Idempotency-Key"]) for one in provider.requests] == [(False, turn["id"])]


@pytest.mark.parametrize("spelled", ["connection_error", "not_configured"])
async def test_a_remote_that_is_not_there(site, hooks, spelled):
    server = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1")
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}" if spelled == "connection_error" else ""
    site.configure(f'[model]\nprovider = "proxy"\nbase_url = "{url}"\nretry_seconds = 0')
    async with server:
        turn = await (await site.serve()).run()
    assert (turn["status"], (await hooks.pair(turn))[1]["turn_exit_reason"]) == ("failed", f"gateway_proxy_{spelled}")


async def test_a_history_that_the_caller_brought_goes_along(front):
    local, _, model = await front(echo)
    messages = [{"role": role, "content": text} for role, text in (("user", "A"), ("assistant", "B"), ("user", "C"))]
    await local.post("/v1/chat/completions", {"messages": messages})
    assert said(model.requests[0]) == ["A", "B", "C"]


async def test_a_steer_does_not_change_a_message_that_was_handed_over(front, site):
    local, _, _ = await front(held := Held(echo))
    turn = await local.submit("One", session="s")
    await held.reached()
    steer = await local.submit("Two", session="s", busy="steer")
    await local.close()
    held.release()
    local = await site.serve()
    assert [(await local.ended(one))["answer"]["text"] for one in (turn, steer)] == ["Echo One", "Echo Two"]


async def test_a_shutdown_that_ends_the_turn_reaches_the_remote(front, site):
    site.configure("[recovery]\nresume = false")
    local, remote, _ = await front(held := Held())
    await local.submit()
    await held.reached()
    await local.close()
    assert (await remote.ended((await remote.listed("/v1/turns"))[0]))["reason"] == "user_stop"


async def test_a_remote_that_shuts_down_in_mid_stream_is_asked_again_for_the_same_turn(site, provider):
    leaving = wire.sse({"error": {"code": "shutting_down", "message": "It can be resumed."}})
    provider.script(wire.raw(wire.chunk(content="Half"), leaving, headers={"X-Turn-Id": "t"}), wire.say("Resumed."))
    site.configure(provider.config("proxy"))
    turn = await (await site.serve()).run()
    assert turn["answer"]["text"] == "Resumed."
    assert [one.headers["Idempotency-Key"] for one in provider.requests] == [turn["id"]] * 2


@pytest.mark.parametrize("response", [wire.cut("Paying"), wire.error(500), wire.raw(wire.HANG_UP)])
async def test_a_task_that_the_remote_may_have_done_is_not_run_again(site, provider, response):
    site.configure(provider.config("proxy"))
    provider.script(response)
    client = await site.serve()
    await client.post("/v1/tasks", {"title": "Pay"})
    (task,) = await until(lambda: client.listed("/v1/tasks?state=blocked"))
    assert len(task["runs"]) == 1 and "may have gone on" in task["runs"][0]["notice"]


async def test_a_refused_retry_says_nothing_of_the_try_before_it(site, provider):
    site.configure(provider.config("proxy"))
    leaving = wire.sse({"error": {"code": "shutting_down", "message": "It can be resumed."}})
    provider.script(wire.raw(leaving, headers={"X-Turn-Id": "t"}), wire.error(429))
    assert "may have gone on" in (await (await site.serve()).run())["notice"]


@pytest.mark.parametrize("is_listening", [True, False])
async def test_a_fallback_gets_only_a_turn_that_never_reached_the_remote(site, provider, is_listening):
    server = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1")
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    site.configure(f'[model]\nprovider = "proxy"\nbase_url = "{url}"\nretry_seconds = 0')
    site.configure(f'[[fallbacks]]\nprovider = "openai"\nname = "m"\nbase_url = "{provider.url}"')
    provider.script(wire.say("Done here."))
    async with server:
        if not is_listening:
            server.close()
        turn = await (await site.serve()).run()
    assert turn["reason"] == ("provider_unavailable" if is_listening else "answered")


async def test_a_long_session_does_not_outgrow_the_remotes_limit_on_a_request(front):
    local, _, _ = await front("Seen.")
    picture = [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 5_100_000}}]
    for _ in range(2):
        body = {"messages": [{"role": "user", "content": picture}]}
        assert (await local.post("/v1/chat/completions", body, {"X-Session-Id": "s"}))["turn"]["reason"] == "answered"


async def test_a_reader_who_reconnects_gets_the_answer_whole(site, provider):
    gate, ending = threading.Event(), {"reason": "answered", "answer": {"text": "Do not deploy.", "kind": "final"}}
    pieces = wire.chunk(content="Looking. "), gate, wire.chunk(content="Do not deploy."), wire.chunk("stop")
    provider.script(wire.raw(*pieces, wire.sse({"turn": ending}), wire.DONE, headers={"X-Turn-Id": "t"}))
    site.configure(provider.config("proxy"))
    client = await site.serve()
    turn = await client.submit()
    async with contextlib.aclosing(client.events(turn)) as events:
        await anext(events)
        last_id, *_ = await anext(events)
    gate.set()
    await client.ended(turn)
    rest = [(name, data.get("text")) async for _, name, data in client.events(turn, last_id)]
    assert rest == [("text.reset", None), ("text.delta", "Do not deploy."), ("turn.ended", None)]
