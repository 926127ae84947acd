"""Bytes as text. A legacy encoding is never guessed, because a wrong guess would run or be saved as garbage."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import BinaryIO

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import one_line

EXAMPLES = (
    "cp1252 (Western), cp1250 (Central European), cp1251 or koi8-r (Cyrillic), cp932 (Shift-JIS), gbk, big5, cp949"
)
WIDE = ("utf-16", "utf-32")
_BAD_BYTE = re.compile("[\udc80-\udcff]")  # what `surrogateescape` decodes an invalid byte to
_SHIFT = re.compile(r"\x1b\$[()]?[@A-D]")
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "charmap")


def mark_and_codec(head: bytes, encoding: str | None, name: str, option: str) -> tuple[bytes, str]:
    """The byte order mark of a file that starts with `head`, and the codec of the bytes after the mark.

    Raises InvalidInputError if `encoding` is unknown or contradicts the mark. Its message uses `name` and `option`.
    """
    found, named = json.detect_encoding(head), text_codec(encoding) if encoding else ""
    if named is None:
        raise InvalidInputError(f'There is no encoding named "{one_line(encoding or "", 80)}". Some are {EXAMPLES}.')
    mark, named = head[: len("".encode(found))], named.removesuffix("-sig")  # an empty text encodes to just the mark
    codec = found.removesuffix("-sig")
    if codec in WIDE:
        codec += "-le" if mark.startswith(codecs.BOM_LE) else "-be"
    if codec.startswith(named):
        return mark, codec
    if mark:
        raise InvalidInputError(f"{name} begins with the byte order mark of {codec}. Leave {option} out.")
    return b"", f"{named}-le" if named in WIDE else named


def text_codec(name: str) -> str | None:
    """Python's own name for an encoding of text files, or None if `name` is not such an encoding."""
    try:
        "".encode(name)  # this refuses base64 and the like, which `lookup` accepts
        codec = codecs.lookup(name).name
    except (LookupError, ValueError):
        return None
    return None if codec in _NOT_FOR_FILES else codec


def is_misread(text: str) -> bool:
    """Whether text that was decoded with `surrogateescape` is in another encoding, or damaged."""
    return (not text.isascii() and _BAD_BYTE.search(text) is not None) or is_shifted(text)


def is_shifted(text: str) -> bool:
    """Whether the text is ISO-2022, as Japanese mail is. That uses only ASCII bytes, and so is valid as UTF-8."""
    return "\x1b$" in text and _SHIFT.search(text) is not None


def text_lines(stream: BinaryIO, name: str, encoding: str | None) -> Iterator[str]:
    """The lines of a seekable stream, with plain line ends. Raises InvalidInputError, which names the line."""
    mark, codec = mark_and_codec(stream.read(4), encoding, name, "--encoding")
    if not codec.startswith("utf-") and _is_utf8(stream):
        raise InvalidInputError(f"{name} is UTF-8, not {codec}. Leave --encoding out.")
    stream.seek(len(mark))
    advice = f"Name its encoding with --encoding, such as {EXAMPLES}, or save it as UTF-8."
    with io.TextIOWrapper(stream, codec, "surrogateescape") as text:
        try:
            for number, line in enumerate(text, 1):
                if is_misread(line):
                    raise InvalidInputError(f"{name}, line {number}: it is not {codec.upper()}. {advice}")
                yield line
        except UnicodeError:
            raise InvalidInputError(f"{name}: it is not {codec.upper()}. {advice}") from None


def _is_utf8(stream: BinaryIO) -> bool:
    """Whether the stream is valid UTF-8 with more than ASCII in it, which another encoding would garble."""
    stream.seek(0)
    return {is_misread(line.decode(errors="surrogateescape")) for line in stream if not line.isascii()} == {False}
