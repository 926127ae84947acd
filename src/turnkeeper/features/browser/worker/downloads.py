"""The files that pages download. They wait in the worker's folder until a reply hands them over."""

import asyncio
import contextlib
from pathlib import Path

from playwright import async_api

from turnkeeper.core.files import safe_name, shown_size
from turnkeeper.core.text import clean
from turnkeeper.features.browser.messages import DOWNLOADS, Download
from turnkeeper.features.browser.worker.errors import first_line

_MOST = 10  # between two replies, since a page can start any number
_LAST_SECONDS = 3
_CHECK_EVERY = 0.05  # seconds


class Downloads:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.running: dict[async_api.Download, str] = {}
        self._finished: list[Download] = []
        self._notes: dict[str, None] = {}
        self._is_idle = asyncio.Event()
        self._is_idle.set()

    def take(self) -> tuple[list[Download], list[str]]:
        """The finished downloads, and notes on the others."""
        return self._take("is still downloading. A later browser_snapshot saves it.")

    async def finish(self) -> tuple[list[Download], list[str]]:
        """The browser is about to close, so give the running downloads a last moment."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._is_idle.wait(), _LAST_SECONDS)
        return self._take("was not saved: the browser closed before the download had finished.")

    def _take(self, of_the_running: str) -> tuple[list[Download], list[str]]:
        taken = self._finished, [*self._notes, *(f"{name} {of_the_running}" for name in self.running.values())]
        self._finished, self._notes = [], {}
        return taken

    def _note(self, text: str) -> None:
        if len(self._notes) < _MOST:
            self._notes[text] = None

    async def follow(self, download: async_api.Download) -> None:
        if len(self.running) + len(self._finished) >= _MOST:
            self._note(f"Downloads after the first {_MOST} were refused.")
            await _discard(download)
            return
        name = self.running[download] = safe_name(clean(download.suggested_filename))
        self._is_idle.clear()
        finishing = asyncio.ensure_future(download.path())
        try:
            while not (await asyncio.wait([finishing], timeout=_CHECK_EVERY))[0]:
                # Playwright does not say which unfinished file is whose, so one that is too large stops them all.
                if self._is_any_too_large():
                    finishing.cancel()
                    self._note(f"{name} was not saved: a download is larger than {shown_size(self._limit)}.")
                    await _discard(download)
                    return
            self._finished.append(Download(finishing.result().name, name))
        except async_api.Error as error:
            self._note(f"The download {name} failed: {first_line(error)}")
        finally:
            del self.running[download]
            if not self.running:
                self._is_idle.set()

    def _is_any_too_large(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return any(file.stat().st_size > self._limit for file in Path(DOWNLOADS).glob("*.crdownload"))
        return False


async def _discard(download: async_api.Download) -> None:
    with contextlib.suppress(async_api.Error):
        await download.cancel()
        await download.delete()
