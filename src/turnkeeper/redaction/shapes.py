"""Secrets that nobody configured, known by their shape. The text may be plain, or escaped for JSON any number of times.

The search is fast, because each pattern starts with a literal, which `re` skips to, and is compiled only once a text
holds its hint. The search is linear, because each attempt fails within a fixed distance, or stops at a character that
the next attempt needs in order to start, or matches, in which case the search resumes after the match.
"""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

Span = tuple[int, int]

# Key prefixes, grouped by their last character. A key goes on with at least 16 letters, digits, dashes or underscores.
_PREFIXES = {
    "-": "sk csk xai pplx nvapi tvly xox[abeprs] xapp glpat GOCSPX pypi",
    "_": "gh[pousr] github_pat [rs]k_live [rs]k_test gsk hf r8 npm syt do[opr]_v1 shpat lin_api ntn tku",
}
_WORD = r"(?:[A-Z]{1,15}|[a-z]{0,15}|(?:[a-z]{2,15})?(?:[A-Z][a-z]{2,15}){1,6})\d{0,4}[a-z]?|[a-z\d]{1,7}"
_LONGEST_NAME = 120
_BASE64 = r"A-Za-z0-9+/=\\"  # The backslash makes an escaped line end count as part of the line.


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _is_name(text: str) -> bool:
    """Whether the text is made of words, as in `learn-style-names`, `YOUR_API_KEY` and `accessToken2`."""
    return len(text) <= _LONGEST_NAME and all(map(_compiled(_WORD).fullmatch, _compiled(r"[-_./=]").split(text)))


def _starts_word(text: str, at: int) -> bool:
    """Whether no letter or digit precedes `at`, except as the end of `\\n`, `\\u00a0`, `%3D` or a colour code."""
    boundary = r"(?<![A-Za-z0-9])|(?<=\\[bfnrt])|(?<=\\u\w{4})|(?<=[%x]\d\w)|(?<=[\d\[][mK])"
    return bool(_compiled(boundary).match(text, at))


def _is_opaque(found: re.Match[str]) -> bool:
    return not _is_name(found[1])


def _stands_alone(found: re.Match[str]) -> bool:
    """Rules out a chance match inside base64. A plus at the start of a line is taken for a diff's marker."""
    text, start = found.string, found.start()
    is_added = text.endswith(("\n+", "\\n+"), 0, start)
    return is_added or (_starts_word(text, start) and text[start - 1 : start] not in ("+", "/"))


def _is_password(found: re.Match[str]) -> bool:
    placeholder = r"\$[A-Z_][A-Z_\d]*|\$[a-z_]+|[$#%]?[{(<\[].*[})>\]]s?|%s|\*+|\.+"
    port_and_more = r"\d{1,5}(?:[?#,;|)<>\]'`]|[^ -~]).*"
    return not _compiled(f"{placeholder}|{port_and_more}").fullmatch(found[1])


class _Shape(NamedTuple):
    hint: str  # a literal that every match contains
    pattern: str  # group 1 is the secret
    confirm: Callable[[re.Match[str]], bool] = bool


_CREDENTIAL = r"(?: {1,8}|%20)([\w.~+/-]{11,}[\w~+/-]={0,2})"
_BOT_TOKEN = r"(?=[a-z\d_-]{0,34}[A-Z])([\w-]{30,})"
_SHAPES = (
    _Shape("earer", rf"earer(?<=[Bb]earer){_CREDENTIAL}", _is_opaque),
    _Shape("BEARER", rf"BEARER{_CREDENTIAL}", _is_opaque),
    _Shape("uthorization", rf"""uthorization[\\"':=, ]{{1,20}}(?i:basic|token|bot){_CREDENTIAL}""", _is_opaque),
    _Shape("@", r""":\\{0,4}/\\{0,4}/[^\s/:"'\\\[]*+:((?:[^\s/"\\]|\\{1,4}u){1,4096})@""", _is_password),
    _Shape("eyJ", r"(eyJ[\w-]{10,}+(\.ey[\w-]{8,}+\.[\w-]*+)?)", lambda found: bool(found[2])),  # a JWT
    _Shape(":", rf":(?<=\d{{5}}:){_BOT_TOKEN}", _is_opaque),  # Telegram
    _Shape("%", rf"%3[Aa](?<=\d{{5}}...){_BOT_TOKEN}", _is_opaque),
    _Shape(".", r"\.(?=[\w-]{6}\.)(?:(?<=[MNO]\w{23}.)|(?<=[MNO]\w{25}.))(.{7}[\w-]{27,})", _is_opaque),  # Discord
    _Shape("hooks", r"hooks(?:\.slack\.com/services/\w{1,20}/\w{1,20}|/\d{17,20})/([\w-]{20,})", _is_opaque),
    _Shape("whsec_", r"(whsec_[A-Za-z\d+/]{20,}={0,2})"),
    _Shape("AIza", r"(AIza[\w-]{30,})", _stands_alone),  # Google
    _Shape("ya29.", r"(ya29\.[\w.-]{30,}[\w-])"),
    _Shape("IA", r"(A[KS]IA[A-Z\d]{16})\b", _stands_alone),  # AWS
    _Shape("_", r"""_(?i:access_key(?<=secret_access_key))[\\"':= ]{1,20}([A-Za-z\d+/]{40,})""", _is_opaque),
)


def shaped(text: str) -> list[Span]:
    """Returns the spans of the secrets that have a known shape. They are unsorted, and may overlap."""
    spans: list[Span] = []
    for hint, pattern, confirm in _SHAPES:
        if hint in text:
            spans += (found.span(1) for found in _compiled(pattern).finditer(text) if confirm(found))
    for last in _PREFIXES:
        if last in text:
            spans += _prefixed(text, last)
    if "PRIVATE KEY" in text:
        spans += _private_keys(text)
    return spans


@functools.cache
def _prefix_pattern(last: str) -> re.Pattern[str]:
    """Matches a prefix's last character and looks back from there, since `-` and `_` are rarer than letters."""
    prefixes = "|".join(f"(?<=({prefix}){last})" for prefix in _PREFIXES[last].split())
    return _compiled(rf"{last}(?<=[A-Za-z\d]{{2}}.)(?=[\w-]{{16}})(?:{prefixes})")


def _prefixed(text: str, last: str) -> Iterator[Span]:
    search, at = _prefix_pattern(last).search, 0
    while found := search(text, at):
        start, at = found.start(found.lastindex or 0), found.end()
        if _starts_word(text, start) and (rest := _compiled(r"[\w-]+").match(text, at)):
            at = rest.end()
            if not _is_name(rest[0]):
                yield start, at


def _private_keys(text: str) -> Iterator[Span]:
    """Finds PEM blocks. A block may lack its end, and its lines may be numbered, or quoted as in source code."""
    gap = r"(?s:(?!-----).){0,200}?"
    next_line = _compiled(rf"{gap}(?<![{_BASE64}])(?=[^A-Z\s]{{0,39}}[A-Z])([{_BASE64}]{{40,}})").match
    closing = _compiled(rf"(?:([{_BASE64}\s]*+)|{gap})-----END [A-Z\d ]{{1,40}}-----").match
    for opening in _compiled(r"-----BEGIN [A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----").finditer(text):
        end = opening.end()
        while line := next_line(text, end):
            end = line.end()
        if (last := closing(text, end)) and (end > opening.end() or _compiled(r"\w{8}").search(last[1] or "")):
            end = last.end()
        if text.find('"', opening.end(), end) >= 0:  # the quote may end a JSON string, so it has to stay
            yield from (run.span() for run in _compiled(f"[{_BASE64}]{{20,}}").finditer(text, opening.end(), end))
        elif end > opening.end():
            yield opening.start(), end
