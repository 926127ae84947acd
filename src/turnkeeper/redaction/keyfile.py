"""`secret.key`: one line of random text."""

import os
from pathlib import Path

from turnkeeper.system.files import changing

_SHORTEST = 32
_NOT_KEY = bytes(byte for byte in range(256) if not 0x20 < byte < 0x7F)  # what editors add: BOMs, blanks, UTF-16's NULs


def read_key(file: Path) -> bytes | None:
    """None if the file is absent or holds no key. Raises OSError if that cannot be told."""
    try:
        key = file.read_bytes().translate(None, _NOT_KEY)
    except FileNotFoundError:
        if file.is_symlink():  # to a volume that is not mounted yet, say
            raise
        return None
    return key if len(key) >= _SHORTEST else None


def make_key(file: Path) -> bytes:
    """Processes that race all get the first one's key, and it is on disk before anything is sealed under it."""
    with changing(file.parent):
        return read_key(file) or _write_key(file)


def _write_key(file: Path) -> bytes:
    key = os.urandom(32).hex().encode()
    draft = file.with_name(f"{file.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as output:
        output.write(key + b"\n")
        output.flush()
        os.fsync(output.fileno())
    if file.exists():  # what is left of a key may still be worth something
        file.replace(file.with_name(f"{file.name}.damaged"))
    draft.replace(file)
    return key
