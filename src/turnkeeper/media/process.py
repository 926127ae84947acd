"""Runs a decoder in a process of its own, so that a hostile file can neither stall nor exhaust ours."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import AsyncIterator
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from turnkeeper.core.files import shown_size
from turnkeeper.core.text import one_line
from turnkeeper.media.errors import UnreadableError
from turnkeeper.media.messages import Excerpt, Fitted, Refusal, Request
from turnkeeper.system.processes import Child
from turnkeeper.system.threads import in_thread

log = logging.getLogger(__name__)
A = TypeVar("A", Excerpt, Fitted)

MOST_BYTES = 100_000_000
_SECONDS = 30
_MAIN = Path(__file__).with_name("decoder") / "main.py"
_slots = threading.BoundedSemaphore(min(max(os.cpu_count() or 2, 2), 4))


async def decode(source: BinaryIO | bytes, request: Request, answer: type[A]) -> A:
    """Raises UnreadableError. A file is read from its start, and its position stays as it is."""
    async with _slot():
        given, output = await in_thread(_open_files, source)
        with given, output:
            status = await _run(request, given.fileno(), output.fileno())
            if status == -signal.SIGXCPU:
                raise _too_slow()
            if status:
                raise UnreadableError(f"it is damaged or needs too much memory: its decoder ended with status {status}")
            reply = await in_thread(_read_reply, output)
    if isinstance(reply, answer):
        return reply
    assert isinstance(reply, Refusal)
    if reply.traceback:
        log.debug("A decoder failed: %s", reply.traceback)
    raise UnreadableError(one_line(reply.why, 400))


@contextlib.asynccontextmanager
async def _slot() -> AsyncIterator[None]:
    # An asyncio semaphore serves only one loop, and a thread that waited for us could not be cancelled.
    while not _slots.acquire(blocking=False):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    try:
        yield
    finally:
        _slots.release()


def _open_files(source: BinaryIO | bytes) -> tuple[BinaryIO, BinaryIO]:
    """The decoder's input and output."""
    if not isinstance(source, bytes):
        source.flush()
    size = len(source) if isinstance(source, bytes) else os.fstat(source.fileno()).st_size
    if not size:
        raise UnreadableError("it is empty")
    if size > MOST_BYTES:
        raise UnreadableError(f"it is {shown_size(size)}, and the limit is {shown_size(MOST_BYTES)}")
    with contextlib.ExitStack() as undo:
        if isinstance(source, bytes):
            given: BinaryIO = undo.enter_context(tempfile.TemporaryFile())
            given.write(source)
            given.flush()
        else:
            given = undo.enter_context(os.fdopen(os.dup(source.fileno()), "rb"))
        output = undo.enter_context(tempfile.TemporaryFile())
        undo.pop_all()
    return given, output


async def _run(request: Request, given: int, output: int) -> int:
    arguments = [str(given), str(output), str(_SECONDS), msgspec.json.encode(request).decode(), *_import_path()]
    child = Child([sys.executable, "-I", "-S", str(_MAIN), *arguments], env={}, cwd="/", pass_fds=(given, output))
    try:
        async with asyncio.timeout(_SECONDS):
            return await child.wait()
    except TimeoutError:
        raise _too_slow() from None
    finally:
        child.kill()


def _import_path() -> list[str]:
    """Our own path, without the current folder and the script's, where a model may have written a module."""
    unsafe = [Path(sys.argv[0] if sys.argv else "").parent]
    with contextlib.suppress(OSError):  # the current folder may have been deleted
        unsafe += [Path.cwd(), unsafe[0].resolve()]
    return [folder for folder in sys.path if Path(folder).is_absolute() and Path(folder) not in unsafe]


def _read_reply(output: BinaryIO) -> object:
    output.seek(0)
    try:
        return msgspec.msgpack.decode(output.read(), type=Excerpt | Fitted | Refusal)
    except msgspec.DecodeError:
        raise UnreadableError("it is damaged") from None


def _too_slow() -> UnreadableError:
    return UnreadableError(f"it takes more than {_SECONDS} seconds to decode")
