"""The files that git tracks. Git is not run to list them, since a repository's settings can make it run a program."""

import os
import re
import struct

_STATUS_BYTES = 40  # the times, mode and size that begin an entry
_HASH_BYTES = (20, 32)  # SHA-1 or SHA-256. The index does not say which, but only one of them fits.
_HAS_MORE_FLAGS, _LENGTH = 0x4000, 0xFFF
_VARINT = re.compile(rb"[\x80-\xff]{0,2}[\x00-\x7f]")


def tracked_names(index: bytes) -> list[str]:
    """The sorted paths in an index of version 2 to 4, as gitformat-index(5) describes it. Empty if damaged."""
    for hash_bytes in _HASH_BYTES if index.startswith(b"DIRC") else ():
        try:
            return sorted(map(os.fsdecode, _names(index, hash_bytes)))
        except (ValueError, struct.error):
            continue
    return []


def _names(index: bytes, hash_bytes: int) -> list[bytes]:
    version, count = struct.unpack_from(">II", index, 4)
    names, name, entry = list[bytes](), b"", 12
    room = 8 * len(index)  # Names share their starts in version 4, so a forged index could otherwise fill the memory.
    for _ in range(count):
        (flags,) = struct.unpack_from(">H", index, at := entry + _STATUS_BYTES + hash_bytes)
        at += 4 if flags & _HAS_MORE_FLAGS else 2
        dropped = len(name)
        if version == 4:  # A name is given by how much of the name before it to drop, and what to add.
            dropped, at = _varint(index, at)
        end = index.index(b"\0", at)
        name = name[: len(name) - dropped] + index[at:end]
        if len(name) != flags & _LENGTH or (room := room - len(name)) < 0:
            raise ValueError("The name has a wrong length.")
        names.append(name)
        entry = end + 1 if version == 4 else end + 8 - (end - entry) % 8
    return names


def _varint(index: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and where it ends."""
    if not (found := _VARINT.match(index, at)):
        raise ValueError("The number is too long.")
    number = -1
    for byte in found[0]:
        number = (number + 1) << 7 | byte & 0x7F
    return number, found.end()
