import asyncio
import contextlib
import gzip
import re
import threading
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.release import make_store
from tests.support import provider as wire
from tests.support.blobs import data_url, download, images_in, png, upload
from tests.support.command import Command
from tests.support.cues import Held, echo, said
from tests.support.gateway import KEY, Site, until
from tests.support.stores import sqlite_only
from tests.support.wire import free_port
from turnkeeper.app.wiring import load_home, new_engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store.submission import Submission
from turnkeeper.testing import ScriptedModel, call, fail


@pytest.fixture
async def remote_site(site, tmp_path):
    (tmp_path / "remote").mkdir()
    with Command(tmp_path / "remote") as command:
        remote_site = Site(command, f"[agent]\nmax_steps = 1\n[server]\nport = {free_port()}")
        yield remote_site
        await site.close()
        await remote_site.close()


@pytest.fixture
def front(site, remote_site):
    """Starts a remote gateway on a model, and one in front of it."""

    async def start(*lines, spawned=False):
        remote = await remote_site.serve(model := ScriptedModel(*lines))
        site.configure(proxy_to(remote.url))
        return await (site.spawn() if spawned else site.serve()), remote, model

    return start


def cli(engine):
    return Service(engine, Principal("cli"))


def proxy_to(url):
    return f'[model]\nprovider = "proxy"\nbase_url = "{url}/v1"\napi_key = "{KEY}"'


async def first_ending(remote):
    return (await remote.ended((await remote.listed("/v1/turns"))[-1]))["reason"]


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


async def test_no_two_histories_share_a_remote_one(front, tmp_path):
    local, remote, model = await front("Seen.")
    long = "é" * 255
    for session in ("a", "a#1", long + "1", long + "2"):
        await local.run(session=session)
    await local.post("/v1/sessions/a/reset")
    await local.run(session="a")
    assert (await local.request("DELETE", "/v1/sessions/a%231"))[0] == 204
    await local.run(session="a#1")
    await remote.run(session="a")
    (tmp_path / "other").mkdir()
    with Command(tmp_path / "other") as command:
        other = Site(command, proxy_to(remote.url))
        await (await other.serve()).run(session="a")
        await other.close()
    await local.run(session=long + "1")
    assert [len(request.messages) for request in model.requests] == [1] * 8 + [3]


async def test_a_history_of_format_4_keeps_its_remote_name_until_it_is_reset(site, provider, store_table):
    stored = Path(make_store.__file__).with_name("format-4.db.gz")
    (site.home / "state.db").write_bytes(gzip.decompress(stored.read_bytes()))
    site.write("secret.key", make_store.KEY)
    site.configure(provider.config("proxy"))
    if store_table:
        assert (await site.cli("store", "copy")).returncode == 0
    client = await site.serve()
    before = await client.run(session="ended")
    await client.post("/v1/sessions/ended/reset")
    after = await client.run(session="ended")
    names = {one.headers["Idempotency-Key"]: one.headers["X-Session-Id"] for one in provider.requests}
    assert (names[before["id"]], names[after["id"]]) == ("ended", f"ended#{after['id']}")


@pytest.mark.parametrize("how", ["stop", "reset"])
async def test_a_command_stops_the_remote_turn_while_the_gateway_is_down(front, site, how):
    local, remote, _ = await front(held := Held())
    turn = await local.submit(session="s")
    await held.reached()
    await local.close()
    async with new_engine(load_home(site.home)) as engine:
        await (cli(engine).stop(turn["id"]) if how == "stop" else cli(engine).reset("s"))
    assert await first_ending(remote) == "user_stop"
    assert await (await site.serve()).listed("/v1/deliveries") == []


async def test_a_turn_that_expires_is_stopped_at_the_remote(front, site):
    local, remote, _ = await front(held := Held())
    turn = await local.submit()
    await held.reached()
    await local.close()
    site.configure("[recovery]\nexpire_seconds = 0.001")
    assert ((await (await site.serve()).ended(turn))["reason"], await first_ending(remote)) == ("expired", "user_stop")


async def test_a_superseded_turn_makes_way_at_the_remote(front):
    local, remote, _ = await front(held := Held(), "Second.")
    await local.submit(session="s")
    await held.reached()
    assert (await local.run(session="s", busy="interrupt"))["answer"]["text"] == "Second."
    assert await first_ending(remote) == "user_stop"


@pytest.mark.parametrize("sender", ["gateway", "command"])
async def test_a_stop_outlasts_its_process_its_session_and_a_remote_that_is_down(front, site, remote_site, sender):
    local, remote, _ = await front(held := Held())
    turn = await local.submit(session="s")
    await held.reached()
    await remote.close()
    await local.stop(turn)
    await local.ended(turn)
    assert (await local.request("DELETE", "/v1/sessions/s"))[0] == 204

    async def failed_try():
        return [one["error"] for one in await local.listed("/v1/deliveries") if one["error"]]

    assert turn["id"] in (await until(failed_try))[0]
    await local.close()
    remote = await remote_site.serve(ScriptedModel(Held()))
    if sender == "gateway":
        await site.serve()
        assert await first_ending(remote) == "user_stop"
    else:
        async with new_engine(load_home(site.home)) as engine:
            await cli(engine).submit(Submission(text="Next."))
            assert await first_ending(remote) == "user_stop"


@sqlite_only
@pytest.mark.parametrize(
    ("head", "refusals", "stops"),
    [
        ({"X-Turn-Id": "t/1"}, [(404, "no route")], ["/v1/turns/t%2F1/stop"] * 2),
        ({"X-Turn-Id": "t"}, [], ["/v1/turns/t/stop"]),
        (None, [], ["/v1/turns/stop"]),
        ({}, [], []),
    ],
    ids=["a reverse proxy's 404", "a turn that is gone", "no response yet", "another kind of agent"],
)
async def test_a_stop_is_sent_until_the_remote_has_nothing_to_stop(site, head, refusals, stops):
    asked, done, seen = asyncio.Event(), asyncio.Event(), []

    async def handle(request):
        if request.path.endswith("/stop"):
            seen.append((request.raw_path, request.headers["Idempotency-Key"]))
            status, code = dict(enumerate(refusals, 1)).get(len(seen), (404, "not_found"))
            return web.json_response({"error": {"code": code}}, status=status)
        response = web.StreamResponse(headers=head)
        if head is not None:
            await response.prepare(request)
            await response.write(wire.chunk(content="Working"))
        asked.set()
        await done.wait()
        return response

    async def is_all_sent():
        return not await client.listed("/v1/deliveries")

    async with RawTestServer(handle, host="127.0.0.1") as server:
        site.configure(proxy_to(f"http://127.0.0.1:{server.port}"))
        client = await site.serve()
        turn = await client.submit()
        await asked.wait()
        if head is not None:
            async with contextlib.aclosing(client.events(turn)) as events:
                await anext(name async for _, name, _ in events if name == "text.delta")
        await client.stop(turn)
        await client.ended(turn)
        await until(is_all_sent)
        done.set()
    assert seen == [(path, turn["id"]) for path in stops]


async def test_the_remote_tells_its_model_the_time_once_and_in_the_senders_zone(front, site):
    site.configure('[cron]\ntimezone = "Asia/Tokyo"')
    local, remote, model = await front("Seen.")
    await local.run("Hello.")
    message = model.requests[0].messages[-1]
    assert message.text == "Hello." and "Asia/Tokyo" in message.sent
    status, refusal = await remote.request("POST", "/v1/responses", {"input": "Hi."}, {"X-Time-Zone": "Asia/Tokio"})
    assert status == 400 and "Asia/Tokyo" in refusal["error"]["message"]


@pytest.mark.parametrize(("reason", "kind"), [("answered", "final"), ("user_stop", "partial")])
async def test_the_remotes_answer_and_its_notice_are_both_kept(site, provider, reason, kind):
    ending = {
        "reason": reason,
        "answer": {"text": "Found it.\n\nSaved.", "kind": kind, "files": []},
        "notice": "Mind this.",
    }
    streamed = wire.chunk(content="Found it.\n\nSaving now.\n\nSaved.\n\nMind this.")
    gate = threading.Event()
    pieces = streamed, gate, wire.chunk("stop"), wire.sse({"turn": ending}), wire.DONE
    provider.script(wire.raw(*pieces, headers={"X-Turn-Id": "t"}))
    site.configure(provider.config("proxy"))
    client = await site.serve()
    async with client.http.post("/v1/responses", json={"input": "Hi.", "stream": True}) as stream:
        await stream.content.readuntil(b"Mind this.")
        gate.set()
        assert b"output_text.delta" not in await stream.read()
    (turn,) = await client.listed("/v1/turns")
    assert {key: turn[key] for key in ending} == ending


async def test_a_request_to_compact_leaves_the_history_to_the_remote(front):
    client, _, _ = await front("One. " * 2000, "Two.", "Three.")
    await client.run("First. " * 2000, session="s")
    await client.run("Second.", session="s")
    service = client.gateway.service_of("owner")
    admitted = await service.submit(Submission(text="Third.", session="s", compact=True))
    assert (await service.wait(admitted.turn)).answer.text == "Three."


async def test_files_go_to_the_remote_and_come_back(front, site, remote_site):
    (remote_site.workspace / "out.csv").write_text("made there")
    client, _, model = await front(call("send_file", path="out.csv", caption="May"), "Here.")
    turn = await client.run(files=[await upload(client, b"a,b", "år.csv"), await upload(client, png(), "dot.png")])
    (saved,) = remote_site.workspace.glob("inbox/*-år.csv")
    assert saved.read_bytes() == b"a,b" and images_in(model.requests[0]) == [data_url(png())]
    told = re.findall(r"saved as (\S+)\]", model.requests[0].messages[-1].text)
    assert [(remote_site.workspace / path).read_bytes() for path in told] == [b"a,b", png()]
    (file,) = turn["answer"]["files"]
    assert await download(client, file["id"]) == b"made there" and turn["answer"]["captions"] == {file["id"]: "May"}


async def test_a_remote_that_refuses_a_file_still_answers_and_the_user_is_told(front, remote_site):
    remote_site.configure("[store]\nmax_file_mb = 0.000001")
    client, _, model = await front("Which file?")
    turn = await client.run(files=[await upload(client, b"a,b", "a.csv")])
    assert "a.csv, which has not reached you" in model.requests[0].messages[-1].text
    assert turn["reason"] == "answered" and "did not take the file a.csv (HTTP 413)" in turn["notice"]
