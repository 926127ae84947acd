"""Pads the rows of a PDF's tables with spaces, so that each cell stays under its heading.

The order of the text stays PDFium's, which keeps the columns of prose apart, except where positions show it is wrong.
"""

import itertools
import re
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct
from pypdfium2 import raw  # type: ignore[import-untyped]

# Distances are in heights of a line.
_CELL_GAP, _ROW_GAP, _CHARACTER_WIDTH = 0.8, 4, 0.45
_MOST_LINES_BETWEEN_ROWS = 3
_MOST_ROWS = 200
_MOST_COLUMNS = 200  # of characters
_MOST_WORDS_IN_A_CELL = 3
_RIGHT_TO_LEFT = re.compile(r"[\u0591-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]{2,}")
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # scripts, from Thai to Chinese
_WORD = re.compile(rf"[{_UNSPACED}]{{1,3}}|[^\s{_UNSPACED}]+")
_LIST_MARK = re.compile(r"[^\w\s]|[o\ue000-\uf8ff]|[(\[]?\w{1,3}[.)\]]")


class _Box(Struct):
    left: float
    right: float
    top: float  # which grows upwards
    height: float


class _Cell(Struct):
    text: str
    box: _Box


class _Line(Struct, frozen=True):
    text: str
    cells: list[_Cell]

    @property
    def start(self) -> _Box:
        return self.cells[0].box

    @property
    def is_row(self) -> bool:
        return len(self.cells) > (2 if _LIST_MARK.fullmatch(self.cells[0].text) else 1)


def laid_out(textpage: Any, text: str, rotation: int) -> str:
    """`text` is all the text of the page, as PDFium gives it."""
    locate = _locator(textpage, text, rotation)
    lines = _in_rows(list(_lines(_in_reading_order(text, locate), locate)))
    pieces: list[str] = []
    while (start := len(pieces)) < len(lines):
        end = _end_of_table(lines, start) if lines[start].is_row else start + 1
        pieces += _padded(lines[start:end]) if end - start > 1 else [lines[start].text]
    return "\n".join(pieces)


def _locator(textpage: Any, text: str, rotation: int) -> Callable[[int], _Box]:
    """Returns a function that gives the box of the character at a place in `text`, as the page is displayed."""
    handle, found = textpage.raw, raw.FS_RECTF()
    # PDFium counts in UTF-16, and also counts characters that it leaves out of the text.
    units = [place for place, one in enumerate(text) for _ in range(1 + (one > "\uffff"))] if not text.isascii() else []
    indexes = {place: index for index, place in enumerate(units)} if len(units) > len(text) else {}
    is_direct = textpage.count_chars() == len(text)

    def box(place: int) -> _Box:
        index = place if is_direct else raw.FPDFText_GetCharIndexFromTextIndex(handle, indexes.get(place, place))
        raw.FPDFText_GetLooseCharBox(handle, index, found)
        left, right, bottom, top = found.left, found.right, found.bottom, found.top
        for _ in range(rotation // 90):
            left, right, bottom, top = bottom, top, -right, -left
        return _Box(left, right, top, max(top - bottom, 1))

    return box


def _in_reading_order(text: str, locate: Callable[[int], _Box]) -> str:
    """PDFium gives some Arabic words from left to right, which is backwards."""

    def turned(word: re.Match[str]) -> str:
        return word[0][::-1] if locate(word.start()).left < locate(word.end() - 1).left else word[0]

    return text if text.isascii() else _RIGHT_TO_LEFT.sub(turned, text)


def _spans(text: str, locate: Callable[[int], _Box]) -> Iterator[tuple[int, int]]:
    """PDFium takes digits that stand under each other for vertical writing, and would join 2 and 1 into 21."""
    for line in re.finditer(r"[^\r\n]+", text):
        start, end = line.span()
        first, last = locate(start), locate(end - 1)
        if first.top - last.top > first.height and any(map(str.isdigit, line[0])):
            places = [place for place in range(start, end) if not text[place].isspace()]
            for before, place in itertools.pairwise(places):
                above, box = locate(before), locate(place)
                # The letters of a label that is turned on its side touch each other.
                if above.top - box.top > 1.2 * max(above.height, box.height) and box.left < above.right:
                    yield start, before + 1
                    start = place
        yield start, end


def _in_rows(lines: list[_Line]) -> list[_Line]:
    """Put a table that is drawn column by column back into rows. Columns of prose have longer lines, and stay apart."""
    starts = [
        at for at, line in enumerate(lines) if not at or line.start.top > lines[at - 1].start.top + line.start.height
    ]
    placed: list[_Line] = []
    for start, end in itertools.pairwise([*starts, len(lines)]):
        column = lines[start:end]
        rows = {at: row for at, line in enumerate(column) if (row := _row_left_of(line, placed)) is not None}
        words = [len(_WORD.findall(column[at].text)) for at in rows]
        is_of_a_table = len(rows) > 1 and statistics.median(words) <= _MOST_WORDS_IN_A_CELL
        for at, line in enumerate(column):
            if is_of_a_table and (row := rows.get(at)) is not None:
                placed[row] = _Line(f"{placed[row].text}  {line.text}", [*placed[row].cells, *line.cells])
            else:
                placed.append(line)
    return placed


def _row_left_of(line: _Line, placed: list[_Line]) -> int | None:
    box = line.start
    for row in reversed(range(max(len(placed) - _MOST_ROWS, 0), len(placed))):
        if abs(placed[row].start.top - box.top) < box.height / 3 and placed[row].cells[-1].box.right < box.left:
            return row
    return None


def _lines(text: str, locate: Callable[[int], _Box]) -> Iterator[_Line]:
    for span in _spans(text, locate):
        cells: list[_Cell] = []
        start = 0
        for word in re.compile(r"\S+").finditer(text, *span):
            box = locate(word.start())
            if not cells or box.left - cells[-1].box.right > _CELL_GAP * max(box.height, cells[-1].box.height):
                cells.append(_Cell("", box))
                start = word.start()
            cells[-1].text = text[start : word.end()]
            # A cell never shrinks, as it would where a hyphen joins two lines. So cells stay in their order.
            cells[-1].box.right = max(cells[-1].box.right, box.right, locate(word.end() - 1).right)
        if cells:
            yield _Line(text[slice(*span)], cells)


def _end_of_table(lines: list[_Line], start: int) -> int:
    """A line with one cell belongs to the table if it is indented, as a wrapped cell is, or if more rows follow."""
    first, end = lines[start].start, start + 1
    left, lowest = first.left, first.top
    for place in range(start + 1, len(lines)):
        line, box = lines[place], lines[place].start
        is_near = lowest - _ROW_GAP * box.height < box.top < first.top + _ROW_GAP * box.height
        if not is_near or place - end > _MOST_LINES_BETWEEN_ROWS:
            break
        left, lowest = min(left, box.left), min(lowest, box.top)
        if line.is_row or box.left > left + 2 * box.height:
            end = place + 1
    return end


def _padded(lines: list[_Line]) -> list[str]:
    cells = [(cell, row) for row, line in enumerate(lines) for cell in line.cells]
    cells.sort(key=lambda placed: placed[0].box.left)
    origin, last = cells[0][0].box.left, cells[-1][0].box.left
    width = _CHARACTER_WIDTH * statistics.median(cell.box.height for cell, _ in cells)
    width = max(width, (last - origin) / _MOST_COLUMNS)
    texts, shift = [""] * len(lines), 0
    for cell, row in cells:
        column = round((cell.box.left - origin) / width)
        # Text that needs more room than it has on the page moves the later cells of every row alike.
        shift = max(shift, len(texts[row]) + 2 - column) if texts[row] else shift
        texts[row] = texts[row].ljust(column + shift) + cell.text
    return texts
