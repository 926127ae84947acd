"""A file's text without its secrets, for a diff that may be posted to a chat.

The whole text is searched, because a diff may hold the middle of a private key without the line that marks it as one.
"""

import re
from collections.abc import Iterator

from turnkeeper.config.secrets import is_secret_name
from turnkeeper.secrecy.scanner import MASK, Scanner, around, hide
from turnkeeper.secrecy.shapes import Span

_NAME = r"""(?<![\w.-])([\w.-]{1,80}+)["']?[ \t]*+[=:](?!=)[ \t]*+"""
_VALUE = r""""([^"\n]{1,500})"|'([^'\n]{1,500})'|(\S(?:[^\n]{0,500}\S)?)"""  # quoted, or the rest of the line
_CODE = r"(?i)(?:(?:[a-z_]+\.)+[a-z_]+|str|string|bytes|int|number|bool|none|null|nil|true|false)\W?|[\w. ]*[(\[{].*"


def masked_alike(old: str, new: str) -> tuple[str, str]:
    """Each keeps its number of lines. A password that only the new text sets is the model's own, so it is shown."""
    old, new = _without_shapes(old), _without_shapes(new)
    spans = list(_passwords(old))
    known = {old[start:end] for start, end in spans}
    return hide(old, spans), hide(new, [(start, end) for start, end in _passwords(new) if new[start:end] in known])


def _without_shapes(text: str) -> str:
    spans = Scanner(()).find(text)
    masks = (re.sub(r".+", MASK, text[start:end]) for start, end in spans)
    return "".join(part + next(masks, "") for part in around(text, spans))


def _passwords(text: str) -> Iterator[Span]:
    """The values that are given to a name such as DB_PASSWORD. `token = self.token` and `key: string` are code."""
    end = 0
    for name in re.finditer(_NAME, text):
        value = name.start() >= end and is_secret_name(name[1]) and re.compile(_VALUE).match(text, name.end())
        if value and not (value[3] and re.fullmatch(_CODE, value[3])):
            yield value.span(value.lastindex or 0)
            end = value.end()
