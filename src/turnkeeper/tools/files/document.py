"""Edits to a file's text as `read_file` showed it, carried back to the bytes on disk."""

import re
from bisect import bisect_left
from os.path import commonprefix

from msgspec import Struct

from turnkeeper.core.text import clean
from turnkeeper.tools.files.encoding import sniff
from turnkeeper.tools.protocol import ToolError

_BAD_BYTE = re.compile("[\udc80-\udcff]")
_WOULD_LOSE = (
    "The file has bytes that are not UTF-8, shown as \ufffd, and this would overwrite them with that mark. "
    "Use patch on the text between them."
)
_WOULD_MIX = (
    "The file is not UTF-8, and new text beyond ASCII would mix two encodings in it. "
    "Keep to ASCII, or edit it in the terminal, in its own encoding."
)


class Document(Struct, frozen=True):
    mark: bytes
    codec: str
    text: str  # exact: its own line endings, and a lone surrogate for each byte that is not UTF-8

    @staticmethod
    def parse(data: bytes) -> "Document | None":
        """None unless it is text that encodes back to the same bytes."""
        if (spelling := sniff(data)) is None:
            return None
        mark, codec = spelling
        try:
            return Document(mark, codec, data[len(mark) :].decode(codec, _errors(codec)))
        except UnicodeDecodeError:
            return None

    def rewritten(self, content: str) -> bytes:
        """`content`, saved the way this file is."""
        if "\ufffd" in content and _BAD_BYTE.search(self.text):
            raise ToolError(_WOULD_LOSE)
        if self.mark:
            content = content.removeprefix("\ufeff")
        return self._encode(content if "\r" in content else content.replace("\n", self._newline()))

    def patched(self, old: str, new: str, *, everywhere: bool) -> tuple[bytes, int]:
        """The new bytes, and the number of matches."""
        old, new = _plain(old), _plain(new)
        if old == new:
            raise ToolError("old_string and new_string are the same, so nothing would change.")
        starts = _matches(_plain(clean(self.text)), old, everywhere)
        # What both strings share stays as it is on disk, with whatever bytes and line endings it has.
        before = _shared_start(old, new)
        after = _shared_start(old[before:][::-1], new[before:][::-1])
        middle = new[before : len(new) - after].replace("\n", self._newline())
        if not middle.isascii() and _BAD_BYTE.search(self.text) and _BAD_BYTE.sub("", self.text).isascii():
            raise ToolError(_WOULD_LOSE if "\ufffd" in middle else _WOULD_MIX)
        # Each CRLF is one character in what the model saw and two here.
        pairs = [found.start() - index for index, found in enumerate(re.finditer("\r\n", self.text))]
        pieces: list[str] = []
        done = 0
        for start in starts:
            low, high = (at + bisect_left(pairs, at) for at in (start + before, start + len(old) - after))
            if "\ufffd" in middle and _BAD_BYTE.search(self.text, low, high):
                raise ToolError(_WOULD_LOSE)
            pieces += self.text[done:low], middle
            done = high
        return self._encode("".join(pieces) + self.text[done:]), len(starts)

    def _newline(self) -> str:
        pairs = self.text.count("\r\n")
        counts = {"\n": self.text.count("\n") - pairs, "\r\n": pairs, "\r": self.text.count("\r") - pairs}
        return max(counts, key=counts.__getitem__)

    def _encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec, _errors(self.codec))


def _errors(codec: str) -> str:
    return "surrogateescape" if codec == "utf-8" else "strict"


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _shared_start(one: str, other: str) -> int:
    return len(commonprefix([one, other]))  # noqa: RUF071 - these are texts, not paths


def _matches(text: str, old: str, everywhere: bool) -> list[int]:
    first = text.find(old)
    if first < 0:
        if (words := "".join(old.split())) and words in "".join(text.split()):
            raise ToolError("old_string differs from the file in its white space. Read the file, and copy it exactly.")
        raise ToolError("old_string is not in the file. Read the file, and copy the text exactly.")
    if not everywhere and text.find(old, first + 1) >= 0:
        count = max(text.count(old), 2)  # `count` misses matches that overlap
        raise ToolError(f"old_string matches {count} places. Add the lines around it, or set replace_all.")
    starts = [first]
    while (start := text.find(old, starts[-1] + len(old))) >= 0:
        starts.append(start)
    return starts
