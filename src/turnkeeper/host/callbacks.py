"""Calling other people's code, which may block, hang, raise or exit."""

import asyncio
import contextlib
import inspect
import threading
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, TypeVarTuple

from turnkeeper.host.threads import as_exception, in_thread

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor: Any, func: Callable[[*Ts], T], *args: *Ts) -> "asyncio.Future[T]":
        """Python waits for the default executor at exit, so an abandoned `to_thread` would hold that up."""
        return super().run_in_executor(executor, func, *args) if executor else in_thread(func, *args)


class SideLoop:
    """An event loop in a thread of its own, made on first use. Async code that blocks there holds up only itself."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self, work: Coroutine[Any, Any, T]) -> "asyncio.Future[T]":
        if self._loop is None:
            self._loop = _Loop()
            threading.Thread(target=_serve, args=(self._loop,), name="turnkeeper-plugin", daemon=True).start()
            weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop)
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.closing(loop):
        loop.run_forever()


async def call_back(function: Callable[[], Any], is_async: bool, timeout: float, side: SideLoop | None = None) -> Any:
    """Its result, or an ordinary exception. One that overruns is cancelled if it can be, and abandoned either way."""
    work = _contained(function, is_async)
    task = side.run(work) if side else asyncio.create_task(work)
    try:
        await asyncio.wait([task], timeout=timeout)
    finally:
        overran = task.cancel()
    if overran:
        raise TimeoutError(f"it took more than {timeout:g} seconds")
    value, error = task.result()
    if error:
        raise error
    return value


async def _contained(function: Callable[[], Any], is_async: bool) -> tuple[Any, Exception | None]:
    try:
        value = function() if is_async else await in_thread(function)
        return (await value if inspect.isawaitable(value) else value), None
    except BaseException as raised:  # noqa: BLE001 - SystemExit in a task would stop the whole event loop
        return None, as_exception(raised)
