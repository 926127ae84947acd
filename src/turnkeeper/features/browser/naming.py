"""What a ref stands for, in words that a person who is asked for approval can follow."""

import re
from itertools import islice, takewhile

from turnkeeper.core.text import one_line
from turnkeeper.features.browser.messages import Reply

_LINE = re.compile(r'( *)- (\S+?)(?: ("(?:[^"\\]|\\.)*+"))?((?: \[[^\]]*+\])*)(?:: (.*))?')
_FIELDS = ("textbox", "searchbox", "combobox", "spinbutton", "slider")  # Their text is their value.
_MOST_CHILDREN = 10


def named(ref: int | None, seen: Reply) -> list[str]:
    """The element and the page. States and values are left out, since earlier calls of the same step change them."""
    element = _element(f"[ref=e{ref}]", seen.snapshot) if ref else ""
    return [*([f"Element: {one_line(element, 200)}"] if element else []), *seen.heading.splitlines()[:1]]


def _element(mark: str, snapshot: str) -> str:
    lines = filter(None, map(_LINE.fullmatch, snapshot.split("\n")))
    if not (own := next((line for line in lines if mark in line[4]), None)):
        return ""
    indent, role, name, _, text = own.groups("")
    if name or role in _FIELDS:
        return f"{role} {name}"
    children = islice(takewhile(lambda line: len(line[1]) > len(indent), lines), _MOST_CHILDREN)
    texts = (child[3] or child[5] for child in children if not child[2].startswith(("/", *_FIELDS)))
    return " ".join(filter(None, (role, text, *texts)))
