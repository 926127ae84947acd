"""Fetching a platform's file without trusting its size."""

from collections.abc import Mapping

import aiohttp

from turnkeeper.features.channels.adapters.protocol import ChannelError
from turnkeeper.system.http import failure, read_at_most


async def download(http: aiohttp.ClientSession, url: str, headers: Mapping[str, str], most_bytes: int) -> bytes:
    """Raises ChannelError, without the URL, which may hold a token. The caller sets the deadline."""
    try:
        async with http.get(url, headers=headers, raise_for_status=True, timeout=aiohttp.ClientTimeout()) as response:
            return await read_at_most(response, most_bytes)
    except aiohttp.ClientResponseError as error:
        raise ChannelError(f"its download was answered with HTTP {error.status}") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise ChannelError(f"its download failed ({failure(error)})") from None
