"""Files and images as parts of a message. Their bytes are in blobs, outside the journal."""

import re
import unicodedata
from typing import NamedTuple

from msgspec import Struct

MOST_IMAGES = 20  # in one request to a model. Anthropic takes only smaller images beyond that
_LONGEST_NAME = 120  # bytes. Filesystems take 255, and a saved file's name gets a prefix


class File(Struct, frozen=True):
    """A stored file, as every interface shows it."""

    id: str
    filename: str
    media_type: str
    bytes: int


class Image(Struct, frozen=True):
    """A stored image that is ready for a model."""

    blob: str
    media_type: str
    bytes: int


class Picture(Struct, frozen=True):
    """The same in memory: upright, scaled down, and in a format that every provider takes."""

    data: bytes
    media_type: str


class Attachment(Struct, frozen=True, omit_defaults=True):
    """A file that came with a message. The turn saves it in its workspace before the model is called."""

    blob: str
    filename: str
    media_type: str
    bytes: int
    path: str  # in the workspace
    note: str = ""  # follows the message for the model, unless the message's own text names the path
    is_spoken: bool = False  # it is a voice note of the sender's own, whose transcript is in the message


class Received(NamedTuple):
    file: Attachment
    is_new: bool  # False for a file of a caller's history, or one that a job has sent to the chat


class SentFile(Struct, frozen=True, omit_defaults=True):
    """A file that the agent sends with its answer."""

    file: File
    caption: str = ""


def plain_name(name: str) -> str:
    """The last part of a path, with nothing in it that a terminal or a header would obey."""
    last = "".join(c if c.isprintable() else "_" for c in re.split(r"[/\\]", name)[-1][-1000:]).strip()
    return _shortened(last) if last.strip(".") else "file"


def safe_name(name: str) -> str:
    """A plain name that is not hidden, and needs no quotes in a shell. Many scripts write vowels as marks."""
    kept = (c if c in "._-" or unicodedata.category(c)[0] in "LMN" else " " for c in plain_name(name))
    stem, dot, extension = re.sub(" +", "_", "".join(kept)).rstrip("._-").rpartition(".")
    if dot and not stem.strip("._-") and not plain_name(name).startswith("."):
        return f"file.{extension}"
    return f"{stem}{dot}{extension}".lstrip("._-") or "file"


def _shortened(name: str) -> str:
    if len(name.encode()) <= _LONGEST_NAME:
        return name
    extension = found[0] if (found := re.search(r"(\.tar)?\.[A-Za-z0-9]{1,10}$", name)) else ""
    return name.encode()[: _LONGEST_NAME - len(extension)].decode(errors="ignore") + extension


def shown_size(size: float) -> str:
    for unit, length in (("GB", 1e9), ("MB", 1e6), ("KB", 1e3)):
        if size >= length:
            return f"{round(size / length, 1):g} {unit}"
    return f"{size:g} byte{'' if size == 1 else 's'}"
