"""A file's media type."""

import mimetypes
import re

UNKNOWN = "application/octet-stream"
HEAD_BYTES = 32  # enough to recognise a signature
_SIGNATURES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"BM....\0\0\0\0": "image/bmp",
    rb"II\*\0|MM\0\*": "image/tiff",
    rb"....ftypavi[fs]": "image/avif",
    rb"....ftyp(?:hei[cxms]|hev[cx]|mif1|msf1)": "image/heic",
    rb"%PDF-": "application/pdf",
}
_OFFICE = "application/vnd.openxmlformats-officedocument"
# Python's own table lacks these, and the machine's table is not read, so that every node agrees.
_EXTENSIONS = {
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".ipynb": "application/x-ipynb+json",
    ".md": "text/markdown",
    ".ogg": "audio/ogg",
    ".m4a": "audio/mp4",
    ".gz": "application/gzip",
    ".webp": "image/webp",
}


def media_type(head: bytes, filename: str) -> str:
    """Only its first bytes make a file an image or a PDF. Any other type comes from its name."""
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    extension = "." + filename.rpartition(".")[2].lower() if "." in filename else ""
    named = _EXTENSIONS.get(extension) or mimetypes.types_map.get(extension, UNKNOWN)
    return UNKNOWN if named in _SIGNATURES.values() else named


def is_image(kind: str) -> bool:
    """Whether files of this type can be shown to a model."""
    return kind.startswith("image/") and kind in _SIGNATURES.values()


def extension_of(kind: str) -> str:
    known = {named: extension for extension, named in _EXTENSIONS.items()}
    return known.get(kind) or mimetypes.guess_extension(kind) or ""
