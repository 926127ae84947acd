"""Checks the container of an Office document, and picks the reader for what is in it."""

import contextlib
import copy
import mimetypes
import zipfile
from typing import BinaryIO
from xml.parsers import expat

from turnkeeper.core.files import shown_size
from turnkeeper.media.decoder.paging import Document
from turnkeeper.media.errors import UnreadableError

_MOST_UNPACKED = 500_000_000
_MOST_RATIO, _ANY_RATIO_BYTES = 200, 20_000_000  # real XML packs to between a fifth and a fiftieth
_MOST_MEMBERS = 20_000
_CHUNK = 1 << 20
_ENCRYPTED = "it is encrypted. Ask for a copy without a password"


class _RootReachedError(Exception):
    """Ends the parsing of a prolog."""


def open_office(file: BinaryIO) -> Document:
    if file.read(2) != b"PK":
        if "EncryptedPackage".encode("utf-16-le") in file.read():
            raise UnreadableError(_ENCRYPTED)
        raise UnreadableError("it is in an old format, such as .doc, .xls or .ppt. Convert it to .docx, .xlsx or .pptx")
    with zipfile.ZipFile(file) as archive:
        _check_members(archive)
        names = archive.namelist()
        types = archive.read("[Content_Types].xml") if "[Content_Types].xml" in names else b""
        if types and b"purl.oclc.org/ooxml" in archive.read("_rels/.rels"):
            raise UnreadableError("it is in the Strict Open XML format. Save it as an ordinary .docx, .xlsx or .pptx")
    folders = {name.partition("/")[0] for name in names} if types else set()
    if "word" in folders:
        from turnkeeper.media.decoder.word import open_word

        return open_word(file)
    if "ppt" in folders:
        from turnkeeper.media.decoder.slides import open_slides

        return open_slides(file)
    if "xl" in folders and "xl/workbook.bin" not in names:
        mimetypes.knownfiles = []  # openpyxl would read these, which this process may not
        from turnkeeper.media.decoder.sheets import open_sheets

        return open_sheets(file)
    raise UnreadableError("it is a ZIP archive, but not a .docx, .xlsx or .pptx. Unpack or convert it")


def _check_members(archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    if len(members) > _MOST_MEMBERS:
        raise UnreadableError(f"it holds {len(members):,} files, and the limit is {_MOST_MEMBERS:,}")
    unpacked, packed = sum(one.file_size for one in members), sum(one.compress_size for one in members)
    if unpacked > (limit := min(max(packed * _MOST_RATIO, _ANY_RATIO_BYTES), _MOST_UNPACKED)):
        raise UnreadableError(
            f"it unpacks to {shown_size(unpacked)}, and the limit for its size is {shown_size(limit)}"
        )
    for member in members:
        if member.flag_bits & 1:
            raise UnreadableError(_ENCRYPTED)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without a bound
            raise UnreadableError("it is compressed in a way that Office does not use")
        _check_content(archive, member)


def _check_content(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    # zipfile stops at the declared size, so it must be allowed one byte more for a false size to show.
    longer = copy.copy(member)
    longer.file_size += 1
    with archive.open(longer) as content:
        length = len(chunk := content.read(_CHUNK))
        if member.filename.endswith((".xml", ".rels")):
            _check_prolog(chunk)
        while chunk := content.read(_CHUNK):
            length += len(chunk)
    if length != member.file_size:
        raise UnreadableError("it is damaged")


def _check_prolog(start: bytes) -> None:
    def refuse(*_: object) -> None:
        raise UnreadableError("its XML declares entities, which Office never does and which can expand without limit")

    def stop(*_: object) -> None:
        raise _RootReachedError

    parser = expat.ParserCreate()
    parser.EntityDeclHandler, parser.StartElementHandler = refuse, stop
    with contextlib.suppress(_RootReachedError, expat.ExpatError):  # a broken part matters only if it is read
        parser.Parse(start)
