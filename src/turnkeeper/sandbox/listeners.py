"""The TCP ports that are being listened on, from the kernel's tables."""

import contextlib
import re
import struct
import threading
from collections.abc import Iterable
from ipaddress import ip_address
from typing import BinaryIO, NamedTuple

_LISTENING = re.compile(rb"^ *\d+: (\w+):(\w{4}) \w+:\w{4} 0A (?:\S+ +){5}(\d+)", re.MULTILINE)
_reading = threading.Lock()  # threads share each open table's file position


class Listener(NamedTuple):
    address: str
    port: int
    inode: int


def listeners_in(tables: Iterable[BinaryIO]) -> list[Listener]:
    """Read the listening sockets from open /proc/net/tcp tables. This takes the kernel a few milliseconds."""
    found = []
    with _reading:
        for table in tables:
            table.seek(0)
            found += _LISTENING.findall(table.read())
    return [Listener(_address(address), int(port, 16), int(inode)) for address, port, inode in found]


def listeners_here() -> list[Listener]:
    found = []
    for name in ("tcp", "tcp6"):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{name}", "rb", buffering=0) as table:
            found += listeners_in([table])
    return found


def _address(digits: bytes) -> str:
    """Decode an address that the kernel printed as 32-bit hexadecimal words in the machine's byte order."""
    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
    address = ip_address(struct.pack(f"={len(words)}I", *words))
    return str(getattr(address, "ipv4_mapped", None) or address)
