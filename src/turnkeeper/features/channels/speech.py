"""An answer as speech, from an OpenAI-style service."""

import asyncio
from collections.abc import Mapping

import aiohttp
from msgspec import Struct

from turnkeeper.core.errors import ConfigError
from turnkeeper.features.channels import voice
from turnkeeper.features.channels.adapters.protocol import ChannelError
from turnkeeper.features.channels.settings import VoiceSettings
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.system.http import failure

_LONGEST = 2000  # characters: about two minutes. OpenAI takes 4,096
_LONGEST_READ = 50_000
_REST = "(The rest is in the text.)"
_MOST_BYTES = 5_000_000
_SAMPLES_A_SECOND = 48_000  # in the positions of any Opus stream


class Recording(Struct, frozen=True):
    data: bytes  # Opus in Ogg
    seconds: float


def check(settings: VoiceSettings) -> None:
    if settings.speak and not (settings.base_url or settings.api_key):
        raise ConfigError("config.toml: [voice] speak needs a speech service. Set api_key, or base_url.")


def words_of(answer: str, scanner: Scanner) -> str:
    """What is read aloud. Secrets are masked before the markup is removed, and after, as either may hide one."""
    from turnkeeper.features.channels.adapters.markup import as_speech

    words = scanner.mask(as_speech(scanner.mask(answer)[:_LONGEST_READ]))
    if len(words) <= _LONGEST:
        return words
    end = max(words.rfind(mark, _LONGEST // 2, _LONGEST) for mark in ("\n", ". ", "! ", "? ", "。"))
    return f"{words[: end + 1 if end > 0 else _LONGEST].rstrip()}\n{_REST}"


async def speak(settings: VoiceSettings, environment: Mapping[str, str], words: str) -> Recording:
    """Raises ChannelError."""
    asked = {"model": settings.speech_model, "voice": settings.speech_voice, "input": words, "response_format": "opus"}
    try:
        async with asyncio.timeout(settings.speech_seconds):
            status, data = await voice.post(
                settings, environment, "/audio/speech", aiohttp.JsonPayload(asked), _MOST_BYTES
            )
    except TimeoutError:
        raise ChannelError(f"The speech service took more than {settings.speech_seconds:g} seconds.") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise ChannelError(f"The speech service gave no answer: {failure(error)}.") from None
    if status != 200:
        raise ChannelError(f"The speech service answered HTTP {status}.")
    if len(data) > _MOST_BYTES:
        raise ChannelError("The speech service's recording is too large.")
    if not (data.startswith(b"OggS") and b"OpusHead" in data[:300]):
        raise ChannelError("The speech service's answer is not Opus in Ogg.")
    return Recording(data, _samples(data) / _SAMPLES_A_SECOND)


def _samples(ogg: bytes) -> int:
    """Each page's header has the position at its end, and then the lengths of its segments."""
    at = position = 0
    while ogg.startswith(b"OggS", at) and at + 27 <= len(ogg):
        position = max(position, int.from_bytes(ogg[at + 6 : at + 14], "little", signed=True))
        lengths = ogg[at + 27 : at + 27 + ogg[at + 26]]
        at += 27 + len(lengths) + sum(lengths)
    return position
