"""Saving a file in a folder where commands also write. No link is followed, and nothing is overwritten."""

import contextlib
import hashlib
import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from typing import BinaryIO

from turnkeeper.system.files import open_folder

_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW


def has_content(path: str, size: int, sha256: str) -> bool:
    """Whether this real path is a regular file with exactly these bytes."""
    parent, _, name = path.rpartition("/")
    with contextlib.suppress(OSError), _opened(parent, create=False) as folder:
        return _holds(folder, name, size, sha256)
    return False


def names_to_try(name: str) -> Iterator[str]:
    """The name, and then the name with each number from 2."""
    stem, dot, extension = name.partition(".")
    return itertools.chain([name], (f"{stem}-{number}{dot}{extension}" for number in itertools.count(2)))


def save_anew(parent: str, name: str, source: BinaryIO, size: int, sha256: str) -> str:
    """Return the path of a file in `parent` with these bytes. A name that is taken gets a number. Raises OSError."""
    with _opened(parent, create=True) as folder:
        for tried in names_to_try(name):
            if _holds(folder, tried, size, sha256):
                return f"{parent}/{tried}"
            if not _exists(folder, tried):
                break
        draft = f".{tried}.{os.urandom(4).hex()}.part"
        with os.fdopen(os.open(draft, _CREATE, 0o600, dir_fd=folder), "wb") as file:
            try:
                shutil.copyfileobj(source, file, 1 << 20)
                file.flush()
                os.fsync(file.fileno())
                os.rename(draft, tried, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                with contextlib.suppress(OSError):
                    os.unlink(draft, dir_fd=folder)
                raise
    return f"{parent}/{tried}"


@contextlib.contextmanager
def _opened(path: str, *, create: bool) -> Iterator[int]:
    found = open_folder(path, create=create)
    try:
        yield found
    finally:
        os.close(found)


def _exists(folder: int, name: str) -> bool:
    try:
        os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return False
    return True


def _holds(folder: int, name: str, size: int, sha256: str) -> bool:
    with contextlib.suppress(OSError):
        status = os.lstat(name, dir_fd=folder)
        if stat.S_ISREG(status.st_mode) and status.st_size == size:
            with os.fdopen(os.open(name, _READ, dir_fd=folder), "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == sha256
    return False
