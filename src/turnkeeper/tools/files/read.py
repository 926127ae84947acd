"""`read_file`: a page of a file's text, with nothing around it."""

import io
import os
import time
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

from turnkeeper.core.text import clean
from turnkeeper.host.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.deadline import within
from turnkeeper.tools.files.access import Place
from turnkeeper.tools.files.encoding import SNIFF_BYTES, sniff
from turnkeeper.tools.home import GuardedHome
from turnkeeper.tools.protocol import OUTPUT_CAP, Context, Output, Prepared, Tool, ToolError

_PAGE_BYTES = OUTPUT_CAP - 500  # leaves room for the note
_SMALL = 32_768  # up to here, reading costs less than the hop to a thread


class Read(Struct, frozen=True):
    path: str
    offset: Annotated[int, Meta(ge=0, description="First line, from 1")] = 1
    limit: Annotated[int, Meta(ge=1, description="Most lines")] = 500


def read_file(home: GuardedHome, seconds: float) -> Tool:
    def prepare(call: Read, context: Context) -> Prepared:
        path = home.resolve(call.path, context.workspace)

        def read_large() -> Output:
            with Place(path, call.path, home) as place:
                place.status()
                return _read(place, call, seconds)

        async def run() -> Output:
            with Place(path, call.path, home) as place:
                if 0 < place.status().st_size <= _SMALL:  # a file of /proc says 0, and can be any size
                    return _read(place, call, seconds)
            return await within(seconds, in_thread(read_large))

        return Prepared(run)

    description = "Read a text file. Relative paths start at the workspace."
    return define("read_file", description, Read, prepare, repeatable=True)


def _read(place: Place, call: Read, seconds: float) -> Output:
    descriptor = place.open()
    with io.BufferedReader(io.FileIO(descriptor), SNIFF_BYTES) as file:
        spelling = sniff(file.peek())
        if spelling is None:
            size = os.fstat(descriptor).st_size
            raise ToolError(f"{call.path} is a binary file of {size:,} bytes. Inspect it with a terminal command.")
        mark, codec = spelling
        file.read(len(mark))
        # One U+FFFD for each bad byte, which is how `patch` sees them.
        text = io.TextIOWrapper(file, codec, "surrogateescape" if codec == "utf-8" else "replace")
        return Output(_page(_lines(text, call, time.monotonic() + seconds), call))


def _lines(text: io.TextIOWrapper, call: Read, deadline: float) -> Iterator[str]:
    """From the offset on. A line longer than a page comes in pieces, so it is never in memory whole."""
    number, piece = 1, "\n"
    while number < call.offset:
        last, piece = piece, text.readline(_PAGE_BYTES)
        if not piece:
            raise _past_the_end(call, number - last.endswith("\n"))
        if time.monotonic() > deadline:  # ends a thread that was abandoned
            raise ToolError(f"Timed out before line {call.offset} of {call.path}. Use tail or sed in the terminal.")
        number += piece.endswith("\n")
    while piece := text.readline(_PAGE_BYTES + 1):
        yield clean(piece)


def _page(lines: Iterator[str], call: Read) -> str:
    first = max(call.offset, 1)
    kept: list[str] = []
    room = _PAGE_BYTES
    for line in lines:
        room -= len(line.encode())
        if room < 0 and not kept:
            start = line.encode()[:_PAGE_BYTES].decode(errors="ignore")
            cure = f"Use the terminal for the rest of it, or offset={first + 1} for the next line."
            # The ellipsis also tells the scanner to look for the start of a secret before it.
            return f"{start}…\n[Line {first} is too long, and is cut here. {cure}]"
        if room < 0 or len(kept) == call.limit:
            following = first + len(kept)
            return f"{''.join(kept)}[Lines {first} to {following - 1}. There is more: use offset={following}.]"
        kept.append(line)
    if not kept and first > 1:
        raise _past_the_end(call, first - 1)
    return "".join(kept) or "[The file is empty.]"


def _past_the_end(call: Read, lines: int) -> ToolError:
    return ToolError(f"offset={call.offset} is past the end: {call.path} ends at line {lines}.")
