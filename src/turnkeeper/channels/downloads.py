"""Fetching a platform's file without trusting its size."""

from collections.abc import Mapping

import aiohttp

from turnkeeper.channels.protocol import ChannelError
from turnkeeper.host.http import read_at_most


async def download(url: str, headers: Mapping[str, str], most_bytes: int) -> bytes:
    """Raises ChannelError, without the URL, which may hold a token."""
    try:
        async with aiohttp.request("GET", url, headers=headers, raise_for_status=True) as response:
            return await read_at_most(response, most_bytes)
    except aiohttp.ClientResponseError as error:
        raise ChannelError(f"its download was answered with HTTP {error.status}") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise ChannelError(f"its download failed ({type(error).__name__})") from None
