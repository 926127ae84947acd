"""The copies of uploaded files. A page reads one only when it sends it, which can be many calls after the click."""

import contextlib
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from playwright.async_api import Error, JSHandle, Page

from turnkeeper.features.browser.messages import UPLOAD

_ROOM = 5  # times the largest file, since some pages are never left


class _Given(NamedTuple):
    page: Page
    document: JSHandle
    folders: list[str]
    size: int


class Uploads:
    def __init__(self, max_file_bytes: int) -> None:
        self._room = max_file_bytes * _ROOM
        self._given: list[_Given] = []

    async def keep(self, page: Page, files: Sequence[str]) -> None:
        paths = list(map(Path, files))
        size = sum(path.stat().st_size for path in paths)
        self._given.append(_Given(page, await page.evaluate_handle("document"), [p.parent.name for p in paths], size))
        while len(self._given) > 1 and sum(one.size for one in self._given) > self._room:
            del self._given[0]

    async def sweep(self, current: Page) -> None:
        """Delete the copies that no open document was given. Another tab may be busy, so only this one is asked."""
        self._given = [
            one
            for one in self._given
            if not one.page.is_closed() and (one.page is not current or await _is_open(one.document))
        ]
        _delete_all_but({folder for one in self._given for folder in one.folders})


def _delete_all_but(kept: set[str]) -> None:
    for folder in Path().glob(f"{UPLOAD}*"):
        if folder.name not in kept:
            shutil.rmtree(folder, ignore_errors=True)


async def _is_open(document: JSHandle) -> bool:
    with contextlib.suppress(Error):
        await document.evaluate("() => {}")
        return True
    return False
