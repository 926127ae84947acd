"""How a text file is spelled on disk. The search script loads this too, so it needs only the standard library."""

import codecs
import re

SNIFF_BYTES = 8192
EXAMPLES = (
    "cp1252 (Western), cp1250 (Central European), cp1251 or koi8-r (Cyrillic), cp932 (Shift-JIS), gbk, big5, cp949"
)
BAD_BYTE = re.compile("[\udc80-\udcff]")  # as `surrogateescape` reads one
_SHIFT = re.compile(r"\x1b\$[()]?[@A-D]")
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "charmap")
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def sniff(head: bytes) -> tuple[bytes, str] | None:
    """The byte order mark and the codec of a file that starts with `head`, or None if it is binary."""
    for mark, codec in _MARKS:
        if head.startswith(mark):
            return mark, codec
    return None if b"\0" in head[:SNIFF_BYTES] else (b"", "utf-8")


def text_codec(name: str) -> str | None:
    """Python's own name for an encoding of text files, or None if `name` is not one."""
    try:
        "".encode(name)  # this refuses base64 and the like, which `lookup` knows
        codec = codecs.lookup(name).name
    except (LookupError, ValueError):
        return None
    return None if codec in _NOT_FOR_FILES else codec


def is_misread(text: str) -> bool:
    """Whether text that was decoded with `surrogateescape` is in another encoding, or damaged."""
    return (not text.isascii() and BAD_BYTE.search(text) is not None) or is_shifted(text)


def is_shifted(text: str) -> bool:
    """ISO-2022, as in Japanese mail, spells its characters with ASCII bytes, and so passes for UTF-8."""
    return "\x1b$" in text and _SHIFT.search(text) is not None
