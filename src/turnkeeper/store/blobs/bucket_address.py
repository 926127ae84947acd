"""What `[store] blobs_url` and the AWS variables say about a bucket. Nothing here contacts it."""

import importlib.util
import re
from collections.abc import Mapping
from urllib.parse import SplitResult, urlsplit

from msgspec import Struct

from turnkeeper.core.errors import ConfigError

_FORMS = "s3://BUCKET/PREFIX or https://HOST:PORT/BUCKET/PREFIX"
_LOCATION = r"([A-Za-z0-9][\w.-]*)((?:/(?!\.\.?(?:/|$))[\w.=-]+)*)/?"
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_ROLES = ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
_PASSED_ON = (
    *_KEYS,
    *_ROLES,
    "AWS_SESSION_TOKEN",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_VIRTUAL_HOSTED_STYLE_REQUEST",
)


class Address(Struct, frozen=True):
    bucket: str
    prefix: str
    endpoint: str
    config: dict[str, str]  # in obstore's names, with the credentials

    def __repr__(self) -> str:
        """The credentials must stay out of messages and tracebacks."""
        return f"{self.bucket} at {self.endpoint}"


def address_of(url: str, environment: Mapping[str, str]) -> Address:
    """Raises ConfigError, which never quotes a URL, since a wrong one may hold a password."""
    given = {name: value.strip() for name, value in environment.items() if name.startswith("AWS_") and value.strip()}
    parts = _parsed(url.strip(), ("s3", "http", "https"))
    is_s3 = parts and parts.scheme == "s3"
    location = parts and re.fullmatch(_LOCATION, parts.netloc + parts.path if is_s3 else parts.path[1:], re.ASCII)
    if not (parts and location):
        raise ConfigError(f"config.toml: [store] blobs_url must look like {_FORMS}, with no key and no query in it.")
    if not importlib.util.find_spec("obstore"):
        raise ConfigError("[store] blobs_url needs obstore. Install Turnkeeper with the extra `s3`.")
    region = given.get("AWS_REGION") or given.get("AWS_DEFAULT_REGION") or "us-east-1"
    if not re.fullmatch(r"[\w-]+", region, re.ASCII):
        raise ConfigError("AWS_REGION must be the name of a region, such as eu-west-1.")
    own = _named_endpoint(given) if is_s3 else f"{parts.scheme}://{parts.netloc}"
    endpoint = own or f"https://s3.{region}.amazonaws.com"
    _check_credentials(endpoint, given)
    config = {name.lower(): given[name] for name in _PASSED_ON if name in given} | {"aws_region": region}
    # obstore reads the process's variables too, and there the second of these would win over the first.
    config |= {"aws_endpoint": own, "aws_endpoint_url_s3": own} if own else {}
    return Address(location[1], location[2].lstrip("/"), endpoint, config)


def _parsed(url: str, schemes: tuple[str, ...]) -> SplitResult | None:
    try:
        parts = urlsplit(url)
        has_a_host = parts.port != 0 and re.fullmatch(r"[\w.:\[\]-]+", parts.netloc, re.ASCII) and parts.hostname
    except ValueError:
        return None
    return parts if parts.scheme in schemes and has_a_host and not (parts.query or parts.fragment) else None


def _named_endpoint(given: Mapping[str, str]) -> str | None:
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"):
        if name in given:
            if not (_parsed(given[name], ("http", "https")) and re.fullmatch(r"[!-~]+", given[name])):
                raise ConfigError(f"{name} must look like https://HOST:PORT, with no key and no query in it.")
            return given[name].rstrip("/")
    return None


def _check_credentials(endpoint: str, given: Mapping[str, str]) -> None:
    """Without keys, obstore asks the machine's metadata service, whose answer only AWS itself would accept."""
    for name in (*_KEYS, "AWS_SESSION_TOKEN"):
        if not (value := given.get(name, "")).isascii() or not value.isprintable():
            raise ConfigError(f"{name} holds a character that no key has. Copy it again.")
    missing = [name for name in _KEYS if name not in given]
    may_have_a_role = ".amazonaws.com" in endpoint or any(name in given for name in _ROLES)
    if len(missing) == 1 or (missing and not may_have_a_role):
        raise ConfigError(f"The bucket in [store] blobs_url needs {' and '.join(missing)}. Put the key in .env.")
