"""`python old_kernel.py PROGRAM…` runs it as on a kernel without Landlock, whose system calls then do not exist."""

import ctypes
import errno
import os
import struct
import sys

LAUNCHER = (sys.executable, __file__)

if __name__ == "__main__":
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (0x06, 0, 0, 0x50000 | errno.ENOSYS), (0x06, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in steps))
    libc, word = ctypes.CDLL(None), ctypes.c_ulong
    assert libc.prctl(38, word(1), word(0), word(0), word(0)) == 0
    assert libc.prctl(22, word(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
    os.execv(sys.argv[1], sys.argv[1:])
