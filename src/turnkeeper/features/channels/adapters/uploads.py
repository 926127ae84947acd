"""A file on its way to a platform or a service, streamed from the disk."""

import os
from collections.abc import Callable
from typing import BinaryIO

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from msgspec import Struct

from turnkeeper.system.threads import in_thread

UPLOAD_TIMEOUT = aiohttp.ClientTimeout(connect=30)  # It has no total, since the caller watches the progress.
_CHUNK = 1 << 18


class Upload(Struct, frozen=True):
    content: BinaryIO  # a real file
    name: str
    media_type: str
    size: int
    spoken_seconds: float | None = None  # set for a voice message, which is Opus in Ogg
    on_progress: Callable[[], None] = lambda: None

    def body(self) -> aiohttp.Payload:
        return _Body(self)


class _Body(aiohttp.Payload):
    """Unlike aiohttp's own payload for a file, this leaves the file open for another try, and reports progress."""

    _autoclose = True  # It holds nothing that has to be closed.

    def __init__(self, upload: Upload) -> None:
        super().__init__(upload, content_type=upload.media_type)
        self._upload, self._size = upload, upload.size

    async def write(self, writer: AbstractStreamWriter) -> None:
        upload, at = self._upload, 0
        while chunk := await in_thread(os.pread, upload.content.fileno(), _CHUNK, at):
            await writer.write(chunk)
            upload.on_progress()
            at += len(chunk)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("An upload is never read into memory.")
