"""The automatic numbers of a shape's paragraphs. PowerPoint stores no item's number, so they are counted."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from turnkeeper.media.decoder.markup import DRAWING, name_of
from turnkeeper.media.decoder.numerals import numeral
from turnkeeper.media.decoder.parts import Part

_FORMS = {"alphaLc": "lowerLetter", "alphaUc": "upperLetter", "romanLc": "lowerRoman", "romanUc": "upperRoman"}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}
_BULLETS = ("buAutoNum", "buNone", "buChar", "buBlip")
_PLACEHOLDER = "*/{*}nvPr/{*}ph"


class Numbering:
    def __init__(self, slide: Part, shape: Element) -> None:
        self._styles = [*shape.iterfind("{*}txBody/{*}lstStyle"), *_inherited(slide, shape)]
        self._counts: dict[int, tuple[tuple[str, int], int]] = {}  # by level: the scheme and its start, and the count

    def prefix(self, paragraph: Element) -> str:
        """The indent and the number. Call this once for each paragraph that has text, in order."""
        own = paragraph.findall(f"{DRAWING}pPr")
        level = min(int(own[0].get("lvl", 0)), 8) if own else 0
        sources = [*own, *(one for style in self._styles for one in style.iterfind(f"{DRAWING}lvl{level + 1}pPr"))]
        bullet = next((one for source in sources for one in source if name_of(one) in _BULLETS), None)
        before, count = self._counts.get(level, (None, 0))
        self._counts = {above: counted for above, counted in self._counts.items() if above < level}
        if bullet is None or name_of(bullet) != "buAutoNum":
            return "  " * level
        scheme, start = kind = bullet.get("type", ""), int(bullet.get("startAt", 1))
        number = count + 1 if kind == before else start
        self._counts[level] = kind, number
        around = next((around for ending, around in _PUNCTUATION.items() if scheme.endswith(ending)), "{}.")
        return f"{'  ' * level}{around.format(numeral(number, _FORMS.get(scheme[:7], '')))} "


def _inherited(slide: Part, shape: Element) -> Iterator[Element]:
    """The list styles that a placeholder for body text takes from the slide's layout and master."""
    if (own := shape.find(_PLACEHOLDER)) is None or own.get("type", "body") not in ("body", "obj", "subTitle"):
        return
    for layout in slide.related("slideLayout"):
        for model in layout.xml().iterfind(".//{*}sp"):
            if any(one.get("idx") == own.get("idx") for one in model.iterfind(_PLACEHOLDER)):
                yield from model.iterfind("{*}txBody/{*}lstStyle")
        for master in layout.related("slideMaster"):
            yield from master.xml().iterfind("{*}txStyles/{*}bodyStyle")
