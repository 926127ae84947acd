"""Reads the control characters and escape sequences in a program's output, and applies them to a screen."""

import codecs
import re
from collections.abc import Callable

from turnkeeper.tools.output.screen import Screen

_WITHOUT_A_TERMINAL = (256, 4096)  # how far up and to the left a program that writes to a pipe can redraw
_MOST_REPEATS = 128  # of a character: more than a terminal's row, yet few bytes cannot ask for much work
_CONTROLS = "\x1b\r\b\a\x0e\x0f"
# A title or a link. One that is not closed on its line is taken for text, so that it cannot swallow what follows.
_STRING = r"[\]PX^_][^\x07\x1b\n]{0,65536}+"
_INVISIBLE = re.compile(rf"\x1b(?:\[[0-?]{{0,256}}+m|{_STRING}(?:\x07|\x1b\\))")
_UNFINISHED = re.compile(rf"\x1b(?:\[[0-?]{{0,256}}+[ -/]{{0,4}}|{_STRING}\x1b?|[ -/]{{0,4}})\Z")
_CONTROL = re.compile(r"(\x1b(?:\[[0-?]{0,256}+[ -/]{0,4}[@-~]|[ -/]{0,4}[0-~])?|[\r\b\a\x0e\x0f])")
_WITH_NUMBERS = re.compile(r"\x1b\[(\d{0,9})(?:;(\d{0,9}))?([@-~])")
_ALTERNATE_SCREEN = re.compile(r"\x1b\[\?(?:\d+;)*(?:47|1047|1049)(?:;\d+)*[hl]")
_BARE_LINE_FEED = re.compile(r"\n(?<!\r\n)")
_LINE_DRAWING = str.maketrans("`ajklmnqtuvwx~", "◆▒┘┐┌└┼─├┤┴┬│·")


class Renderer:
    """`size` is the rows and columns of the program's terminal, if it has one. `answer` then types into it."""

    def __init__(self, size: tuple[int, int] | None = None, answer: Callable[[bytes], None] = lambda _: None) -> None:
        self.screen = Screen(*size or _WITHOUT_A_TERMINAL)
        self._has_a_terminal, self._answer = size is not None, answer
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = self._last_character = ""
        self._saved_cursor = (0, 0)
        self._draws_lines = self._is_home = False

    def only_adds(self, data: bytes) -> bool:
        """Whether `data` is sure to be plain text at the end of the output, which costs next to nothing."""
        rest = data.replace(b"\r\n", b"") if b"\r" in data else data
        controls = _CONTROLS + "\n" * self._has_a_terminal
        return self.screen.is_at_the_end and not any(control in rest for control in controls.encode())

    def feed(self, data: bytes) -> None:
        text, self._unfinished = _split_unfinished(self._unfinished + self._decoder.decode(data))
        self._render(text)

    def finish(self) -> None:
        is_text = self._unfinished[1:2] in tuple("]PX^_")
        self._render(self._unfinished * is_text + self._decoder.decode(b"", final=True))
        self._unfinished = ""
        self.screen.finish()

    def _render(self, text: str) -> None:
        if "\x1b" in text:
            text = _INVISIBLE.sub("", text)
        if self._has_a_terminal:  # The terminal adds a carriage return, unless the program only wants to move down.
            text = _BARE_LINE_FEED.sub("\x1bD", text)
        if "\r" in text:
            text = text.replace("\r\n", "\n")
        # grep and gcc erase the rest of the line after each colour, which does nothing at the end of the output.
        plain = text.replace("\x1b[K", "") if "\x1b" in text and self.screen.is_at_the_end else text
        first, *rest = _CONTROL.split(text) if any(control in plain for control in _CONTROLS) else [plain]
        self._write(first)
        for control, following in zip(rest[::2], rest[1::2], strict=True):
            self._obey(control)
            self._write(following)

    def _write(self, text: str) -> None:
        if text:
            self.screen.write(text.translate(_LINE_DRAWING) if self._draws_lines else text)
            self._last_character, self._is_home = text[-1], False
            self._draws_lines &= "\n" not in text  # Stray bytes must not garble all that follows.

    def _obey(self, control: str) -> None:
        screen = self.screen
        screen.lay_out()
        match control:
            case "\r":
                screen.carriage_return()
            case "\b":
                screen.column = max(screen.column - 1, 0)
            case _ if found := _WITH_NUMBERS.fullmatch(control):
                self._obey_sequence(found[3], int(found[1] or 0), int(found[2] or 0))
            case "\x1bD":
                screen.down()
            case "\x1bE":
                screen.new_line()
            case "\x1bM":
                screen.up()
            case "\x1b7" | "\x1b8":
                self._obey_sequence("s" if control == "\x1b7" else "u")
            case _:
                self._set_mode(control)

    def _set_mode(self, control: str) -> None:
        screen = self.screen
        match control:
            case "\x1bc":
                screen.set_margins(0, screen.height)
                screen.clear()
            case "\x1b(0" | "\x1b(B":
                self._draws_lines = control[-1] == "0"
            case _ if _ALTERNATE_SCREEN.fullmatch(control):
                screen.switch(is_full_screen=control[-1] == "h")
            case _:
                pass

    def _obey_sequence(self, letter: str, first: int = 0, second: int = 0) -> None:
        screen, count = self.screen, first or 1
        if (place := self._place_after(letter, count, second or 1)) is not None:
            screen.move(*place)
            self._is_home = letter in "Hf" and place == (0, 0)
        elif letter == "r":
            screen.set_margins(count - 1, (second or screen.height) - 1)
        elif letter == "s":
            self._saved_cursor = screen.row, screen.column
        elif letter == "n" and first == 6:  # Programs wait for the answers to this question and the next.
            self._answer(b"\x1b[%d;%dR" % (screen.row + 1, min(screen.column + 1, screen.width)))
        elif letter == "c" and first == 0:
            self._answer(b"\x1b[?1;2c")
        else:
            self._edit(letter, first)

    def _edit(self, letter: str, first: int) -> None:
        screen, count = self.screen, first or 1
        match letter:
            case "K":
                screen.erase_in_row(first)
            case "J":
                screen.erase(2 if self._is_home and first == 0 else first)
            case "L" | "M":
                screen.delete_rows(count if letter == "M" else -count)
            case "@" | "P":
                screen.delete_cells(count if letter == "P" else -count)
            case "S" | "T":
                screen.scroll(count if letter == "S" else -count)
            case "X":
                screen.blank_cells(count)
            case "b":
                self._write(self._last_character.strip("\n") * min(count, _MOST_REPEATS))
            case _:
                pass

    def _place_after(self, letter: str, first: int, second: int) -> tuple[int, int] | None:
        """Where a sequence moves the cursor. None if it does something else."""
        row, column = self.screen.row, self.screen.column
        match letter:
            case "A" | "F":
                return row - first, column if letter == "A" else 0
            case "B" | "E":
                return row + first, column if letter == "B" else 0
            case "C" | "D":
                return row, column + (first if letter == "C" else -first)
            case "G" | "`":
                return row, first - 1
            case "H" | "f" | "d":
                return first - 1, column if letter == "d" else second - 1
            case _:
                return self._saved_cursor if letter == "u" else None


def _split_unfinished(text: str) -> tuple[str, str]:
    """Split off an escape sequence whose end has not arrived. A title has a second escape character in its end."""
    if (last := text.rfind("\x1b")) >= 0:
        for start in (text.rfind("\x1b", 0, last), last):
            if start >= 0 and _UNFINISHED.match(text, start):
                return text[:start], text[start:]
    return text, ""
