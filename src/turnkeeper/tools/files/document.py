"""Edits to a file's text as `read_file` showed it, carried back to the bytes on disk."""

import codecs
import functools
import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.text import clean
from turnkeeper.system.decoding import is_misread, is_shifted
from turnkeeper.tools.comparing import shared_start
from turnkeeper.tools.files.encoding import form_of
from turnkeeper.tools.protocol import ToolError

_NAME_IT = "Nothing was changed. Find its encoding with read_file, and pass that as encoding; or use the terminal."
_WOULD_LOSE = f"The file is not UTF-8, and this would overwrite its text with the mark \ufffd. {_NAME_IT}"
_WOULD_MIX = f"The file is not UTF-8, and new text beyond ASCII would mix two encodings in it. {_NAME_IT}"
_WOULD_CONVERT = f"The file is not UTF-8, and this would change its encoding. {_NAME_IT}"
_WOULD_SPLIT = f"The file is not UTF-8, and this edit may cut one of its characters in two. {_NAME_IT}"
_LOWEST_SECOND_BYTE = "0"  # in GB18030. In Shift-JIS, GBK and Big5 it is "@"


class Splice(NamedTuple):
    start: int
    end: int
    text: str


class Document(Struct, frozen=True, dict=True):
    mark: bytes
    codec: str
    text: str  # with the file's own line endings, and in UTF-8 a lone surrogate for each bad byte

    @staticmethod
    def parse(data: bytes, encoding: str = "", *, is_whole: bool = True) -> "Document | None":
        """Decode `data`, or return None if it is binary or damaged. Raises ToolError if it is not in `encoding`."""
        if (form := form_of(data, encoding)) is None:
            return None
        mark, codec = form
        is_legacy = not codec.startswith("utf-")
        if is_legacy and not data.isascii() and not is_misread(_decoded(data, "utf-8", is_whole)):
            raise ToolError(f"The file is UTF-8, not {codec}. Leave encoding out; to convert it, use iconv.")
        try:
            return Document(mark, codec, _decoded(data[len(mark) :], codec, is_whole))
        except UnicodeError:
            if encoding:
                raise ToolError(f"The file is not valid {codec}. {_NAME_IT}") from None
            return None

    @functools.cached_property
    def plain(self) -> str:
        """The text as `read_file` shows it."""
        return with_plain_ends(clean(self.text))

    def rewritten(self, content: str) -> "Document":
        """A document that holds `content`, with this file's encoding and line endings."""
        if not content.isascii() and self._is_unknown:
            raise ToolError(_WOULD_LOSE if "\ufffd" in content else _WOULD_CONVERT)
        if self.mark:
            content = content.removeprefix("\ufeff")
        return replace(self, text=content if "\r" in content else content.replace("\n", self.newline()))

    def check_matchable(self, old: str) -> None:
        if self._is_unknown and (is_shifted(self.text) or (not old.isascii() and old not in self.plain)):
            raise ToolError(f"The file is not UTF-8, so old_string cannot be matched. {_NAME_IT}")

    def spliced(self, splices: Iterable[Splice]) -> "Document":
        """The document with spans of `plain` replaced. They are in order, and do not overlap."""
        plain, newline, is_unknown = self.plain, self.newline(), self._is_unknown
        # Each CRLF is one character in what the model saw and two here.
        pairs = [found.start() - index for index, found in enumerate(re.finditer("\r\n", self.text))]
        trimmed = functools.lru_cache(maxsize=1)(_trimmed)  # The many splices of replace_all are mostly the same.
        pieces: list[str] = []
        done = 0
        for start, end, new in splices:
            before, middle, after = trimmed(plain[start:end], new)
            low, high = (at + bisect_left(pairs, at) for at in (start + before, end - after))
            if is_unknown and not middle.isascii():
                raise ToolError(_WOULD_LOSE if "\ufffd" in middle else _WOULD_MIX)
            if is_unknown and self._may_split(low, high):
                raise ToolError(_WOULD_SPLIT)
            pieces += self.text[done:low], _with_ends_of(self.text[low:high], middle, newline)
            done = high
        return replace(self, text="".join(pieces) + self.text[done:])

    def encoded(self) -> bytes:
        try:
            return self.mark + self.text.encode(self.codec, _errors(self.codec))
        except UnicodeEncodeError as error:
            lacking = error.object[error.start]
            raise ToolError(f"{self.codec} has no {lacking!r} (U+{ord(lacking):04X}). Nothing was changed.") from None

    @functools.cached_property
    def _is_unknown(self) -> bool:
        """Whether the file is in a legacy encoding that the call did not name. Only its ASCII can then be edited."""
        return self.codec == "utf-8" and is_misread(self.text)

    def _may_split(self, low: int, high: int) -> bool:
        """Whether an edit may cut a character in two. In Shift-JIS, the second byte of 表 is an ASCII backslash."""
        follows_a_lead = not self.text[max(low - 1, 0) : low].isascii()
        return not self.text[low:high].isascii() or (follows_a_lead and self.text[low : low + 1] >= _LOWEST_SECOND_BYTE)

    def newline(self) -> str:
        pairs = self.text.count("\r\n")
        counts = {"\n": self.text.count("\n") - pairs, "\r\n": pairs, "\r": self.text.count("\r") - pairs}
        return max(counts, key=counts.__getitem__)


def _decoded(data: bytes, codec: str, is_whole: bool) -> str:
    """Decode `data`. Unless it is the whole file, it may end in the middle of a character."""
    return codecs.getincrementaldecoder(codec)(_errors(codec)).decode(data, final=is_whole)


def _errors(codec: str) -> str:
    return "surrogateescape" if codec == "utf-8" else "strict"


def with_plain_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _trimmed(old: str, new: str) -> tuple[int, str, int]:
    """The lengths of the start and the end that both share, which keep their bytes on disk, and what is between."""
    before = shared_start(old, new)
    after = shared_start(old[before:][::-1], new[before:][::-1])
    return before, new[before : len(new) - after], after


def _with_ends_of(old: str, new: str, usual: str) -> str:
    """`new` with the file's line endings. Where those are mixed, a line that stays keeps its own."""
    if "\n" not in new:
        return new
    parts, (*lines, last) = re.split(r"(\r\n?|\n)", old), new.split("\n")
    ends = parts[1::2]
    if len(ends) != len(lines):
        known = dict(zip(parts[::2], ends, strict=False))
        ends = [known.get(line, usual) for line in lines]
    return "".join(line + end for line, end in zip(lines, ends, strict=True)) + last
