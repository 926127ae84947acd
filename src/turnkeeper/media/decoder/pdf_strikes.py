"""The text that is struck out on a PDF's page. The format has no such style: a line is drawn over it, or annotated."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from pypdfium2 import raw  # type: ignore[import-untyped]

Bounds = tuple[float, float, float, float]  # left, bottom, right and top, in points
_THICKEST, _SHORTEST = 3, 3  # points
_NEARBY = 10, 8  # the width and height, in points, in which a character is looked for. A full stop is low
_MOST_LINES = 2000  # Each costs a pass over the page's text.
_MIDDLE = 0.27, 0.7  # of a character's height, from the bottom. Underlines and a table's rules are outside it


def struck_out(page: Any, textpage: Any, paths: Iterable[Bounds]) -> Iterator[str]:
    lines = (one for one in paths if one[3] - one[1] <= _THICKEST and one[2] - one[0] >= _SHORTEST)
    for left, bottom, right, top in itertools.islice(itertools.chain(_annotated(page), lines), _MOST_LINES):
        y = (bottom + top) / 2
        first, last = (_character_crossed(textpage, x, y) for x in (left + 1, right - 1))
        if first is not None and last is not None:  # A line that runs on past the text is part of a chart or a form.
            words = textpage.get_text_range(min(first, last), abs(last - first) + 1).split()
            yield from filter(None, [" ".join(words)])


def _annotated(page: Any) -> Iterator[Bounds]:
    quad = raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_STRIKEOUT:
            for place in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
                raw.FPDFAnnot_GetAttachmentPoints(annotation, place, quad)
                xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
                yield min(xs), min(ys), max(xs), max(ys)
        raw.FPDFPage_CloseAnnot(annotation)


def _character_crossed(textpage: Any, x: float, y: float) -> int | None:
    """The index of the character at this point, if the point is about halfway up its line."""
    index: int | None = textpage.get_index(x, y, *_NEARBY)
    if index is None:
        return None
    _, bottom, _, top = textpage.get_charbox(index, loose=True)
    return index if _MIDDLE[0] * (top - bottom) <= y - bottom <= _MIDDLE[1] * (top - bottom) else None
