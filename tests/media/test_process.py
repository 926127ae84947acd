import asyncio
import signal
import sys

import pytest

from turnkeeper.media import process
from turnkeeper.media.errors import UnreadableError
from turnkeeper.media.messages import Excerpt, Selection
from turnkeeper.system.processes import Child


@pytest.fixture
def decode_with(tmp_path, monkeypatch):
    """Decodes a PDF with the given code in place of the PDF library."""

    def decode_with(code):
        (tmp_path / "pypdfium2.py").write_text(code)
        monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
        return process.decode(b"%PDF-", Selection("pdf", 1000, 1), Excerpt)

    return decode_with


@pytest.fixture
def children(monkeypatch):
    started = asyncio.Queue()

    def start(*arguments, **options):
        started.put_nowait(child := Child(*arguments, **options))
        return child

    monkeypatch.setattr(process, "Child", start)
    return started


@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not enforce the limit")
async def test_a_decoder_that_needs_too_much_memory_is_refused(decode_with):
    with pytest.raises(UnreadableError, match=r"needs more than 1\.5 GB of memory"):
        await decode_with("bytes(1_600_000_000)")


async def test_a_decoder_that_takes_too_long_is_killed(decode_with, children, monkeypatch):
    timeout = asyncio.timeout
    monkeypatch.setattr(asyncio, "timeout", lambda _: timeout(0))
    with pytest.raises(UnreadableError, match="more than 30 seconds"):
        await decode_with("import signal; signal.pause()")
    assert await children.get_nowait().wait() == -signal.SIGKILL


async def test_a_decoder_has_a_limit_on_its_processor_time(decode_with):
    code = "from resource import *; from signal import *; assert getrlimit(RLIMIT_CPU)[0] == 30; raise_signal(SIGXCPU)"
    with pytest.raises(UnreadableError, match="more than 30 seconds"):
        await decode_with(code)


async def test_a_cancelled_read_leaves_no_process(decode_with, children):
    reading = asyncio.create_task(decode_with("import signal; signal.pause()"))
    child = await children.get()
    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading
    assert await child.wait() == -signal.SIGKILL
