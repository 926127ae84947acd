"""Voice notes as text."""

import asyncio
import functools
import importlib.util
import threading
from collections.abc import Mapping
from typing import Any, BinaryIO

import aiohttp
import msgspec

from turnkeeper.config.urls import key_headers, with_path
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.text import clean, one_line
from turnkeeper.features.channels.adapters.protocol import ChannelError
from turnkeeper.features.channels.adapters.uploads import Upload
from turnkeeper.features.channels.settings import VoiceSettings
from turnkeeper.media import kinds
from turnkeeper.store.blobs.spool import Spool
from turnkeeper.system.http import failure, open_session, read_at_most
from turnkeeper.system.threads import in_thread

_OPENAI = "https://api.openai.com/v1"
_MOST_BYTES = 1_000_000  # of a reply


class Voice:
    def __init__(self, settings: VoiceSettings, environment: Mapping[str, str]) -> None:
        if settings.local and not importlib.util.find_spec("faster_whisper"):
            raise ConfigError("[voice] local needs faster-whisper. Install Turnkeeper with the extra `voice`.")
        self._settings, self._environment = settings, environment
        self.is_set_up = bool(settings.local or settings.base_url or settings.api_key)
        self._one_at_a_time = threading.Lock()

    async def transcribe(self, recording: Spool, name: str) -> str:
        """Raises ChannelError."""
        settings = self._settings
        if not self.is_set_up:
            raise ChannelError("transcription is not set up; add a [voice] table to config.toml")
        try:
            async with asyncio.timeout(settings.timeout_seconds):
                upload = Upload(recording.rewound(), name, kinds.media_type(recording.head, name), recording.size)
                text = await (in_thread(self._local, upload.content) if settings.local else self._remote(upload))
        except TimeoutError:
            raise ChannelError(f"it took more than {settings.timeout_seconds:g} seconds") from None
        if not text.strip():
            raise ChannelError("no speech was heard in it")
        return clean(text).strip()

    async def _remote(self, recording: Upload) -> str:
        settings = self._settings
        language = {"language": settings.language} if settings.language else {}
        form = aiohttp.FormData({"model": settings.model} | language)
        form.add_field("file", recording.body(), filename=recording.name)
        try:
            status, body = await post(settings, self._environment, "/audio/transcriptions", form, _MOST_BYTES)
            if status != 200:
                raise ChannelError(f"the transcription service answered HTTP {status}")
            return msgspec.json.decode(body, type=_Transcript).text
        except (aiohttp.ClientError, ValueError) as error:
            raise ChannelError(f"the transcription service gave no transcript ({failure(error)})") from error

    def _local(self, recording: BinaryIO) -> str:
        try:
            with self._one_at_a_time:
                model = _model(self._settings.local)
                segments, _ = model.transcribe(recording, language=self._settings.language)
                return "".join(segment.text for segment in segments)
        except Exception as error:
            raise ChannelError(one_line(f"faster-whisper failed: {error}")) from error


async def post(
    settings: VoiceSettings, environment: Mapping[str, str], path: str, data: object, most_bytes: int
) -> tuple[int, bytes]:
    """Return the status and the body of the audio API's answer. Raises what aiohttp raises."""
    url = with_path(settings.base_url or _OPENAI, path)
    async with (
        open_session(environment) as http,
        http.post(url, data=data, headers=key_headers(url, settings.api_key), allow_redirects=False) as response,
    ):
        return response.status, await read_at_most(response, most_bytes)


class _Transcript(msgspec.Struct):
    text: str


@functools.cache
def _model(name: str) -> Any:
    return importlib.import_module("faster_whisper").WhisperModel(name, compute_type="auto")
