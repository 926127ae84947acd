"""Wakes the tasks that wait on a turn. A watcher is a flag, not a queue, so a slow one costs no memory."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager


class Watchers:
    def __init__(self) -> None:
        self.closed = False
        self._flags: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def watch(self, turn: str) -> Iterator[asyncio.Event]:
        flag = asyncio.Event()
        flags = self._flags.setdefault(turn, set())
        flags.add(flag)
        try:
            yield flag
        finally:
            flags.remove(flag)
            if not flags:
                del self._flags[turn]

    @property
    def turns(self) -> Collection[str]:
        return self._flags.keys()

    def wake(self, turn: str) -> None:
        for flag in self._flags.get(turn, ()):
            flag.set()

    def wake_all(self) -> None:
        for turn in self._flags:
            self.wake(turn)

    def close(self) -> None:
        """Wake every watcher for the last time, because this process runs no more turns."""
        self.closed = True
        self.wake_all()
