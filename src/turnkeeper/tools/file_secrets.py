"""Redacts the secrets in a file's text, for a diff that may be posted to a chat.

More than the diff is searched, because it may hold the middle of a private key without the line that marks it as one.
"""

import re
from collections.abc import Iterator, Sequence

from turnkeeper.config.secrets import is_secret_name
from turnkeeper.redaction.scanner import MASK, Scanner, around, hide, merged
from turnkeeper.redaction.shapes import Span
from turnkeeper.redaction.spellings import spelled

REACH = 500  # lines on each side of those shown that are searched too, which is more than any key has
_NAME = (
    r"""(?<![\w./-])([\w.-]{1,80}+)"""
    r"""(?:["'](?:\s*,\s*| value=)(?=["'])|["']?[ \t]*+(?:=>|[=:](?!=))[ \t]*+|>|[ \t]++(?=\S+[ \t\r]*$))"""
)
_VALUE = r""""([^"\n]{1,500})"|'([^'\n]{1,500})'|(?<=>)([^<\n]{1,500})(?=</)|(\S(?:[^\n]{0,500}\S)?)"""
_UNQUOTED = 4  # the group for the rest of the line
_CODE = (
    r"(?i)(?:str|string|bytes|int|number|bool|none|null|nil|true|false|required|optional|disabled)\W?"
    r"|(?:(?:self|this|os|args|config|settings)\.|lambda |await ).*|[\w.]*[(\[{](?:.*[)\]}])?[,;]?"
)
# A reference to a secret that is kept elsewhere: in CI's settings, a template's values or the environment.
_REFERENCE = r"\$?\{\{-? *\.?[A-Za-z_][\w-]*+(?:\.[\w-]+)*+ *-?\}\}|\$\{[A-Z_][A-Z0-9_]*\}"
_MAY_ACT = r"[$`(;|&<>]|^[/~.]"
_LINE_START = r"(?:\A|\n)[ \t#;-]*(?:export |ENV )?\Z"


def masked_alike(old: str, new: str, scanner: Scanner) -> tuple[str, str]:
    """Redact both texts, keeping their line counts. A new value stays visible if it could be a command or a path."""
    old, new = _without(old, scanner.find(old)), _without(new, scanner.find(new))
    spans = list(_passwords(old))
    known = {word for start, end in spans for word in old[start:end].split()}
    hidden = [
        word.span()
        for span in _passwords(new)
        for word in re.compile(r"\S+").finditer(new, *span)
        if word[0] in known or (word.span() == span and not re.search(_MAY_ACT, word[0]))
    ]
    return hide(old, spans), hide(new, hidden)


def masked_lines(lines: Sequence[str], start: int, end: int, scanner: Scanner) -> list[str]:
    """`lines[start:end]`, redacted."""
    first = max(start - REACH, 0)
    return masked_alike("\n".join(lines[first : end + REACH]), "", scanner)[0].split("\n")[start - first : end - first]


def without_configured(text: str, scanner: Scanner) -> str:
    """Redact configured secrets line by line. One of several lines cannot be found once the lines are numbered."""
    return _without(text, merged(spelled(text, scanner.forms)))


def _without(text: str, spans: list[Span]) -> str:
    masks = (re.sub(r".+", MASK, text[start:end]) for start, end in spans)
    return "".join(part + next(masks, "") for part in around(text, spans))


def _passwords(text: str) -> Iterator[Span]:
    """The spans of values assigned to names such as DB_PASSWORD. Code such as `token = self.token` is skipped."""
    end = 0
    for name in re.finditer(_NAME, text, re.MULTILINE):
        value = name.start() >= end and _names_a_secret(name) and re.compile(_VALUE).match(text, name.end())
        if value and re.fullmatch(_REFERENCE, value[value.lastindex or 0]):
            end = value.end()
        elif value and (not value[_UNQUOTED] or _is_a_setting(name, value[_UNQUOTED])):
            yield value.span(value.lastindex or 0)
            end = value.end()


def _names_a_secret(name: re.Match[str]) -> bool:
    """Whether the name is that of a secret. In `key="password" value="…"`, `key` itself is not."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[1])
    is_an_attribute = name[1] == "key" and re.compile(r'"[^"\n]{0,80}" value=').match(name.string, name.end())
    return not is_an_attribute and (is_secret_name(words) or bool(re.search(r"(?i)(^|[_.-])(pwd|pin)$", words)))


def _is_a_setting(name: re.Match[str], unquoted: str) -> bool:
    starts_a_line = re.search(_LINE_START, name.string[max(name.start() - 80, 0) : name.start()])
    is_a_variable = name[1].isupper() and name[0].endswith(f"{name[1]}=")
    return is_a_variable or bool(starts_a_line and not re.fullmatch(_CODE, unquoted))
