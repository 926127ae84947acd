"""A real Matrix client, a real Synapse, a real gateway, and a voice note that is really transcribed."""

import io
import json
import os
import re
import subprocess
import threading

import aiohttp
import nio
import pytest

from tests.features.channels.gateways import latest_turn
from tests.features.channels.samples import PNG
from tests.support.gateway import until
from tests.support.project import ROOT
from tests.support.provider import held, never, say
from tests.support.stores import sqlite_only
from tests.support.wire import free_port
from turnkeeper.testing import ScriptedModel, call

pytestmark = [pytest.mark.real_server, sqlite_only]
CACHE = ROOT / ".cache"  # filled by `make test-all`


@pytest.fixture
async def homeserver(tmp_path):
    port = free_port()
    generous = {"per_second": 1000, "burst_count": 1000}
    settings = {
        "server_name": "test",
        "listeners": [
            {
                "port": port,
                "bind_addresses": ["127.0.0.1"],
                "type": "http",
                "resources": [{"names": ["client", "media"]}],
            }
        ],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "signing_key": "ed25519 a " + "A" * 43,
        "macaroon_secret_key": "for this test only",
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "rc_message": generous,
        "max_upload_size": "4M",
    }
    (tmp_path / "synapse.yaml").write_text(json.dumps(settings))
    line = [CACHE / "synapse/bin/python", "-m", "synapse.app.homeserver", "-c", "synapse.yaml"]
    with (tmp_path / "synapse.log").open("w") as log, subprocess.Popen(line, cwd=tmp_path, stderr=log) as process:

        async def answers():
            assert process.poll() is None, (tmp_path / "synapse.log").read_text()
            try:
                async with aiohttp.request("GET", f"http://127.0.0.1:{port}/health") as response:
                    return response.ok
            except aiohttp.ClientError:
                return False

        try:
            await until(answers)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def spoken(words):
    wave = subprocess.check_output(["espeak-ng", "-s", "130", "--stdout", words])
    return subprocess.check_output(["opusenc", "--quiet", "--ignorelength", "-", "-"], input=wave)


async def test_a_stranger_pairs_in_a_direct_chat_and_can_then_invite_the_bot(site, provider, homeserver):
    person, bot = nio.AsyncClient(homeserver), nio.AsyncClient(homeserver)
    await person.register("stranger", "password")
    await bot.register("pairer", "password")
    await bot.close()
    site.configure(
        provider.config(), f'[channels.matrix]\nbase_url = "{homeserver}"\ntoken = "{bot.access_token}"\npairing = true'
    )
    provider.script(say("Welcome."))
    gateway = await site.serve()

    async def write(**options):
        room = (await person.room_create(invite=["@pairer:test"], **options)).room_id
        await person.room_send(room, "m.room.message", {"msgtype": "m.text", "body": "Hello."})

    await write(is_direct=True)
    (pairing,) = await until(lambda: gateway.listed("/v1/pairings"))
    await gateway.post(f"/v1/pairings/{pairing['code']}/approve", {})
    await write()
    (turn,) = await until(lambda: gateway.listed("/v1/turns"))
    await person.close()
    assert (await gateway.delivered(turn))["user"] == "matrix:@stranger:test"


async def test_a_voice_note_interrupts_and_is_answered_once_across_a_kill(site, provider, hooks, homeserver):
    person, bot = nio.AsyncClient(homeserver), nio.AsyncClient(homeserver)
    await person.register("person", "password")
    await bot.register("bot", "password")
    await bot.close()
    site.configure(
        provider.config(),
        f'[channels.matrix]\nbase_url = "{homeserver}"\ntoken = "{bot.access_token}"\nallowed_users = ["@person:test"]',
        f'[voice]\nlocal = "{CACHE / "whisper-tiny"}"\nlanguage = "en"',
    )
    provider.script(never(), never(), held(gate := threading.Event(), say("**Tuesday** it is.")))
    gateway = await site.spawn()
    room = (await person.room_create(invite=["@bot:test"], is_direct=True)).room_id
    await person.room_send(room, "m.room.message", {"msgtype": "m.text", "body": "Book Monday."})
    await provider.asked(1)

    note = spoken("Please make it tomorrow instead.")
    uploaded, _ = await person.upload(io.BytesIO(note), "audio/ogg", filesize=len(note))
    audio = {"msgtype": "m.audio", "body": "note.ogg", "url": uploaded.content_uri}
    await person.room_send(room, "m.room.message", audio)
    await provider.asked(2, 60)
    second, first = await gateway.listed("/v1/turns")
    await hooks.saved(second)
    await gateway.kill()
    gateway = await site.spawn()
    gate.set()

    await gateway.delivered(second)
    start, end = await hooks.pair(second)
    assert (await gateway.ended(first))["reason"] == "superseded" and len(await gateway.listed("/v1/turns")) == 2
    assert "instead" in start["message"].lower() and (end["trigger"], end["chat_id"]) == ("interrupt", room)
    events = (await person.room_messages(room, limit=50)).chunk
    await person.close()
    answers = [one.formatted_body for one in events if one.sender == "@bot:test" and isinstance(one, nio.RoomMessage)]
    assert answers == ["<p><strong>Tuesday</strong> it is.</p>"]


async def test_a_file_and_a_picture_go_both_ways_and_one_over_the_servers_limit_is_named(site, homeserver):
    person, bot = nio.AsyncClient(homeserver), nio.AsyncClient(homeserver)
    await person.register("person", "password")
    await bot.register("bot", "password")
    await bot.close()
    site.configure(
        f'[channels.matrix]\nbase_url = "{homeserver}"\ntoken = "{bot.access_token}"\nallowed_users = ["@person:test"]'
    )
    (site.workspace / "huge.bin").write_bytes(bytes(5_000_000))

    def send_back(request):
        paths = re.findall(r"saved as (inbox/[^\]]+)", request.messages[-1].text)
        assert len(request.messages[-1].images) == 1
        return [call("send_file", path=path, caption="**Yours.**") for path in ("huge.bin", *paths)]

    room = (await person.room_create(invite=["@bot:test"], is_direct=True)).room_id
    files = {"Übersicht.bin": ("m.file", os.urandom(3_000_000)), "dot.png": ("m.image", PNG)}
    for name, (kind, data) in files.items():
        uploaded, _ = await person.upload(io.BytesIO(data), filesize=len(data))
        await person.room_send(room, "m.room.message", {"msgtype": kind, "body": name, "url": uploaded.content_uri})
    gateway = await site.serve(ScriptedModel(send_back, "Here."))
    await gateway.delivered(await latest_turn(gateway), "dead")

    events = reversed((await person.room_messages(room, limit=50)).chunk)
    ours = [one.source["content"] for one in events if one.sender == "@bot:test" and isinstance(one, nio.RoomMessage)]
    (answer, note), sent = [one for one in ours if "url" not in one], [one for one in ours if "url" in one]
    back = {one["filename"][9:]: (one["msgtype"], (await person.download(one["url"])).body) for one in sent}
    await person.close()
    assert answer["body"] == "Here."
    assert "`huge.bin` (5 MB) was not sent. It is over the limit of 4.2 MB" in note["body"]
    assert back == files and sent[1]["formatted_body"] == "<p><strong>Yours.</strong></p>"
