"""Typed values as the store holds them: JSON in which each secret is sealed, which means encrypted in place.

A secret becomes the token `[sealed:BASE64]`, which holds the secret as it is escaped for JSON. Where the text itself
says `[sealed:`, the colon is doubled, so an imitated or copied token comes back as plain text and is never decrypted.
"""

import binascii
import bisect
import functools
import hashlib
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec import DecodeError, json

from turnkeeper.redaction.fields import map_text
from turnkeeper.redaction.scanner import MASK, Scanner, around, merged
from turnkeeper.redaction.shapes import Span
from turnkeeper.system.files import changing, replace_file

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

log = logging.getLogger(__name__)

T = TypeVar("T")
_OPENING = "[sealed:"
_TOKEN = r"\[sealed:(?::|([A-Za-z0-9+/=]++)\])"
_STRING = r'"((?:[^"\\]++|\\.)*+)"'
_encode = json.Encoder().encode
_SHORTEST_KEY = 32
_NOT_KEY = bytes(byte for byte in range(256) if not 0x20 < byte < 0x7F)  # Editors add BOMs, blanks and UTF-16's NULs.


class Vault:
    """Thread-safe. The key is read whenever it is needed, so every process notices when the key file is replaced."""

    def __init__(self, key_file: Path, scanner: Scanner) -> None:
        self.scanner = scanner
        self.warning: str | None = None  # the problem with the key that has been logged, if any
        self._file = key_file

    def seal(self, value: object) -> str:
        """Returns the JSON to store. The same value, key and configuration always give the same result."""
        document = _encode(value).decode()
        if secrets := self._find(document):
            if key := self._key(create=True):
                seal = functools.cache(functools.partial(_encrypt, key))
                return _encode(map_text(value, lambda text, _: _replaced(text, secrets, seal, _quoted))).decode()
            document = _encode(_masked(value, secrets)).decode()
        return _quoted(document)

    def open(self, document: str, shape: "type[T] | json.Decoder[T]", *, masked: bool = False) -> T:
        """Returns the value that was sealed, with a mask for each secret that the key cannot decrypt.

        With `masked`, no key is needed and every secret is masked, even one that was configured after it was stored.
        """
        is_whole = True
        if _OPENING in document:  # Tokens are replaced before decoding, as a stored field name may be sealed too.
            opened = {} if masked else self._decrypt_tokens(document)
            is_whole = not masked and all(opened.values())
            document = re.sub(_TOKEN, lambda token: (opened.get(token[1]) or MASK) if token[1] else _OPENING, document)
        value = shape.decode(document) if isinstance(shape, json.Decoder) else json.decode(document, type=shape)
        if masked and self.scanner.find(document):  # The stored JSON need not be escaped the way that we escape it.
            return _masked(value, self._find(_encode(value).decode()))
        return value if is_whole else _masked(value, {})

    def fingerprint(self) -> str:
        """Identifies the key without helping anyone to guess it. Empty if no key can be read or made."""
        key = self._key(create=True)
        return hashlib.sha256(b"turnkeeper fingerprint " + key).hexdigest()[:16] if key else ""

    def encrypt(self, text: str) -> str:
        """Encrypts the whole text, for sending to another node. Empty if no key can be read or made."""
        key = self._key(create=True)
        return _encrypt(key, text) if key else ""

    def decrypt(self, payload: str) -> str | None:
        key = self._key(create=False)
        return _decrypt(key, payload[len(_OPENING) : -1]) if key and payload else None

    def _find(self, document: str) -> dict[str, list[Span]]:
        """Maps each string that holds a secret, in its escaped form, to the secret's spans in that string.

        The document is scanned as a whole, since a secret may be known only by its neighbour, such as a header's name.
        """
        spans = self.scanner.find(document)
        found: dict[str, list[Span]] = {}
        for string in re.finditer(_STRING, document) if spans else ():
            start, end = string.span(1)
            first, last = bisect.bisect(spans, start, key=lambda span: span[1]), bisect.bisect(spans, (end,))
            for left, right in spans[first:last] if string[1] else ():
                found.setdefault(string[1], []).append((max(left, start) - start, min(right, end) - start))
        return found

    def _decrypt_tokens(self, document: str) -> dict[str, str | None]:
        payloads = set(re.findall(_TOKEN, document)) - {""}
        key = self._key(create=False) if payloads else None
        secrets = {payload: _decrypt(key, payload) if key else None for payload in payloads}
        if not all(secrets.values()):
            self._warn(
                f"Some stored secrets are shown as {MASK}, because {self._file} is missing or is not the key that "
                "sealed them. Put that key back to open them."
            )
        return secrets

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


def _replaced(
    text: str, secrets: dict[str, list[Span]], replace: Callable[[str], str], keep: Callable[[str], str] = str
) -> str:
    """Returns the text with `replace` applied to each secret, and `keep` to the parts around the secrets."""
    escaped = _encode(text).decode()[1:-1]
    spans = merged(secrets.get(escaped, []))
    tokens = [*(replace(escaped[start:end]) for start, end in spans), ""]
    parts = (keep(part) + token for part, token in zip(around(escaped, spans), tokens, strict=True))
    return json.decode(f'"{"".join(parts)}"', type=str)


def _masked(value: T, secrets: dict[str, list[Span]]) -> T:
    def mask(text: str, field: str) -> str:
        text = _replaced(text, secrets, lambda _: MASK) if secrets else text
        return _as_object(text) if field == "arguments" and MASK in text else text

    return cast("T", map_text(value, mask))


def _as_object(arguments: str) -> str:
    """Keeps a call's arguments a JSON object, even where a mask has replaced a number in them."""
    try:
        json.decode(arguments, type=dict[str, Any])
    except (DecodeError, RecursionError):
        return _encode({"masked": arguments}).decode()
    return arguments


def _quoted(text: str) -> str:
    return text.replace(_OPENING, _OPENING + ":")


@functools.lru_cache(maxsize=1)
def _cipher(key: bytes) -> "AESSIV":
    """AES-SIV is authenticated and needs no nonce. It reveals only the secrets' lengths, and which are equal."""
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


def read_key(file: Path) -> bytes | None:
    """Reads `secret.key`, one line of random text. None if the file is absent or holds no key. Raises OSError."""
    try:
        key = file.read_bytes().translate(None, _NOT_KEY)
    except FileNotFoundError:
        if file.is_symlink():  # The key may be on a volume that is not mounted yet.
            raise
        return None
    return key if len(key) >= _SHORTEST_KEY else None


def make_key(file: Path) -> bytes:
    """Returns the key once it is on disk. Processes that race to create one all get the first one's key."""
    with changing(file.parent):
        if not (key := read_key(file)):
            if file.exists():  # The remains of a damaged key may help to recover it.
                file.replace(file.with_name(f"{file.name}.damaged"))
            key = os.urandom(32).hex().encode()
            replace_file(file, f"{key.decode()}\n", 0o600)
        return key
