"""Hosts as settings, approvals and requests name them: `example.org`, `*.example.org`, `10.0.0.5:5432`, `[::1]:80`."""

import contextlib
import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

LOCALHOST = ("localhost", "127.0.0.1", "::1")
_WITH_A_PORT = re.compile(r"\[(.*)\](?::(\d+))?|([^:]*):(\d+)")
# A name that ends in a number, such as 0x7f.1, is refused: it is an IP address in a form that a person would misread.
_NAME = re.compile(r"(\*\.(?=.*\.))?([a-z0-9_][a-z0-9_-]*\.)*(?!0x|\d+$)[a-z0-9_][a-z0-9_-]*")
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# `is_global` accepts these in some or all versions of Python. The last is how an Azure machine reaches its platform.
_NOT_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "224.0.0.0/4", "3fff::/20", "168.63.129.16/32")))


class Host(NamedTuple):
    name: str  # in lower case and ASCII; an address in its shortest form
    port: int | None = None  # None means any port

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port is None else f"{name}:{self.port}"

    @property
    def address(self) -> IPv4Address | IPv6Address | None:
        with contextlib.suppress(ValueError):
            return ip_address(self.name)
        return None

    @property
    def is_loopback(self) -> bool:
        address = self.address
        return self.name == "localhost" or bool(address and (address.is_loopback or address.is_unspecified))

    def covers(self, other: "Host") -> bool:
        if self.port not in (None, other.port):
            return False
        if self.name.startswith("*."):
            return other.name.endswith(self.name[1:])
        return self.name == other.name or (self.name in LOCALHOST and other.name in LOCALHOST)


def parse(text: str) -> Host:
    """Parse a host or a host pattern. Raises ValueError with a message that says how to correct the text."""
    name, port = text.strip().lower(), None
    if found := _WITH_A_PORT.fullmatch(name):
        name, digits = found[1] or found[3] or "", found[2] or found[4]
        port = int(digits[:6]) if digits else None
    if port is not None and not 0 < port < 65_536:
        raise ValueError("A port is from 1 to 65535.")
    host = Host(_normal(name), port)
    if host.is_loopback and port is None:
        raise ValueError(f"Add the port of the service on this machine, as in {Host(host.name, 5432)}.")
    return host


def _normal(name: str) -> str:
    with contextlib.suppress(ValueError):
        address = ip_address(name)
        return str(getattr(address, "ipv4_mapped", None) or address)
    with contextlib.suppress(UnicodeError):
        if _NAME.fullmatch(name := name.removesuffix(".").encode("idna").decode()):
            return name
    raise ValueError("Write a name or an address with no scheme or path, as in example.org, *.example.org or db:5432.")


def of_url(url: str, *, with_port: bool = False) -> Host:
    """The host of a URL. Without `with_port`, a default port is omitted, except on loopback. Raises ValueError."""
    from yarl import URL  # the parser that the request goes through, so that the two cannot disagree

    parsed = URL(url)
    host = Host(_normal(parsed.raw_host or ""), parsed.port)
    return host if with_port or host.is_loopback or not parsed.is_default_port() else host._replace(port=None)


def on_the_loopback(address: str) -> str:
    """Map a wildcard address to the loopback address of its family. Any other address is returned unchanged."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)


def covered(host: str, patterns: Iterable[str]) -> bool:
    """Whether any pattern covers `host`. The host and the patterns must already be known to pass `parse`."""
    wanted = parse(host)
    return any(parse(pattern).covers(wanted) for pattern in patterns)


def opening(host: str) -> str:
    """The line of an approval request that says what approving `host` allows."""
    parsed = parse(host)
    is_private = parsed.address and not parsed.address.is_global
    where = ", on this machine," if parsed.is_loopback else ", a private address," if is_private else ""
    return f"May reach {host}{where} now and for the rest of this conversation"


def is_public(text: str) -> bool:
    """Whether `text` is a public IP address, written as a resolver returns it. Any other text is not public."""
    try:
        address = ip_address(text)
    except ValueError:
        return False
    if isinstance(address, IPv6Address):
        if carried := _embedded_ipv4(address):
            address = carried
        elif address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)


def _embedded_ipv4(address: IPv6Address) -> IPv4Address | None:
    """The IPv4 address behind a NAT64, IPv4-mapped or 6to4 address, or None for any other address."""
    return IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
