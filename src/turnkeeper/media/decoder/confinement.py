"""The limits that a decoder process puts on itself before it reads its input."""

import contextlib
import os
import resource
import stat
import struct
import sys

from turnkeeper.sandbox.kernel import CREATE_RULESET, landlock_abi, libc, syscall

MOST_MEMORY = 1_500_000_000
_MOST_OUTPUT = 16_000_000
_ADD_RULE, _RESTRICT_SELF, _NO_NEW_PRIVILEGES = 445, 446, 38
_READ_FILE, _READ_DIR = 1 << 2, 1 << 3
_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/nix/store", "/etc/ld.so.cache")
_FONTS = ("/usr/share/fonts", "/usr/local/share/fonts", "/usr/share/X11/fonts")  # for a PDF that embeds none


def confine(seconds: int, code: list[str]) -> None:
    """Cap memory, time and output. With Landlock, also give up TCP and every file but `code`, libraries and fonts."""
    _lower(resource.RLIMIT_AS, MOST_MEMORY, MOST_MEMORY)
    _lower(resource.RLIMIT_CPU, seconds, seconds + 1)
    _lower(resource.RLIMIT_FSIZE, _MOST_OUTPUT, _MOST_OUTPUT)
    _lower(resource.RLIMIT_CORE, 0, 0)
    if abi := landlock_abi():
        with contextlib.suppress(OSError):  # a container may offer Landlock and still filter its calls
            _restrict(abi, [*code, f"{sys.base_prefix}/lib", *_LIBRARIES, *_FONTS])


def _lower(kind: int, soft: int, hard: int) -> None:
    with contextlib.suppress(ValueError, OSError):  # the limit is lower already, or macOS does not have it
        resource.setrlimit(kind, (soft, hard))


def _restrict(abi: int, readable: list[str]) -> None:
    files, tcp, sockets_and_signals = (1 << (15 if abi >= 3 else 13)) - 1, 3 * (abi >= 4), 3 * (abi >= 6)
    ruleset = syscall(CREATE_RULESET, struct.pack("=3Q", files, tcp, sockets_and_signals), 24, 0)
    for path in readable:
        with contextlib.suppress(OSError):
            opened = os.open(path, os.O_PATH)
            rights = _READ_FILE | _READ_DIR * stat.S_ISDIR(os.fstat(opened).st_mode)
            syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, opened), 0)
            os.close(opened)
    libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    syscall(_RESTRICT_SELF, ruleset, 0)
