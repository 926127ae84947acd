"""Which parts of a web page are its content.

Only what the page itself marks as something else is dropped, and a mark is ignored where it would take the content
along. An extractor that guesses which text is the article loses the links, dates and prices of lists.
"""

from collections.abc import Iterable

from lxml import etree
from lxml.html import HtmlElement

_IS_MAIN = "self::main or @role = 'main'"
_NOT_TEXT = ("title", "meta", "link", "base", "script", "style", "template", "svg", "iframe")
_HIDDEN = "//*[@hidden or contains(translate(@style, ' ', ''), 'display:none')]"
_IS_FOLDED_AWAY = "@hidden = 'until-found' or @role = 'tabpanel' or @role = 'region' or .//math"
_FURNITURE = "//*[self::nav or @role = 'navigation' or @role = 'banner' or @role = 'contentinfo' or @role = 'search']"
_FOOTER = f"(//footer)[last()][not(ancestor::*[{_IS_MAIN} or self::article or self::section or self::blockquote])]"
_LEADS_ON = ".//a[@rel = 'next'] or descendant-or-self::*[contains(concat(@class, @aria-label), 'aginat')]"
_CONTENT = f".//*[{_IS_MAIN} or self::article]"
# A page that marks no main part often names its furniture in a class or an id.
_FURNITURE_NAMES = frozenset({"nav", "navbar", "navigation", "sidebar", "footer", "breadcrumbs", "cookie-banner"})
_LONGEST_STATUS = 200  # characters. Short hidden text, such as "Sold out", waits for a state that does not hold.
_LEAST_MAIN = 0.25  # of the page's prose. A smaller main part is a placeholder.


def content_of(tree: HtmlElement) -> list[HtmlElement]:
    _place_streamed_parts(tree)
    for formula in tree.xpath("//script[starts-with(@type, 'math/tex')]"):
        formula.tag = "code"
    etree.strip_elements(tree, etree.Comment, *_NOT_TEXT, with_tail=False)
    drop(tree.xpath("//*[@class = 'katex-html']"))  # It repeats a formula, for the eye.
    for element in list(tree.iter("html", "head", "body", "noscript")):  # Sloppy pages have text in any of them.
        element.tag = "div"
    _drop_hidden(tree)
    _drop_furniture(tree, tree.xpath(_FURNITURE) + tree.xpath(_FOOTER))
    main = tree.xpath(f"//*[{_IS_MAIN}][normalize-space()][not(ancestor::*[{_IS_MAIN}])]")
    if main and sum(map(_prose, main)) >= _LEAST_MAIN * _prose(tree):
        return list(main)
    _drop_furniture(tree, filter(_is_named_furniture, tree.xpath("//*[@class or @id][not(ancestor::article)]")))
    return [tree]


def drop(elements: Iterable[HtmlElement]) -> None:
    """`drop_tree` would fail on a control character in the text that follows."""
    for element in (unwanted := list(elements)):
        element.tag = "unwanted"
    if unwanted:
        etree.strip_elements(unwanted[0].getroottree(), "unwanted", with_tail=False)


def _place_streamed_parts(tree: HtmlElement) -> None:
    """React sends slow parts hidden at the end of the page, and a script moves each to its place."""
    places = {
        one.get("id")[2:]: one for one in tree.xpath("//template[starts-with(@id, 'B:') or starts-with(@id, 'P:')]")
    }
    for part in tree.xpath("//*[starts-with(@id, 'S:')]"):
        part.attrib.pop("hidden", None)
        if (place := places.get(part.get("id")[2:])) is not None and part not in place.iterancestors():
            if place.get("id").startswith("B:"):
                _clear_placeholder(place)
            place.addnext(part)
            part.tag = "streamed"
    etree.strip_tags(tree, "streamed")


def _clear_placeholder(template: HtmlElement) -> None:
    """What a page shows while it waits lies between the template and the comment `/$`. Others may be nested in it."""
    depth, placeholder = 1, list[HtmlElement]()
    for node in template.itersiblings():
        mark = node.text if node.tag is etree.Comment else ""
        if not (depth := depth + mark.startswith("$") - (mark == "/$")):
            template.tail = None
            for one in placeholder:
                template.getparent().remove(one)
            return
        placeholder.append(node)


def _drop_hidden(tree: HtmlElement) -> None:
    opened_by_a_click = {name for names in tree.xpath("//@aria-controls") for name in names.split()}
    longest = min(_LONGEST_STATUS, _length(tree) // 2)
    short = (one for one in tree.xpath(_HIDDEN) if _length(one) <= longest and one.get("id") not in opened_by_a_click)
    drop(one for one in short if not one.xpath(_IS_FOLDED_AWAY))


def _drop_furniture(tree: HtmlElement, elements: Iterable[HtmlElement]) -> None:
    """An element that was never closed, or that wraps the whole layout, holds the content too."""
    is_marked, prose = bool(tree.xpath(_CONTENT)), _prose(tree)
    found = (one for one in elements if not one.xpath(f"{_CONTENT} or .//h1 or {_LEADS_ON}"))
    drop(one for one in found if is_marked or _prose(one) < prose / 2)


def _is_named_furniture(element: HtmlElement) -> bool:
    return not _FURNITURE_NAMES.isdisjoint(f"{element.get('class', '')} {element.get('id', '')}".lower().split())


def _length(element: HtmlElement) -> int:
    return int(element.xpath("string-length(normalize-space())"))


def _prose(element: HtmlElement) -> int:
    """The characters that are not in links."""
    return _length(element) - sum(map(_length, element.xpath(".//a[not(ancestor::a)]")))
