"""Finding configured secrets in a file, and in what an archive or an Office document holds."""

import bz2
import contextlib
import functools
import gzip
import io
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

_CHUNK = 1 << 18  # A search holds the interpreter lock, so each covers little.
_DEEPEST = 4  # archives within archives
_MOST_MEMBERS = 100_000
_STREAMS: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x5d\x00\x00": lzma.open,  # the format before xz
}
_UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


class UnsearchableError(Exception):
    """An archive unpacks to more than is searched. The message is a clause."""


class FileSearch:
    """Searches one file at a time, and blocks. A member that cannot be unpacked or decrypted is searched as it is."""

    def __init__(self, forms: Iterable[str], most_bytes: float, folder: Path | None = None) -> None:
        """`forms` are the secrets' spellings. `most_bytes` bounds all that is unpacked from a file, into `folder`."""
        spelled = set(forms)
        # A form that holds a shorter one needs no search of its own.
        least = [form for form in spelled if not any(other in form for other in spelled - {form})]
        self._narrow = {form.encode(errors="replace") for form in least}
        self._wide = {form.encode("utf-16-le", errors="replace")[:-1] for form in least}  # fits both byte orders
        self._narrow |= {form for form in self._wide if b"\0" not in form}  # The others need a NUL in the file.
        self._overlap = max(map(len, self._narrow | self._wide), default=0)
        self._most_bytes, self._folder = most_bytes, str(folder) if folder else None

    def finds_a_secret(self, file: IO[bytes]) -> bool:
        """`file` must be seekable. Raises UnsearchableError."""
        self._bytes_left, self._members_left = self._most_bytes, _MOST_MEMBERS
        return bool(self._narrow) and self._search(file, 0)

    def _search(self, file: IO[bytes], depth: int) -> bool:
        if self.is_in_the_bytes_of(file):
            return True
        with contextlib.suppress(*_UNREADABLE):
            for member in _members(file):
                self._members_left -= 1
                if depth == _DEEPEST or self._members_left < 0:
                    raise UnsearchableError("it holds too many files, or archives within archives")
                with tempfile.SpooledTemporaryFile(4 * _CHUNK, dir=self._folder) as unpacked:
                    self._unpack(member, unpacked)
                    if self._search(unpacked, depth + 1):
                        return True
        return False

    def _unpack(self, member: Callable[[], IO[bytes] | io.BufferedIOBase | None], into: IO[bytes]) -> None:
        with contextlib.suppress(*_UNREADABLE), member() or io.BytesIO() as source:
            while chunk := source.read(_CHUNK):
                self._bytes_left -= len(chunk)
                if self._bytes_left < 0:
                    raise UnsearchableError("it unpacks to too much")
                try:
                    into.write(chunk)
                except OSError as error:
                    raise UnsearchableError(f"it cannot be unpacked here ({error.strerror})") from error

    def is_in_the_bytes_of(self, file: IO[bytes]) -> bool:
        """Whether a secret shows without unpacking anything."""
        file.seek(0)
        tail = b""
        while self._narrow and (chunk := file.read(_CHUNK)):
            window = tail + chunk
            if any(form in window for form in (self._narrow | self._wide if b"\0" in window else self._narrow)):
                return True
            tail = window[-self._overlap :]
        return False


def _members(file: IO[bytes]) -> Iterator[Callable[[], IO[bytes] | io.BufferedIOBase | None]]:
    """Yield a function that opens each file in an archive."""
    file.seek(0)
    head = file.read(512)
    file.seek(0)
    if head[257:262] == b"ustar":
        with tarfile.open(fileobj=file, mode="r:") as tar:
            yield from (functools.partial(tar.extractfile, one) for one in tar if one.isfile())
    else:
        yield from (functools.partial(unpack, file) for start, unpack in _STREAMS.items() if head.startswith(start))
    if zipfile.is_zipfile(file):  # A zip is known by its end. It may follow other bytes, as in a zipped program.
        with zipfile.ZipFile(file) as archive:
            yield from (functools.partial(archive.open, one) for one in archive.infolist())
