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
_CODE = (
    r"(?i)(?:str|string|bytes|int|number|bool|none|null|nil|true|false|required|optional|disabled)\W?"
    r"|(?:(?:self|this|os|args|config|settings)\.|lambda |await ).*|[\w.]*[(\[{](?:.*[)\]}])?[,;]?"
)
_LINE_START = r"(?:\A|\n)[ \t#;-]*(?:export |ENV )?\Z"


def masked_alike(old: str, new: str) -> tuple[str, str]:
    """Each keeps its number of lines. A password that only the new text sets is the model's own, so it is shown."""
    old, new = _without_shapes(old), _without_shapes(new)
    spans = list(_passwords(old))
    known = {word for start, end in spans for word in old[start:end].split()}
    kept = [(start, end) for start, end in _passwords(new) if not known.isdisjoint(new[start:end].split())]
    return hide(old, spans), hide(new, kept)


def _without_shapes(text: str) -> str:
    spans = Scanner(()).find(text)
    masks = (re.sub(r".+", MASK, text[start:end]) for start, end in spans)
    return "".join(part + next(masks, "") for part in around(text, spans))


def _passwords(text: str) -> Iterator[Span]:
    """The values that are given to a name such as DB_PASSWORD. `token = self.token` and `key: string` are code."""
    end = 0
    for name in re.finditer(_NAME, text):
        value = name.start() >= end and is_secret_name(name[1]) and re.compile(_VALUE).match(text, name.end())
        if value and (not value[3] or _is_a_setting(name, value[3])):
            yield value.span(value.lastindex or 0)
            end = value.end()


def _is_a_setting(name: re.Match[str], unquoted: str) -> bool:
    starts_a_line = re.search(_LINE_START, name.string[max(name.start() - 80, 0) : name.start()])
    is_a_variable = name[1].isupper() and name[0].endswith(f"{name[1]}=")
    return is_a_variable or bool(starts_a_line and not re.fullmatch(_CODE, unquoted))
