"""Saves the state of a Watch in files, so that another process can run the final scan if this one is killed."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from typing import BinaryIO, TypeVar

import msgspec

from turnkeeper.sandbox.paths import entries

T = TypeVar("T")


class Records:
    """A record file is locked while its process lives, and its mtime is the last scan's time. The methods block."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._own: dict[object, BinaryIO] = {}

    def keep(self, owner: object, state: object) -> None:
        """Save `state` in place of the owner's previous record. Raises OSError."""
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        with contextlib.ExitStack() as undo:
            undo.callback(_discard, file := open(f"{self._folder}/{os.urandom(8).hex()}", "xb"))  # noqa: SIM115
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(json.dumps(msgspec.to_builtins(state)).encode())  # msgspec rejects non-UTF-8 file names
            file.flush()
            undo.pop_all()
        self.drop(owner)
        self._own[owner] = file

    def drop(self, owner: object) -> None:
        if own := self._own.pop(owner, None):
            _discard(own)

    def abandon(self, owner: object) -> None:
        if own := self._own.pop(owner, None):
            own.close()

    def abandoned(self, kind: type[T]) -> Iterator[tuple[T, int]]:
        """Yield each unlocked record with the time of its last scan, and delete it once the caller moves on."""
        own = {file.name for file in list(self._own.values())}
        for path in (entry.path for entry in entries(self._folder) if entry.path not in own):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not os.fstat(file.fileno()).st_size:  # Its owner has only just made it, and is about to lock it.
                    continue
                with contextlib.suppress(ValueError):  # a partly written record; the previous one still exists
                    if os.path.exists(path):  # otherwise its owner has just deleted it
                        yield msgspec.convert(json.load(file), kind), os.fstat(file.fileno()).st_mtime_ns
                os.unlink(path)


def _discard(file: BinaryIO) -> None:
    with contextlib.suppress(OSError):
        os.unlink(file.name)
    with contextlib.suppress(OSError):
        file.close()
