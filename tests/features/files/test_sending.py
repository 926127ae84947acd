"""`send_file` and MEDIA lines."""

import gzip
import io
import re
import struct
import tarfile
import threading
import zipfile
from pathlib import Path

import openai
import pytest

from tests.support import provider as wire
from tests.support.blobs import download, png, stored
from tests.support.cues import Held
from tests.support.gateway import KEY, until
from tests.support.stores import sqlite_only
from turnkeeper import Agent, Runtime
from turnkeeper.testing import ScriptedModel, call, fail


def send(path, **more):
    return call("send_file", path=path, **more)


def names(turn):
    return [file["filename"] for file in turn["answer"]["files"]]


async def test_files_are_sent_as_they_were_in_the_order_of_their_calls_and_once(site):
    (site.workspace / "large.bin").write_bytes(bytes(3_000_000))
    (site.workspace / "a.csv").write_text("first")
    calls = [send("large.bin"), send("a.csv", caption="May"), send("./a.csv")]
    client = await site.serve(ScriptedModel(calls, call("write_file", path="a.csv", content="second"), "Here."))
    turn = await client.run(session="s")
    _, sheet = turn["answer"]["files"]
    assert sheet == {"id": sheet["id"], "filename": "a.csv", "media_type": "text/csv", "bytes": 5}
    assert turn["answer"]["captions"] == {sheet["id"]: "May"} and await download(client, sheet["id"]) == b"first"
    await client.request("DELETE", "/v1/sessions/s")
    assert await download(client, sheet["id"]) == 404 and await stored(site) == []


@sqlite_only
@pytest.mark.parametrize("then", [fail("auth"), ""], ids=["a failure", "silence"])
async def test_a_file_goes_out_even_if_no_answer_follows(site, then):
    (site.workspace / "a.txt").write_text("x")
    turn = await (await site.serve(ScriptedModel(send("a.txt"), then))).run()
    assert (names(turn), turn["reason"]) == (["a.txt"], "provider_auth" if then else "answered")


async def test_a_delegated_tasks_file_goes_out_with_the_parents_answer(site):
    (site.workspace / "a.txt").write_text("x")
    client = await site.serve(ScriptedModel(call("delegate_task", goal="Send it."), send("a.txt"), "Sent.", "Here."))
    turn = await client.run()
    (child,) = await client.listed(f"/v1/turns?parent={turn['id']}")
    await client.request("DELETE", f"/v1/sessions/{child['session']}")
    assert await download(client, turn["answer"]["files"][0]["id"]) == b"x"


async def test_a_file_cannot_be_deleted_before_it_is_delivered(site, receiver):
    (site.workspace / "a.txt").write_text("x")
    client, receiver.status = await site.serve(ScriptedModel(send("a.txt"), "Here.")), 500
    turn = await client.run(deliver=["webhook:out"])
    path = f"/v1/files/{turn['answer']['files'][0]['id']}"
    assert (await client.request("DELETE", path))[0] == 409
    receiver.status = 200
    await client.delivered(turn)
    assert (await client.request("DELETE", path))[0] == 200 and await stored(site) == []


def zipped(data, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        archive.writestr("inner", data)
    return packed.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:xz") as archive:
        (member := tarfile.TarInfo("inner")).size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


@sqlite_only
async def test_what_holds_a_secret_or_is_out_of_reach_is_refused(site):
    site.configure("[store]\nmax_file_mb = 1")
    secret = f"key = {KEY}\n" * 9
    refused = {
        "plain": (b"x" * (2**18 - 12) + secret[:40].encode(), "secret"),
        "wide": (secret.encode("utf-16"), "secret"),
        "nested": (zipped(tarred(gzip.compress(secret.encode()))), "secret"),
        "bomb": (gzip.compress(bytes(11_000_000)), "cannot be checked"),
        "large": (bytes(1_000_001), "limit of 1 MB"),
    }
    for name, (data, _) in refused.items():
        (site.workspace / name).write_bytes(data)
    (site.workspace / "link").symlink_to(site.home / "state.db")
    wanted = {name: why for name, (_, why) in refused.items()} | {"link": "home", ".": "folder", "absent": "No such"}
    turn = await (await site.serve(model := ScriptedModel(list(map(send, wanted)), "Tried."))).run()
    for why, result in zip(wanted.values(), model.requests[1].messages[2:], strict=True):
        assert result.failed and why in result.text
    assert names(turn) == [] and await stored(site) == []


@sqlite_only
async def test_media_lines_send_files_and_a_refusal_reaches_the_user_and_the_model(site):
    (site.workspace / "my chart.png").write_bytes(png())
    reply = f"Here.\n\nMEDIA:{site.workspace}/my chart.png\nMEDIA:{site.home}/config.toml\n"
    client = await site.serve(model := ScriptedModel(reply))
    turn = await client.run(session="s")
    assert (turn["answer"]["text"], names(turn)) == ("Here.", ["my chart.png"])
    assert "config.toml was not sent" in turn["notice"]
    assert not [data async for _, name, data in client.events(turn) if name == "text.delta" and "MEDIA" in data["text"]]
    await client.run(session="s")
    assert re.search("(?s)MEDIA:.*chart.png.*config.toml was not sent", model.requests[1].messages[1].text)


@sqlite_only
async def test_a_media_line_gets_past_no_list_of_tools(site):
    (site.workspace / "a.txt").write_text("x")
    site.configure("[agents.talker]\ntools = []")
    turn = await (await site.serve(ScriptedModel("MEDIA:a.txt"))).run(agent="talker")
    assert turn["answer"] == {"text": "MEDIA:a.txt", "kind": "final", "files": []}


def test_a_media_line_does_not_send_what_would_need_approval(command, provider):
    (hidden := Path(command.environment["HOME"], ".ssh/id")).parent.mkdir(parents=True)
    hidden.write_text("private")
    provider.script(wire.say("MEDIA:~/.ssh/id"))
    turn = command.turn()
    assert names(turn) == [] and "needs approval" in turn["notice"]


@sqlite_only
async def test_a_stopped_turn_names_the_file_of_its_media_line(site, provider):
    site.configure(provider.config())
    provider.script(wire.raw(wire.chunk(content="Here.\nMEDIA:a.csv\nAnd now"), threading.Event()))
    turn = await (client := await site.serve()).submit()
    async for _, name, _ in client.events(turn):
        if name == "text.delta":
            await client.stop(turn)
    turn = await client.turn(turn)
    assert turn["answer"]["text"] == "Here.\nAnd now" and "a.csv was not sent" in turn["notice"]


@sqlite_only
async def test_an_archive_that_takes_gigabytes_to_unpack_is_refused(site):
    (site.workspace / "bomb.lzma").write_bytes(b"\x5d" + (2**31).to_bytes(4, "little") + b"\xff" * 8 + bytes(99))
    await (await site.serve(model := ScriptedModel(send("bomb.lzma"), "Tried."))).run()
    assert "takes too much memory" in model.requests[1].messages[-1].text


async def test_a_tasks_files_follow_its_note(site, receiver):
    (site.workspace / "a.txt").write_text("x")
    client = await site.serve(ScriptedModel(send(str(site.workspace / "a.txt")), "Attached."))
    await client.post("/v1/tasks", {"title": "Report", "deliver": ["webhook:out"]})
    (turn,) = await until(lambda: receiver.turns)
    assert [event["type"] for event in receiver.events] == ["note", "turn.ended"]
    assert await download(client, turn["answer"]["files"][0]["id"]) == b"x" and turn["answer"]["files"][0]["url"]


@sqlite_only
async def test_the_model_is_told_when_an_interruption_keeps_its_file_from_the_user(site):
    (site.workspace / "a.txt").write_text("x")
    client = await site.serve(model := ScriptedModel(send("a.txt"), held := Held(), "Yes."))
    await client.submit(session="s")
    await held.reached()
    await client.run(session="s", busy="interrupt")
    assert "have not reached the user" in model.requests[2].messages[-2].text


@sqlite_only
async def test_an_openai_stream_ends_with_a_link_and_never_shows_the_media_line(site, provider):
    (site.workspace / "a[1].png").write_bytes(png())
    site.configure(provider.config())
    pieces = [wire.chunk(content=text) for text in ("[1] There it is.\n\nME", f"DIA:{site.workspace}/a[1].png")]
    provider.script(wire.raw(pieces[0], gate := threading.Event(), pieces[1], wire.chunk("stop"), wire.DONE))
    client, text = await site.serve(), ""
    async with openai.AsyncOpenAI(base_url=f"{client.url}/v1", api_key=KEY) as api:
        messages = [{"role": "user", "content": "Chart it."}]
        async for chunk in await api.chat.completions.create(model="any", messages=messages, stream=True):
            if text := text + (chunk.choices[0].delta.content or ""):
                gate.set()
    link = re.fullmatch(r"\[1\] There it is\.\s+!\[a\\\[1\\\]\.png\]\((\S+)\)", text)[1]
    async with client.with_key("").http.get(link.removeprefix(client.url)) as response:
        assert await response.read() == png()


async def test_the_library_reads_and_saves_a_sent_file(site, tmp_path):
    (site.workspace / "a.txt").write_text("x")
    async with Runtime(Agent(ScriptedModel(send("a.txt"), "Here.")), home=site.home) as runtime:
        (file,) = (await runtime.run("Send it.")).answer.files
        assert (
            await runtime.read_file(file) == (await runtime.save_file(file.id, tmp_path / "new")).read_bytes() == b"x"
        )


def test_run_prints_the_path_of_each_file_as_it_was_sent(command, provider):
    for name in ("kept.txt", "changed.txt"):
        (command.workspace / name).write_text("sent")
    sends = [("send_file", {"path": "kept.txt", "caption": "The first"}), ("send_file", {"path": "changed.txt"})]
    provider.script(wire.calls(*sends), wire.call("write_file", path="changed.txt", content="later"), wire.say("Here."))
    *words, kept, copy = command("run", "Send them.").stdout.splitlines()
    assert words == ["Here.", "The first"] and kept == str(command.workspace / "kept.txt")
    assert Path(copy).read_text() == "sent"


@sqlite_only
async def test_the_last_part_of_a_split_zip_is_sent(site):
    end = b"PK\x06\x07" + struct.pack("<LQL", 1, 0, 2) + b"PK\x05\x06" + bytes(18)
    (part := site.workspace / "part.zip").write_bytes(b"x" * 100 + end)
    turn = await (await site.serve(ScriptedModel(call("send_file", path=str(part)), "Sent."))).run()
    assert [file["filename"] for file in turn["answer"]["files"]] == ["part.zip"]
