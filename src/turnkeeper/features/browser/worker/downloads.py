"""The files that pages download. They wait in the worker's folder until a reply hands them over."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from playwright import async_api

from turnkeeper.core.files import safe_name, shown_size
from turnkeeper.core.text import clean
from turnkeeper.features.browser.messages import DOWNLOADS, Download
from turnkeeper.features.browser.worker.errors import first_line

_MOST = 10  # between two replies, since a page can start any number
_CHECK_EVERY = 0.05  # seconds


class Downloads:
    def __init__(self, limit: int, note: Callable[[str], None]) -> None:
        self._limit, self._note = limit, note
        self.running: dict[async_api.Download, str] = {}
        self._finished: list[Download] = []

    def take(self) -> list[Download]:
        for name in self.running.values():
            self._note(f"{name} is still downloading. A later browser_snapshot saves it.")
        finished, self._finished = self._finished, []
        return finished

    async def follow(self, download: async_api.Download) -> None:
        if len(self.running) + len(self._finished) >= _MOST:
            self._note(f"Downloads after the first {_MOST} were refused.")
            await _discard(download)
            return
        name = self.running[download] = safe_name(clean(download.suggested_filename))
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

    def _is_any_too_large(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return any(file.stat().st_size > self._limit for file in Path(DOWNLOADS).glob("*.crdownload"))
        return False


async def _discard(download: async_api.Download) -> None:
    with contextlib.suppress(async_api.Error):
        await download.cancel()
        await download.delete()
