"""Ending the process, though a hook's own threads would keep Python waiting for ever."""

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
    """What is left of the drain. Threads that hooks have started may use it to finish."""
    global _deadline
    _deadline = time.monotonic() + seconds


def exit_in_time(status: int) -> None:
    """Call it last. Python joins each thread pool and non-daemon thread as it exits; this puts a limit on that."""
    others = set(threading.enumerate()) - {threading.main_thread()}
    if all(thread.name.startswith("turnkeeper") for thread in others):
        return
    from turnkeeper.commandline.signals import caught  # it imports asyncio, which `--help` does without

    seconds = _WITHOUT_A_DRAIN if _deadline is None else _deadline - time.monotonic()
    timer = threading.Timer(max(seconds, _TO_END_IDLE_THREADS), os._exit, [status])
    timer.daemon = True
    timer.start()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    for one in caught():
        signal.signal(one, lambda *_: os._exit(status))
