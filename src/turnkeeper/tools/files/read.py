"""`read_file`: a page of a file's text, or a part of a document."""

import io
import os
import time
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from turnkeeper.core.text import clean
from turnkeeper.media.documents import MOST_IMAGES, format_of, given_pages
from turnkeeper.media.messages import Selection
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.system.decoding import is_misread
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.file_secrets import without_configured
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.files.encoding import NOTE_BYTES, Encoding, as_text, misread_note
from turnkeeper.tools.files.read_document import read_document
from turnkeeper.tools.outcomes import within
from turnkeeper.tools.paging import room_in, start_of
from turnkeeper.tools.paths import to_read
from turnkeeper.tools.protocol import OUTPUT_CAP, Context, Output, Prepared, Tool, ToolError
from turnkeeper.tools.showing import located

_PIECE = OUTPUT_CAP + 1  # characters of a line that are read at a time, which is more than any page holds
_SMALL = 32_768  # bytes. Reading a file this small costs less than switching to a thread


class _Page(NamedTuple):
    text: str  # with a lone surrogate for each bad byte
    note: str
    codec: str


class Read(Struct, frozen=True):
    path: str
    offset: Annotated[int, Meta(ge=0, description="First line, from 1")] = 1
    limit: Annotated[int, Meta(ge=1)] = 500
    line_numbers: bool = False
    column: Annotated[int, Meta(ge=0, description="To go on in a cut line")] = 1
    encoding: Encoding = ""
    pages: Annotated[str | int, Meta(description='Such as "3-5"')] = ""
    as_images: Annotated[bool, Meta(description="To see PDF pages")] = False


def read_file(sandbox: Sandbox, scanner: Scanner) -> Tool:
    home, seconds = sandbox.home, sandbox.settings.timeout_seconds

    def prepare(call: Read, context: Context) -> Prepared:
        path = (target := to_read(call.path, context, sandbox, is_one_file=True)).path

        def read_large() -> _Page | Selection:
            with CheckedPath(path, call.path, home) as place:
                place.status()
                return _read(place, call, context.output_cap, seconds)

        async def run() -> Output:
            with CheckedPath(path, call.path, home) as place:
                is_small = 0 < place.status().st_size <= _SMALL  # a file in /proc reports 0, but can be any size
                page = _read(place, call, context.output_cap, seconds) if is_small else None
            page = page or await within(seconds, in_thread(read_large))
            if isinstance(page, Selection):
                with CheckedPath(path, call.path, home) as place:
                    place.status()
                    return await read_document(place, page, scanner)
            warning = await in_thread(misread_note, page.text, page.codec) if is_misread(page.text) else ""
            text = clean(page.text)  # This gives one U+FFFD for each bad byte, which is how `patch` sees them.
            return Output(warning + (_numbered(text, call, scanner) if call.line_numbers else text) + page.note)

        return Prepared(run, target.needs, show=lambda: f"# Reads {located(call.path, path, str(context.workspace))}")

    description = "Read a text file, image, PDF, Office file or notebook."
    return define("read_file", description, Read, prepare, repeatable=True)


def _read(place: CheckedPath, call: Read, cap: int, seconds: float) -> _Page | Selection:
    """The page or, for a document, what to ask its reader."""
    with place.open() as file:
        if selection := _selection(file.peek(), place.name, call, cap):
            return selection
        if (text := as_text(file, call.encoding)) is None:
            size = os.fstat(file.fileno()).st_size
            raise ToolError(f"{call.path} is a binary file of {size:,} bytes. Inspect it with a terminal command.")
        try:
            return _Page(*_page(_lines(text, call, time.monotonic() + seconds), call, room_in(cap)), text.encoding)
        except UnicodeError:
            raise ToolError(f"{call.path} is not valid {text.encoding}. Try another encoding, or none.") from None


def _selection(head: bytes, name: str, call: Read, cap: int) -> Selection | None:
    """None if the file is to be read as text."""
    kind, pages = format_of(head, name), given_pages(call.pages)
    if kind is None or (kind == "notebook" and call.encoding):
        if pages or call.as_images:
            raise ToolError(f"{call.path} is not read as a document, so leave pages and as_images out.")
        return None
    if call.encoding or call.line_numbers:
        raise ToolError(
            f"{call.path} is not a text file, so leave {'encoding' if call.encoding else 'line_numbers'} out."
        )
    lines, characters = max(call.offset - 1, 0), max(call.column - 1, 0)
    return Selection(kind, room_in(cap), MOST_IMAGES, pages, call.as_images, call.limit, lines, characters)


def _lines(text: io.TextIOWrapper, call: Read, deadline: float) -> Iterator[str]:
    """The lines from the call's offset and column on. A line longer than a page comes in pieces, to bound memory."""
    number, piece = 1, "\n"
    while number < call.offset:
        last, piece = piece, text.readline(_PIECE)
        if not piece:
            raise _past_the_end(call, number - last.endswith("\n"))
        if time.monotonic() > deadline:  # ends a thread that was abandoned
            raise ToolError(f"Timed out before line {call.offset} of {call.path}. Use tail or sed in the terminal.")
        number += piece.endswith("\n")
    for column in range(1, call.column, _PIECE):
        if not (piece := text.readline(min(call.column - column, _PIECE))) or piece.endswith("\n"):
            raise ToolError(f"column={call.column} is past the end of line {number}.")
        if time.monotonic() > deadline:
            raise ToolError(f"Timed out before column {call.column} of {call.path}. Use cut in the terminal.")
    while piece := text.readline(_PIECE):
        yield piece


def _page(lines: Iterator[str], call: Read, room: int) -> tuple[str, str]:
    """The text that fits, and a note of what is left."""
    first = max(call.offset, 1)
    kept: list[str] = []
    # The ellipsis also makes redaction look for a partial secret next to it.
    opening, used, reserved = "…" if call.column > 1 else "", 0, 0
    for line in lines:
        gutter = len(f"{first + len(kept)}|") if call.line_numbers else 0
        used += gutter + len(clean(line).encode())
        reserved = reserved or min(NOTE_BYTES, room // 2) * is_misread(line)
        if used + reserved > room and not kept:
            length = len(start_of(clean(line), room - reserved - gutter))
            rest = f"offset={first} and column={max(call.column, 1) + length}"
            advice = f"Use {rest} for the rest of it, or offset={first + 1} for the next line."
            return f"{opening}{line[:length]}…\n", f"[Line {first} is too long, and is cut here. {advice}]"
        if used + reserved > room or len(kept) == call.limit:
            following = first + len(kept)
            return (
                f"{opening}{''.join(kept)}",
                f"[Lines {first} to {following - 1}. There is more: use offset={following}.]",
            )
        kept.append(line)
    if not kept and first > 1:
        raise _past_the_end(call, first - 1)
    return (text := opening + "".join(kept)), "" if text else "[The file is empty.]"


def _numbered(text: str, call: Read, scanner: Scanner) -> str:
    lines = io.StringIO(without_configured(text, scanner), newline="\n")
    return "".join(f"{number}|{line}" for number, line in enumerate(lines, max(call.offset, 1)))


def _past_the_end(call: Read, lines: int) -> ToolError:
    return ToolError(f"offset={call.offset} is past the end: {call.path} ends at line {lines}.")
