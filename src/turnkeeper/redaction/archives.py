"""Searching what an archive or an Office document unpacks to. This runs as a program, and imports none of ours.

Unpacking can take any amount of memory, in ways that the libraries do not bound, so it has a process with a limit.
"""

import bz2
import contextlib
import functools
import gzip
import io
import json
import lzma
import os
import resource
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO

FOUND, CLEAN = "found", "clean"  # Any other output is a clause that says why the search was given up.
_CHUNK = 1 << 18  # A search holds the interpreter lock, so each covers little.
_DEEPEST = 4  # archives within archives
_MOST_MEMBERS = 100_000
_MOST_MEMORY, _MOST_SECONDS = 400_000_000, 600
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


class Needles:
    """The secrets' spellings, as bytes."""

    def __init__(self, forms: Iterable[str]) -> None:
        spelled = set(forms)
        # A form that holds a shorter one needs no search of its own.
        self.forms = [form for form in spelled if not any(other in form for other in spelled - {form})]
        self._narrow = {form.encode(errors="replace") for form in self.forms}
        self._wide = {form.encode("utf-16-le", errors="replace")[:-1] for form in self.forms}  # fits both byte orders
        self._narrow |= {form for form in self._wide if b"\0" not in form}  # The others need a NUL in the file.
        self._overlap = max(map(len, self._narrow | self._wide), default=0)

    def are_in(self, file: IO[bytes]) -> bool:
        """Whether a secret shows without unpacking anything."""
        file.seek(0)
        tail = b""
        while self._narrow and (chunk := file.read(_CHUNK)):
            window = tail + chunk
            if any(form in window for form in (self._narrow | self._wide if b"\0" in window else self._narrow)):
                return True
            tail = window[-self._overlap :]
        return False


def is_an_archive(file: IO[bytes]) -> bool:
    file.seek(0)
    head = file.read(512)
    with contextlib.suppress(zipfile.BadZipFile):  # as the last part of a split zip is
        return head[257:262] == b"ustar" or head.startswith(tuple(_STREAMS)) or zipfile.is_zipfile(file)
    return False


class _TooMuchError(Exception):
    """The message is a clause."""


class _Search:
    """A member that cannot be unpacked or decrypted has been searched as it is."""

    def __init__(self, needles: Needles, most_bytes: float, folder: str | None) -> None:
        self._needles, self._folder = needles, folder
        self._bytes_left, self._members_left = most_bytes, _MOST_MEMBERS

    def finds_a_secret(self, file: IO[bytes], depth: int = 0) -> bool:
        with contextlib.suppress(*_UNREADABLE):
            for member in _members(file):
                self._members_left -= 1
                if depth == _DEEPEST or self._members_left < 0:
                    raise _TooMuchError("it holds too many files, or archives within archives")
                with tempfile.SpooledTemporaryFile(4 * _CHUNK, dir=self._folder) as unpacked:
                    self._unpack(member, unpacked)
                    if self._needles.are_in(unpacked) or self.finds_a_secret(unpacked, depth + 1):
                        return True
        return False

    def _unpack(self, member: Callable[[], IO[bytes] | io.BufferedIOBase | None], into: IO[bytes]) -> None:
        with contextlib.suppress(*_UNREADABLE), member() or io.BytesIO() as source:
            while chunk := source.read(_CHUNK):
                self._bytes_left -= len(chunk)
                if self._bytes_left < 0:
                    raise _TooMuchError("it unpacks to too much")
                try:
                    into.write(chunk)
                except OSError as error:
                    raise _TooMuchError(f"it cannot be unpacked here ({error.strerror})") from error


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


def _main() -> str:
    for limit, most in (
        (resource.RLIMIT_AS, _MOST_MEMORY),
        (resource.RLIMIT_CPU, _MOST_SECONDS),
        (resource.RLIMIT_CORE, 0),
    ):
        with contextlib.suppress(ValueError, OSError):  # A lower limit is in force already, or the system has none.
            resource.setrlimit(limit, (most, most))
    descriptor, forms, most_bytes, folder = json.load(sys.stdin)
    try:
        with os.fdopen(descriptor, "rb") as file:
            return FOUND if _Search(Needles(forms), most_bytes, folder).finds_a_secret(file) else CLEAN
    except _TooMuchError as error:
        return str(error)
    except MemoryError:
        return "unpacking it takes too much memory"


if __name__ == "__main__":
    print(_main(), end="")
