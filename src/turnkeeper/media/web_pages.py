"""Turns HTML into Markdown."""

import msgspec

from turnkeeper.core.text import one_line
from turnkeeper.media.messages import Convert, Excerpt
from turnkeeper.media.process import decode


async def markdown_of(html: str, url: str) -> str:
    """Nothing if the page has no text. Raises UnreadableError."""
    page = await decode(msgspec.msgpack.encode((html, url)), Convert(), Excerpt)
    title = one_line(page.summary)
    return f"Title: {title}\n\n{page.text}" if title and page.text else page.text
