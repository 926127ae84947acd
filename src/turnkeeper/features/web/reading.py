"""From a page's bytes to its text."""

import re

from turnkeeper.core.text import clean, one_line
from turnkeeper.features.web.download import Download
from turnkeeper.media.web_pages import markdown_of
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.protocol import ToolError

_HTML = ("text/html", "application/xhtml+xml")
_UNTYPED = ("", "application/octet-stream")
_TEXT = re.compile(r"text/.*|.*(json|xml|yaml|toml|javascript|sql|x-sh)")


async def text_of(page: Download) -> str:
    """Markdown for HTML, and any other text as it is. Raises ToolError or UnreadableError."""
    kind = page.content_type.partition(";")[0].strip().lower()
    if kind not in _UNTYPED and not _TEXT.fullmatch(kind):
        raise ToolError(f"It is sent as {one_line(kind)}, and is not text, or an image or document that can be read.")
    declared = f"{page.content_type}; charset=utf-8" if kind.endswith("json") else page.content_type
    text = await in_thread(_decoded, page.body, declared)
    if kind in _HTML or (kind in _UNTYPED and re.match(r"(?i)\s*<(!doctype html|html)", text)):
        text = await in_thread(clean, await markdown_of(text, clean(page.url)))
    if not text.strip():
        raise ToolError("It has no text. It may need JavaScript, which is not run.")
    return text


def _decoded(body: bytes, content_type: str) -> str:
    from w3lib.encoding import html_to_unicode

    _, text = html_to_unicode(content_type, body)  # as browsers do it
    if "\0" in text[:1024]:
        raise ToolError("It is binary data, and not an image or document that can be read.")
    return clean(text)
