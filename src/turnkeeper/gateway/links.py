"""Links from which a file can be fetched without a key, for a week."""

import hmac
from collections.abc import Mapping
from urllib.parse import urlsplit

from turnkeeper.core.errors import ConfigError

_SECONDS = 7 * 86_400


def link(base: str, key: str, file: str, now: float) -> str:
    """It is signed with the operator's key, so changing that key voids every link."""
    path, expires = f"/v1/files/{file}/content", str(int(now + _SECONDS))
    return f"{base.rstrip('/')}{path}?expires={expires}&signature={_signature(key, path, expires)}"


def is_valid(key: str, path: str, query: Mapping[str, str], now: float) -> bool:
    expires, signature = query.get("expires", ""), query.get("signature", "")
    is_ours = hmac.compare_digest(_signature(key, path, expires).encode(), signature.encode(errors="replace"))
    return is_ours and now < int(expires)


def _signature(key: str, path: str, expires: str) -> str:
    return hmac.digest(key.encode(), f"link\n{path}\n{expires}".encode(errors="replace"), "sha256").hex()[:32]


def check_public_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and parts.hostname and not (parts.query or parts.fragment)
    except ValueError:
        is_url = False
    if url and not is_url:
        raise ConfigError('config.toml: [server] public_url must be an address such as "https://agent.example.org".')
