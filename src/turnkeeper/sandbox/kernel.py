"""System calls that Python has no function for."""

import contextlib
import ctypes
import functools
import os
import sys

CREATE_RULESET = 444
_OLDEST_ABI = 3  # Linux 6.2; in older versions Landlock lets any file be truncated

libc = ctypes.CDLL(None, use_errno=True)


def syscall(number: int, *arguments: int | bytes | None) -> int:
    """Raises OSError."""
    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    if (result := int(libc.syscall(ctypes.c_long(number), *words))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@functools.cache
def landlock_abi() -> int:
    """The version of the kernel's Landlock ABI, or 0 if Landlock is missing or turned off."""
    with contextlib.suppress(OSError):
        return syscall(CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    return 0


def has_landlock() -> bool:
    return landlock_abi() >= _OLDEST_ABI
