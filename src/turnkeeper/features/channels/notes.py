"""Formatting untrusted text for the model. It must not be able to imitate the runtime's notes in [square brackets]."""

import re

from turnkeeper.core.text import clip, one_line

# Indexes, lists and headings such as a[0], [1, 2] and [server] are left as they are.
_LIKE_A_NOTE = re.compile(r"(?<![\w\])])\[(?=\s*[^\W\d_][^\[\]\s:]*[\s:])([^\[\]]*)\]?")
_BRACKETS = str.maketrans("[]", "()")


def label(text: object, limit: int = 80) -> str:
    """Quote a name or a title for use inside a note, so that it cannot close the note or add a line."""
    return '"' + one_line(str(text), limit).translate(_BRACKETS).replace('"', "'") + '"'


def note(kind: str, *details: object) -> str:
    """Describe content that is not text, as in [A dice: 🎲, 4]."""
    known = [str(detail) for detail in details if detail not in (None, "")]
    listed = ", ".join(one_line(detail, 500).translate(_BRACKETS) for detail in known[:50])
    return f"[{kind}: {listed}]" if listed else f"[{kind}]"


def block_quote(text: str, limit: int) -> str:
    lines = _LIKE_A_NOTE.sub(r"(\1)", clip(text, limit)).splitlines()
    return "\n".join(f"> {line}" for line in lines)


def linked(words: str, url: str) -> str:
    """Return a link's words followed by its URL, unless the words already are the URL."""
    bare = re.sub(r"^(https?://|mailto:|tel:)", "", url).rstrip("/")
    return words if words.rstrip("/") in (url.rstrip("/"), bare) else f"{words} ({url})" if words else url
