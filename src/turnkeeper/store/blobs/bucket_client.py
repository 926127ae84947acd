"""obstore's client, with the proxy and the certificates that all other outgoing HTTP uses. Importing this is slow."""

import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, cast

from obstore.store import S3Store
from yarl import URL

from turnkeeper.core.errors import StoreError
from turnkeeper.store.blobs.bucket_address import Address
from turnkeeper.system.http import proxy_for

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig, S3Config

_RETRIES: "RetryConfig" = {"max_retries": 3, "retry_timeout": timedelta(seconds=8)}
# obstore falls back on the process's variables unless it is given a proxy. So it gets one that no host goes through.
_NO_PROXY: "ClientConfig" = {"proxy_url": "http://proxy.invalid", "proxy_excludes": "*,0.0.0.0/0,::/0"}
_ROLE_SERVICES = "localhost,127.0.0.0/8,::1,169.254.0.0/16,fd00:ec2::/32"
_CERTIFICATE = rb"(?s)-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----"


def connect(address: Address, environment: Mapping[str, str]) -> S3Store:
    """Reads files, and sends nothing yet. A request moves 5 MB at most, so one timeout suits them all."""
    is_plain = address.endpoint.startswith("http:")
    options: ClientConfig = {"allow_http": is_plain, "connect_timeout": "5s", "timeout": "30s"}
    options.update(_proxy(address, environment))
    if not is_plain and (certificates := _certificates(environment)):
        options["root_certificate"] = certificates
    # Not every S3-compatible server can delete in bulk, and blobs go one at a time anyway.
    config = cast("S3Config", {**address.config, "aws_disable_bulk_delete": True})
    prefix = address.prefix or None
    return S3Store(address.bucket, prefix=prefix, config=config, client_options=options, retry_config=_RETRIES)


def _proxy(address: Address, environment: Mapping[str, str]) -> "ClientConfig":
    if not (proxy := proxy_for(URL(address.endpoint), environment)):
        return _NO_PROXY
    if not proxy.startswith(("http://", "https://")):
        advice = "Name an HTTP proxy, or add the bucket's host to NO_PROXY."
        raise StoreError(f"The bucket {address} cannot be reached through a SOCKS proxy. {advice}")
    return {"proxy_url": proxy, "proxy_excludes": _ROLE_SERVICES}


def _certificates(environment: Mapping[str, str]) -> bytes:
    """Those to trust beside the system's. As in OpenSSL, a folder's certificates have their hashes as names."""
    file, folders = (environment.get(name, "").strip() for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    found = _certificates_in(Path(file)) if file else []
    if file and not found:
        raise StoreError(f"SSL_CERT_FILE names {file}, which is no readable file of PEM certificates.")
    for folder in filter(None, folders.split(":")):
        found += [one for path in Path(folder).glob("????????.[0-9]*") for one in _certificates_in(path)]
    return b"\n".join(found)


def _certificates_in(path: Path) -> list[bytes]:
    try:
        return re.findall(_CERTIFICATE, path.read_bytes())
    except OSError:
        return []
