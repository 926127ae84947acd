"""Expanding the paths that people type, and writing files atomically and under a lock."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def expanded(path: str | os.PathLike[str]) -> Path:
    """As in a shell, `~name` stays as it is if there is no such user. `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def open_folder(path: str, *, create: bool = False) -> int:
    """Open a folder for use as `dir_fd`. No symlink is followed, so `path` must be resolved. Raises OSError."""
    folder = os.open("/", _FOLDER)
    try:
        for name in filter(None, path.split("/")):
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            above, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
            os.close(above)
    except OSError:
        os.close(folder)
        raise
    return folder


@contextlib.contextmanager
def changing(folder: Path) -> Iterator[None]:
    """Lock a folder against other threads and processes, then sync it. A file's lock would be lost on replacement."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(file: Path, text: str, mode: int) -> None:
    import tempfile

    target = file.resolve()  # a link into a dotfiles repository stays a link
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f"{target.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
            stream.write(text)
            stream.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)
