"""Answers one request. Each reader is imported only for its own format, because imports are most of the cost."""

import io
import os
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from turnkeeper.core.files import shown_size
from turnkeeper.media.decoder.confinement import MOST_MEMORY
from turnkeeper.media.decoder.paging import Document, excerpt
from turnkeeper.media.errors import UnreadableError
from turnkeeper.media.messages import Convert, Excerpt, Fit, Fitted, Refusal, Request, Selection

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class _Input(io.RawIOBase):
    """Reads a descriptor without moving its position, which the parent shares."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._position = descriptor, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._position, os.fstat(self._descriptor).st_size)[whence] + offset
        if position < 0:
            raise OSError("The position is before the start of the file.")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        data = os.pread(self._descriptor, len(view), self._position)
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


def answer(descriptor: int, request: str) -> bytes:
    reply: Excerpt | Fitted | Refusal
    try:
        reply = _decoded(io.BufferedReader(_Input(descriptor)), msgspec.json.decode(request, type=Request))
    except UnreadableError as error:
        reply = Refusal(str(error))
    except MemoryError:
        reply = Refusal(f"it needs more than {shown_size(MOST_MEMORY)} of memory to decode")
    except ModuleNotFoundError as error:
        reply = Refusal(f"it needs {error.name}: install Turnkeeper with the extra `documents`")
    except Exception:  # noqa: BLE001 - a parser can raise anything on damaged input
        import traceback

        reply = Refusal("it is damaged", traceback.format_exc(-5))
    return msgspec.msgpack.encode(reply)


def _decoded(file: BinaryIO, request: Request) -> Excerpt | Fitted:
    if isinstance(request, Fit):
        from turnkeeper.media.decoder.images import fitted

        return Fitted(fitted(file))
    if isinstance(request, Convert):
        from turnkeeper.media.decoder.web_page import converted

        return converted(*msgspec.msgpack.decode(file.read(), type=tuple[str, str]))
    return excerpt(_opened(file, request), request)


def _opened(file: BinaryIO, selection: Selection) -> Document:
    if selection.as_images and selection.format not in ("pdf", "image"):
        raise UnreadableError("as_images is only for a PDF. Leave it out, or convert the file to PDF")
    match selection.format:
        case "image":
            from turnkeeper.media.decoder.frames import open_image

            return open_image(file)
        case "pdf":
            from turnkeeper.media.decoder.pdf import open_pdf

            return open_pdf(file, as_images=selection.as_images)
        case "office":
            from turnkeeper.media.decoder.office import open_office

            return open_office(file)
        case "notebook":
            from turnkeeper.media.decoder.notebook import open_notebook

            return open_notebook(file)
