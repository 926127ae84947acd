"""A file on its way in or out. It has no name on the disk, so a crash leaves nothing behind."""

import contextlib
import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Self, cast

from turnkeeper.core.errors import StoreError, TooLargeError
from turnkeeper.core.files import shown_size
from turnkeeper.media.kinds import HEAD_BYTES
from turnkeeper.system.threads import in_thread

CHUNK = 1 << 20


def too_large(most_bytes: float) -> TooLargeError:
    return TooLargeError(f"it is over the limit of {shown_size(most_bytes)}")


class Spool:
    """Counts and hashes what is added. Raises TooLargeError past `most_bytes`, and StoreError if the disk fails."""

    def __init__(self, folder: Path, most_bytes: float) -> None:
        import tempfile

        self.size, self.head = 0, b""
        self._folder, self._most_bytes, self._hash = folder, most_bytes, hashlib.sha256()
        with as_store_errors(self._folder):
            folder.mkdir(mode=0o700, exist_ok=True)
            self._file = cast("BinaryIO", tempfile.TemporaryFile(dir=folder))  # noqa: SIM115 - `__exit__` closes it

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Freeing a large file takes a while, and closing waits for any thread that was abandoned while using it."""
        in_thread(self._close)

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def rewound(self) -> BinaryIO:
        self._file.seek(0)
        return self._file

    def check_room_for(self, size: int) -> None:
        if self.size + size > self._most_bytes:
            raise too_large(self._most_bytes)

    async def add(self, data: bytes | bytearray) -> None:
        await in_thread(self.add_blocking, data)

    async def add_all(self, source: BinaryIO | io.BufferedIOBase) -> None:
        """Raises OSError if the source cannot be read."""

        def copy() -> None:
            while chunk := source.read(CHUNK):
                self.add_blocking(chunk)

        await in_thread(copy)

    def add_blocking(self, data: bytes | bytearray) -> None:
        self.check_room_for(len(data))
        with as_store_errors(self._folder):
            self._file.write(data)
            self._file.flush()
        self._hash.update(data)
        self.size, self.head = self.size + len(data), self.head + bytes(data[: HEAD_BYTES - len(self.head)])

    def _close(self) -> None:
        with contextlib.suppress(OSError):  # A full disk has been reported already.
            self._file.close()


@contextlib.contextmanager
def as_store_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Check the disk's free space, and its permissions."
        raise StoreError(f"Cannot use {folder}: {error.strerror}. {advice}") from error
