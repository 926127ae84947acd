"""A web page as Markdown."""

import contextlib
import re
from urllib.parse import urljoin

import html_to_markdown
from lxml import etree, html

from turnkeeper.media.decoder.web_content import content_of, drop
from turnkeeper.media.errors import UnreadableError
from turnkeeper.media.messages import Excerpt

_EARLY_END = re.compile(r"(?i)</(?:body|html)\s*>")  # Browsers read on after it.
_RUN_TOGETHER = re.compile(r"[^\W_][\dA-Z$£€¥]")
_NOT_SPACED = ("pre", "code", "math", "sub", "sup", "wbr")
_PROSE = ("p", "h1", "h2", "h3", "h4", "h5", "h6")


def converted(page: str, url: str) -> Excerpt:
    """The summary is the page's title."""
    parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
    try:
        tree = html.document_fromstring(_EARLY_END.sub("", page).encode(), parser)
    except etree.ParserError:  # It has only comments or white space.
        return Excerpt("", "")
    title, base = (tree.xpath(f"string({path})") for path in ("//title[not(ancestor::svg)]", "//base/@href"))
    with contextlib.suppress(ValueError):  # Browsers ignore a base that is not a URL.
        url = urljoin(url, base.strip())
    options = html_to_markdown.ConversionOptions(
        base_url=url,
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
    for image in part.xpath(
        ".//img[normalize-space(@alt)][ancestor::*[self::a or self::td][1][not(normalize-space())]]"
    ):
        image.tag, image.text = "span", re.sub(r"[\0- \ufffe\uffff]+", " ", image.get("alt"))
    _unfold_layout_tables(part)
    _space_out(part)
    etree.strip_tags(part, "font")  # Old pages leave hundreds of them open.
    return part


def _unfold_layout_tables(part: html.HtmlElement) -> None:
    """A cell in Markdown is one line, which spoils a table or code in it. A table with headings is data."""
    drop(part.xpath(".//td[contains(@class, 'lineno') or contains(@class, 'gutter')][.//pre]"))
    for table in part.xpath(".//table[(.//table or .//pre) and not(thead or tr/th or tbody/tr/th)]"):
        for element in [one for path in (".", "*", "tr/*", "*/tr", "*/tr/*") for one in table.xpath(path)]:
            if element.tag in ("table", "tbody", "tfoot", "tr", "td"):
                element.tag = "div"


def _space_out(part: html.HtmlElement) -> None:
    """Styles set neighbouring elements apart. Without them, a rating of 4.5 and 120 reviews would read as 4.5120."""
    waiting = [part]
    while waiting:
        parent = waiting.pop()
        is_a_row = re.search("flex|grid", parent.get("class", ""))
        if is_a_row or parent.tag not in _PROSE:  # Word processors cut prose into spans, even within a number.
            waiting += (child for child in parent if child.tag not in _NOT_SPACED)
            _space_children(parent)


def _space_children(parent: html.HtmlElement) -> None:
    before, last = parent, ""
    for child in parent:
        text = "." if child.tag in _NOT_SPACED else child.text_content()
        if _RUN_TOGETHER.fullmatch(last + text[:1]):
            before.tail = " "
        before, last = child, "" if child.tail else text[-1:] or last
