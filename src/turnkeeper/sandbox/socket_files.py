"""The socket files that the machine's programs have bound. A read-only mount does not stop a connection to one."""

import contextlib
import functools
import os
import re
import stat

from turnkeeper.sandbox.paths import entries

_BOUND = re.compile(r"^(?:\S+ +){4}(?:0002 \w+|\w+ 01) +(\d+) ([^@].*)$", re.MULTILINE)  # not an accepted stream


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
