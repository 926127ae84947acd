"""A voice note is also answered by voice, if `[voice] speak` is on."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.features.channels.gateways import connected, latest_turn
from tests.features.channels.samples import OPUS
from tests.support.gateway import KEY
from tests.support.stores import sqlite_only
from turnkeeper.core.errors import ConfigError

pytestmark = sqlite_only
on_telegram = pytest.mark.parametrize("platform", ["telegram"], indirect=True)


class AudioService:
    def __init__(self):
        self.asked, self.status, self.body = [], 200, OPUS

    async def handle(self, request):
        if request.path == "/v1/audio/transcriptions":
            return web.json_response({"text": "What now?"})
        self.asked.append(await request.json())
        return web.Response(status=self.status, body=self.body) if self.status else await asyncio.Future()


@pytest.fixture
async def service(site):
    service = AudioService()
    async with RawTestServer(service.handle) as server:
        site.configure(f'[voice]\nbase_url = "{server.make_url("/v1")}"\nspeak = true\nspeech_voice = "nova"')
        yield service


async def answered_by_voice(site, platform, answer):
    client = await connected(site, platform, answer)
    await platform.say("", file=("note.ogg", b"A voice."), voice=True)
    return await client.delivered(await latest_turn(client))


async def test_a_voice_note_is_kept_and_gets_the_text_and_then_a_voice_message(site, platform, service):
    turn = await answered_by_voice(site, platform, "Rest.")
    text, voice = platform.messages.values()
    assert (text.text, voice.data, voice.kind) == ("Rest.", OPUS, "" if platform.name == "slack" else "voice")
    assert service.asked == [{"model": "tts-1", "voice": "nova", "input": "Rest.", "response_format": "opus"}]
    assert turn["input"] == "What now?" and [one.read_text() for one in site.workspace.glob("inbox/*")] == ["A voice."]


@on_telegram
async def test_markup_code_secrets_and_the_end_of_a_long_answer_are_not_spoken(site, platform, service):
    start = f"# Plan\n**Run** [this](https://example.org/a) `now`, see https://example.org/b?c\n```\nrm x\n```\n{KEY}"
    await answered_by_voice(site, platform, f"{start} {KEY[:9]}`{KEY[9:]}`\n\n" + "It goes on. " * 300)
    words = service.asked[0]["input"]
    assert words.startswith("Plan\nRun this now, see example.org\n(See the code in the text.)\n") and KEY not in words
    assert words.endswith("It goes on.\n(The rest is in the text.)") and len(words) < 2100
    assert platform.uploads[0].fields["duration"] == "2"


@on_telegram
async def test_speaking_without_a_service_is_a_mistake_in_the_settings(site, platform):
    site.configure("[voice]\nspeak = true")
    with pytest.raises(ConfigError, match="speak needs a speech service"):
        await site.serve()


@on_telegram
async def test_a_typed_message_or_somebody_elses_voice_note_gets_only_text(site, platform, service):
    client = await connected(site, platform, "Noted.")
    platform.files["f"] = b"A voice."
    await platform.say("Who is that?", reply_to_message={"voice": {"file_id": "f"}})
    await client.delivered(await latest_turn(client))
    assert platform.texts == ["Noted."] and not service.asked


@on_telegram
@pytest.mark.parametrize(("status", "body"), [(500, b""), (200, b"ID3, not Opus"), (None, b"")])
async def test_a_failing_speech_service_costs_only_the_voice_message(site, platform, service, caplog, status, body):
    site.configure("[voice]\nspeech_seconds = 0.1")
    service.status, service.body = status, body
    await answered_by_voice(site, platform, "Rest.")
    assert platform.texts == ["Rest."] and "has no spoken reply" in caplog.text
