"""Translates a file policy into a Landlock ruleset, for machines that do not allow namespaces.

A Landlock rule covers everything under its folder, and can only add rights. So a folder that contains a more restricted
path gets no rule itself: each of its other entries gets one, and nothing new can be created directly in the folder.
"""

import os
import stat
import struct
from collections.abc import Iterator

from turnkeeper.sandbox.kernel import CREATE_RULESET, landlock_abi, syscall
from turnkeeper.sandbox.paths import Access, deepest, entries, parent, upward
from turnkeeper.sandbox.policy import FilePolicy

_ADD_RULE, _RESTRICT_SELF = 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 1 << 1, 1 << 2, 1 << 3, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_ALL = (1 << 15) - 1
_READING = _EXECUTE | _READ_FILE | _READ_DIR
_OF_FILES = _EXECUTE | _READ_FILE | _WRITE_FILE | _TRUNCATE
_TCP, _ABSTRACT_SOCKETS_AND_SIGNALS = 3, 3  # from ABI 4 and ABI 6
_DEVICES = ("null", "zero", "full", "random", "urandom")  # no terminal, since the user's own are among them
_HIDDEN = {"/tmp": Access.HIDDEN, "/dev": Access.HIDDEN}
_OF_THE_KERNEL = {"/proc": Access.READ, "/sys": Access.READ, "/dev/shm": Access.WRITE}
# The rest of /proc shows other users' command lines, and /dev/shm their files.
_FOR_MEMBERS = {"/proc": Access.HIDDEN} | {
    f"/proc/{name}": Access.READ for name in ("cpuinfo", "meminfo", "stat", "loadavg", "uptime", "filesystems")
}


class Ruleset:
    """Raises OSError. Unless `tcp` is set, the command cannot itself bind or connect a TCP socket."""

    def __init__(self, policy: FilePolicy, *, tcp: bool, terminal: str | None = None) -> None:
        own = _HIDDEN | (_FOR_MEMBERS if policy.is_confined else _OF_THE_KERNEL)
        self._rules = own | policy.rules | {f"/dev/{name}": Access.WRITE for name in _DEVICES}
        if terminal:  # /dev/tty is then that terminal too
            self._rules |= dict.fromkeys((terminal, "/dev/tty"), Access.WRITE)
        self._split: set[str] = set()  # the folders that contain a more restricted path
        for path, access in self._rules.items():
            if path != "/" and self._allows_more(parent(path), access) and os.path.lexists(path):
                self._split.update(above for above in upward(parent(path)) if self._allows_more(above, access))
        abi = landlock_abi()
        handled = (_ALL, 0 if tcp or abi < 4 else _TCP, _ABSTRACT_SOCKETS_AND_SIGNALS if abi >= 6 else 0)
        self.descriptor = syscall(CREATE_RULESET, struct.pack("=3Q", *handled), 24, 0)
        if not policy.is_confined:
            self._add("/", _READ_DIR)  # programs list their parent folders, so hidden files' names are visible
        for path, access in self._rules.items():
            for one in self._unsplit_paths(path) if _rights(access) else ():
                self._add(one, _rights(access))

    def is_writable(self, path: str) -> bool:
        return deepest(path, self._rules)[1] is Access.WRITE

    def enforce(self) -> None:
        syscall(_RESTRICT_SELF, self.descriptor, 0)

    def _allows_more(self, folder: str, than: Access) -> bool:
        return _rights(than) < _rights(deepest(folder, self._rules)[1])

    def _unsplit_paths(self, path: str) -> Iterator[str]:
        if path not in self._split:
            yield path
            return
        for entry in entries(path):
            if entry.path not in self._rules and not entry.is_symlink():
                yield from self._unsplit_paths(entry.path)

    def _add(self, path: str, rights: int) -> None:
        try:
            opened = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            return
        try:
            if os.readlink(f"/proc/self/fd/{opened}") == path:  # otherwise another command has just swapped in a link
                rights &= _ALL if stat.S_ISDIR(os.fstat(opened).st_mode) else _OF_FILES
                syscall(_ADD_RULE, self.descriptor, 1, struct.pack("=Qi", rights, opened), 0)
        finally:
            os.close(opened)


def _rights(access: Access) -> int:
    return _ALL & ~_MAKE_DEVICES if access is Access.WRITE else _READING if access > Access.HIDDEN else 0
