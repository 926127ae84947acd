"""A person's file or pipe as text. An encoding is never guessed, since a wrong guess would run as garbage."""

import io
import json
from collections.abc import Iterator
from typing import BinaryIO

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import one_line
from turnkeeper.tools.files.encoding import EXAMPLES, is_misread, sniff, text_codec


def text_lines(stream: BinaryIO, name: str, encoding: str | None) -> Iterator[str]:
    """The lines of a stream that can seek, with plain line ends. Raises InvalidInputError, which names the line."""
    codec = _codec(stream.read(4), name, encoding)
    if not codec.startswith("utf-") and _is_utf8(stream):
        raise InvalidInputError(f"{name} is UTF-8, not {codec}. Leave --encoding out.")
    stream.seek(0)
    problem = f"it is not {codec.upper().removesuffix('-SIG')}"
    advice = f"Name its encoding with --encoding, such as {EXAMPLES}, or save it as UTF-8."
    with io.TextIOWrapper(stream, codec, "surrogateescape") as text:
        try:
            for number, line in enumerate(text, 1):
                if is_misread(line):
                    raise InvalidInputError(f"{name}, line {number}: {problem}. {advice}")
                yield line
        except UnicodeError:
            raise InvalidInputError(f"{name}: {problem}. {advice}") from None


def _is_utf8(stream: BinaryIO) -> bool:
    """Beyond ASCII, so that another encoding would read it as other text."""
    stream.seek(0)
    verdicts = {is_misread(line.decode(errors="surrogateescape")) for line in stream if not line.isascii()}
    return verdicts == {False}


def _codec(head: bytes, name: str, encoding: str | None) -> str:
    own = json.detect_encoding(head)
    if encoding is None:
        return own
    if (codec := text_codec(encoding)) is None:
        raise InvalidInputError(f'There is no encoding named "{one_line(encoding, 80)}". Some are {EXAMPLES}.')
    if (spelling := sniff(head)) and spelling[0]:
        if not spelling[1].startswith(codec.removesuffix("-sig")):
            raise InvalidInputError(f"{name} begins with the byte order mark of {spelling[1]}. Leave --encoding out.")
        return own
    return own if own.startswith(codec) else codec  # "utf-16" does not say which byte comes first
