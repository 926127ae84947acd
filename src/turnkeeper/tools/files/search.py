"""`search_files`, by content or by name.

ripgrep lists the files and matches the pattern, but it does not open them: it would follow a link that a background
command swaps in during the search. Each file is opened and decoded as for `read_file`, and its text is piped in.
"""

import asyncio
import contextlib
import io
import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import msgspec

from turnkeeper.core.text import clean, one_line, size
from turnkeeper.sandbox.paths import inside
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.system.decoding import is_misread
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.files.definitions import Search
from turnkeeper.tools.files.encoding import as_text, form_of
from turnkeeper.tools.files.listing import Listing, Scope
from turnkeeper.tools.files.ripgrep import Ripgrep
from turnkeeper.tools.files.search_results import FoundLine, Result, results
from turnkeeper.tools.paging import excerpt, room_in
from turnkeeper.tools.paths import Target, to_read
from turnkeeper.tools.protocol import Context, Output, Prepared, ToolError
from turnkeeper.tools.showing import located, quoted

_LONGEST_SECONDS = 30
_MATCH = ("--text", "--encoding=none", "--json")
_CHUNK = 65_536  # characters
_LONGEST_LINE = 1_000_000  # a longer line is searched in pieces
_SHOWN = 300  # characters of a matching line
_MISREAD = "Text beyond ASCII is missed or shown wrongly there. Set encoding; read_file helps to find it."
_WARNING_BYTES = 250
_MOST_CONTEXT = 50  # lines


class _Chunk(NamedTuple):
    """Consecutive lines of one file, as they were piped to ripgrep."""

    line_in_pipe: int
    line_in_file: int
    file: str
    is_misread: bool
    may_hide_a_match: bool


def prepare(call: Search, context: Context, sandbox: Sandbox) -> Prepared:
    seconds = min(sandbox.settings.timeout_seconds, _LONGEST_SECONDS)
    if not 0 <= call.context <= _MOST_CONTEXT:
        raise ToolError(f"context is the number of lines to show on each side of a match, from 0 to {_MOST_CONTEXT}.")
    if call.context and (call.target == "files" or call.output_mode != "content"):
        raise ToolError("This search gives files, not lines, so leave context out.")
    if call.target == "files" and call.output_mode == "count":
        raise ToolError('output_mode="count" counts the matches in each file, so it needs target="content".')
    root = to_read(call.path, context, sandbox)

    async def run() -> Output:
        if inside(root.path, "/proc"):
            raise ToolError("/proc holds processes' secrets, so it cannot be searched.")
        if os.path.realpath(root.path) != root.path:  # noqa: ASYNC240 - a thread would cost more
            return Output("The path changed while the search began. Search again.", failed=True)
        with CheckedPath(root.path, call.path, sandbox.home) as place:
            os.lstat(place.name, dir_fd=place.folder)  # explains a missing path
        return await _Run(call, room_in(context.output_cap)).output(root, seconds)

    def show() -> str:
        return f"# Searches {located(call.path, root.path, str(context.workspace))}\n{quoted(call.pattern)}"

    return Prepared(run, root.needs, show=show)


class _Run:
    """One search. Killing its children closes their pipes, which ends its threads too."""

    def __init__(self, call: Search, room: int) -> None:
        self._call, self._room = call, room
        _, self._codec = form_of(b"", call.encoding) or (b"", "")  # this refuses an unknown encoding
        self._children: list[Ripgrep] = []
        self._chunks: list[_Chunk] = []
        self._found: list[str] = []
        self._counted = 0  # the results so far, with those before the offset
        self._has_more = False
        self._misread: dict[str, None] = {}  # the files in another encoding, where that affects the result

    async def output(self, root: Target, seconds: float) -> Output:
        try:
            async with asyncio.timeout(seconds):
                listing = await self._search(root)
                for child in () if self._has_more else self._children:
                    await child.check()
        except TimeoutError:
            note = f"[Stopped after {seconds:g} seconds. Narrow the path or file_glob, or simplify the pattern.]"
            return Output("\n".join([*self._found, note]), failed=not self._found)
        except ToolError as error:
            return Output(str(error), failed=True)
        finally:
            for child in self._children:
                child.kill()
        lines = self._found
        if self._has_more:
            skipped, last = self._call.offset, self._counted
            which = f"Matches {skipped + 1} to {last}" if skipped else f"The first {last} matches"
            lines.append(f"[{which}. There are more: use offset={last}, or narrow the search.]")
        lines = lines or [self._nothing(listing)]
        if self._misread:
            first, *others = self._misread
            name = clean(first).encode()[-100:].decode(errors="ignore")
            files = f"{name} and {len(others)} more are" if others else f"{name} is"
            lines.append(f"[{files} not valid {self._codec.upper()}. {_MISREAD}]")
        return Output("\n".join(lines))

    def _nothing(self, listing: Listing) -> str:
        if self._counted:
            return f"[offset={self._call.offset} is past the end: there are {self._counted} matches.]"
        if not listing.ignored:
            return "[No matches.]"
        names = ", ".join(one_line(name, 60) for name in listing.ignored)
        return f"[No matches. What git ignores was skipped, such as {names}. To search it, set include_ignored=true.]"

    async def _search(self, root: Target) -> Listing:
        call, scope = self._call, Scope() if self._call.include_ignored else await in_thread(Scope.of, root)
        pattern, globs = call.pattern, [call.file_glob] if call.file_glob else []
        if call.target == "files":
            globs.append(pattern if re.search(r"[*?\[{]", pattern) else f"*{pattern}*")
            listing = Listing(root, globs, scope, self._children)
            await in_thread(self._keep, (Result(name) for name, _ in listing))
            return listing
        listing, (reading, writing) = Listing(root, globs, scope, self._children), os.pipe()
        arguments = [*_MATCH, f"--context={call.context}", f"--regexp={pattern}", f"/dev/fd/{reading}"]
        with io.FileIO(reading):  # once our copy is closed, a write fails if ripgrep is gone
            pipe = io.BufferedWriter(io.FileIO(writing, "w"))
            self._children.append(Ripgrep(arguments, pass_fds=[reading]))
        feeding = in_thread(self._feed, listing, pipe)
        try:
            await in_thread(self._keep, results(self._lines(self._children[-1]), call.output_mode, call.context))
            if not self._has_more:
                await feeding
        finally:
            feeding.cancel()
        return listing

    def _keep(self, found: Iterator[Result]) -> None:
        offset, end = self._call.offset, self._call.offset + self._call.limit
        for result in found:
            if (counted := self._counted + result.counts) > offset:
                lines = [clean(line) for line in (*result.before, result.text)]
                room = self._room - (_WARNING_BYTES if self._misread else 0)
                while not self._found and lines[1:] and size("\n".join(lines)) >= room:  # A match outranks its context.
                    del lines[0]
                if counted > end or (needed := size("\n".join(lines)) + 1) > room:
                    if result.counts:
                        self._has_more = True
                        return
                    self._room = 0
                    continue
                self._room -= needed
                self._found += lines
            self._counted = counted

    def _feed(self, listing: Listing, pipe: BinaryIO) -> None:
        """Write the text of each file to the pipe, and record which lines came from which file."""
        in_pipe, is_ascii = 1, self._call.pattern.isascii()
        with contextlib.suppress(BrokenPipeError), pipe:
            for name, place in listing:
                in_file = 1
                try:
                    for text in _texts(place, self._call.encoding):
                        misread, lines = is_misread(text), text.count("\n")
                        self._chunks.append(_Chunk(in_pipe, in_file, name, misread, misread and not is_ascii))
                        pipe.write((clean(text) if misread else text).removesuffix("\n").encode() + b"\n")
                        pipe.flush()
                        in_file, in_pipe = in_file + lines, in_pipe + lines + (not text.endswith("\n"))
                except UnicodeError:
                    self._chunks.append(_Chunk(in_pipe, in_file, name, is_misread=True, may_hide_a_match=True))

    def _lines(self, matcher: Ripgrep) -> Iterator[FoundLine]:
        end = 0
        for event in map(msgspec.json.decode, matcher.records(b"\n")):
            if event["type"] not in ("match", "context"):
                continue
            number, line = event["data"]["line_number"], event["data"]["lines"]["text"].removesuffix("\n")
            offset = next((match["start"] for match in event["data"]["submatches"]), 0)  # in bytes
            start, end = end, bisect_right(self._chunks, number, key=lambda chunk: chunk.line_in_pipe)
            self._misread |= {chunk.file: None for chunk in self._chunks[start:end] if chunk.may_hide_a_match}
            chunk = self._chunks[end - 1]
            if chunk.is_misread and ("\ufffd" in line or is_misread(line)):
                self._misread[chunk.file] = None
            shown = excerpt(line, len(line.encode()[:offset].decode(errors="ignore")), _SHOWN)
            yield FoundLine(
                chunk.file, chunk.line_in_file + number - chunk.line_in_pipe, shown, event["type"] == "match"
            )
        self._misread |= {chunk.file: None for chunk in self._chunks[end:] if chunk.may_hide_a_match}


def _texts(place: CheckedPath, encoding: str) -> Iterator[str]:
    """A file's text in chunks of whole lines. Nothing if the file is binary, unreadable or gone."""
    with contextlib.suppress(OSError), place.open() as file:
        try:
            text = as_text(file, encoding)
        except ToolError:  # the file has the byte order mark of another encoding, and the mark wins
            text = as_text(file, "")
        while text and (chunk := text.read(_CHUNK) + text.readline(_LONGEST_LINE)):
            yield chunk
