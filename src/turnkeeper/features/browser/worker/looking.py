"""Asking Playwright what a page shows, without waiting for ever on any of its frames."""

import asyncio
import contextlib
import itertools

from playwright import async_api
from playwright.async_api import Error, Frame, Page

from turnkeeper.features.browser.worker.snapshot import Node, with_texts, without_passwords

_FRAME_MS = 3000
_UNLOADED_FRAME_MS = 750  # A lazy frame loads only when the window comes near it.
_SCREENSHOT_MS = 15_000
_MOST_TEXTBOXES = 200


async def aria_snapshot(page: Page) -> str:
    """When its time runs out, Playwright leaves out the frames that have not answered. It fails only for the page."""
    limit = _UNLOADED_FRAME_MS if has_unloaded_frame(page) else _FRAME_MS
    while True:
        try:
            return await page.aria_snapshot(mode="ai", timeout=limit)
        except async_api.TimeoutError:  # The page is large or busy. Turnkeeper's time limit ends this loop.
            limit *= 2


async def screenshot(page: Page) -> bytes:
    """This is empty if it took too long. Playwright waits for every frame, even one whose script never ends."""
    with contextlib.suppress(async_api.TimeoutError):
        return await page.screenshot(timeout=_SCREENSHOT_MS)
    return b""


def has_unloaded_frame(page: Page) -> bool:
    return any(frame.parent_frame and not frame.url for frame in page.frames)


async def with_textboxes_as_seen(page: Page, nodes: list[Node]) -> list[Node]:
    """Playwright omits the text that is directly inside a `contenteditable` editor, and shows passwords."""
    refs = [node.ref for node in nodes if node.ref and node.role == "textbox"][:_MOST_TEXTBOXES]
    texts = await asyncio.gather(*(_text_inside(page, ref) for ref in refs))
    frames = [frame for frame in page.frames if frame.url] if any(node.role == "textbox" for node in nodes) else []
    passwords = list(filter(None, itertools.chain(*await asyncio.gather(*map(_passwords_in, frames)))))
    others = [ref for ref in refs if await _is_no_password(page, ref)] if passwords else []
    nodes = with_texts(nodes, {ref: text for ref, text in zip(refs, texts, strict=True) if text})
    return without_passwords(nodes, passwords, others)


async def _text_inside(page: Page, ref: str) -> str:
    """This is empty for an `input` or a `textarea`, whose value the snapshot has already."""
    with contextlib.suppress(Error):
        return (await page.locator(f"aria-ref={ref}").inner_text(timeout=_FRAME_MS)).strip()
    return ""


async def _is_no_password(page: Page, ref: str) -> bool:
    with contextlib.suppress(Error):
        kind = await page.locator(f"aria-ref={ref}").get_attribute("type", timeout=_FRAME_MS)
        return (kind or "").lower() != "password"
    return False


async def _passwords_in(frame: Frame) -> list[str]:
    with contextlib.suppress(Error, TimeoutError):
        async with asyncio.timeout(_FRAME_MS / 1000):
            fields = await frame.locator("input[type=password]").all()
            return await asyncio.gather(*(field.input_value() for field in fields[:_MOST_TEXTBOXES]))
    return []
