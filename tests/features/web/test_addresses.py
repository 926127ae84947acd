"""Addresses other than loopback are only ever classified here, never contacted."""

import pytest

from tests.features.web.conftest import Website
from turnkeeper.features.web.download import Reach, download
from turnkeeper.sandbox.hosts import is_public
from turnkeeper.tools.protocol import ToolError

PUBLIC = "1.1.1.1 172.32.0.1 100.128.0.1 2606:4700::1111 ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101::"
NOT_PUBLIC = """
    127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 100.100.100.200
    192.0.0.192 198.18.0.1 203.0.113.5 224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16
    :: ::1 fe80::1 fe80::1%eth0 fc00::1 fd00:ec2::254 fec0::1 ff02::1 ff0e::1 2001:db8::1 2001::1 64:ff9b:1::1
    ::ffff:127.0.0.1 ::ffff:a9fe:a9fe ::ffff:0:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2002:7f00:1::
    2130706433 0x7f.1 0177.0.0.1 localhost
"""


def test_only_global_unicast_addresses_are_public():
    assert [address for address in (PUBLIC + NOT_PUBLIC).split() if is_public(address)] == PUBLIC.split()


def test_loopback_is_not_reached_in_any_spelling_or_through_a_proxy(use, command, website):
    command.environment["HTTP_PROXY"] = website.url
    named = ["127.0.0.1", "localhost", "LOCALHOST", "0x7f.0.0.1", "[::ffff:127.0.0.1]", "a:b@127.0.0.1", "127。0。0。1"]
    odd = ["2130706433", "127.1", "0177.0.0.1"]
    text = use("", "web_extract", urls=[f"http://{host}:{website.server_port}/" for host in named + odd])
    assert text.count("Error: ") == len(named + odd)
    assert text.count("is a private or local address") >= len(named)
    assert not website.requests


async def test_a_redirect_is_checked_like_the_first_request(website):
    with Website("127.0.0.2") as inner:
        url = website.put("/", status=302, Location=inner.put("/", "Inside."))
        with pytest.raises(ToolError, match=r"127\.0\.0\.2 is a private"):
            await download("GET", url, Reach(lambda address, port: address == "127.0.0.1"), 100)
        assert (len(website.requests), inner.requests) == (1, [])
        assert (await download("GET", url, Reach(), 100)).body == b"Inside."
