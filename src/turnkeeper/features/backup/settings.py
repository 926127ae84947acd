"""Redacting `config.toml`. The settings need not be valid, since a misconfigured home is worth a backup too."""

import itertools
import re
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

import tomlkit

from turnkeeper.config.files import VARIABLE
from turnkeeper.config.secrets import URL_PASSWORD, is_secret_name
from turnkeeper.config.validation import KeyPath, spell
from turnkeeper.core.text import SHORTEST_SECRET
from turnkeeper.redaction.scanner import Scanner, around
from turnkeeper.redaction.shapes import Span

_COMMANDS = {"args", "server_args", "command", "api_key_command"}
_POINTERS = ("command", "file", "path", "dir", "url", "uri")  # A name with such an ending only locates a secret.
_SCHEME = r"(?:(?i:bearer|basic|token|bot) +)?"
_NAMED_VALUE = rf"""(?:(?<![\w-])--?([\w.-]+) +|([\w.-]+)(?:=|: +))["']?{_SCHEME}([^\s"'&/-][^\s"'&]*)"""
_WHOLE = rf"(?s)\s*{_SCHEME}(\S.*?)\s*"
_PASSED_ON = rf"(?s)(?:--env=|--header=)?(?:([A-Z][A-Z\d_]*)=|([A-Za-z][\w-]*): ){_SCHEME}(.+)"  # a variable or header
_URL = re.compile(r"(?P<scheme>\b[\w+]+)://(?P<user>(?:[^/?\s]*@)?)(?P<host>[^/?#\s]*)(?P<rest>[^\s\"']*)")
_LOOPBACK = r"(localhost|127\.[\d.]+|\[::1\])(:\d+)?"
_HARMLESS_NAME = (
    r"(?i)(.*[-_])?(path|dir|file|root|home|host|port|level|version|region|timeout|encoding|language|tz|lang)"
    r"|(.*[-_])?(name|user|username|mode|model|format|currency|locale|timezone)"
    r"|pythonpath|node_env|lc_all|accept|content-type|user-agent|http-referer|x-title|(anthropic|openai)-beta"
)
_UUID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_WITH_DIGITS = r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16,}"
_JUMBLED = r"(?=(?:[A-Za-z]*?[a-z][A-Z][a-z]?(?![a-z])){2})[A-Za-z]{20,}"  # too many capitals for camel case
_RANDOM = rf"[\w-]*?(?<![A-Za-z\d])(?:{_WITH_DIGITS}|{_JUMBLED})[\w-]*|{_UUID}"
_NO_WORD = r"(?<![\w+/=.-])(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z])[\w+=-][\w+/=.-]{11,}"
_NAMES_A_VALUE = r"""[A-Z][\w-]*["']?\s*=|://\S*\?"""  # a variable, a header or a query
_STRING_OR_COMMENT = r"""(?s)"{3}(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*"""


class Gap(NamedTuple):
    """A secret that was replaced by a variable."""

    variable: str
    setting: str
    is_part: bool  # the rest of the value is still there


class _Value(NamedTuple):
    place: KeyPath
    text: str
    name: str  # its key, or for an argument the flag before it


def secrets_in(text: str) -> set[str]:
    """Returns the literal values that are named as secrets, and the passwords in URLs. Raises TOMLDecodeError."""
    found = {value.text[start:end] for value in _values(tomllib.loads(text)) for start, end in _certain(value)}
    return {form for secret in found if "${" not in secret for form in (secret, unquote(secret))}


def suspects_in(text: str) -> set[str]:
    """Returns the values whose position suggests a secret, except words and paths, which are too common to hide."""
    found = {value.text[start:end] for value in _values(tomllib.loads(text)) for start, end in _likely(value)}
    too_common = {one for one in found if len(one) < SHORTEST_SECRET or one.isalpha() or one[0] in "/~."}
    return {one for one in found - too_common if "${" not in one}


def redacted(text: str, scanner: Scanner) -> tuple[str, list[Gap]]:
    """Replaces each secret with a `${VARIABLE}`, so that a restored home reports the gap instead of running on."""
    document, gaps = tomlkit.parse(text), dict[str, Gap]()
    for value in _values(tomllib.loads(text)):
        if spans := _without_variables(value.text, [*_certain(value), *_likely(value), *scanner.find(value.text)]):
            table: Any = document
            for key in value.place[:-1]:
                table = table[key]
            gaps_here = [_gap(gaps, value.text[start:end], value) for start, end in spans]
            first, *rest = around(value.text, spans)
            parts = (f"${{{gap.variable}}}{part}" for gap, part in zip(gaps_here, rest, strict=True))
            table[value.place[-1]] = first + "".join(parts)
    text = re.sub(_STRING_OR_COMMENT, lambda found: _redacted_comment(found[0], scanner), tomlkit.dumps(document))
    return text, list(gaps.values())


def _values(node: object, place: KeyPath = (), name: str = "") -> Iterator[_Value]:
    match node:
        case dict():
            for key, item in node.items():
                yield from _values(item, (*place, key), key)
        case list():
            for index, (before, item) in enumerate(itertools.pairwise([None, *node])):
                follows_a_flag = isinstance(before, str) and re.fullmatch(r"--?[\w-]+", before) and str(item)[:1] != "-"
                yield from _values(item, (*place, index), str(before) if follows_a_flag else name)
        case str():
            yield _Value(place, node, name)
        case _:
            return


def _names_a_secret(name: str) -> bool:
    name = name.lower()
    return (is_secret_name(name) or name in ("sig", "signature")) and not name.endswith(_POINTERS)


def _certain(value: _Value) -> Iterator[Span]:
    if _names_a_secret(value.name) and (whole := re.fullmatch(_WHOLE, value.text)):
        yield whole.span(1)
    yield from (found.span(1) for found in URL_PASSWORD.finditer(value.text))
    if _COMMANDS.intersection(value.place) or "env" in value.place or re.match(r"[\w+]+://", value.text):
        pairs = re.finditer(_NAMED_VALUE, value.text)
        yield from (found.span(3) for found in pairs if _names_a_secret(found[1] or found[2]))


def _likely(value: _Value) -> Iterator[Span]:
    """Finds probable secrets. Under a name that the user chose, any value counts unless it is known to be harmless."""
    is_named_by_the_user = bool({"headers", "env"}.intersection(value.place[:-1]))
    if is_named_by_the_user and not _URL.fullmatch(value.text):
        if not _is_harmless(value.name, value.text) and (whole := re.fullmatch(_WHOLE, value.text)):
            yield whole.span(1)
        elif not value.text.startswith(("/", "~", ".")):
            yield from (found.span() for found in re.finditer(_RANDOM, value.text))
        return
    is_prose = not (_COMMANDS.intersection(value.place) or _URL.fullmatch(value.text))  # such as instructions
    for url in () if is_prose else _URL.finditer(value.text):
        yield from _in_a_url(url, is_a_webhook=value.place[0] == "webhooks")
    if _COMMANDS.intersection(value.place) and (pair := re.fullmatch(_PASSED_ON, value.text)):
        yield from [] if _is_harmless(pair[1] or pair[2], pair[3]) or _URL.fullmatch(pair[3]) else [pair.span(3)]
    if {"extra_body", *_COMMANDS}.intersection(value.place) and not re.match(r"[/~.]|[\w+]+://", value.text):
        yield from (found.span() for found in re.finditer(_RANDOM, value.text))


def _in_a_url(url: re.Match[str], *, is_a_webhook: bool) -> Iterator[Span]:
    for part in ("user", "rest"):
        yield from (found.span() for found in re.compile(_RANDOM).finditer(url.string, *url.span(part)))
    if url["scheme"].startswith("postgres"):  # its parameters are a known set, and its secrets are named as such
        return
    for pair in re.compile(r"[?&#](?:([^=&#]*)=)?([^&#]+)").finditer(url.string, *url.span("rest")):
        yield from [] if _is_harmless(pair[1] or "", pair[2]) else [pair.span(2)]
    # Knowing a webhook's path is often enough to post to it or to read it, as with an ntfy topic.
    is_guarded_by_its_path = is_a_webhook and not re.fullmatch(_LOOPBACK, url["host"])
    if is_guarded_by_its_path and (path := re.compile(r"[^?#]*/([^/?#]+)").match(url.string, *url.span("rest"))):
        yield path.span(1)


def _is_harmless(name: str, text: str) -> bool:
    return bool(re.fullmatch(_HARMLESS_NAME, name) or re.fullmatch(r"(?i)true|false|yes|no|on|off|\d", text))


def _without_variables(text: str, spans: list[Span]) -> list[Span]:
    """Merges the spans where they touch, and cuts the text's existing `${NAME}` references out of them."""
    is_secret = [False] * len(text)
    for start, end in spans:
        is_secret[start:end] = [True] * (end - start)
    for reference in re.finditer(rf"\$\{{{VARIABLE}\}}", text):
        is_secret[reference.start() : reference.end()] = [False] * len(reference[0])
    return [run.span() for run in re.finditer(b"\1+", bytes(is_secret))]


def _gap(gaps: dict[str, Gap], secret: str, value: _Value) -> Gap:
    """Returns the secret's gap, named after its first setting. The prefix avoids a clash with an existing variable."""
    words = (str(part + 1) if isinstance(part, int) else part for part in value.place)
    is_part = secret != value.text
    is_of_a_url = is_part and "://" in value.text  # A name that ended in URL would seem to ask for a whole URL.
    stem = re.sub(r"[^A-Z0-9]+", "_", "_".join(("restored", *words, *["secret"] * is_of_a_url)).upper())
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    taken = {gap.variable for gap in gaps.values()}
    variable = next(name for name in names if name not in taken)
    return gaps.setdefault(secret, Gap(variable, spell(value.place), is_part))


def _redacted_comment(token: str, scanner: Scanner) -> str:
    """Replaces a comment that may hold a secret. Comments often keep old keys that are configured nowhere."""
    if not token.startswith("#"):
        return token
    names_a_secret = any(map(is_secret_name, re.findall(r"[\w.-]+", token))) or URL_PASSWORD.search(token)
    is_doubtful = names_a_secret or re.search(f"{_NAMES_A_VALUE}|{_NO_WORD}|{_RANDOM}", token) or scanner.find(token)
    return "# (A comment that may have held a secret was left out of the backup.)" if is_doubtful else token
