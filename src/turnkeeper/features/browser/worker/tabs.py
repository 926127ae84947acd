"""The open tabs, and what their pages do by themselves. The newest tab is the one that the tools act on."""

import asyncio
import contextlib
from collections.abc import Callable

from playwright.async_api import BrowserContext, Dialog, Error, FileChooser, Page

from turnkeeper.core.text import clean, one_line
from turnkeeper.features.browser.worker.dialogs import Question
from turnkeeper.features.browser.worker.downloads import Downloads
from turnkeeper.features.browser.worker.refs import Numbers, Refs
from turnkeeper.features.browser.worker.uploads import Uploads

_MOST_TABS = 8
_MOST_NOTES = 20


class Tabs:
    def __init__(self, context: BrowserContext, max_file_bytes: int, on_crash: Callable[[], None]) -> None:
        self._context, self._on_crash = context, on_crash
        self.numbers, self.downloads = Numbers(), Downloads(max_file_bytes)
        self.uploads = Uploads(max_file_bytes)
        self.refs: dict[Page, Refs] = {}
        self.question: Question | None = None
        self.has_question = asyncio.Event()
        self.choosers: asyncio.Queue[FileChooser] = asyncio.Queue()
        self._notes: dict[str, None] = {}
        context.on("page", self._opened)
        context.on("dialog", self._asked)

    async def current(self) -> Page:
        while not self.refs:
            await self._context.new_page()
        return next(reversed(self.refs))

    def note(self, text: str) -> None:
        if len(self._notes) < _MOST_NOTES:
            self._notes[one_line(clean(text), 500)] = None

    def take_notes(self) -> list[str]:
        while not self.choosers.empty():
            self.choosers.get_nowait()
            self.note("The page asks for a file. To upload one, click again with files=[PATH].")
        notes, self._notes = self._notes, {}
        return list(notes)

    def take_question(self) -> Question | None:
        question, self.question = self.question, None
        self.has_question.clear()
        return question

    def _opened(self, page: Page) -> None:
        page.on("close", self._closed)
        page.on("crash", lambda _: self._on_crash())
        page.on("download", self.downloads.follow)
        page.on("filechooser", lambda chooser: self.choosers.put_nowait(chooser))
        if len(self.refs) >= _MOST_TABS:
            self.note(f"The page opened more than {_MOST_TABS} tabs, so the newest was closed.")
            self._closing = asyncio.ensure_future(page.close())
            return
        if self.refs:
            self.note("A new tab opened. browser_back closes it.")
        self.refs[page] = Refs(page, self.numbers)

    def _closed(self, page: Page) -> None:
        if self.refs.pop(page, None):
            self.note("A tab closed.")
        if self.question and self.question.page is page:
            self.take_question()

    async def _asked(self, dialog: Dialog) -> None:
        is_a_question = dialog.type in ("confirm", "prompt")
        if is_a_question and self.question is None:
            self.question = Question(dialog)
            self.has_question.set()
            return
        if dialog.type != "beforeunload":
            self.note(f"The page showed {'a dialog, now dismissed' if is_a_question else 'an alert'}: {dialog.message}")
        with contextlib.suppress(Error):
            await (dialog.dismiss() if is_a_question else dialog.accept())
