"""Secrets encrypted in place, inside the strings of a JSON document.

A secret becomes `[sealed:BASE64]`. Where the document itself says `[sealed:`, the colon is doubled, so a token that
somebody imitates, or copies from the store, comes back as the text that it was.
"""

import binascii
import functools
import hashlib
import json
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from turnkeeper.core.entries import Entry
from turnkeeper.redaction.keyfile import make_key, read_key
from turnkeeper.redaction.scanner import MASK, Scanner, around, hide
from turnkeeper.redaction.shapes import Span

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

log = logging.getLogger(__name__)

_LONGEST_WORD = 50
_OPENING = "[sealed:"
_TOKEN = r"\[sealed:(?::|([A-Za-z0-9+/=]++)\])"
_ARGUMENTS = r'(?s)("arguments": ?)("\{[^"\\]*+(?:\\.[^"\\]*+)*")'


class Vault:
    """Any thread may use it. The key is read at each need, so all processes follow one that is restored or replaced."""

    def __init__(self, key_file: Path, scanner: Scanner) -> None:
        self.scanner = scanner
        self.warning: str | None = None  # what was logged about the key, if anything
        self._file = key_file

    def seal(self, document: str) -> str:
        """The same document under the same key and configuration always gives the same result."""
        spans = self._find(document)
        if not spans:
            return _quoted(document)
        key = self._key(create=True)
        if not key:
            return _quoted(_mended(hide(document, spans)))
        seal = functools.cache(functools.partial(_encrypt, key))
        tokens = [*(seal(document[start:end]) for start, end in spans), ""]
        return "".join(_quoted(text) + token for text, token in zip(around(document, spans), tokens, strict=True))

    def open(self, document: str) -> str:
        """Exactly what was given to `seal`, but with a mask for each secret that the key does not open."""
        if _OPENING not in document:
            return document
        payloads = set(re.findall(_TOKEN, document)) - {""}
        key = self._key(create=False) if payloads else None
        secrets = {payload: _decrypt(key, payload) if key else None for payload in payloads}
        document = _unsealed(document, secrets)
        if all(secrets.values()):
            return document
        self._warn(
            f"Some stored secrets are shown as {MASK}, because {self._file} is missing or is not the key that "
            "sealed them. Put that key back to open them."
        )
        return _mended(document)

    def masked(self, document: str) -> str:
        """A sealed document for those who may not see its secrets. It needs no key."""
        if _OPENING in document:
            document = _unsealed(document, {})
        return _mended(hide(document, self._find(document)))

    def fingerprint(self) -> str:
        """Equal for equal keys, and of no help in guessing one. Empty if no key can be read or made."""
        key = self._key(create=True)
        return hashlib.sha256(b"turnkeeper fingerprint " + key).hexdigest()[:16] if key else ""

    def encrypt(self, text: str) -> str:
        """All of it, for another node."""
        key = self._key(create=True)
        return _encrypt(key, text) if key else ""

    def decrypt(self, payload: str) -> str | None:
        key = self._key(create=False)
        return _decrypt(key, payload[len(_OPENING) : -1]) if key and payload else None

    def _find(self, document: str) -> list[Span]:
        spans = self.scanner.find(document)
        return list(_in_strings(document, spans)) if spans else spans

    def _key(self, *, create: bool) -> bytes | None:
        try:
            key = read_key(self._file) or (make_key(self._file) if create else None)
        except OSError as error:
            self._warn(
                f"{self._file} cannot be read or made ({error.strerror}), so secrets are stored and shown as {MASK}. "
                "Give this user access to it."
            )
            return None
        if key:
            self.scanner.add(key.decode())
        return key

    def _warn(self, warning: str) -> None:
        if self.warning is None:
            self.warning = warning
            log.warning("%s", warning)


def _in_strings(document: str, spans: list[Span]) -> Iterator[Span]:
    """The parts of the spans that lie inside strings. Digits of a number may match a secret, and have to stay."""
    bare = document.replace("\\\\", "..").replace('\\"', "..")  # as long as before, and each quote left is a real one
    quotes = at = 0
    for start, end in spans:
        quotes += bare.count('"', at, start)
        for index, part in enumerate(bare[start:end].split('"')):
            quotes += index > 0
            if part and quotes % 2 and not _is_our_word(bare, start):
                yield start, start + len(part)
            start += len(part) + 1
        at = end


def _is_our_word(bare: str, at: int) -> bool:
    """A password such as "assistant" may spell a field's name or a reason, without which no entry can be read."""
    before, after = bare[max(at - _LONGEST_WORD, 0) : at], bare[at : at + _LONGEST_WORD]
    word = before.rpartition('"')[2] + after.partition('"')[0]
    return word.replace("_", "").isalpha() and word in _our_words()


@functools.cache
def _our_words() -> frozenset[str]:
    return frozenset(re.findall(r'"(\w+)"', json.dumps(msgspec.json.schema(Entry))))


def _quoted(text: str) -> str:
    return text.replace(_OPENING, _OPENING + ":")


def _unsealed(document: str, secrets: Mapping[str, str | None]) -> str:
    return re.sub(_TOKEN, lambda token: (secrets.get(token[1]) or MASK) if token[1] else _OPENING, document)


def _mended(document: str) -> str:
    """A call's arguments have to stay a JSON object, even where a mask took the place of a number in them."""

    return re.sub(_ARGUMENTS, _as_object, document) if MASK in document else document


def _as_object(field: re.Match[str]) -> str:
    name, arguments = field.groups()
    try:
        if MASK in arguments:
            json.loads(json.loads(arguments))
    except (ValueError, RecursionError):
        return name + json.dumps(f'{{"masked":{arguments}}}')
    return field[0]


@functools.lru_cache(maxsize=1)
def _cipher(key: bytes) -> "AESSIV":
    """AES-SIV is authenticated and needs no nonce. It gives away only a secret's length, and which are equal."""
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(hashlib.sha512(b"turnkeeper seal " + key).digest())


def _encrypt(key: bytes, secret: str) -> str:
    data = _cipher(key).encrypt(secret.encode(errors="surrogatepass"), None)
    return f"{_OPENING}{binascii.b2a_base64(data, newline=False).decode()}]"


def _decrypt(key: bytes, payload: str) -> str | None:
    from cryptography.exceptions import InvalidTag

    try:
        return _cipher(key).decrypt(binascii.a2b_base64(payload), None).decode(errors="surrogatepass")
    except (InvalidTag, ValueError):
        return None
