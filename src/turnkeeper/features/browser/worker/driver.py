"""Serving one request: act, wait for the page, and describe it."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from http.client import responses
from typing import Any, Self

from playwright.async_api import Error, Page

from turnkeeper.core.text import clean, one_line
from turnkeeper.features.browser import messages
from turnkeeper.features.browser.messages import Action, Changes, Reply, Start
from turnkeeper.features.browser.worker import actions
from turnkeeper.features.browser.worker.errors import ActionError
from turnkeeper.features.browser.worker.looking import has_unloaded_frame, screenshot, with_textboxes_as_seen
from turnkeeper.features.browser.worker.settling import Settling
from turnkeeper.features.browser.worker.snapshot import parse, written
from turnkeeper.features.browser.worker.storage import Storage
from turnkeeper.features.browser.worker.tabs import Tabs

_WAITING_SHARE = 0.5  # of a call's time limit, after which a page is described as it is
# Under bubblewrap Chromium finds no network card, and many sites fetch nothing while they think themselves offline.
_ONLINE = "Object.defineProperty(Navigator.prototype, 'onLine', {get: () => true})"
_SCROLLED = "[Math.round(scrollY), document.documentElement.scrollHeight - innerHeight]"
# A script that has moved on to another URL shows something else than what the status was about.
_STATUS = """performance.getEntriesByType('navigation')
    .find(entry => entry.name.split('#')[0] == location.href.split('#')[0])?.responseStatus"""


class Driver:
    def __init__(self, storage: Storage, tabs: Tabs, seconds: float) -> None:
        self._storage, self._tabs, self._seconds = storage, tabs, seconds
        self._settling = Settling(storage.context, tabs)
        self._has_begun = False  # the present action may have had its effect
        self._told_url = ""  # in the latest reply

    @classmethod
    async def opened(cls, storage: Storage, start: Start, on_crash: Callable[[], None]) -> Self:
        storage.context.set_default_timeout(0)  # Turnkeeper keeps the time limit, by killing this process.
        await storage.context.add_init_script(_ONLINE)
        tabs = Tabs(storage.context, start.max_file_bytes, on_crash)
        await tabs.current()
        return cls(storage, tabs, start.seconds)

    async def do(self, action: Action, next_ref: int, cookies: Changes) -> Reply:
        tabs, reply, deadline = self._tabs, Reply(), time.monotonic() + self._seconds * _WAITING_SHARE
        tabs.numbers.unused = max(tabs.numbers.unused, next_ref)
        await self._storage.apply(cookies)
        self._settling.begin()
        try:
            await self._act(action)
        except ActionError as error:
            reply.error = clean(str(error))
        await self._unless_asked(self._describe(action, reply, deadline))
        if tabs.question:
            reply.heading = _heading(tabs.question.page or await tabs.current())
            reply.snapshot = clean(tabs.question.snapshot(tabs.numbers))
            tabs.note("The page waits for an answer to this dialog.")
        self._told_url = reply.heading.partition("\n")[0] or self._told_url
        reply.changes = await self._storage.changes(reply.changes)
        reply.downloads, notes = tabs.downloads.take()
        reply.notes, reply.next_ref = [*tabs.take_notes(), *notes], tabs.numbers.unused
        return reply

    async def finish(self) -> Reply:
        if question := self._tabs.take_question():
            await question.answer(accept=False)
        changes = await self._storage.last_changes()
        downloads, notes = await self._tabs.downloads.finish()
        return Reply(changes=changes, downloads=downloads, notes=notes)

    async def _act(self, action: Action) -> None:
        if question := self._tabs.question:
            if (verdict := question.verdict(action)) is None:
                return
            self._tabs.take_question()
            await question.answer(accept=verdict)
            if not isinstance(action, messages.Navigate | messages.Back):
                return
        self._has_begun = False
        await self._unless_asked(self._act_on(await self._tabs.current(), action))
        if not self._has_begun:
            raise ActionError("A dialog opened first, so nothing was done.")

    async def _act_on(self, page: Page, action: Action) -> None:
        element = None
        if isinstance(action, messages.Click | messages.Type):
            element = await self._tabs.refs[page].element(action.ref)
            await (actions.check_clickable if isinstance(action, messages.Click) else actions.check_editable)(element)
        elif isinstance(action, messages.Press) and _without_query(_heading(page)) != _without_query(self._told_url):
            raise ActionError("The page has changed to another, so no key was pressed.")  # A ref would be stale.
        self._has_begun = True
        try:
            await actions.perform(action, page, element, self._tabs)
        except Error as error:
            if "not attached to the DOM" in error.message:
                raise ActionError("The element left the page first, so nothing was done.") from None
            if not page.is_closed():  # A button may close its own tab.
                raise

    async def _describe(self, action: Action, reply: Reply, deadline: float) -> None:
        reads_on = isinstance(action, messages.Snapshot) and action.offset
        nodes = parse(await (self._settling.look() if reads_on else self._settling.snapshot(deadline)))
        refs = self._tabs.refs[page := await self._tabs.current()]
        if isinstance(action, messages.Screenshot):
            reply.screenshot = await screenshot(page)
            if not reply.screenshot:
                reply.error = "No screenshot was taken: a part of the page does not answer. Use browser_snapshot."
        else:
            full = isinstance(action, messages.Snapshot) and action.full
            nodes = await with_textboxes_as_seen(page, nodes)
            reply.snapshot = clean(written(nodes, await refs.number(nodes), refs.base_url_of, full=full))
            if has_unloaded_frame(page):
                self._tabs.note("A frame has not loaded, so it is empty here. Some load only once scrolled to.")
        await self._tabs.uploads.sweep(page)
        reply.heading, reply.changes = _heading(page), await self._storage.local_storage(page)
        with contextlib.suppress(Error):  # The page has begun to navigate again.
            if status := await _failed_status(page):
                reply.heading += f"\nStatus: {status}"
            if title := await page.title():
                reply.heading += f"\nTitle: {one_line(clean(title), 200)}"
            if isinstance(action, messages.Scroll):
                self._tabs.note("The window is scrolled by {} of {} pixels.".format(*await page.evaluate(_SCROLLED)))

    async def _unless_asked(self, work: Coroutine[Any, Any, None]) -> None:
        """Give up the work if a dialog is open or opens, since its page then answers nothing."""
        if self._tabs.question:
            work.close()
            return
        working, asked = asyncio.create_task(work), asyncio.create_task(self._tabs.has_question.wait())
        await asyncio.wait([working, asked], return_when=asyncio.FIRST_COMPLETED)
        asked.cancel()
        if not working.cancel():
            working.result()


async def _failed_status(page: Page) -> str:
    status = await page.evaluate(_STATUS)
    is_an_error = isinstance(status, int) and 400 <= status < 1000
    return f"HTTP error {status} {responses.get(status, '')}".strip() if is_an_error else ""


def _without_query(url: str) -> str:
    return url.partition("#")[0].partition("?")[0]


def _heading(page: Page) -> str:
    return f"URL: {one_line(clean(page.url), 500)}"
