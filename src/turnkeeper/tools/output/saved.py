"""Saves a long output in the session's tmp folder, which is private, is in no backup and goes with the session."""

import asyncio
import contextlib
import errno
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from turnkeeper.core.text import clean, size
from turnkeeper.redaction.scanner import Scanner, hide, merged
from turnkeeper.redaction.spellings import spelled
from turnkeeper.sandbox.paths import entries
from turnkeeper.system.files import open_folder
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.output.ends import gap

FOLDER = "turnkeeper-output"
START_BYTES = 16_000_000
_END = 1_000_000  # characters that are kept of what comes after START_BYTES
_BATCH = 256_000  # bytes that wait in memory before a thread writes them
_SESSION_BYTES, _SESSION_FILES = 100_000_000, 100
_KEPT_FOR = 7 * 86_400  # seconds
_WRITE = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Saved(NamedTuple):
    path: str  # the real path
    lines: int
    left_out: int  # characters in the middle that did not fit


class _Piece(NamedTuple):
    text: str
    is_final: bool  # otherwise it is the present end of the output, which the next piece replaces


class SavedOutput:
    """One command's output, with configured secrets masked. Short output makes no file until `save` is called.

    Without `makes_tmp`, a missing tmp folder stays missing: its session has been deleted.
    """

    def __init__(self, tmp: str, scanner: Scanner, *, makes_tmp: bool) -> None:
        self._tmp, self._name, self._scanner, self._makes_tmp = tmp, f"{os.urandom(4).hex()}.txt", scanner, makes_tmp
        self._waiting: deque[_Piece] = deque()
        self._accepted = self._started_at = 0  # bytes in all, and when a thread was last started
        self._writing: asyncio.Future[None] | None = None
        self._end: deque[str] = deque()
        self._end_length = self._left_out = 0
        # Only the thread that holds the lock uses the rest.
        self._lock = threading.Lock()
        self._inode: int | None = None
        self._unmasked = ""  # the end of the final text, where a secret may have begun
        self._final_bytes = self._final_lines = self._lines = 0
        self._error: OSError | None = None

    def add(self, text: str) -> None:
        if self._accepted >= START_BYTES:
            self._add_to_the_end(text)
            return
        self._waiting.append(_Piece(text := clean(text), is_final=True))
        self._accepted += size(text)
        if self._accepted - self._started_at >= _BATCH and (self._writing is None or self._writing.done()):
            self._started_at, self._writing = self._accepted, in_thread(self._write_waiting)

    async def save(self, screen: str) -> Saved:
        """Write all that was added, and after it the text that is still on the screen. Raises OSError."""
        left_out = self._left_out
        self._waiting.append(_Piece("".join([gap(left_out) if left_out else "", *self._end, screen]), is_final=False))
        await in_thread(self._write_waiting)
        if self._error:
            raise self._error
        return Saved(f"{self._tmp}/{FOLDER}/{self._name}", self._lines, left_out)

    def _add_to_the_end(self, text: str) -> None:
        self._end.append(text)
        self._end_length += len(text)
        while self._end_length - len(self._end[0]) >= _END:
            dropped = len(self._end.popleft())
            self._end_length, self._left_out = self._end_length - dropped, self._left_out + dropped

    def _write_waiting(self) -> None:
        with self._lock:
            try:
                if self._waiting and not self._error:
                    with self._opened() as file:
                        while self._waiting:
                            self._write(file, self._waiting.popleft())
            except OSError as error:
                self._error = error
            if self._error:
                self._waiting.clear()

    def _write(self, file: BinaryIO, piece: _Piece) -> None:
        text, forms = self._unmasked + clean(piece.text), self._scanner.forms
        spans, end = merged(spelled(text, forms)), len(text)
        if piece.is_final:
            end = max(end - max(map(len, forms), default=0), 0)
            spans = [span for span in spans if span[0] < end]
            end = max(end, spans[-1][1]) if spans else end
        data = hide(text[:end], spans).encode()
        file.seek(self._final_bytes)
        file.write(data)
        file.truncate()
        lines = self._final_lines + data.count(b"\n")
        if piece.is_final:
            self._unmasked, self._final_bytes, self._final_lines = text[end:], self._final_bytes + len(data), lines
        else:
            self._lines = lines + (data[-1:] not in (b"", b"\n"))

    @contextlib.contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        """Commands can write in the folder, so follow no link, and write only to the file that we made."""
        is_new = self._inode is None
        with self._folder(is_new=is_new) as folder:
            descriptor = os.open(self._name, _WRITE | (os.O_CREAT | os.O_EXCL) * is_new, 0o600, dir_fd=folder)
        with os.fdopen(descriptor, "wb") as file:
            status = os.fstat(descriptor)
            if not is_new and (status.st_ino != self._inode or status.st_size < self._final_bytes):
                raise OSError(errno.ESTALE, "A command has changed the file")
            self._inode = status.st_ino
            yield file

    @contextlib.contextmanager
    def _folder(self, *, is_new: bool) -> Iterator[int]:
        if is_new:
            if self._makes_tmp:
                Path(self._tmp).mkdir(0o700, parents=True, exist_ok=True)
            Path(self._tmp, FOLDER).mkdir(0o700, exist_ok=True)
        with _output_folder(self._tmp) as folder:
            if is_new:
                _prune(folder)
            yield folder


def prune_all(tmp_folders: str) -> None:
    """Delete the old outputs of every session. This blocks."""
    for entry in entries(tmp_folders):
        with contextlib.suppress(OSError), _output_folder(entry.path) as folder:
            _prune(folder)


@contextlib.contextmanager
def _output_folder(tmp: str) -> Iterator[int]:
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, place := open_folder(f"{os.path.realpath(tmp)}/{FOLDER}"))
        stack.callback(os.close, folder := os.open(".", os.O_RDONLY, dir_fd=place))  # `place` cannot be listed
        yield folder


def _prune(folder: int) -> None:
    """Keep the newest files, and leave room for one more."""
    files = []
    for name in os.listdir(folder):
        with contextlib.suppress(OSError):
            files.append((os.lstat(name, dir_fd=folder), name))
    used, oldest = START_BYTES, time.time() - _KEPT_FOR
    for count, (status, name) in enumerate(sorted(files, key=lambda file: -file[0].st_mtime_ns), 1):
        used += status.st_size
        if used > _SESSION_BYTES or count >= _SESSION_FILES or status.st_mtime < oldest:
            with contextlib.suppress(OSError):
                os.unlink(name, dir_fd=folder)
