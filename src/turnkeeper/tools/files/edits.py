"""Replacing pieces of a text, all or none. No I/O."""

from collections.abc import Sequence

from msgspec import Struct

from turnkeeper.tools.files.document import Document
from turnkeeper.tools.protocol import ToolError


class Edit(Struct, frozen=True):
    old_string: str
    new_string: str
    replace_all: bool = False


def edited(text: str, edits: Sequence[Edit]) -> str:
    """The text after each edit in turn. Raises ToolError, which tells the model what to correct."""
    document = Document(b"", "utf-8", text)
    for edit in edits:
        if not edit.old_string:
            raise ToolError("old_string is empty. Give the text to replace.")
        document, _ = document.patched(edit.old_string, edit.new_string, everywhere=edit.replace_all)
    return document.text
