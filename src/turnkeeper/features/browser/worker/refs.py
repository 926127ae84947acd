"""The refs that the model sees.

Playwright's own refs begin again in each document and in each browser, so an old one could name a new element. Ours
are numbers that a session never gives out twice.
"""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from playwright.async_api import ElementHandle, Error, Page

from turnkeeper.features.browser.worker.errors import ActionError
from turnkeeper.features.browser.worker.looking import aria_snapshot
from turnkeeper.features.browser.worker.snapshot import Node, parse

_FIND_MS = 3000
_DOCUMENT = "[performance.timeOrigin, document.baseURI]"


class _Document(NamedTuple):
    identity: object  # tells it from the other documents that its frame has shown
    base_url: str


class Numbers(Iterator[int]):
    def __init__(self) -> None:
        self.unused = 1

    def __next__(self) -> int:
        self.unused += 1
        return self.unused - 1


class Refs:
    """The refs of one tab. An element keeps its ref for as long as it keeps its role and its name."""

    def __init__(self, page: Page, numbers: Numbers) -> None:
        self._page, self._numbers = page, numbers
        self._given: dict[tuple[object, str], int] = {}  # by document and Playwright's ref
        self._documents: dict[str, _Document] = {}  # by frame

    async def number(self, nodes: list[Node]) -> dict[str, int]:
        """Number the elements of the page's latest snapshot, by Playwright's refs."""
        refs = [node.ref for node in nodes if node.ref]
        firsts = {_frame_of(ref): ref for ref in reversed(refs)}
        documents = await asyncio.gather(*map(self._document_of, firsts.values()))
        self._documents = dict(zip(firsts, documents, strict=True))
        keys = ((self._documents[_frame_of(ref)].identity, ref) for ref in refs)
        self._given = {key: self._given.get(key) or next(self._numbers) for key in keys}
        return {ref: number for (_, ref), number in self._given.items()}

    def base_url_of(self, ref: str) -> str:
        return self._documents[_frame_of(ref)].base_url if ref else self._page.url

    async def element(self, number: int) -> ElementHandle:
        """Look at the page again first, since a script may have put the element to another use."""
        if number in self._given.values():
            numbers = await self.number(parse(await aria_snapshot(self._page)))
            for ref in (ref for ref, given in numbers.items() if given == number):
                with contextlib.suppress(Error):
                    return await self._page.locator(f"aria-ref={ref}").element_handle(timeout=_FIND_MS)
        raise ActionError(f"The ref e{number} is stale or unknown, so nothing was done. Use one from this snapshot.")

    async def _document_of(self, ref: str) -> _Document:
        """A document that does not answer counts as a new one."""
        try:
            async with asyncio.timeout(_FIND_MS / 1000):  # Playwright's own limit does not cover the script.
                began, base_url = await self._page.locator(f"aria-ref={ref}").evaluate(_DOCUMENT, timeout=_FIND_MS)
        except (Error, TimeoutError, TypeError, ValueError):
            return _Document(object(), "")
        return _Document(str(began), str(base_url))


def _frame_of(ref: str) -> str:
    return ref.partition("e")[0]
