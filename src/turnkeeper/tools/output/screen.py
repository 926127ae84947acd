"""A terminal's screen, which holds the text that a program can still redraw.

Most output only adds to the end. That text is kept as one string, and is laid out in rows only if the cursor moves.
"""

from turnkeeper.tools.output.row import Row, cells_of

_KEPT = 32_768  # characters of added text that stay within the cursor's reach


class Screen:
    """Rows and columns count from 0. Call `lay_out` before any method that moves the cursor or changes the rows."""

    def __init__(self, height: int, width: int) -> None:
        self.height, self.width = height, width
        self.row = self.column = 0  # after a write to the last column, `column` is `width` until the next write
        self.is_full_screen = False
        self.has_mixed_lines = False  # a line was written over only in part, which a progress bar takes care not to do
        self._top, self._bottom = 0, height - 1  # the rows that scroll
        self._rows = [Row()]  # down to the cursor at least
        self._added = ""
        self._scrolled: list[str] = []
        self._cleared: list[Row] | None = None  # the last frame that was cleared away; None before the first clearing

    @property
    def is_at_the_end(self) -> bool:
        if self._added:
            return True
        last = self._rows[-1]
        is_last = self.row == len(self._rows) - 1 and self.column == len(last.cells) and not last.is_redrawn
        return is_last and self._bottom - self._top == self.height - 1 and not self.is_full_screen

    def take_scrolled(self) -> str:
        """The text that has left the screen since the last call, and so is final."""
        scrolled, self._scrolled = self._scrolled, []
        return "".join(scrolled)

    def text(self) -> str:
        if self._added or self.is_at_the_end:
            return "".join(map(Row.text, self._rows[:-1])) + "".join(self._rows[-1].cells) + self._added
        rows = _without_blank_end(self._rows, 0 if self.is_full_screen else self.row + 1)
        text = "".join(map(Row.text, rows))
        if self.is_full_screen or len(rows) < len(self._rows):
            return text
        last = rows[-1]  # A prompt that was redrawn keeps the space before the cursor.
        is_after_a_space = self.row == len(rows) - 1 and last.cells[self.column - 1 : self.column] == [" "]
        return text.removesuffix("\n") + " " * (last.is_redrawn and is_after_a_space and last.cells[-1] == " ")

    def write(self, text: str) -> None:
        """Write text in which a line feed starts a new line, and only tabs move the cursor besides."""
        start = 0
        while start < len(text) and not self.is_at_the_end:
            if (end := text.find("\n", start)) < 0:
                self._write_line(text[start:])
                return
            self._write_line(text[start:end])
            self.new_line()
            start = end + 1
        self._added += text[start:]
        if (length := len(self._added)) > 3 * _KEPT:
            self._scroll_added(self._added.rfind("\n", length - 2 * _KEPT, length - _KEPT) + 1 or length - _KEPT)

    def lay_out(self) -> None:
        if not self._added:
            return
        lines = self._added.rsplit("\n", self.height)
        if len(lines) > self.height:
            self._scroll_added(len(lines.pop(0)) + 1)
        self._added = ""
        for line in lines[:-1]:
            self._write_line(line)
            self.new_line()
        self._write_line(lines[-1])

    def move(self, row: int, column: int) -> None:
        self.row, self.column = max(0, min(row, self.height - 1)), max(0, min(column, self.width - 1))
        self._reach(self.row)

    def carriage_return(self) -> None:
        self._check_for_remains()
        self.column = 0

    def new_line(self) -> None:
        self.carriage_return()
        self.down()

    def down(self) -> None:
        if self.row == self._bottom:
            self.scroll(1)
        elif self.row < self.height - 1:
            self.row += 1
            self._reach(self.row)

    def up(self) -> None:
        if self.row == self._top:
            self.scroll(-1)
        else:
            self.move(self.row - 1, self.column)

    def set_margins(self, top: int, bottom: int) -> None:
        if top < (bottom := min(bottom, self.height - 1)):
            self._top, self._bottom = top, bottom
            self.move(0, 0)

    def scroll(self, count: int) -> None:
        """Scroll up, or down if `count` is negative."""
        is_a_pane = self._top and self.is_full_screen  # What leaves a pane is only a frame, and is not kept.
        if count > 0 and not is_a_pane:
            self._scrolled += map(Row.text, self._rows[self._top : min(self._top + count, self._bottom + 1)])
        self._shift(self._top, count)

    def delete_rows(self, count: int) -> None:
        """Delete rows at the cursor, or insert them if `count` is negative."""
        if self._top <= self.row <= self._bottom:
            self._shift(self.row, count)
            self.column = 0

    def delete_cells(self, count: int) -> None:
        """Delete cells at the cursor, or insert blank ones if `count` is negative."""
        row = self._rows[self.row]
        if self.column < len(row.cells):
            row.replace(self.column, self.column + max(count, 0), [" "] * min(-count, self.width))
            del row.cells[self.width :]

    def blank_cells(self, count: int) -> None:
        self._rows[self.row].blank(self.column, self.column + count)

    def erase_in_row(self, part: int) -> None:
        """`part` is 0 for what follows the cursor, 1 for what comes before it, and 2 for both."""
        if part == 1:
            self._rows[self.row].blank(0, self.column + 1)
        elif part == 0 and self.column:
            self._rows[self.row].cut(self.column)
        else:
            self._rows[self.row] = Row()

    def erase(self, part: int) -> None:
        """Like `erase_in_row`, for the whole screen."""
        if part == 0:
            self.erase_in_row(0)
            del self._rows[self.row + 1 :]
        elif part == 1:
            self.erase_in_row(1)
            self._rows[: self.row] = [Row() for _ in range(self.row)]
        elif part == 2:
            self.clear()

    def clear(self) -> None:
        """What was printed before the first clearing is kept. After that, each frame replaces the last."""
        rows = _without_blank_end(self._rows)
        if self._cleared is None:
            self._keep(rows)
            rows = []
        self._cleared = rows or self._cleared or []
        self._rows = []
        self._reach(self.row)

    def switch(self, *, is_full_screen: bool) -> None:
        """Enter or leave the alternate screen. Unlike a terminal, keep its last frame: nobody has watched it."""
        if is_full_screen != self.is_full_screen:
            self._keep(_without_blank_end(self._rows) or self._cleared or [])
            self.is_full_screen, self._cleared = is_full_screen, [] if is_full_screen else None
            self._rows, self._top, self._bottom = [], 0, self.height - 1
            self.move(0, 0)

    def finish(self) -> None:
        """If the program ended by clearing the screen, bring its last frame back."""
        self._check_for_remains()
        if self._cleared and not self.text().strip():
            self._keep(self._cleared)
            self._rows, self._added, self._cleared = [], "", None
            self.move(0, 0)

    def _check_for_remains(self) -> None:
        row = self._rows[self.row]
        if row.is_redrawn and 0 < self.column < len(row.cells) and not self.has_mixed_lines:
            self.has_mixed_lines = bool("".join(row.cells[self.column :]).strip())

    def _keep(self, rows: list[Row]) -> None:
        if rows:
            rows[-1].wraps = False
            self._scrolled += map(Row.text, rows)

    def _scroll_added(self, length: int) -> None:
        """Scroll away every row, and the first `length` characters of the added text."""
        self._scrolled += (*map(Row.text, self._rows[:-1]), "".join(self._rows[-1].cells), self._added[:length])
        self._rows, self._added, self.row, self.column = [Row()], self._added[length:], 0, 0

    def _write_line(self, text: str) -> None:
        if "\t" not in text:
            self._put(text)
            return
        first, *others = text.split("\t")
        self._put(first)
        for piece in others:
            self._wrap_if_full()
            self.column = self._rows[self.row].tab(self.column, self.width)
            self._put(piece)

    def _put(self, text: str) -> None:
        marks, cells = cells_of(text)
        if marks and not self._rows[self.row].mark(self.column, marks):
            cells.insert(0, marks)
        start = 0
        while start < len(cells):
            self._wrap_if_full()
            end = start + self.width - self.column
            end += end < len(cells) and not cells[end]  # A wide character stays whole.
            self._rows[self.row].put(self.column, piece := cells[start:end])
            self.column, start = self.column + len(piece), end

    def _wrap_if_full(self) -> None:
        if self.column >= self.width:
            self._rows[self.row].wraps = True
            self.new_line()

    def _shift(self, top: int, count: int) -> None:
        """Move the rows from `top` to the lower margin up by `count`, or down if it is negative."""
        rows, end = self._rows, self._bottom + 1
        blank = [Row() for _ in range(min(abs(count), end - top))]
        if count < 0:
            rows[top:top] = blank
            del rows[end : end + len(blank)]
        else:
            if len(rows) > end:
                rows[end:end] = blank
            del rows[top : top + len(blank)]
        self._reach(self.row)

    def _reach(self, row: int) -> None:
        while len(self._rows) <= row:
            self._rows.append(Row())


def _without_blank_end(rows: list[Row], least: int = 0) -> list[Row]:
    end = len(rows)
    while end > least and not "".join(rows[end - 1].cells).strip():
        end -= 1
    return rows[:end]
