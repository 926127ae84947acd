"""Files that are not UTF-8. The model names their encoding: a guess is offered to it, and never acted on."""

import re
from typing import Annotated

from msgspec import Meta

from turnkeeper.core.text import one_line
from turnkeeper.tools.files.encoding import EXAMPLES, is_misread, sniff, text_codec
from turnkeeper.tools.paging import start_of
from turnkeeper.tools.protocol import ToolError

Encoding = Annotated[str, Meta(description="Only if not Unicode")]
NOTE_BYTES = 800  # the most that `misread_note` takes
_USUAL = (
    "cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 cp874 cp866 koi8_r iso8859_2 "
    "cp932 euc_jp iso2022_jp gb18030 big5 cp949"
)
_MOST_GUESSES, _SAMPLE_BYTES = 4, 60
_DECLARATION = re.compile(
    r"""(?:\A<\?xml[^>]*encoding=|\A@charset |<meta[^<>]*charset=|\A(?:#.*\n)?#.*?coding[:=])[ "']*([\w.-]+)""", re.I
)
_DECLARED_WITHIN = 1024  # characters, as HTML has it


def codec_named(encoding: str) -> str:
    if (codec := text_codec(encoding or "utf-8")) is None:
        raise ToolError(f"There is no encoding named {one_line(encoding, 80)!r}. Some are {EXAMPLES}.")
    return codec


def spelling_of(head: bytes, encoding: str) -> tuple[bytes, str] | None:
    """Like `sniff`, with the encoding that the call names, if any."""
    own, codec = sniff(head), codec_named(encoding)
    if not encoding:
        return own
    if own and own[0]:
        if not own[1].startswith(codec.removesuffix("-sig")):
            raise ToolError(f"The file begins with the byte order mark of {own[1]}. Leave encoding out.")
        return own
    if not head and (marked := sniff("".encode(codec))) and marked[0]:  # a new file gets its mark
        return marked
    if codec.startswith(("utf-16", "utf-32")):
        return b"", codec if codec.endswith("e") else f"{codec}-le"
    return own and (b"", codec.removesuffix("-sig"))


def declared_codec(text: str) -> str | None:
    """The encoding that XML, HTML, CSS or a script's first comment names for its own file."""
    found = _DECLARATION.search(text[:_DECLARED_WITHIN])
    return text_codec(found[1]) if found else None


def misread_note(page: str, codec: str) -> str:
    """For a page that was decoded with `surrogateescape`. This blocks."""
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
