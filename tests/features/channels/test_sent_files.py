"""An answer's files, through each adapter's real library, against a fake of its platform."""

import asyncio
import re
import threading

import aiohttp
import pytest

from tests.features.channels.fakes.telegram import FakeTelegram
from tests.features.channels.gateways import connected, latest_turn
from tests.features.channels.samples import PNG
from tests.support import provider as wire
from tests.support.cues import Held
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper.config.users import Space
from turnkeeper.features.channels import pacing
from turnkeeper.testing import call

pytestmark = sqlite_only


def only(*names):
    return pytest.mark.parametrize("platform", names, indirect=True)


def sending(site, files, *, folder=None, **captions):
    """The calls that send these files. A caption is given under its file's stem."""
    for name, data in files.items():
        ((folder or site.workspace) / name).write_bytes(data)
    return [call("send_file", path=name, caption=captions.get(name.partition(".")[0], "")) for name in files]


async def the_dead_delivery(client):
    return (await until(lambda: client.listed("/v1/deliveries?status=dead")))[0]


async def test_a_file_comes_in_and_goes_back_to_its_thread_after_the_text(site, platform):
    def send_back(request):
        path = re.search(r"saved as (inbox/[^\]]+)", request.messages[-1].text)[1]
        return call("send_file", path=path)

    long, data = "word " * 700 + "end", bytes(range(256)) * 3000
    files = {"dot.png": PNG, 'é "@room".mp3': b"ID3", "notes.txt": b"Notes."}
    group = Space("#" + platform.sessions["group"]).workspace(site.home)
    group.mkdir(parents=True)
    others = sending(site, files, folder=group, dot="@everyone @room <!channel> [a](tg://user?id=1)", notes=long)
    client = await connected(site, platform, send_back, *others, "Here.")
    await platform.say("Return it.", "thread", mention=True, file=("a.bin", data))
    await client.delivered(await latest_turn(client))
    assert [one.data for one in platform.uploads] == [data, *files.values()] and platform.texts[0] == "Here."
    assert {one.place for one in platform.messages.values()} == {"thread"}
    assert platform.uploads[2].name.replace("_", "@") == 'é "@room".mp3' and "everyone" in platform.uploads[1].text
    assert not any(map(platform.pings, platform.uploads)) and " ".join(platform.texts[4:]).split() == long.split()
    assert [one.kind for one in platform.uploads] in (["file", "picture", "audio", "file"], [""] * 4)


async def test_a_refused_file_holds_up_no_other_and_a_retry_sends_only_that(site, platform):
    platform.largest_upload = 100
    calls = sending(site, {"big.bin": bytes(101), "small.txt": b"Small."}, big="The big one.")
    client = await connected(site, platform, *calls, "Here.")
    await platform.say("Send them.")
    dead = await the_dead_delivery(client)
    assert "big.bin" in dead["error"] and "small.txt" not in dead["error"]
    assert (
        re.search(r"(?s)big\.bin.* was not sent.*The big one\.", platform.texts[1]) and "http" not in platform.texts[1]
    )
    await client.post(f"/v1/deliveries/{dead['id']}/retry")
    assert (await the_dead_delivery(client))["attempts"] == 2 and len(platform.messages) == 3
    platform.largest_upload = 101
    await client.post(f"/v1/deliveries/{dead['id']}/retry")
    await client.delivered({"id": dead["turn"]})
    assert [one.name for one in platform.messages.values()] == [None, None, "small.txt", "big.bin"]


async def test_a_lost_receipt_makes_no_unmarked_repeat_of_a_file(site, platform):
    platform.fault, platform.fault_on = "lost receipt", "a.txt"
    client = await connected(site, platform, *sending(site, {"a.txt": b"A"}), "Here.")
    await platform.say("Send it.")
    await client.delivered(await latest_turn(client))
    repeats = ["(This may be a repeat.)"] if platform.name in ("telegram", "slack") else []
    assert platform.texts == ["Here.", "", *repeats] and platform.fault_on is None


@pytest.mark.real_server
async def test_a_file_arrives_once_after_an_outage_and_a_kill(site, platform, provider):
    site.configure(provider.config())
    (site.workspace / "a.txt").write_text("As it was.")
    provider.script(wire.call("send_file", path="a.txt"), wire.held(gate := threading.Event(), wire.say("Here.")))
    client = await site.spawn()
    turn = await client.submit(deliver=[platform.sessions["dm"]])
    await provider.asked(2)
    await platform.go_down()
    gate.set()
    await client.ended(turn)
    await client.kill()
    (site.workspace / "a.txt").unlink()
    await platform.come_back()
    await (await site.spawn()).delivered(turn)
    assert [one.data for one in platform.uploads] == [b"As it was."]


@only("telegram")
async def test_a_file_over_the_limit_or_empty_is_not_uploaded_and_gets_a_link(site, platform, monkeypatch):
    monkeypatch.setattr("turnkeeper.features.channels.adapters.telegram._LARGEST_FILE", 1000)
    site.configure('[server]\npublic_url = "https://agent.example.org"')
    client = await connected(site, platform, *sending(site, {"big.bin": bytes(2000), "empty.txt": b""}), "Here.")
    await platform.say("Send them.")
    await the_dead_delivery(client)
    assert "over the limit of 1 KB on Telegram" in platform.texts[1] and "It is empty" in platform.texts[2]
    path = re.search(r'href="https://agent\.example\.org(.*?)"', platform.history[1])[1].replace("&amp;", "&")
    async with aiohttp.request("GET", client.url + path) as response:
        assert await response.read() == bytes(2000)


@only("telegram")
async def test_a_photo_that_telegram_refuses_goes_as_a_document(site, platform):
    platform.fault, platform.fault_on = (400, {"description": "Bad Request: PHOTO_INVALID_DIMENSIONS"}), "tall.png"
    client = await connected(site, platform, *sending(site, {"tall.png": PNG}), "Here.")
    await platform.say("Send it.")
    await client.delivered(await latest_turn(client))
    assert [(one.kind, one.data) for one in platform.uploads] == [("file", PNG)]


@only("slack")
async def test_a_slack_app_without_the_scope_is_told_which_to_add(site, platform):
    platform.may_upload = False
    client = await connected(site, platform, *sending(site, {"a.txt": b"A"}), "Here.")
    await platform.say("Send it.")
    assert "lacks the scope files:write" in (await the_dead_delivery(client))["error"]
    assert "lacks the scope files:write" in platform.texts[1]


@only("telegram")
async def test_an_outage_of_the_blob_store_is_retried_and_a_damaged_file_is_named(site, platform):
    client = await connected(site, platform, *sending(site, {"a.txt": b"A", "b.txt": b"B"}), held := Held("Here."))
    await platform.say("Send them.")
    await held.reached()
    blobs = site.home / "blobs"
    next(blob for blob in blobs.iterdir() if blob.read_bytes() == b"A").write_bytes(b"?")
    aside = blobs.rename(site.home / "aside")
    blobs.write_text("A file is in the folder's place.")
    held.release()

    async def is_failing():
        return [one for one in await client.listed("/v1/deliveries?status=pending") if one["error"]]

    await until(is_failing)
    blobs.unlink()
    aside.rename(blobs)
    assert "a.txt: Its stored copy is missing or damaged." in (await the_dead_delivery(client))["error"]
    assert "a.txt (1 byte) was not sent" in platform.texts[1] and [one.name for one in platform.uploads] == ["b.txt"]


async def test_an_upload_that_stands_still_is_tried_again(site, monkeypatch):
    class Stalling(FakeTelegram):
        has_stalled = False

        async def handle(self, request):
            if request.path.endswith("sendDocument") and not self.has_stalled:
                self.has_stalled = True
                await request.read()
                monkeypatch.setattr(pacing, "_STALL_SECONDS", 100)
                await asyncio.Future()
            return await super().handle(request)

    monkeypatch.setattr(pacing, "_STALL_SECONDS", 0.1)
    async with Stalling() as platform:
        site.configure(platform.config())
        client = await connected(site, platform, *sending(site, {"a.txt": b"A"}), "Here.")
        await platform.say("Send it.")
        await client.delivered(await latest_turn(client))
        assert [one.text for one in platform.uploads] == ["(This may be a repeat.)"]
        await site.close()


@only("telegram")
async def test_the_preview_goes_when_the_answer_is_only_a_file(site, platform, provider):
    site.configure(provider.config(), platform.config().replace("preview_seconds = 0", "preview_seconds = 0.02"))
    (site.workspace / "a.txt").write_text("A")
    gate, sends = threading.Event(), {"name": "send_file", "arguments": '{"path": "a.txt"}'}
    calling = wire.chunk("tool_calls", tool_calls=[{"index": 0, "id": "c", "function": sends}])
    provider.script(wire.raw(wire.chunk(content="It is ready"), gate, calling), wire.say(""))
    client = await connected(site, platform)
    await platform.say("Send it.")
    await platform.shows("…")
    gate.set()
    assert (await client.delivered(await latest_turn(client)))["answer"]["text"] == ""
    await until(lambda: [one.name for one in platform.messages.values()] == ["a.txt"])


@only("telegram", "matrix")
async def test_audio_without_a_name_or_a_transcriber_is_saved_under_its_type(site, platform):
    await connected(site, platform, "Kept.")
    platform.files["f"] = b"ID3"
    telegram = {"audio": {"file_id": "f", "mime_type": "audio/mpeg"}}
    matrix = {"msgtype": "m.audio", "url": "mxc://test/f", "info": {"mimetype": "audio/mpeg"}}
    await platform.say("", **telegram if platform.name == "telegram" else matrix)
    await platform.shows("Kept.")
    assert [file.suffix for file in site.workspace.glob("inbox/*")] == [".mp3"]


@only("telegram")
@pytest.mark.parametrize("work", ["job", "task"])
async def test_the_chat_can_be_asked_about_a_file_that_unattended_work_has_sent_it(site, platform, work):
    (made := site.workspace / "a.csv").write_text("made by the work")

    def read_it(request):
        return call("read_file", path=re.search(r"saved as (\S+)\]", request.messages[-1].text)[1])

    lines = call("send_file", path=str(made)), "Attached.", read_it, lambda request: request.messages[-1].text
    client, target = await connected(site, platform, *lines), {"deliver": [platform.sessions["dm"]]}
    if work == "job":
        job = await client.post("/v1/jobs", {"prompt": "Report.", "schedule": "@yearly", **target})
        await client.post(f"/v1/jobs/{job['id']}/run")
    else:
        await client.post("/v1/tasks", {"title": "Report", **target})
    await until(lambda: platform.uploads)
    made.unlink()
    await platform.say("What is in it?")
    await platform.shows("made by the work")


@only("telegram")
async def test_the_chats_model_learns_of_each_tasks_file_and_of_one_that_was_refused(site, platform):
    platform.largest_upload, lines = 10, []
    for n in range(6):
        (made := site.workspace / f"r{n}.csv").write_text("x" * (100 if n == 5 else 1))
        lines += call("send_file", path=str(made)), "Attached."
    told = []
    client = await connected(site, platform, *lines, lambda request: told.append(request.messages[-1].text) or "Seen.")
    for n in range(6):
        await client.post("/v1/tasks", {"title": f"Report {n}", "deliver": [platform.sessions["dm"]]})
        await until(lambda n=n: len(platform.uploads) > n or client.listed("/v1/deliveries?status=dead"))
    await platform.say("What came?")
    await platform.shows("Seen.")
    assert len(list(site.workspace.glob("inbox/*"))) == 6 and told[0].count("Only a part of this reached") == 1
