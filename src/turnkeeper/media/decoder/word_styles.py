"""What Word's styles make of text: a heading, an item of a list, or a struck-out or hidden run."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from turnkeeper.media.decoder.numerals import numeral
from turnkeeper.media.decoder.parts import Part

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_SWITCHES = {f"{W}strike", f"{W}dstrike", f"{W}vanish"}


def value(element: Element | None, path: str) -> str:
    """The `val` of the element at a path such as "pPr/pStyle", or nothing."""
    found = None if element is None else element.find(W + path.replace("/", f"/{W}"))
    return "" if found is None else found.get(f"{W}val", "")


def _switches(owner: Element) -> dict[str, bool]:
    found = (one for font in owner.findall(f"{W}rPr") for one in font if one.tag in _SWITCHES)
    return {one.tag.removeprefix(W): one.get(f"{W}val") not in ("0", "false", "off") for one in found}


class Styles:
    def __init__(self, document: Part) -> None:
        roots = [part.xml() for kind in ("styles", "numbering") for part in document.related(kind)]

        def by_id(tag: str, key: str) -> dict[str, Element]:
            return {one.get(W + key, ""): one for root in roots for one in root.iterfind(W + tag)}

        self._styles, self._lists = by_id("style", "styleId"), by_id("num", "numId")
        self._definitions = by_id("abstractNum", "abstractNumId")
        self._counts: dict[str, dict[int, int]] = {}  # by definition and level
        self._switched: dict[str, dict[str, bool]] = {}  # by style
        self._begun: set[tuple[str, int]] = set()  # lists and levels

    def prefix(self, paragraph: Element) -> str:
        """The Markdown before the paragraph's text. Call this once for each paragraph, in order."""
        if paragraph.find(f"{W}pPr") is None:
            return ""
        chain = [paragraph, *self._inherited(value(paragraph, "pPr/pStyle"))]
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

    def switches(self, run: Element, paragraph_style: str) -> set[str]:
        """Which of "strike", "dstrike" and "vanish" are on for the run."""
        font = run.find(f"{W}rPr")
        outer, inner = self._of_style(paragraph_style), self._of_style(value(font, "rStyle"))
        # Where both styles switch a property on, Word switches it off again. Double strikes are the exception.
        styled = {name: outer.get(name, False) != inner.get(name, False) for name in outer | inner}
        styled["dstrike"] = inner.get("dstrike", outer.get("dstrike", False))
        return {name for name, is_on in (styled | _switches(run)).items() if is_on}

    def _of_style(self, name: str) -> dict[str, bool]:
        if name not in self._switched:
            chain = reversed(list(self._inherited(name)))
            self._switched[name] = {key: is_on for style in chain for key, is_on in _switches(style).items()}
        return self._switched[name]

    def _inherited(self, name: str) -> Iterator[Element]:
        seen = set()
        while name in self._styles and name not in seen:
            seen.add(name)
            yield self._styles[name]
            name = value(self._styles[name], "basedOn")

    def _label(self, key: str, depth: int) -> str:
        """Word stores no item's number, so they are counted."""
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

        def filled(placeholder: re.Match[str]) -> str:
            level = levels.get(above := int(placeholder[1]) - 1)
            return numeral(counts.get(above, int(value(level, "start") or 1)), value(level, "numFmt"))

        return f"{re.sub(r'%([1-9])', filled, value(levels[depth], 'lvlText'))} ".lstrip()
