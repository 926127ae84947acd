"""One row of a terminal's screen."""

import functools
import unicodedata

_TAB_STOP = 8
_MOST_MARKS = 32  # in one cell, so that endless marks on one letter do not make a row endless


class Row:
    """A cell for each column. A tab or a wide character is followed by empty cells, so joining gives the text back."""

    __slots__ = ("cells", "is_redrawn", "wraps")

    def __init__(self) -> None:
        self.cells: list[str] = []
        self.wraps = False  # its line goes on in the next row
        self.is_redrawn = False  # spaces at its end are then only there to cover older text

    def text(self) -> str:
        text = "".join(self.cells)
        return text if self.wraps else (text.rstrip(" ") if self.is_redrawn else text) + "\n"

    def put(self, column: int, cells: list[str]) -> None:
        if column >= len(self.cells):
            self.cells += " " * (column - len(self.cells))
            self.cells += cells
        else:
            self.replace(column, column + len(cells), cells)

    def replace(self, start: int, end: int, cells: list[str]) -> None:
        self._split_at(start)
        self._split_at(end)
        self.cells[start:end] = cells
        self.is_redrawn = True

    def blank(self, start: int, end: int) -> None:
        self.replace(start, end, [" "] * (min(end, len(self.cells)) - start))

    def cut(self, column: int) -> None:
        self._split_at(column)
        del self.cells[column:]
        self.wraps = False

    def tab(self, column: int, width: int) -> int:
        """Return the column of the next stop. At the end of the row, the tab is kept as text."""
        stop = min(column + _TAB_STOP - column % _TAB_STOP, width)
        if column >= len(self.cells):
            self.put(column, ["\t", *[""] * (stop - column - 1)])
        return stop

    def mark(self, column: int, marks: str) -> bool:
        """Add combining marks to the character before `column`. False if there is none, or it has too many."""
        before = [at for at in (column - 2, column - 1) if 0 <= at < len(self.cells) and self.cells[at]]
        if fits := bool(before) and len(self.cells[before[-1]]) < _MOST_MARKS:
            self.cells[before[-1]] += marks
        return fits

    def _split_at(self, column: int) -> None:
        """Turn a tab or a wide character that lies across `column` into spaces."""
        cells = self.cells
        if column < len(cells) and not cells[column]:
            start = end = column
            while start and not cells[start]:
                start -= 1
            while end < len(cells) and not cells[end]:
                end += 1
            cells[start:end] = " " * (end - start)


def cells_of(text: str) -> tuple[str, list[str]]:
    """The combining marks at the start of `text`, which belong to the cell before it, and the cells of the rest."""
    if text.isascii():
        return "", list(text)
    cells, last = [""], 0
    for character, width in zip(text, map(_width, text), strict=True):
        if width or len(cells[last]) >= _MOST_MARKS:
            last = len(cells)
            cells += (character, "") if width == 2 else character
        else:
            cells[last] += character
    return cells[0], cells[1:]


@functools.lru_cache(maxsize=8192)
def _width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
