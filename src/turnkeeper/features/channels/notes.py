"""Outside text as the model gets it. Notes in [square brackets] are the runtime's, so none may pass for one."""

import re

from turnkeeper.core.text import clip, one_line

# Indexes, lists and headings such as a[0], [1, 2] and [server] are left as they are.
_LIKE_A_NOTE = re.compile(r"(?<![\w\])])\[(?=\s*[^\W\d_][^\[\]\s:]*[\s:])([^\[\]]*)\]?")
_BRACKETS = str.maketrans("[]", "()")


def label(text: object, limit: int = 80) -> str:
    """A name or a title inside a note, which it can neither end nor break over lines."""
    return '"' + one_line(str(text), limit).translate(_BRACKETS).replace('"', "'") + '"'


def note(kind: str, *details: object) -> str:
    """Stands for something that is not text, as in [A dice: 🎲, 4]."""
    known = [str(detail) for detail in details if detail not in (None, "")]
    listed = ", ".join(one_line(detail, 500).translate(_BRACKETS) for detail in known[:50])
    return f"[{kind}: {listed}]" if listed else f"[{kind}]"


def block_quote(text: str, limit: int) -> str:
    lines = _LIKE_A_NOTE.sub(r"(\1)", clip(text, limit)).splitlines()
    return "\n".join(f"> {line}" for line in lines)


def linked(words: str, url: str) -> str:
    """Words, with the URL behind them unless they spell it."""
    bare = re.sub(r"^(https?://|mailto:|tel:)", "", url).rstrip("/")
    return words if words.rstrip("/") in (url.rstrip("/"), bare) else f"{words} ({url})" if words else url
