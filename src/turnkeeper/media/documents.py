"""Reads a part of an image, a PDF, an Office document or a notebook."""

import re
from typing import BinaryIO

from msgspec.structs import replace

from turnkeeper.media.kinds import is_image, media_type
from turnkeeper.media.messages import Excerpt, Format, Selection
from turnkeeper.media.process import decode
from turnkeeper.redaction.scanner import Scanner

FORMAT_BYTES = 1024  # enough for `format_of`. Readers look this far for the header of a PDF
MOST_IMAGES = 4  # in one result
_OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_OFFICE_MEMBER = re.compile(
    rb"PK\x03\x04.{26}(?:\[Content_Types\]|(?:_rels|docProps|customXml|word|xl|ppt)/)", re.DOTALL
)
_OFFICE_NAME = re.compile(r"\.(?:do[ct]|xl[st]|p(?:pt|ot|ps))[xm]?$", re.IGNORECASE)
_BREAKS = r"<br>|\[Page \d+[^\]\n]{0,50}\]"  # what the readers put between two lines, besides white space
_JSON_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")


def format_of(head: bytes, name: str) -> Format | None:
    """The reader for a file that starts with `head`, or None for text and for binary files that have no reader."""
    ending = name[-6:].lower()
    if head.startswith(b"%PDF-") or (ending.endswith(".pdf") and b"%PDF-" in head[:FORMAT_BYTES]):
        return "pdf"
    if b"\0" not in head:  # every other format has one in its header
        return "notebook" if ending == ".ipynb" and _JSON_OBJECT.match(head) else None
    if head.startswith(_OLE) or _OFFICE_MEMBER.match(head) or (head.startswith(b"PK") and _OFFICE_NAME.search(name)):
        return "office"
    return "image" if is_image(media_type(head, "")) else None


def given_pages(argument: str | int) -> str:
    """Models that fill in every argument send 0 for one that they do not mean to use."""
    return "" if (pages := str(argument).strip()) == "0" else pages


async def read(source: BinaryIO, selection: Selection, scanner: Scanner) -> Excerpt:
    """Raises UnreadableError, also for a selection that does not apply to the document."""
    excerpt = await decode(source, selection, Excerpt)
    return replace(excerpt, text=scanner.mask_wrapped(excerpt.text, _BREAKS))
