"""From a page's bytes to its text. This blocks, and so does importing it."""

import re
import warnings

from w3lib.encoding import html_to_unicode

from turnkeeper.core.text import clean, one_line
from turnkeeper.features.web.download import Download
from turnkeeper.tools.protocol import ToolError

warnings.filterwarnings("ignore", module=r"urllib3\.contrib\.socks")  # trafilatura imports it for downloads

import trafilatura  # noqa: E402

_HTML = ("text/html", "application/xhtml+xml")
_UNTYPED = ("", "application/octet-stream")
_TEXT = re.compile(r"text/.*|.*(json|xml|yaml|toml|javascript|sql|x-sh)")


def text_of(page: Download) -> str:
    """Markdown for HTML, and any other text as it is. Raises ToolError."""
    kind = page.content_type.partition(";")[0].strip().lower()
    if kind not in _UNTYPED and not _TEXT.fullmatch(kind):
        raise ToolError(f"It is sent as {one_line(kind)}, and is not text, or an image or document that can be read.")
    declared = f"{page.content_type}; charset=utf-8" if kind.endswith("json") else page.content_type
    _, text = html_to_unicode(declared, page.body)  # as browsers do it
    if "\0" in text[:1024]:
        raise ToolError("It is binary data, and not an image or document that can be read.")
    if kind in _HTML or (kind in _UNTYPED and re.match(r"(?i)\s*<(!doctype html|html)", text)):
        text = _article(clean(text), page.url)
    if not text.strip():
        raise ToolError("It has no text. It may need JavaScript, which is not run.")
    return clean(text)


def _article(html: str, url: str) -> str:
    document = html if re.search(r"(?i)<html", html[:50]) else f"<html>{html}"  # trafilatura refuses a fragment
    if (tree := trafilatura.load_html(document)) is None:
        return ""
    title = one_line(tree.findtext(".//title") or "")
    tree.make_links_absolute(url, handle_failures="ignore")
    text = trafilatura.extract(tree, url, output_format="markdown", include_links=True, favor_recall=True)
    text = text or trafilatura.html2txt(tree)
    return f"Title: {title}\n\n{text}" if title and text else text
