"""What every HTTP client here needs: its proxy, a bounded read, and the pause that a server asks for."""

import email.utils
import ipaddress
import math
import time
import urllib.request
from collections.abc import Mapping

import aiohttp
from yarl import URL


async def read_at_most(response: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    """The body; or, of a longer one, just enough to show that it is."""
    body = bytearray()
    while len(body) <= most_bytes and (chunk := await response.content.read(65_536)):  # inflated as it is read
        body += chunk
    return bytes(body)


def retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif date := email.utils.parsedate_tz(headers.get("Retry-After", "")):
            seconds = email.utils.mktime_tz(date) - time.time()
        else:
            seconds = float(headers.get("Retry-After", ""))
    except (ValueError, OverflowError):
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def proxy_for(url: URL, environment: Mapping[str, str]) -> str | None:
    def setting(name: str) -> str:
        return (environment.get(name) or environment.get(name.upper(), "")).strip()

    proxy, host = setting(f"{url.scheme}_proxy"), url.host or ""
    if not proxy or _is_this_machine(host):
        return None
    if urllib.request.proxy_bypass_environment(f"{host}:{url.port}", {"no": setting("no_proxy")}):  # type: ignore[attr-defined]
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified
