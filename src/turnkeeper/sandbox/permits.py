"""Records when a person has approved changes to guarded files. Permits are files, so every process sees them."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator

from turnkeeper.sandbox.paths import entries, inside

_KEPT_FOR = 3600  # seconds, which is far longer than the time between two scans
_COARSEST_CLOCK = 2_000_000_000  # nanoseconds: the coarsest resolution of a file system's timestamps


class Permits:
    """A permit file holds its start time and paths. It is locked while active; afterwards its mtime is its end."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    @contextlib.contextmanager
    def granted(self, paths: tuple[str, ...]) -> Iterator[None]:
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        self._prune()
        with open(f"{self._folder}/{os.urandom(8).hex()}", "xb", buffering=0) as permit:
            fcntl.flock(permit, fcntl.LOCK_EX)
            permit.write(b"\0".join([b"%d" % time.time_ns(), *map(os.fsencode, paths)]))
            try:
                yield
            finally:
                os.utime(permit.fileno())

    def cover(self, path: str, changed_at: int, space: str | None) -> bool:
        """`space` is the user's or group's folder that holds `path`. A permit for a folder above it does not count."""
        for entry in entries(self._folder):
            with contextlib.suppress(OSError, ValueError), open(entry, "rb") as permit:
                began, *paths = os.fsdecode(permit.read()).split("\0")
                is_in_time = _is_active(permit.fileno()) or changed_at <= os.fstat(permit.fileno()).st_mtime_ns
                is_named = any(inside(path, one) and inside(one, space or "/") for one in paths)
                if is_in_time and changed_at >= int(began) - _COARSEST_CLOCK and is_named:
                    return True
        return False

    def _prune(self) -> None:
        for entry in entries(self._folder):
            with contextlib.suppress(OSError):
                if entry.stat().st_mtime < time.time() - _KEPT_FOR:
                    with open(entry, "rb") as permit:
                        if not _is_active(permit.fileno()):
                            os.unlink(entry)


def _is_active(permit: int) -> bool:
    try:
        fcntl.flock(permit, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
