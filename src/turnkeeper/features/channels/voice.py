"""Voice notes as text."""

import asyncio
import functools
import importlib.util
import io
import threading
from collections.abc import Mapping
from typing import Any

import aiohttp
import msgspec

from turnkeeper.config.urls import key_headers, with_path
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.text import clean, one_line
from turnkeeper.features.channels.adapters.protocol import ChannelError
from turnkeeper.features.channels.settings import VoiceSettings
from turnkeeper.system.http import failure, open_session, read_at_most
from turnkeeper.system.threads import in_thread

_OPENAI = "https://api.openai.com/v1"
_MOST_BYTES = 1_000_000  # of a reply


class Voice:
    def __init__(self, settings: VoiceSettings, environment: Mapping[str, str]) -> None:
        if settings.local and not importlib.util.find_spec("faster_whisper"):
            raise ConfigError("[voice] local needs faster-whisper. Install Turnkeeper with the extra `voice`.")
        self._settings, self._environment = settings, environment
        self._one_at_a_time = threading.Lock()

    async def transcribe(self, recording: bytes, name: str) -> str:
        """Raises ChannelError."""
        settings = self._settings
        if not (settings.local or settings.base_url or settings.api_key):
            raise ChannelError("transcription is not set up; add a [voice] table to config.toml")
        try:
            async with asyncio.timeout(settings.timeout_seconds):
                text = await (in_thread(self._local, recording) if settings.local else self._remote(recording, name))
        except TimeoutError:
            raise ChannelError(f"it took more than {settings.timeout_seconds:g} seconds") from None
        if not text.strip():
            raise ChannelError("no speech was heard in it")
        return clean(text).strip()

    async def _remote(self, recording: bytes, name: str) -> str:
        settings = self._settings
        language = {"language": settings.language} if settings.language else {}
        form = aiohttp.FormData({"model": settings.model} | language)
        form.add_field("file", recording, filename=name)
        url = with_path(settings.base_url or _OPENAI, "/audio/transcriptions")
        headers = key_headers(url, settings.api_key)
        try:
            async with (
                open_session(self._environment) as http,
                http.post(url, data=form, headers=headers, allow_redirects=False) as response,
            ):
                body = await read_at_most(response, _MOST_BYTES)
            if response.status != 200:
                raise ChannelError(f"the transcription service answered HTTP {response.status}")
            return msgspec.json.decode(body, type=_Transcript).text
        except (aiohttp.ClientError, ValueError) as error:
            raise ChannelError(f"the transcription service gave no transcript ({failure(error)})") from error

    def _local(self, recording: bytes) -> str:
        try:
            with self._one_at_a_time:
                model = _model(self._settings.local)
                segments, _ = model.transcribe(io.BytesIO(recording), language=self._settings.language)
                return "".join(segment.text for segment in segments)
        except Exception as error:
            raise ChannelError(one_line(f"faster-whisper failed: {error}")) from error


class _Transcript(msgspec.Struct):
    text: str


@functools.cache
def _model(name: str) -> Any:
    return importlib.import_module("faster_whisper").WhisperModel(name, compute_type="auto")
