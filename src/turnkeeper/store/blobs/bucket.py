"""Blobs in an S3-compatible bucket.

obstore's blocking calls run in threads. Cancelling one of its coroutines would leave an upload's parts in the bucket.
"""

import contextlib
import re
import threading
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from turnkeeper.core.errors import StoreError
from turnkeeper.store.blobs.bucket_address import address_of
from turnkeeper.store.blobs.spool import CHUNK
from turnkeeper.system.threads import in_thread

if TYPE_CHECKING:
    from obstore.store import S3Store

T = TypeVar("T")
_PART = 5 << 20  # the smallest that S3 takes
_RANGE = 4 << 20
_NO_ANSWER = {
    "certificate": "its certificate is not trusted",
    "timed ?out": "it did not answer in time",
    "dns error": "its host was not found",
    "tunnel": "the proxy refused it",
    "refused": "the connection was refused",
    "redirect": "it is in another region than AWS_REGION",
}


class _MissingError(StoreError):
    """The bucket itself says that it has no such object. Any other 404 is an outage."""


class Bucket:
    def __init__(self, url: str, environment: Mapping[str, str]) -> None:
        """Raises ConfigError."""
        self._address, self._environment = address_of(url, environment), environment
        self._client: S3Store | None = None
        self._connecting = threading.Lock()

    async def write(self, name: str, source: BinaryIO) -> None:
        abandoned = threading.Event()
        try:
            await self._call(lambda client: _upload(client, name, source, abandoned))
        finally:
            abandoned.set()

    async def read(self, name: str) -> AsyncGenerator[bytes, None]:
        """Each range is a request of its own, so a slow reader holds no connection and meets no timeout."""
        with contextlib.suppress(_MissingError):
            size, data = await self._call(lambda client: _size_or_all(client, name))
            for start in range(0, size, _RANGE):
                data = data or await self._range(name, start, min(start + _RANGE, size))
                for at in range(0, len(data), CHUNK):
                    yield bytes(data[at : at + CHUNK])
                data = None

    async def delete(self, name: str) -> None:
        with contextlib.suppress(_MissingError):
            await self._call(lambda client: client.delete(name))

    async def sizes(self) -> dict[str, int]:
        """Lists the objects directly under the prefix, with one request for each thousand."""
        listing = await self._call(lambda client: client.list_with_delimiter())
        return {one["path"]: one["size"] for one in listing["objects"]}

    async def _range(self, name: str, start: int, end: int) -> memoryview:
        return await self._call(lambda client: memoryview(client.get_range(name, start=start, end=end)))

    async def _call(self, request: Callable[["S3Store"], T]) -> T:
        return await in_thread(self._call_blocking, request)

    def _call_blocking(self, request: Callable[["S3Store"], T]) -> T:
        from obstore.exceptions import BaseError

        from turnkeeper.store.blobs.bucket_client import connect

        try:
            with self._connecting:
                self._client = self._client or connect(self._address, self._environment)
            return request(self._client)
        except (BaseError, OSError, ValueError) as error:
            cause = _cause(error)
        # This is raised outside the handler, so that no traceback shows obstore's error.
        kind = _MissingError if cause.endswith(" NoSuchKey") else StoreError
        advice = "Check the server, [store] blobs_url and the AWS variables."
        raise kind(f"Cannot use the bucket {self._address}: {cause}. {advice}")


def _upload(client: "S3Store", name: str, source: BinaryIO, abandoned: threading.Event) -> None:
    def chunks() -> Iterator[bytes]:
        while chunk := source.read(CHUNK):
            if abandoned.is_set():  # obstore aborts an upload whose source fails, and the server drops its parts.
                raise InterruptedError
            yield chunk

    start = source.tell()
    size = source.seek(0, 2) - start
    source.seek(start)
    if size > _PART:
        client.put(name, chunks(), use_multipart=True, chunk_size=_PART, max_concurrency=1)
    else:
        client.put(name, source.read(), use_multipart=False)
    if abandoned.is_set():  # The caller may have deleted the blob before this made it.
        client.delete(name)


def _size_or_all(client: "S3Store", name: str) -> tuple[int, memoryview | None]:
    """A small object, as most are, takes only this one request."""
    size = (result := client.get(name)).meta["size"]
    return size, memoryview(result.bytes()) if size <= _RANGE else None


def _cause(error: Exception) -> str:
    """A server's answer may quote the key and the session token, so only its code is passed on."""
    text = str(error)
    if found := re.search(r"<Code>(\w{1,60})</Code>", text) or re.search(r"status code: (\d{3})", text):
        return f"it answered {found[1]}"
    if "/latest/api/token" in text:
        return "there is no AWS_ACCESS_KEY_ID, and the machine has no role"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    details = re.sub(r"\w+://\S+", "", text)
    known = (cause for pattern, cause in _NO_ANSWER.items() if re.search(pattern, details, re.IGNORECASE))
    return next(known, "the request could not be sent, or got no answer in S3's protocol")
