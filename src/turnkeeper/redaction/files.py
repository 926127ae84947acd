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
from typing import IO

_CHUNK = 1 << 18  # A search holds the interpreter lock, so each covers little.
_DEEPEST = 4  # archives within archives
_MOST_MEMBERS = 100_000
_ZIP = b"PK\x03\x04"
_STREAMS: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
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
    """Searches one file. It blocks. Whatever cannot be unpacked, such as an encrypted member, is searched as it is."""

    def __init__(self, forms: Iterable[str], most_bytes: float) -> None:
        """`forms` are the secrets' spellings, and `most_bytes` bounds all that is unpacked."""
        spelled = set(forms)
        # A form that holds a shorter one needs no search of its own.
        least = [form for form in spelled if not any(other in form for other in spelled - {form})]
        self._narrow = {form.encode(errors="replace") for form in least}
        self._wide = {form.encode("utf-16-le", errors="replace")[:-1] for form in least}  # fits both byte orders
        self._overlap = max(map(len, self._narrow | self._wide), default=0)
        self._bytes_left, self._members_left = most_bytes, _MOST_MEMBERS

    def finds_a_secret(self, file: IO[bytes], depth: int = 0) -> bool:
        """`file` must be seekable. Raises UnsearchableError."""
        if not self._narrow or self._is_in(file):
            return bool(self._narrow)
        with contextlib.suppress(*_UNREADABLE):
            for member in _members(file):
                self._members_left -= 1
                if depth == _DEEPEST or self._members_left < 0:
                    raise UnsearchableError("it holds too many files, or archives within archives")
                with tempfile.SpooledTemporaryFile(4 * _CHUNK) as unpacked:
                    self._unpack(member, unpacked)
                    if self.finds_a_secret(unpacked, depth + 1):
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

    def _is_in(self, file: IO[bytes]) -> bool:
        file.seek(0)
        tail = b""
        while chunk := file.read(_CHUNK):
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
    if head.startswith(_ZIP):
        with zipfile.ZipFile(file) as archive:
            yield from (functools.partial(archive.open, one) for one in archive.infolist())
    elif head[257:262] == b"ustar":
        with tarfile.open(fileobj=file, mode="r:") as tar:
            yield from (functools.partial(tar.extractfile, one) for one in tar if one.isfile())
    else:
        yield from (functools.partial(unpack, file) for start, unpack in _STREAMS.items() if head.startswith(start))
