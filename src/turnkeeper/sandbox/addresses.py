"""Which addresses belong to the public internet."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# `is_global` accepts these in some or all versions of Python. The last is how an Azure machine reaches its platform.
_NOT_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "224.0.0.0/4", "3fff::/20", "168.63.129.16/32")))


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
