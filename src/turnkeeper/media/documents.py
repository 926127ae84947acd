"""Reads a part of an image, a PDF, an Office document or a notebook."""

import re
from typing import BinaryIO

from turnkeeper.media.kinds import is_image, media_type
from turnkeeper.media.messages import Excerpt, Format, Selection
from turnkeeper.media.process import decode

HEAD_BYTES = 1024  # readers look this far for the header of a PDF
MOST_IMAGES = 4  # in one result
_OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_OFFICE_MEMBER = re.compile(
    rb"PK\x03\x04.{26}(?:\[Content_Types\]|(?:_rels|docProps|customXml|word|xl|ppt)/)", re.DOTALL
)
_OFFICE_NAME = re.compile(r"\.(?:do[ct]|xl[st]|p(?:pt|ot|ps))[xm]?$", re.IGNORECASE)
_JSON_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")


def format_of(head: bytes, name: str) -> Format | None:
    """The reader for a file that starts with `head`, or None for text and for binary files that have no reader."""
    ending = name[-6:].lower()
    if head.startswith(b"%PDF-") or (ending.endswith(".pdf") and b"%PDF-" in head[:HEAD_BYTES]):
        return "pdf"
    if b"\0" not in head:  # every other format has one in its header
        return "notebook" if ending == ".ipynb" and _JSON_OBJECT.match(head) else None
    if head.startswith(_OLE) or _OFFICE_MEMBER.match(head) or (head.startswith(b"PK") and _OFFICE_NAME.search(name)):
        return "office"
    return "image" if is_image(media_type(head, "")) else None


async def read(source: BinaryIO, selection: Selection) -> Excerpt:
    """Raises UnreadableError, also for a selection that does not apply to the document."""
    return await decode(source, selection, Excerpt)
