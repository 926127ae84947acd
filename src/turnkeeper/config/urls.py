"""An API's base URL: which vendor it belongs to, how a path is added, and which header carries the key."""

import re
from urllib.parse import parse_qs, urlsplit

_OPENAI = re.compile(r"(\w+\.)?api\.openai\.com")  # with its regional hosts, such as eu.api.openai.com
_AZURE = re.compile(
    r".+\.((openai|cognitiveservices|services\.ai|api\.cognitive)\.(azure|microsoft)\.\w+|azure-api\.net)"
)
_JWT = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]*")


def host(url: str) -> str:
    return (urlsplit(url).hostname or "").removesuffix(".")


def is_openai(url: str) -> bool:
    return _OPENAI.fullmatch(host(url)) is not None


def is_azure(url: str) -> bool:
    """A company's gateway in front of Azure has a host of its own, but keeps the shape of the URL."""
    parts = urlsplit(url)
    has_its_shape = "/openai/deployments/" in parts.path or "api-version" in parse_qs(parts.query)
    return has_its_shape or _AZURE.fullmatch(host(url)) is not None


def with_path(base_url: str, path: str) -> str:
    """Add `path` ahead of the query. If both have the version, as `/v1` and `/v1/messages` do, it appears once."""
    base, mark, query = base_url.partition("?")
    base = base.rstrip("/")
    return f"{base.removesuffix('/v1') if path.startswith('/v1/') else base}{path}{mark}{query}"


def key_headers(base_url: str, key: str) -> dict[str, str]:
    """Return an OpenAI-style API's key headers. Azure takes a key in `api-key`, but an Entra ID token as a bearer."""
    if not key:
        return {}
    bearer = {"Authorization": f"Bearer {key}"}
    return bearer | {"Api-Key": key} if is_azure(base_url) and not _JWT.fullmatch(key) else bearer
