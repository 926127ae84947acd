"""What each action does to a page. An ActionError says for certain what happened; any other error leaves that open."""

import asyncio
import re

from playwright.async_api import ElementHandle, Error, Page

from turnkeeper.core.text import one_line
from turnkeeper.features.browser.messages import (
    Action,
    Back,
    Click,
    Navigate,
    Press,
    Screenshot,
    Scroll,
    Snapshot,
    Type,
)
from turnkeeper.features.browser.worker.errors import ActionError, first_line
from turnkeeper.features.browser.worker.tabs import Tabs

_READY_MS = 4000  # for an element to be visible, still, enabled and uncovered
_CHOOSER_SECONDS = 4
_MOST_KEYS = 200  # a longer text is pasted
_TYPED = ("text", "search", "email", "password", "tel", "url", "textarea")
_FORMATS = {
    "number": "12.5",
    "date": "2030-12-31",
    "time": "23:59",
    "datetime-local": "2030-12-31T23:59",
    "month": "2030-12",
    "week": "2030-W52",
}
_OPTIONS = "select => [...select.options].map(one => [one.label, one.value, one.matches(':disabled')])"
_NOT_READY = re.compile(r"element is (?:not \w+|outside of the viewport)|<.*> intercepts pointer events")
_KEYS = {"Ctrl": "Control", "Cmd": "Meta", "Esc": "Escape", "Return": "Enter"}


async def perform(action: Action, page: Page, element: ElementHandle | None, tabs: Tabs) -> None:
    """`element` is the one that the action's ref names, if it has a ref."""
    match action:
        case Navigate(url):
            await _navigate(page, url)
        case Click(files=files):
            assert element
            await _click(element, files, tabs)
        case Type(text=text):
            assert element
            await _type_into(page, element, text)
        case Press(key):
            await _press(page, key)
        case Scroll(direction):
            await _scroll(page, direction)
        case Back():
            await _back(page, tabs)
        case Snapshot() | Screenshot():
            pass


async def _navigate(page: Page, url: str) -> None:
    try:
        await page.goto(url, wait_until="commit")
    except Error as error:
        if "Download is starting" not in error.message:
            raise _not_loaded(error) from None


async def _back(page: Page, tabs: Tabs) -> None:
    session = await page.context.new_cdp_session(page)
    history = await session.send("Page.getNavigationHistory")
    await session.detach()
    if any(entry["url"] != "about:blank" for entry in history["entries"][: history["currentIndex"]]):
        try:
            await page.go_back(wait_until="commit")
        except Error as error:
            raise _not_loaded(error) from None
    elif len(tabs.refs) > 1:
        await page.close()
    else:
        raise ActionError("There is no earlier page.")


async def check_clickable(element: ElementHandle) -> None:
    try:
        await element.click(trial=True, timeout=_READY_MS)
    except Error as error:
        why = (_NOT_READY.findall(error.message) or [first_line(error)])[-1]
        raise ActionError(f"Nothing was clicked: {one_line(why, 200)}.") from None


async def _click(element: ElementHandle, files: tuple[str, ...], tabs: Tabs) -> None:
    await element.click()
    if not files:
        return
    try:
        chooser = await asyncio.wait_for(tabs.choosers.get(), _CHOOSER_SECONDS)
    except TimeoutError:
        raise ActionError("It was clicked, but it asked for no file, so nothing was uploaded.") from None
    if len(files) > 1 and not chooser.is_multiple():
        raise ActionError("It was clicked, but it takes only one file, so nothing was uploaded.")
    await tabs.uploads.keep(chooser.page, files)
    await chooser.set_files(files)
    tabs.note(f"The page was given {', '.join(path.rpartition('/')[2] for path in files)}")


async def check_editable(element: ElementHandle) -> None:
    try:
        await element.wait_for_element_state("editable", timeout=_READY_MS)
        await element.wait_for_element_state("visible", timeout=_READY_MS)
    except Error:
        raise ActionError("Nothing was typed: that is no field or select, or it is disabled or read-only.") from None


async def _type_into(page: Page, element: ElementHandle, text: str) -> None:
    kind = str(await element.evaluate("element => element.type"))
    if kind.startswith("select"):
        await _choose(element, text.split("\n") if kind == "select-multiple" else [text])
        return
    if kind in ("file", "checkbox", "radio"):
        raise ActionError(f"Nothing was typed. Use browser_click{' with files=[PATH]' * (kind == 'file')} on that.")
    is_typed = kind in _TYPED and text.isprintable() and len(text) <= _MOST_KEYS  # Some fields only react to keys.
    try:
        await element.fill("" if is_typed else text)
    except Error as error:
        if not re.search(r"Cannot type text|Malformed value|cannot be filled|Element is not an", error.message):
            raise
        raise ActionError(f"The field does not take that text: {first_line(error)}.") from None
    if is_typed:
        await page.keyboard.type(text)
    elif kind in _FORMATS and text and not await element.input_value():
        raise ActionError(f"The field does not take that text, and is now empty. Write it like {_FORMATS[kind]}")


async def _press(page: Page, key: str) -> None:
    parts = [_KEYS.get(part, part) for part in key.split("+")]
    try:
        await page.keyboard.press("+".join(parts))
    except Error as error:
        if "Unknown key" not in error.message:
            raise
        for held in {"Alt", "Control", "Meta", "Shift"}.intersection(parts):
            await page.keyboard.up(held)
        raise ActionError(
            f"{one_line(key, 80)!r} is no key. Keys are named like Enter, ArrowDown, Control+a."
        ) from None


async def _scroll(page: Page, direction: str) -> None:
    """Turn the wheel in the middle of the window, since many pages scroll a pane and not the document."""
    size = page.viewport_size
    assert size
    await page.mouse.move(size["width"] / 2, size["height"] / 2)
    await page.mouse.wheel(0, size["height"] * (0.9 if direction == "down" else -0.9))


async def _choose(select: ElementHandle, names: list[str]) -> None:
    options = [one for one in enumerate(await select.evaluate(_OPTIONS)) if not one[1][2]]
    by_value, by_label = ({option[part].strip(): index for index, option in options} for part in (1, 0))
    known = by_value | by_label
    if not all(name.strip() in known for name in names):
        raise ActionError(f"Nothing was chosen. The options are: {one_line(', '.join(by_label), 1000)}")
    await select.select_option(index=[known[name.strip()] for name in names])


def _not_loaded(error: Error) -> Exception:
    is_known = "net::ERR_" in error.message or "interrupted by another navigation" in error.message
    return ActionError(f"The page was not loaded: {first_line(error)}") if is_known else error
