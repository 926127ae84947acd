"""A web page's content as Markdown.

Only what the page itself marks as not being content is dropped. An extractor that guesses which text is the article
loses the links, dates and prices of lists, and says nothing of it.
"""

import re

import html_to_markdown
from lxml import etree, html

from turnkeeper.media.errors import UnreadableError
from turnkeeper.media.messages import Excerpt

_NOT_TEXT = "//script | //style | //template | //svg | //iframe"
_HIDDEN = "//body//*[@hidden or contains(translate(@style, ' ', ''), 'display:none')][not(@role = 'tabpanel')]"
_IN_CONTENT = "ancestor::*[self::main or self::article or self::section or self::blockquote or @role = 'main']"
_FURNITURE = f"""//nav | //footer[not({_IN_CONTENT})]
    | //*[@role = 'navigation' or @role = 'banner' or @role = 'contentinfo' or @role = 'search']"""
_MAIN = "//*[self::main or @role = 'main'][normalize-space()][not(ancestor::*[self::main or @role = 'main'])]"
# A page that marks no main part often names its furniture in a class or an id.
_FURNITURE_NAMES = frozenset({"nav", "navbar", "navigation", "sidebar", "footer", "breadcrumbs", "cookie-banner"})


def converted(page: str, url: str) -> Excerpt:
    """The summary is the page's title."""
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    try:
        tree = html.document_fromstring(page.encode(), parser)
    except etree.ParserError:  # It has only comments or white space.
        return Excerpt("", "")
    tree.make_links_absolute(url, handle_failures="ignore")
    options = html_to_markdown.ConversionOptions(
        extract_metadata=False,
        preprocessing=html_to_markdown.PreprocessingOptions(enabled=False),
        hidden_content="reachable",
        skip_images=True,
        compact_tables=True,
        sup_symbol="^",
        sub_symbol="~",
    )
    parts = (html.tostring(part, encoding="unicode", with_tail=False) for part in _content(tree))
    result = html_to_markdown.convert("".join(parts), options)
    if result.warnings or parser.error_log.filter_from_fatals():
        raise UnreadableError("its elements are nested too deeply")
    return Excerpt(tree.findtext("head/title") or "", (result.content or "").strip())


def _content(tree: html.HtmlElement) -> list[html.HtmlElement]:
    """Where a page has nothing but furniture, or hides all until its scripts run, that is its content."""
    _drop(tree.xpath(_NOT_TEXT))
    for image in tree.xpath("//a[not(normalize-space())]//img[@alt]"):
        image.tail = image.get("alt")
    for unwanted in (_HIDDEN, _FURNITURE):
        if _has_text_besides(tree, found := tree.xpath(unwanted)):
            _drop(found)
    if main := tree.xpath(_MAIN):
        return list(main)
    if _has_text_besides(tree, found := list(filter(_is_named_furniture, tree.xpath("//body//*[@class or @id]")))):
        _drop(found)
    return list(tree.xpath("//body"))


def _is_named_furniture(element: html.HtmlElement) -> bool:
    names = re.findall(r"\S+", f"{element.get('class', '')} {element.get('id', '')}".lower())
    return not _FURNITURE_NAMES.isdisjoint(names) and not element.xpath(".//h1 | .//article | ancestor::article")


def _has_text_besides(tree: html.HtmlElement, elements: list[html.HtmlElement]) -> bool:
    left_out, waiting = set(elements), list(tree.xpath("//body"))
    while waiting:
        element = waiting.pop()
        if any(text and text.strip() for text in (element.text, *(child.tail for child in element))):
            return True
        waiting += (child for child in element if child not in left_out)
    return False


def _drop(elements: list[html.HtmlElement]) -> None:
    for element in elements:
        if element.getparent() is not None:
            element.drop_tree()
