"""Blobs in an S3-compatible bucket."""

from collections.abc import AsyncGenerator, Mapping
from typing import BinaryIO

from obstore.store import S3Store

from turnkeeper.store.blobs.spool import CHUNK


class Bucket:
    def __init__(self, url: str, environment: Mapping[str, str]) -> None:
        self._store = S3Store.from_url(url)

    async def write(self, name: str, source: BinaryIO) -> None:
        await self._store.put_async(name, source, max_concurrency=1)

    async def read(self, name: str) -> AsyncGenerator[bytes, None]:
        async for chunk in (await self._store.get_async(name)).stream(CHUNK):
            yield bytes(chunk)

    async def delete(self, name: str) -> None:
        await self._store.delete_async(name)
