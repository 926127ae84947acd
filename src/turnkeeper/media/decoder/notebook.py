"""A Jupyter notebook by cell, with its outputs."""

import base64
import io
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from turnkeeper.core.files import Picture
from turnkeeper.core.text import count, fenced
from turnkeeper.media.decoder.paging import Document, Figure
from turnkeeper.media.errors import UnreadableError

_Text = str | list[str]
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXTS = ("text/markdown", "text/latex", "text/plain", "text/html")
_PLACEHOLDER = re.compile(r"<[\w.]+ (object|at 0x\w+)>")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class _Output(Struct, frozen=True):
    output_type: str
    text: _Text = ""
    data: dict[str, Any] = {}
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class _Cell(Struct, frozen=True):
    cell_type: str
    source: _Text = ""
    outputs: list[_Output] = []
    attachments: dict[str, dict[str, Any]] | None = None


class _Notebook(Struct, frozen=True):
    cells: list[_Cell]


def open_notebook(file: BinaryIO) -> Document:
    try:
        cells = msgspec.convert(json.load(file), _Notebook).cells  # Python writes NaN, which msgspec does not parse
    except (ValueError, msgspec.ValidationError) as error:
        raise UnreadableError(f"it is damaged, or older than notebook format 4 ({error})") from None
    summary = f"notebook, {count(len(cells), 'cell')} (as pages)"
    return Document(summary, lambda number: _cell(cells[number - 1], number), len(cells), "cell")


def _cell(cell: _Cell, number: int) -> Iterator[str | Figure]:
    yield f"[Cell {number}, {cell.cell_type}]"
    yield fenced(_joined(cell.source)) if cell.cell_type == "code" else _joined(cell.source)
    for attachment in (cell.attachments or {}).values():
        yield from _display(attachment, number)
    for output in cell.outputs:
        if output.output_type == "error":
            yield "\n".join([f"[Error] {output.ename}: {output.evalue}", *map(_as_printed, output.traceback)])
        elif output.output_type == "stream":
            yield f"[Output]\n{_as_printed(_joined(output.text))}"
        else:
            yield from _display(output.data, number)


def _display(data: dict[str, Any], number: int) -> Iterator[str | Figure]:
    """One output, which comes in several media types."""
    texts = [_joined(data[kind]) for kind in _TEXTS if kind in data]
    if images := [_joined(data[kind]) for kind in _IMAGES if kind in data]:
        yield Figure(f"[Output of cell {number}, shown as an image]", lambda: _picture(images[0]))
    elif others := [kind for kind in data if kind not in _TEXTS]:
        yield f"[Output as {', '.join(others)}, not shown]"
    # A text such as `<Figure object>` adds nothing to another form, but may be all that there is.
    telling = [text for text in texts if text and not _PLACEHOLDER.fullmatch(text)]
    if text := next(filter(None, telling or (texts if len(texts) == len(data) else [])), ""):
        yield f"[Output]\n{_as_printed(text)}"


def _picture(encoded: str) -> Picture:
    from turnkeeper.media.decoder.images import fitted

    try:
        return fitted(io.BytesIO(base64.b64decode(encoded)))
    except (OSError, ValueError, SyntaxError):  # Pillow raises the last for a broken PNG
        raise UnreadableError("it is damaged") from None


def _joined(text: _Text) -> str:
    return text if isinstance(text, str) else "".join(text)


def _as_printed(text: str) -> str:
    """Without colours, and with only the last state of a progress bar."""
    lines = _COLOUR.sub("", text).rstrip().split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
