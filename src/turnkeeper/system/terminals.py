"""New pseudo-terminals for child processes."""

import fcntl
import os
import signal
import termios

SIZE = (40, 120)  # rows and columns
_FROM_A_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
_UTF8 = 0x4000  # IUTF8, on Linux and macOS


def open_terminal() -> tuple[int, int]:
    """Return our end and the program's end. Raises OSError."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, SIZE)
    input_modes, *others = termios.tcgetattr(theirs)
    # Without flow control, a stray Ctrl-S cannot freeze the output.
    termios.tcsetattr(theirs, termios.TCSANOW, [input_modes & ~termios.IXON | _UTF8, *others])
    return ours, theirs


def reads_whole_lines(terminal: int) -> bool:
    """Whether the kernel collects each line before the program gets it."""
    return bool(termios.tcgetattr(terminal)[3] & termios.ICANON)


def restore_signals() -> None:
    """Call in a new child. If we were started with `&` or nohup, it would otherwise ignore Ctrl-C as we do."""
    for number in _FROM_A_TERMINAL:
        signal.signal(number, signal.SIG_DFL)


def take_control() -> None:
    """Call in a new child that leads its session. Its standard output becomes its controlling terminal."""
    fcntl.ioctl(1, termios.TIOCSCTTY, 0)
