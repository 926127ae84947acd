"""`secret.key`: one line of random text."""

import os
from pathlib import Path

from turnkeeper.system.files import changing, replace_file

_SHORTEST = 32
_NOT_KEY = bytes(byte for byte in range(256) if not 0x20 < byte < 0x7F)  # Editors add BOMs, blanks and UTF-16's NULs.


def read_key(file: Path) -> bytes | None:
    """Returns None if the file is absent or holds no key. Raises OSError if the file cannot be read."""
    try:
        key = file.read_bytes().translate(None, _NOT_KEY)
    except FileNotFoundError:
        if file.is_symlink():  # The key may be on a volume that is not mounted yet.
            raise
        return None
    return key if len(key) >= _SHORTEST else None


def make_key(file: Path) -> bytes:
    """Returns the key once it is on disk. Processes that race to create one all get the first one's key."""
    with changing(file.parent):
        if not (key := read_key(file)):
            if file.exists():  # The remains of a damaged key may help to recover it.
                file.replace(file.with_name(f"{file.name}.damaged"))
            key = os.urandom(32).hex().encode()
            replace_file(file, f"{key.decode()}\n", 0o600)
        return key
