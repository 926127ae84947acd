"""A web page as Markdown."""

import re
from itertools import pairwise
from urllib.parse import urljoin

import html_to_markdown
from lxml import etree, html

from turnkeeper.media.decoder.web_content import content_of, drop
from turnkeeper.media.errors import UnreadableError
from turnkeeper.media.messages import Excerpt

_EARLY_END = re.compile(r"(?i)</(?:body|html)\s*>")  # Browsers read on after it.
_RUN_TOGETHER = re.compile(r"[^\W_][\dA-Z$£€¥]")
_NOT_SPACED = ("pre", "code", "math", "sub", "sup")


def converted(page: str, url: str) -> Excerpt:
    """The summary is the page's title."""
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    try:
        tree = html.document_fromstring(_EARLY_END.sub("", page).encode(), parser)
    except etree.ParserError:  # It has only comments or white space.
        return Excerpt("", "")
    title, base = (tree.xpath(f"string({path})") for path in ("//title[not(ancestor::svg)]", "//base/@href"))
    options = html_to_markdown.ConversionOptions(
        base_url=urljoin(url, base.strip()),
        extract_metadata=False,
        preprocessing=html_to_markdown.PreprocessingOptions(enabled=False),
        hidden_content="reachable",
        skip_images=True,
        compact_tables=True,
        sup_symbol="^",
        sub_symbol="~",
    )
    parts = (html.tostring(_prepared(part), encoding="unicode", with_tail=False) for part in content_of(tree))
    result = html_to_markdown.convert("".join(parts), options)
    if result.warnings or parser.error_log.filter_from_fatals():
        raise UnreadableError("its elements are nested too deeply")
    return Excerpt(str(title), (result.content or "").strip())


def _prepared(part: html.HtmlElement) -> html.HtmlElement:
    for image in part.xpath(".//a[not(normalize-space())]//img[normalize-space(@alt)]"):
        image.tag, image.text = "span", " ".join(image.get("alt").split())
    _unfold_layout_tables(part)
    _space_out(part)
    etree.strip_tags(part, "font")  # Old pages leave hundreds of them open.
    return part


def _unfold_layout_tables(part: html.HtmlElement) -> None:
    """A cell in Markdown is one line, so it cannot hold another table or a block of code."""
    drop(part.xpath(".//td[contains(@class, 'lineno') or contains(@class, 'gutter')][.//pre]"))
    for table in part.xpath(".//table[.//table or .//pre]"):
        for element in table.xpath(". | thead | tbody | tfoot | tr | */tr | tr/* | */tr/*"):
            element.tag = "div"


def _space_out(part: html.HtmlElement) -> None:
    """Styles set neighbouring elements apart. Without them, a rating of 4.5 and 120 reviews would read as 4.5120."""
    waiting = [part]
    while waiting:
        parent = waiting.pop()
        for one, other in pairwise(parent):
            may_touch = not one.tail and one.tag not in _NOT_SPACED and other.tag not in _NOT_SPACED
            if may_touch and _RUN_TOGETHER.fullmatch(one.text_content()[-1:] + other.text_content()[:1]):
                one.tail = " "
        waiting += (child for child in parent if child.tag not in _NOT_SPACED)
