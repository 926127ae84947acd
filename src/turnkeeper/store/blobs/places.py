"""Where a blob's bytes are kept: in a folder, or in PostgreSQL. `bucket.py` has the third place."""

import contextlib
import itertools
import os
import shutil
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import BinaryIO, Protocol

from turnkeeper.store.blobs.spool import CHUNK, as_store_errors
from turnkeeper.store.protocol import Db, Transactions
from turnkeeper.system.threads import in_thread


class Place(Protocol):
    """Each method raises StoreError during an outage. None holds more than a few megabytes in memory."""

    async def write(self, name: str, source: BinaryIO) -> None:
        """Return once the bytes are durable."""

    def read(self, name: str) -> AsyncGenerator[bytes, None]:
        """Yield nothing if the blob is not there. The caller checks the size and the hash."""

    async def delete(self, name: str) -> None:
        """Do nothing if the blob is not there."""


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    async def write(self, name: str, source: BinaryIO) -> None:
        with as_store_errors(self._path):
            await in_thread(self._write, name, source)

    def _write(self, name: str, source: BinaryIO) -> None:
        self._path.mkdir(mode=0o700, exist_ok=True)
        with os.fdopen(os.open(self._path / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            shutil.copyfileobj(source, file, CHUNK)
            file.flush()
            os.fsync(file.fileno())
        for folder in (self._path, self._path.parent):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    async def read(self, name: str) -> AsyncGenerator[bytes, None]:
        with (
            as_store_errors(self._path),
            contextlib.suppress(FileNotFoundError),
            (self._path / name).open("rb") as file,
        ):
            while chunk := await in_thread(file.read, CHUNK):
                yield chunk

    async def delete(self, name: str) -> None:
        with as_store_errors(self._path), contextlib.suppress(FileNotFoundError):
            await in_thread((self._path / name).unlink)


class Chunks:
    """Each chunk has a transaction of its own, so that a large file holds no connection for long."""

    def __init__(self, store: Transactions) -> None:
        self._store = store

    async def write(self, name: str, source: BinaryIO) -> None:
        for place in itertools.count():
            if not (data := await in_thread(source.read, CHUNK)):
                return
            await self._store.write(_add_chunk, name, place, data)

    async def read(self, name: str) -> AsyncGenerator[bytes, None]:
        for place in itertools.count():
            if (data := await self._store.read(_chunk, name, place)) is None:
                return
            yield data

    async def delete(self, name: str) -> None:
        """The chunks go with the blob's row."""


async def _add_chunk(db: Db, name: str, place: int, data: bytes) -> None:
    query = "INSERT INTO blob_chunks (blob, place, data) SELECT name, $place, $data FROM blobs WHERE name = $name"
    await db.run(query, name=name, place=place, data=data)


async def _chunk(db: Db, name: str, place: int) -> bytes | None:
    return await db.value("SELECT data FROM blob_chunks WHERE blob = $name AND place = $at", name=name, at=place)
