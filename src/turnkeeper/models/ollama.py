"""Asking Ollama for the window of a loaded model. Importing this imports aiohttp."""

from collections.abc import Mapping

import aiohttp
import msgspec
from msgspec import Struct

from turnkeeper.config.settings import ModelSettings
from turnkeeper.config.urls import with_path
from turnkeeper.system.http import open_session, read_at_most

_SECONDS = 5
_MOST_BYTES = 2**20


class _Loaded(Struct):
    name: str = ""
    context_length: int = 0


class _Running(Struct):
    models: list[_Loaded]


async def loaded_window(settings: ModelSettings, headers: dict[str, str], environment: Mapping[str, str]) -> int | None:
    """Return the window, or None from an older Ollama or through a gateway that forwards only /v1."""
    url = with_path(settings.base_url.partition("?")[0].removesuffix("/v1"), "/api/ps")
    try:
        async with (
            open_session(environment, timeout=aiohttp.ClientTimeout(_SECONDS)) as session,
            session.get(url, headers=headers, allow_redirects=False) as response,
        ):
            running = msgspec.json.decode(await read_at_most(response, _MOST_BYTES), type=_Running)
    except (aiohttp.ClientError, OSError, ValueError):
        return None
    names = (settings.name.lower(), f"{settings.name.lower()}:latest")
    return next((one.context_length for one in running.models if one.name.lower() in names), 0) or None
