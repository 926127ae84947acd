"""Exiting the process even if a hook has started threads that Python would wait for without end."""

import contextlib
import os
import signal
import sys
import threading
import time

_WITHOUT_A_DRAIN = 2  # seconds, for a command such as `hooks test`
_TO_END_IDLE_THREADS = 0.2

_deadline: float | None = None


def allow(seconds: float) -> None:
    """Give the threads that hooks have started this long to finish. Callers pass what is left of the drain."""
    global _deadline
    _deadline = time.monotonic() + seconds


def exit_in_time(status: int) -> None:
    """Limit how long Python waits at exit for thread pools and non-daemon threads. Call this last."""
    others = set(threading.enumerate()) - {threading.main_thread()}
    if all(thread.name.startswith("turnkeeper") for thread in others):
        return
    from turnkeeper.commandline.signals import caught  # This is lazy because it imports asyncio.

    seconds = _WITHOUT_A_DRAIN if _deadline is None else _deadline - time.monotonic()
    timer = threading.Timer(max(seconds, _TO_END_IDLE_THREADS), os._exit, [status])
    timer.daemon = True
    timer.start()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    for one in caught():
        signal.signal(one, lambda *_: os._exit(status))
