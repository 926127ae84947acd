"""What makes a Word paragraph a heading or an item of a list. Word stores no item's number, so they are counted."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from turnkeeper.media.decoder.markup import Part, related, xml_of

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40, "x": 10, "ix": 9}
_ROMAN |= {"v": 5, "iv": 4, "i": 1}


def value(element: Element | None, path: str) -> str:
    """The `val` of the element at a path such as "pPr/pStyle", or nothing."""
    found = None if element is None else element.find(W + path.replace("/", f"/{W}"))
    return "" if found is None else found.get(f"{W}val", "")


class Styles:
    def __init__(self, document: Part) -> None:
        roots = [xml_of(part) for kind in ("styles", "numbering") for part in related(document, kind)]

        def by_id(tag: str, key: str) -> dict[str, Element]:
            return {one.get(W + key, ""): one for root in roots for one in root.iterfind(W + tag)}

        self._styles, self._lists = by_id("style", "styleId"), by_id("num", "numId")
        self._definitions = by_id("abstractNum", "abstractNumId")
        self._counts: dict[str, dict[int, int]] = {}  # by definition and level
        self._begun: set[tuple[str, int]] = set()  # lists and levels

    def prefix(self, paragraph: Element) -> str:
        """The Markdown before the paragraph's text. Call this once for each paragraph, in order."""
        if paragraph.find(f"{W}pPr") is None:
            return ""
        chain = list(self._inherited(paragraph))
        outline, key, level = (
            next(filter(None, (value(one, f"pPr/{path}") for one in chain)), "")
            for path in ("outlineLvl", "numPr/numId", "numPr/ilvl")
        )
        depth = min(int(level or 0), 8)
        label = self._label(key, depth) if key in self._lists else ""
        named = re.fullmatch(r"heading (\d)|title", value(chain[1], "name").lower()) if chain[1:] else None
        if named or outline not in ("", "9"):
            return "#" * min(int(named[1] or 1) if named else int(outline) + 1, 6) + f" {label}"
        return "  " * depth + label if label else ""

    def _inherited(self, paragraph: Element) -> Iterator[Element]:
        yield paragraph
        name, seen = value(paragraph, "pPr/pStyle"), set()
        while name in self._styles and name not in seen:
            seen.add(name)
            yield self._styles[name]
            name = value(self._styles[name], "basedOn")

    def _label(self, key: str, depth: int) -> str:
        listed = self._lists[key]
        definition = value(listed, "abstractNumId")
        sources = (self._definitions.get(definition, listed), listed)
        levels = {int(one.get(f"{W}ilvl", 0)): one for source in sources for one in source.iter(f"{W}lvl")}
        if value(levels.get(depth), "numFmt") in ("bullet", ""):
            return "- "
        counts = {level: number for level, number in self._counts.get(definition, {}).items() if level <= depth}
        restart = value(listed.find(f"{W}lvlOverride[@{W}ilvl='{depth}']"), "startOverride")
        if depth not in counts or (restart and (key, depth) not in self._begun):
            counts[depth] = int(restart or value(levels[depth], "start") or 1) - 1
        counts[depth] += 1
        self._counts[definition] = counts
        self._begun.add((key, depth))

        def numeral(placeholder: re.Match[str]) -> str:
            level = levels.get(above := int(placeholder[1]) - 1)
            return _numeral(counts.get(above, int(value(level, "start") or 1)), value(level, "numFmt"))

        return f"{re.sub(r'%([1-9])', numeral, value(levels[depth], 'lvlText'))} ".lstrip()


def _numeral(number: int, form: str) -> str:
    if not 0 < number < 4000 or not form.endswith(("Letter", "Roman")):
        return str(number)
    if form.endswith("Letter"):
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        text = ""
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text
