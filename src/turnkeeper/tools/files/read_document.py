"""`read_file` for an image, a PDF, an Office document or a notebook."""

from msgspec.structs import replace

from turnkeeper.core.text import one_line, size
from turnkeeper.media import documents
from turnkeeper.media.errors import UnreadableError
from turnkeeper.media.messages import Position, Selection
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.protocol import Output, ToolError

_RAW_ADVICE = 'For its JSON, which patch edits, use encoding="utf-8".'


async def read_document(place: CheckedPath, selection: Selection, scanner: Scanner) -> Output:
    name = one_line(place.name, 60)
    advice = f" {_RAW_ADVICE}" if selection.format == "notebook" else ""
    room = selection.room - size(name + advice)
    try:
        with place.open() as file:
            excerpt = await documents.read(file, replace(selection, room=room), scanner)
    except UnreadableError as error:
        raise ToolError(f"{place.shown} cannot be read: {error}.{advice}") from None
    note = f"[There is more: use {_arguments(excerpt.rest, selection)}.]" if excerpt.rest else ""
    lines = (f"[{name}: {excerpt.summary}.{advice}]", excerpt.text, note)
    return Output("\n".join(filter(None, lines)), images=excerpt.pictures)


def _arguments(rest: Position, selection: Selection) -> str:
    """Those that differ from their defaults, and those that the last call set, which a model might leave set."""
    arguments = {
        f'pages="{rest.pages}"': rest.pages,
        f"offset={rest.line + 1}": rest.line or selection.skipped_lines or not rest.pages,
        f"column={rest.column + 1}": rest.column or selection.skipped_characters,
        "as_images=true": selection.as_images,
    }
    return " and ".join(argument for argument, is_needed in arguments.items() if is_needed)
