"""Fits a result into `Context.output_cap`, with a note of what is left for another call."""

from collections.abc import Sequence

from turnkeeper.tools.protocol import ToolError

_NOTE_BYTES = 250


def room_in(cap: int) -> int:
    """The bytes of `cap` left for text, after room for a closing note and for masks longer than their secrets."""
    return max(cap - _NOTE_BYTES - cap // 100, cap // 2)


def start_of(text: str, most_bytes: int) -> str:
    return text[:most_bytes].encode()[:most_bytes].decode(errors="ignore")


def check_offset(text: str, offset: int) -> None:
    if offset and offset >= len(text):
        raise ToolError(f"offset={offset} is past the end: the text has {len(text):,} characters.")


def page_of(text: str, offset: int, room: int) -> str:
    """Up to `room` bytes from the character `offset` on, then a note if there is more."""
    check_offset(text, offset)
    kept = start_of(text[offset:], room)
    end = offset + len(kept)
    # An ellipsis tells the redaction scanner to look for part of a secret next to it.
    page = f"…{kept}" if offset else kept
    return page if end == len(text) else f"{page}…\n[{len(text) - end:,} characters follow: use offset={end}.]"


def whole_items(items: Sequence[str], cap: int, plural: str, separator: str = "\n\n") -> str:
    """Join as many of the first items as fit. An item is cut only if it is the first and does not fit alone."""
    room = room_in(cap)
    kept: list[str] = []
    for item in items:
        room -= len(item.encode()) + len(separator)
        if room < 0:
            kept = kept or [f"{start_of(item, room_in(cap))}…"]
            break
        kept.append(item)
    if len(kept) < len(items):
        kept.append(f"[The first {len(kept)} of {len(items)} {plural}. The rest do not fit.]")
    return separator.join(kept)


def excerpt(line: str, column: int, width: int) -> str:
    """The part of a long line around `column`."""
    start = max(0, min(column - width // 3, len(line) - width))
    return f"{'…' if start else ''}{line[start : start + width]}{'…' if start + width < len(line) else ''}"
