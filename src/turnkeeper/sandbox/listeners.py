"""The TCP ports and socket files that programs listen on, from the kernel's tables."""

import contextlib
import functools
import os
import re
import stat
import struct
import threading
from collections.abc import Iterable
from ipaddress import ip_address
from typing import BinaryIO, NamedTuple

from turnkeeper.sandbox.paths import entries

_LISTENING = re.compile(rb"^ *\d+: (\w+):(\w{4}) \w+:\w{4} 0A (?:\S+ +){5}(\d+)", re.MULTILINE)
_reading = threading.Lock()  # threads share each open table's file position
_BOUND = re.compile(r"^(?:\S+ +){4}(?:0002 \w+|\w+ 01) +(\d+) ([^@].*)$", re.MULTILINE)  # not an accepted stream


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


def socket_files() -> set[str]:
    """The real paths of the bound socket files. Those under /run are left out, because /run is hidden."""
    with open("/proc/net/unix", errors="surrogateescape") as table:
        bound = dict(_BOUND.findall(table.read()))
    folders = _folders_of(frozenset(inode for inode, name in bound.items() if not name.startswith("/")))
    names = {os.path.join(folders.get(inode, "/"), name) for inode, name in bound.items()}
    wanted = (name for name in names if not name.startswith("/run/"))
    return set(filter(_is_a_socket, map(os.path.realpath, wanted)))


@functools.lru_cache(maxsize=1)
def _folders_of(inodes: frozenset[str]) -> dict[str, str]:
    """Map each socket's inode to its process's working folder, because the kernel lists relative names as given."""
    wanted, folders = {f"socket:[{inode}]": inode for inode in inodes}, {}
    for process in (entry.path for entry in (entries("/proc") if wanted else ()) if entry.name.isdigit()):
        for descriptor in entries(f"{process}/fd"):
            with contextlib.suppress(OSError, KeyError):
                folders[wanted[os.readlink(descriptor)]] = os.readlink(f"{process}/cwd")
    return folders


def _is_a_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False
