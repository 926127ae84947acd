"""The file tools' `encoding` argument. The model names a legacy encoding: guesses are shown, but never acted on."""

import io
import re
from typing import Annotated

from msgspec import Meta

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import one_line
from turnkeeper.system.decoding import EXAMPLES, WIDE, is_misread, mark_and_codec, text_codec
from turnkeeper.tools.paging import start_of
from turnkeeper.tools.protocol import ToolError

Encoding = Annotated[str, Meta(description="Only if not Unicode")]
SNIFF_BYTES = 8192
NOTE_BYTES = 800  # the longest that a `misread_note` can be
_USUAL = (
    "cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 cp874 cp866 koi8_r iso8859_2 "
    "cp932 euc_jp iso2022_jp gb18030 big5 cp949"
)
_MOST_GUESSES, _SAMPLE_BYTES = 4, 60
_DECLARATION = re.compile(
    r"""(?:\A<\?xml[^>]*encoding=|\A@charset |<meta[^<>]*charset=|\A(?:#.*\n)?#.*?coding[:=])[ "']*([\w.-]+)""", re.I
)
_DECLARED_WITHIN = 1024  # characters, as in the HTML standard


def form_of(head: bytes, encoding: str) -> tuple[bytes, str] | None:
    """The byte order mark and the codec of a file that starts with `head`, or None if the file is binary."""
    try:
        mark, codec = mark_and_codec(head, encoding, "The file", "encoding")
    except InvalidInputError as error:
        raise ToolError(str(error)) from None
    if not head and encoding and (new_mark := "".encode(encoding)):  # a new file gets the mark of its encoding
        return form_of(new_mark, encoding)
    may_hold_nul = mark or (encoding and codec.startswith(WIDE))
    return (mark, codec) if may_hold_nul or b"\0" not in head[:SNIFF_BYTES] else None


def as_text(file: io.BufferedReader, encoding: str) -> io.TextIOWrapper | None:
    """The file as text with plain line ends and a lone surrogate for each bad byte, or None if it is binary."""
    if (form := form_of(file.peek(), encoding)) is None:
        return None
    mark, codec = form
    file.read(len(mark))
    return io.TextIOWrapper(file, codec, "replace" if codec.startswith(WIDE) else "surrogateescape")


def declared_codec(text: str) -> str | None:
    """The encoding that XML, HTML, CSS or a script's first comment names for its own file."""
    found = _DECLARATION.search(text[:_DECLARED_WITHIN])
    return text_codec(found[1]) if found else None


def misread_note(page: str, codec: str) -> str:
    """A note that suggests other encodings for a page that was decoded with `surrogateescape`. This blocks."""
    import charset_normalizer

    data = "\n".join(filter(is_misread, page.split("\n"))).encode(codec, "surrogateescape")
    guesses = list(charset_normalizer.from_bytes(data, cp_isolation=_USUAL.split()))[:_MOST_GUESSES]
    readings = "; ".join(f'{guess.encoding} gives "{_sample(str(guess))}"' for guess in guesses)
    return (
        f"[This file is not valid {codec.upper()}, so its text beyond ASCII may be shown wrongly, or as \ufffd. "
        f"Read it again with encoding set, and give the same to patch and write_file. "
        f"{f'Guesses, which may all be wrong: {readings}. ' if readings else ''}Usual ones: {EXAMPLES}.]\n"
    )


def _sample(text: str) -> str:
    first = next((place for place, character in enumerate(text) if not character.isascii()), 0)
    return start_of(one_line(text[max(first - 10, 0) :], _SAMPLE_BYTES), _SAMPLE_BYTES)
