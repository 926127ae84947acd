"""A number in an Excel cell, with the units and other text of its format."""

import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache

from msgspec import Struct

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|e[+-]|.', re.IGNORECASE | re.DOTALL)
_CODE = re.compile(r"[0#?.,%@/]|general|e[+-]", re.IGNORECASE)
_DIGITS = ("0", "#", "?", "@", "general")
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)\]")
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne}
_AS_EXCEL_ROUNDS = Context(prec=400, rounding=ROUND_HALF_UP)


class _Section(Struct, frozen=True):
    """The part of a format between two semicolons."""

    condition: tuple[str, float] | None
    codes: str  # without any text
    before: str
    digits: tuple[str, ...]  # the tokens from the first placeholder of a digit to the last
    after: str


def shown_number(value: float, number_format: str) -> str:
    """Only a percentage is rounded as in its cell. Other numbers keep the 15 digits that Excel works with."""
    text = f"{value:.15g}"
    if number_format == "General":
        return text
    section = _section_for(value, _sections(number_format))
    before, after = section.before, section.after
    if not section.digits:
        return f"{text} ({before.strip()})" if before.strip(" -") else text
    if value <= 0:  # brackets and dashes only stand for the sign, or for zero
        if "(" in before and ")" in after:
            before, after = before.replace("(", "", 1), "".join(after.rsplit(")", 1))
        before, after = before.replace("-", ""), after.rstrip("-")
    # Each comma after the digits divides by 1,000. A unit such as "M" is true only of the result.
    has_a_unit = any(map(str.isalpha, before + after))
    thousands = len(section.codes) - len(section.codes.rstrip(",")) if has_a_unit else 0
    digits = _digits(Decimal(text.lstrip("-")).scaleb(-3 * thousands), section)
    if digits is None:
        return f"{text} (in the format {number_format})"
    shown = f"{before}{'-' * (value < 0)}{digits}{after}".strip()
    return f"{text} (shown as {shown})" if thousands else shown


def codes_of(number_format: str) -> str:
    """The format without its quoted and escaped text."""
    return "".join(token for token in _TOKEN.findall(number_format) if len(token) == 1)


def _digits(size: Decimal, section: _Section) -> str | None:
    """None if there is text between the digits that has no clear place in this number."""
    if "%" in section.codes:
        places = len(re.findall("[0#?]", section.codes.partition(".")[2]))
        return f"{(size * 100).quantize(Decimal(10) ** -places, context=_AS_EXCEL_ROUNDS):f}%"
    text = f"{float(size):.15g}"
    between = "".join(map(_literal, section.digits)).strip(" ,'\xa0")
    if text.isdigit() and re.fullmatch("[0#]+", section.codes) and (between or "#" not in section.codes):
        return _filled(text, section.digits)  # such as a postal code or a telephone number
    return None if between else text


def _filled(digits: str, tokens: tuple[str, ...]) -> str:
    left, pieces = list(digits), []
    for token in reversed(tokens):
        if token in ("0", "#"):
            pieces.append(left.pop() if left else token.strip("#"))
        else:
            pieces.append(_literal(token))
    return "".join([*left, *reversed(pieces)])


def _section_for(value: float, sections: list[_Section]) -> _Section:
    if any(section.condition for section in sections):
        fitting = (one for one in sections if not one.condition or _TESTS[one.condition[0]](value, one.condition[1]))
        return next(fitting, sections[-1])
    place = 1 if value < 0 else 2 if value == 0 else 0
    return sections[place if place < len(sections) else 0]


@cache
def _sections(number_format: str) -> list[_Section]:
    groups: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            groups.append([])
        else:
            groups[-1].append(token)
    return [_section(tokens) for tokens in groups[:3]]  # a fourth is for text


def _section(tokens: list[str]) -> _Section:
    places = [place for place, token in enumerate(tokens) if token.lower() in _DIGITS]
    start, end = (places[0], places[-1] + 1) if places else (len(tokens), len(tokens))
    condition = next(((found[1], float(found[2])) for found in map(_CONDITION.fullmatch, tokens) if found), None)
    before, after = ("".join(map(_literal, side)) for side in (tokens[:start], tokens[end:]))
    after = "/" + after if tokens[end : end + 1] == ["/"] else after
    return _Section(condition, "".join(filter(_CODE.fullmatch, tokens)), before, tuple(tokens[start:end]), after)


def _literal(token: str) -> str:
    match token[0]:
        case '"':
            return token[1:-1]
        case "\\":
            return token[1:]
        case "[":  # a currency, or else a colour, a condition or a locale
            return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
        case "_" | "*":  # padding
            return ""
        case _:
            return "" if _CODE.fullmatch(token) else token
