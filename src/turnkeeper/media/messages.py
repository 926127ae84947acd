"""What a decoder process is asked, and what it answers."""

from typing import Literal

from msgspec import Struct

from turnkeeper.core.files import Picture

Format = Literal["image", "pdf", "office", "notebook"]


class Fit(Struct, frozen=True, tag=True):
    """Asks for the input as one picture."""


class Convert(Struct, frozen=True, tag=True):
    """Asks for a web page as Markdown. The input is its HTML and its URL, as a pair in MessagePack."""


class Selection(Struct, frozen=True, tag=True):
    """Asks for a part of a document. Lines and characters are counted from the start of the first page asked for."""

    format: Format
    room: int  # bytes of text
    most_images: int
    pages: str = ""  # "3", "3-5" or "3-". Slides, sheets and a notebook's cells count as pages
    as_images: bool = False
    most_lines: int | None = None
    skipped_lines: int = 0
    skipped_characters: int = 0  # after the skipped lines


Request = Fit | Convert | Selection


class Position(Struct, frozen=True):
    """Where the next excerpt starts, both by line and column and by character. All three count from 0."""

    pages: str  # empty if the document has none
    line: int
    column: int
    character: int


class Excerpt(Struct, frozen=True, tag=True):
    summary: str  # "PDF, 12 pages"
    text: str
    pictures: tuple[Picture, ...] = ()
    rest: Position | None = None


class Fitted(Struct, frozen=True, tag=True):
    picture: Picture


class Refusal(Struct, frozen=True, tag=True):
    why: str
    traceback: str = ""
