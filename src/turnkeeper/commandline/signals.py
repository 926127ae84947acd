"""SIGINT, SIGTERM and SIGHUP as events that a command can wait for."""

import asyncio
import signal
import threading
from collections.abc import Callable
from typing import Any, Self

_CAUGHT = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def caught() -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():  # Only the main thread gets signals.
        return []
    return [one for one in _CAUGHT if signal.getsignal(one) is not signal.SIG_IGN]  # nohup ignores SIGHUP.


class Signals:
    """Inside `with`, a signal interrupts nothing: it is kept for `during`."""

    def __init__(self) -> None:
        self.last: signal.Signals | None = None
        self._arrived = asyncio.Event()
        self._caught = caught()
        self._count = 0

    def __enter__(self) -> Self:
        for one in self._caught:
            asyncio.get_running_loop().add_signal_handler(one, self._receive, one)
        return self

    def __exit__(self, *_: object) -> None:
        for one in self._caught:
            asyncio.get_running_loop().remove_signal_handler(one)

    def _receive(self, one: signal.Signals) -> None:
        self.last = one
        self._count += 1
        self._arrived.set()

    def on_next(self, action: Callable[[], None]) -> None:
        """Call `action` on each further signal, and at once if more than one signal has arrived already."""
        for one in self._caught:
            asyncio.get_running_loop().add_signal_handler(one, action)
        if self._count > 1:
            action()

    async def during(self, work: "asyncio.Future[Any]") -> signal.Signals | None:
        """Wait for `work`, or for a signal that comes first. The work is left running."""
        arrival = asyncio.create_task(self._arrived.wait())
        await asyncio.wait([work, arrival], return_when=asyncio.FIRST_COMPLETED)
        arrival.cancel()
        if not self._arrived.is_set():
            return None
        self._arrived.clear()
        return self.last
