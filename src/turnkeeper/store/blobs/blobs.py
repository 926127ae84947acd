"""Storing, reading and sweeping blobs, wherever their bytes are kept."""

import asyncio
import contextlib
import hashlib
import io
import logging
import math
import os
from collections.abc import AsyncGenerator, AsyncIterator
from typing import BinaryIO

from turnkeeper.config.home import BLOBS_FOLDER, Home
from turnkeeper.core.errors import BlobGoneError, DamageError, StoreError
from turnkeeper.store import keys
from turnkeeper.store.blobs import rows
from turnkeeper.store.blobs.places import Chunks, Folder, Place
from turnkeeper.store.blobs.rows import Blob, PlaceName
from turnkeeper.store.blobs.spool import Spool
from turnkeeper.store.protocol import Transactions
from turnkeeper.system.threads import in_thread

log = logging.getLogger(__name__)
_MOST_FAILURES = 3
_SMALL = 65_536  # bytes. Hashing so few costs less than switching to a thread


class LostBlobError(DamageError):
    def __init__(self) -> None:
        super().__init__("Its stored copy is missing or damaged. Run `turnkeeper doctor`.")


class Blobs:
    """Each method raises StoreError during an outage of the store, the disk or the bucket."""

    def __init__(self, home: Home, store: Transactions) -> None:
        settings = home.settings.store
        self.store = store
        self.most_bytes = int(settings.max_file_mb * 1e6)
        self.places: dict[PlaceName, Place] = {"disk": Folder(home.path / BLOBS_FOLDER), "database": Chunks(store)}
        self.place_for_new: PlaceName = "bucket" if settings.blobs_url else "database" if settings.url else "disk"
        self._home = home
        self._releasing: set[asyncio.Task[None]] = set()
        self._unreleased: list[str] = []  # holds that are over, and that an outage has kept in the store

    def place(self, name: PlaceName) -> Place:
        if name not in self.places:
            if not (url := self._home.settings.store.blobs_url):
                raise StoreError("A file is in a bucket, and [store] blobs_url is not set. Set it again.")
            from turnkeeper.store.blobs.bucket import Bucket

            self.places[name] = Bucket(url, self._home.environment)
        return self.places[name]

    def spool(self, most_bytes: float = math.inf) -> Spool:
        return Spool(self._home.path / BLOBS_FOLDER, min(most_bytes, self.most_bytes))

    @contextlib.asynccontextmanager
    async def hold(self, user: str) -> AsyncIterator["Hold"]:
        """What is stored under the hold stays until the block ends. By then a turn or a file must refer to it."""
        hold = Hold(self, user)
        try:
            yield hold
        finally:
            if hold.is_used:
                self._unreleased.append(hold.id)
                releasing = asyncio.create_task(self._release_quietly())
                self._releasing.add(releasing)
                releasing.add_done_callback(self._releasing.discard)
                if not ((task := asyncio.current_task()) and task.cancelling()):  # A stop waits for no bucket.
                    await asyncio.wait([releasing])

    async def chunks(self, name: str) -> AsyncGenerator[bytes, None]:
        """Yield a blob's bytes. Raises LostBlobError, at the latest in place of the last chunk."""
        if (blob := await self.store.read(rows.get, name)) is None:
            raise LostBlobError
        digest, last = hashlib.sha256(), b""
        async with contextlib.aclosing(self.place(blob.place).read(name)) as read:
            async for chunk in read:
                if last:
                    yield last
                await _add(digest, last := chunk)
        if digest.hexdigest() != rows.sha256_of(name):
            with contextlib.suppress(StoreError):
                await self.store.write(rows.distrust, name)
            raise LostBlobError
        yield last

    async def read(self, name: str) -> bytes:
        """For a blob that is known to be small."""
        return b"".join([chunk async for chunk in self.chunks(name)])

    @contextlib.asynccontextmanager
    async def opened(self, name: str) -> AsyncIterator[BinaryIO]:
        """A checked copy of the blob in a real file, which is gone afterwards."""
        with Spool(self._home.path / BLOBS_FOLDER, math.inf) as spool:
            async with contextlib.aclosing(self.chunks(name)) as chunks:
                async for chunk in chunks:
                    await spool.add(chunk)
            yield spool.rewound()

    async def sweep(self) -> bool:
        """Delete the blobs that nothing keeps. Returns False if some are left for a later sweep."""
        failures: dict[PlaceName, list[StoreError]] = {}
        try:
            await self._release(failures)
            after = "" if await self.store.read(rows.needs_a_sweep) else None
            while after is not None:
                condemned, after = await self.store.write(rows.condemn, after)
                await self._delete(condemned, failures)
        except StoreError as error:
            failures["database"] = [error]
        for first, *_ in failures.values():
            log.warning("Files that are no longer needed will be deleted later. %s", first)
        return not failures

    async def _release(self, failures: dict[PlaceName, list[StoreError]]) -> None:
        while self._unreleased:
            hold = self._unreleased.pop()
            try:
                condemned = await self.store.write(rows.release, hold)
            except StoreError:
                self._unreleased.append(hold)
                raise
            await self._delete(condemned, failures)

    async def _release_quietly(self) -> None:
        with contextlib.suppress(StoreError):  # The next hold or sweep tries again.
            await self._release({})

    async def _delete(self, condemned: list[Blob], failures: dict[PlaceName, list[StoreError]]) -> None:
        """One blob that cannot be deleted holds up no other. A bucket fails slowly, so it is soon given up on."""
        deleted = []
        for blob in condemned:
            try:
                if blob.place != "bucket" or len(failures.get("bucket", ())) < _MOST_FAILURES:
                    await self.place(blob.place).delete(blob.name)
                    deleted.append(blob.name)
            except StoreError as error:
                failures.setdefault(blob.place, []).append(error)
        if deleted:
            await self.store.write(rows.forget, deleted)


class Hold:
    """Keeps one user's blobs from being swept. It ends with its process, too."""

    def __init__(self, blobs: Blobs, user: str) -> None:
        self.id, self.is_used = os.urandom(12).hex(), False
        self._blobs, self._user = blobs, user

    async def put(self, content: Spool | bytes) -> Blob:
        """Return once the blob is durable."""
        blobs, self.is_used = self._blobs, True
        if isinstance(content, Spool):
            source, size, sha256 = content.rewound(), content.size, content.sha256
        else:
            await _add(hashed := hashlib.sha256(), content)
            source, size, sha256 = io.BytesIO(content), len(content), hashed.hexdigest()
        digest = keys.hashed(sha256, self._user)
        if equal := await blobs.store.write(rows.hold_equal, self.id, digest):
            with contextlib.suppress(LostBlobError):  # The good bytes that are at hand then make a new blob.
                async for _ in blobs.chunks(equal.name):
                    pass
                return equal
        blob = Blob(f"{sha256}-{os.urandom(6).hex()}", size, blobs.place_for_new)
        place = blobs.place(blob.place)
        await blobs.store.write(rows.begin, self.id, blob, digest)
        await place.write(blob.name, source)
        if not await blobs.store.write(rows.finish, blob.name):
            await place.delete(blob.name)
            raise BlobGoneError
        return blob

    async def add(self, name: str) -> bool:
        """Hold a blob that is stored already. Returns False if it is gone."""
        self.is_used = True
        return await self._blobs.store.write(rows.hold_stored, self.id, name)


async def _add(digest: "hashlib._Hash", data: bytes) -> None:
    if len(data) <= _SMALL:
        digest.update(data)
    else:
        await in_thread(digest.update, data)
