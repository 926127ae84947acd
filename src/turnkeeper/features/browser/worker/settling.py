"""Waiting until a page has finished reacting. No page says so, so this watches its requests and its snapshot."""

import asyncio
import re
import time

from playwright.async_api import BrowserContext, Error, Request

from turnkeeper.features.browser.worker.looking import aria_snapshot
from turnkeeper.features.browser.worker.tabs import Tabs

_AWAITED = ("document", "script", "stylesheet", "xhr", "fetch")
_LOADING = re.compile(r"(?im)\A\s*\Z|- progressbar|\b(loading|please wait)(\.\.\.|…|\"?$)")
_QUIET = 0.25  # seconds without a change
_WHILE_CHANGING, _WHILE_LOADING = 2, 5  # the most seconds to wait, since some pages never stop


class Settling:
    def __init__(self, context: BrowserContext, tabs: Tabs) -> None:
        self._tabs = tabs
        self._requests: set[Request] = set()
        self._navigations: set[Request] = set()
        context.on("request", self._began)
        context.on("response", lambda response: self._navigations.discard(response.request))
        context.on("requestfinished", self._ended)
        context.on("requestfailed", self._ended)

    def begin(self) -> None:
        """Forget earlier requests, such as a long poll, which the next action does not wait for."""
        self._requests.clear()
        self._navigations.clear()

    async def snapshot(self, deadline: float) -> str:
        """Playwright's snapshot of the current tab, once it has settled. `deadline` is on the monotonic clock."""
        began, last = time.monotonic(), await self.look()
        while True:
            was_busy = bool(self._requests)
            await asyncio.sleep(_QUIET)
            before, last = last, await self.look()
            if self._navigations or self._tabs.downloads.running:
                began = time.monotonic()
            is_loading = was_busy or self._requests or self._tabs.downloads.running or _LOADING.search(last)
            patience = _WHILE_LOADING if is_loading else _WHILE_CHANGING if last != before else 0
            if time.monotonic() >= min(began + patience, deadline):
                if self._requests:
                    self._tabs.note("The page is still loading. browser_snapshot shows what comes later.")
                return last

    async def look(self) -> str:
        while True:
            page = await self._tabs.current()
            try:
                snapshot = await aria_snapshot(page)
            except Error:  # It is navigating or closing. If that never ends, Turnkeeper's time limit ends this loop.
                await asyncio.sleep(_QUIET)
                continue
            if page is await self._tabs.current():
                return snapshot

    def _began(self, request: Request) -> None:
        if request.resource_type in _AWAITED:
            self._requests.add(request)
        if request.is_navigation_request() and _is_of_a_tab(request):
            self._navigations.add(request)

    def _ended(self, request: Request) -> None:
        self._requests.discard(request)
        self._navigations.discard(request)


def _is_of_a_tab(request: Request) -> bool:
    try:
        return request.frame.parent_frame is None
    except Error:  # A new tab has no frame yet.
        return True
