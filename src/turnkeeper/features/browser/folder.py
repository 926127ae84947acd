"""A session's folder: what outlasts a browser, such as the count of refs, and a scratch folder for each open one."""

import contextlib
import fcntl
import os
import shutil
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from turnkeeper.system.files import changing, replace_file

_KEPT_FOR = 90 * 86_400  # seconds since the session last used a browser


class LastNotes(Struct, frozen=True):
    """What became of the downloads when a browser closed, for the session's next call."""

    turn: str  # of the browser's last call
    notes: list[str]


class SessionFolder:
    """Every method blocks. A scratch folder is locked while it is in use, so a killed process's can be told apart."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._refs = self._path / "next-ref"
        self._last_notes = self._path / "last-notes.json"
        self.scratch = self._path / f"open-{os.urandom(4).hex()}"
        self._mark = self.scratch / "in-use"
        self._held = contextlib.ExitStack()

    @property
    def is_there(self) -> bool:
        """False once the folder has been erased, even if Chromium has made it again."""
        return self._mark.exists()

    def open(self) -> None:
        everyones = self._path.parent
        everyones.mkdir(mode=0o700, parents=True, exist_ok=True)
        with changing(everyones):
            _prune(everyones)
            self.scratch.mkdir(parents=True)
            self._held.callback(os.close, descriptor := os.open(self.scratch, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            self._mark.touch()

    def close(self) -> None:
        with self._held:
            shutil.rmtree(self.scratch, ignore_errors=True)

    def next_ref(self) -> int:
        try:
            return int(self._refs.read_text())
        except (FileNotFoundError, ValueError):
            return 1

    def set_next_ref(self, number: int) -> None:
        if number > self.next_ref():
            replace_file(self._refs, str(number), 0o600)

    def last_notes(self) -> LastNotes | None:
        try:
            return msgspec.json.decode(self._last_notes.read_bytes(), type=LastNotes)
        except (OSError, ValueError):
            return None

    def set_last_notes(self, notes: LastNotes) -> None:
        replace_file(self._last_notes, msgspec.json.encode(notes).decode(), 0o600)

    def forget_last_notes(self) -> None:
        with contextlib.suppress(OSError):
            self._last_notes.unlink()


def _prune(everyones: Path) -> None:
    for session in everyones.iterdir():
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            is_old = session.stat().st_mtime < time.time() - _KEPT_FOR
            for scratch in session.glob("open-*"):
                stack.callback(os.close, descriptor := os.open(scratch, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(scratch)
            if is_old:
                shutil.rmtree(session)
