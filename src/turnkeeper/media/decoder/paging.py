"""Cuts an excerpt out of a document, and finds where the next excerpt starts. Only the pages in it are decoded."""

import re
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from turnkeeper.core.files import Picture
from turnkeeper.core.text import clean, clip_bytes, count, size
from turnkeeper.media.errors import UnreadableError
from turnkeeper.media.messages import Excerpt, Position, Selection

_FAILURE_BYTES = 120  # kept free for the reason that a picture is not shown
_RANGE = re.compile(r"\s*(\d{1,9})\s*(?:([-\u2013])\s*(\d{0,9})\s*)?")


class Figure(Struct, frozen=True):
    """A line of text that comes with a picture."""

    label: str
    render: Callable[[], Picture]


class Document(Struct, frozen=True):
    summary: str
    page: Callable[[int], Iterable[str | Figure]]  # by its number, from 1
    pages: int | None = None  # None if it is not divided, and so is all on page 1
    unit: str = "page"


class _Line(Struct, frozen=True):
    text: str  # with its line end, and without what was skipped
    page: int
    line: int
    column: int
    character: int
    figure: Figure | None


def excerpt(document: Document, selection: Selection) -> Excerpt:
    first, last = _range(document, selection.pages)
    summary = clip_bytes(clean(document.summary), max(selection.room // 4, 200))
    room = max(selection.room - size(summary), 40)
    kept, following = _fitting(_after_skipped(_lines(document, first, last), selection), selection, room)
    pieces = ["…"] if kept and kept[0].column else []  # which also makes redaction look for a partial secret
    pictures = []
    for line in kept:
        pieces.append(line.text)
        try:
            pictures += [line.figure.render()] if line.figure else []
        except UnreadableError as error:
            pieces.append(f"[This image is not shown: {error}.]\n")
    rest = None
    if following:
        pages = "" if (document.pages or 1) == 1 else f"{following.page}-{last}"
        rest = Position(pages, following.line, following.column, following.character)
    text = "".join(pieces) + ("…" if following and following.column else "")
    return Excerpt(summary, text.removesuffix("\n"), tuple(pictures), rest)


def _range(document: Document, pages: str) -> tuple[int, int]:
    total = 1 if document.pages is None else document.pages
    if not pages:
        return 1, total
    if document.pages is None:
        raise UnreadableError("it has no fixed pages. Leave pages out, and use offset")
    if not (found := _RANGE.fullmatch(pages)):
        raise UnreadableError('pages must be one number or one range, such as "3", "3-5" or "3-"')
    first, last = int(found[1]), int(found[3] or total) if found[2] else int(found[1])
    if not 1 <= first <= min(last, total):
        raise UnreadableError(f'it has {count(total, document.unit)}, counted from 1, and pages="{pages}" selects none')
    return first, min(last, total)


def _lines(document: Document, first: int, last: int) -> Iterator[_Line]:
    for page in range(first, last + 1):
        number = character = 0
        for item in document.page(page):
            text, figure = (item, None) if isinstance(item, str) else (item.label, item)
            for line in re.split(r"\r\n?|\n", clean(text)):
                yield _Line(f"{line}\n", page, number, 0, character, figure)
                number, character, figure = number + 1, character + len(line) + 1, None


def _after_skipped(lines: Iterator[_Line], selection: Selection) -> Iterator[_Line]:
    skipped, seen = selection.skipped_characters, 0
    for seen, line in enumerate(lines, 1):
        if seen <= selection.skipped_lines:
            continue
        if skipped < len(line.text):
            yield _rest_of(line, skipped)
            yield from lines
            return
        if selection.most_lines:  # for a caller that counts lines, the characters are a column
            raise UnreadableError(f"column is past the end of line {seen}")
        skipped -= len(line.text)
    if selection.skipped_lines or selection.skipped_characters:
        passed = selection.skipped_characters - skipped
        length = count(seen, "line") if selection.most_lines else f"{passed:,} characters"
        raise UnreadableError(f"offset is past the end: the text has {length}")


def _fitting(lines: Iterator[_Line], selection: Selection, room: int) -> tuple[list[_Line], _Line | None]:
    """The lines that fit, and the first that does not."""
    kept: list[_Line] = []
    used = images = 0
    for line in lines:
        images += line.figure is not None
        used += size(line.text) + _FAILURE_BYTES * (line.figure is not None)
        if kept and (len(kept) == selection.most_lines or images > selection.most_images):
            return _at_page_break(kept, line)
        if size(line.text) > room and (length := _length_within(line.text, room - used + size(line.text))):
            return [*kept, _Line(line.text[:length], line.page, 0, line.column, 0, None)], _rest_of(line, length)
        if kept and used > room:
            return _at_page_break(kept, line)
        kept.append(line)
    return kept, None


def _at_page_break(kept: list[_Line], following: _Line) -> tuple[list[_Line], _Line]:
    """Leave all of the last page to the next excerpt, unless that page makes up most of this one."""
    start = next((place for place, line in enumerate(kept) if line.page == following.page), len(kept))
    return (kept[:start], kept[start]) if len(kept) / 2 <= start < len(kept) else (kept, following)


def _length_within(text: str, most_bytes: int) -> int:
    return len(text[:most_bytes].encode()[:most_bytes].decode(errors="ignore")) if most_bytes > 0 else 0


def _rest_of(line: _Line, length: int) -> _Line:
    return _Line(line.text[length:], line.page, line.line, line.column + length, line.character + length, line.figure)
