"""The proxy and the certificates that every HTTP client takes from the environment."""

import socket

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from tests.support.proxies import ForwardProxy, certified
from turnkeeper.features.web.download import Reach, download
from turnkeeper.system.http import failure, never_left, open_session, proxy_for
from turnkeeper.tools.protocol import ToolError

NAME = "site.invalid"


async def greet(request):
    if "to" in request.query:
        raise web.HTTPFound(request.query["to"])
    return web.Response(text=f"{request.headers['Host'].partition(':')[0]} {'Proxy-Authorization' in request.headers}")


@pytest.fixture
async def proxy():
    async with ForwardProxy() as proxy:
        yield proxy


@pytest.fixture
async def plain():
    async with RawTestServer(greet) as server:
        yield f"http://{NAME}:{server.port}/"


@pytest.fixture
async def secure(tmp_path):
    server = RawTestServer(greet)
    await server.start_server(ssl=certified(NAME, tmp_path / "ca.pem"))
    yield f"https://{NAME}:{server.port}/"
    await server.close()


@pytest.fixture
def names(monkeypatch):
    """The only names that resolve, each to an address of this machine."""
    known, resolve = {NAME: "127.0.0.2", "inner.invalid": "127.0.0.3"}, socket.getaddrinfo

    def look_up(host, *arguments, **options):
        if host not in (*known, "127.0.0.1"):
            raise socket.gaierror
        return resolve(known.get(host, host), *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)


async def get(url, **environment):
    async with open_session(environment) as session, session.get(url) as response:
        return await response.text()


@pytest.mark.parametrize(
    ("url", "variables", "chosen"),
    [
        ("https://a.invalid", {"HTTPS_PROXY": "p:1", "ALL_PROXY": "socks5://q:1"}, "http://p:1"),
        ("https://a.invalid", {"HTTP_PROXY": "p:1", "all_proxy": "socks5://q:1"}, "socks5://q:1"),
        ("wss://a.invalid", {"https_proxy": "p:1", "HTTP_PROXY": "q:1"}, "http://p:1"),
        ("ws://a.invalid", {"https_proxy": "p:1", "HTTP_PROXY": "q:1"}, "http://q:1"),
        ("http://localhost", {"ALL_PROXY": "p:1"}, None),
        ("http://b.a.invalid", {"ALL_PROXY": "p:1", "NO_PROXY": "x, *.a.invalid"}, None),
        ("http://ba.invalid", {"ALL_PROXY": "p:1", "NO_PROXY": ".a.invalid,10.0.0.0/8"}, "http://p:1"),
        ("http://10.1.2.3", {"ALL_PROXY": "p:1", "no_proxy": "a.invalid,10.0.0.0/8"}, None),
        ("http://[fd00::1]", {"ALL_PROXY": "p:1", "no_proxy": "fd00::/8"}, None),
        ("http://a.invalid:81", {"ALL_PROXY": "p:1", "no_proxy": "a.invalid:82"}, "http://p:1"),
        ("http://a.invalid", {"ALL_PROXY": "p:1", "no_proxy": "x,*"}, None),
    ],
)
def test_the_variables_choose_the_proxy(url, variables, chosen):
    assert proxy_for(URL(url), variables) == chosen


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks5h"])
async def test_tls_goes_through_a_proxy_and_trusts_the_named_file(proxy, secure, tmp_path, scheme):
    route = {"ALL_PROXY": f"{scheme}://{proxy.address}"}
    assert await get(secure, SSL_CERT_FILE=str(tmp_path / "ca.pem"), **route) == f"{NAME} False"
    with pytest.raises(aiohttp.ClientConnectorError) as refused:
        await get(secure, **route)
    assert "certificate" in failure(refused.value) and proxy.hosts == [NAME, NAME]


async def test_a_certificate_file_that_is_missing_is_named_and_harms_no_plain_request(proxy, plain, secure):
    variables = {"ALL_PROXY": proxy.address, "SSL_CERT_FILE": "/nowhere.pem"}
    assert await get(plain, **variables) == f"{NAME} False"
    with pytest.raises(aiohttp.ClientConnectorError, match=r"SSL_CERT_FILE names /nowhere\.pem"):
        await get(secure, **variables)


async def test_a_redirect_gets_a_route_of_its_own_without_the_proxys_password(proxy, plain):
    url = f"{plain}?to={plain.replace(NAME, '127.0.0.1')}"
    assert await get(url, HTTP_PROXY=f"http://me:hunter2@{proxy.address}") == "127.0.0.1 False"
    assert [b"Proxy-Authorization" in head for head in proxy.heads] == [True]


@pytest.mark.parametrize("refusal", [b"HTTP/1.1 407 Who\r\n\r\n", b"Nonsense\r\n\r\n", b"\n"])
@pytest.mark.parametrize("spelled", ["http://me:hunter2@{}", "http://me:hun/ter2@{}", "ftp://me:hunter2@{}"])
async def test_a_proxy_that_fails_does_not_show_its_password(proxy, secure, spelled, refusal):
    proxy.refusal = refusal
    with pytest.raises(aiohttp.ClientError) as raised:
        await get(secure, HTTPS_PROXY=spelled.format(proxy.address))
    assert "ter2" not in str(raised.value) and "proxy" in failure(raised.value) and never_left(raised.value)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_under_the_guard_a_proxy_gets_only_checked_addresses(proxy, plain, secure, names, tmp_path, scheme):
    variables = {"ALL_PROXY": f"{scheme}://{proxy.address}", "SSL_CERT_FILE": str(tmp_path / "ca.pem")}
    reach = Reach(lambda address, port: address == "127.0.0.2", variables)
    for url in (plain, secure):
        page = await download("GET", url, reach, 100)
        assert (page.url, page.body) == (url, f"{NAME} False".encode())
    for name, refusal in {"inner.invalid": "is a private", "127.0.0.1": "is a private", "x.invalid": "checked"}.items():
        with pytest.raises(ToolError, match=refusal):
            await download("GET", f"{plain}?to={plain.replace(NAME, name)}", reach, 100)
    assert set(proxy.hosts) == {"127.0.0.2"}
