"""Fetching a platform's file without trusting its size."""

from collections.abc import Mapping

import aiohttp

from turnkeeper.features.channels.adapters.protocol import ChannelError
from turnkeeper.store.blobs.spool import CHUNK, Spool
from turnkeeper.system.http import failure

_TIMEOUT = aiohttp.ClientTimeout(connect=30, sock_read=90)  # for a stall. The caller sets the deadline


async def download(http: aiohttp.ClientSession, url: str, headers: Mapping[str, str], into: Spool) -> None:
    """Raises what the spool raises, or ChannelError without the URL, which may hold a token."""
    try:
        async with http.get(url, headers=headers, raise_for_status=True, timeout=_TIMEOUT) as response:
            into.check_room_for(response.content_length or 0)
            async for chunk in response.content.iter_chunked(CHUNK):
                await into.add(chunk)
    except aiohttp.ClientResponseError as error:
        raise ChannelError(f"its download was answered with HTTP {error.status}") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise ChannelError(f"its download failed ({failure(error)})") from None
