"""Commands reach only what is allowed, through our proxy, and the user reaches their servers."""

import asyncio
import contextlib
import os
import re
import socket
import urllib.request
from pathlib import Path
from unittest import mock

import pytest

from tests.features.web.conftest import Website
from tests.sandbox.conftest import only_landlock
from tests.support.gateway import until
from tests.support.proxies import ForwardProxy, certified
from turnkeeper.tools.protocol import ToolError

CURL = "curl -sSf --max-time 20"
SERVER = "python3 -u -m http.server {port} --bind {address}"


def connect(path):
    return f"""python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("{path}")'"""


@pytest.fixture
def names():
    """Every name leads to this machine, and is recorded when it is looked up."""
    looked_up, real = [], socket.getaddrinfo

    def look_up(name, *rest, **options):
        looked_up.extend([name] * str(name).endswith(".test"))
        return real("127.0.0.1" if str(name).endswith(".test") else name, *rest, **options)

    with mock.patch("socket.getaddrinfo", look_up):
        yield looked_up


async def test_a_host_is_refused_before_it_is_looked_up_and_the_model_is_told_how_to_ask(user, names):
    result = await user.bench().sh(f"{CURL} https://packages.test/a; {CURL} http://other.test:8080/")
    assert 'hosts=["packages.test","other.test:8080"]' in result["note"] and names == []


async def test_a_service_of_the_machine_is_closed_until_it_is_granted(user, website):
    bench, url, host = user.bench(), website.put("/a", "hello"), website.url.removeprefix("http://")
    for way in ("", "--noproxy ''"):
        assert f'hosts=["{host}"]' in (await bench.sh(f"{CURL} {way} {url}"))["note"]
    assert website.requests == []
    assert f"May reach {host}, on this machine," in bench.prepare("terminal", command="ls", hosts=[host]).show()
    for way in ("", "--noproxy ''"):
        output = await bench.call("terminal", command=f"{CURL} {way} {url}", hosts=[host])
        assert '"hello"' in output.text and output.outside
    assert not (await bench.call("terminal", command="ls", hosts=[host])).outside
    assert (await bench.sh(f"{CURL} {url}"))["exit_code"] != 0


async def test_a_name_does_not_open_the_private_address_that_it_leads_to(user, website, names):
    url = website.put("/a", "hello").replace("127.0.0.1", "a.example.test")
    for bench, hosts in ((user.bench(), ["a.example.test"]), (user.bench(reachable=("*.example.test",)), [])):
        assert f'hosts=["127.0.0.1:{website.server_port}"]' in (await bench.sh(f"{CURL} {url}", hosts=hosts))["note"]
    assert website.requests == []
    assert (await user.bench(reachable=("a.example.test",)).sh(f"{CURL} {url}"))["output"] == "hello"


async def test_a_request_goes_to_the_host_that_it_names_and_to_no_other(user, website, names):
    url = website.put("/a", "hello", Connection="keep-alive", Content_Length="5").replace("127.0.0.1", "a.test")
    bench = user.bench(reachable=(f"a.test:{website.server_port}",))
    result = await bench.sh(f"{CURL} -H 'Host: b.test' -d body '{url}?x=1' {url.replace('a.test', 'b.test')}")
    (request,) = website.requests
    assert (request.path, request.headers["Host"], request.body) == ("/a?x=1", f"a.test:{website.server_port}", b"body")
    assert result["output"].startswith("hello") and f"b.test:{website.server_port}" in result["note"]


async def test_https_and_a_large_download_pass_unchanged(user, names):
    with Website() as website:
        website.socket = certified("a.test", user.workspace / "ca.pem").wrap_socket(website.socket, server_side=True)
        url = website.put("/a", body := os.urandom(20_000_000)).replace("http://127.0.0.1", "https://a.test")
        result = await user.bench(reachable=("a.test",)).sh(f"{CURL} --cacert ca.pem -o got {url}")
    assert result["exit_code"] == 0 and (user.workspace / "got").read_bytes() == body


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("way", ["", "--proxytunnel"])
async def test_the_machines_own_proxy_is_used_and_its_password_is_not_passed_in(user, website, names, scheme, way):
    url = website.put("/a", "hello").replace("127.0.0.1", "a.test")
    website.pages[url] = website.pages["/a"]
    async with ForwardProxy() as proxy:
        user.environment["ALL_PROXY"] = f"{scheme}://{'me:hunter2@' * (scheme == 'http')}{proxy.address}"
        result = await user.bench(reachable=("a.test",)).sh(f"{CURL} {way} {url}; env")
    assert result["output"].startswith("hello") and "hunter2" not in result["output"] and proxy.hosts == ["a.test"]
    assert scheme != "http" or b"Proxy-Authorization: Basic bWU6aHVudGVyMg==" in proxy.heads[0]


async def test_an_allowed_host_that_is_down_is_named(user):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        result = await user.bench(reachable=(host,)).sh(f"{CURL} --noproxy '' http://{host}")
    assert f"{host} is allowed, but was not reached" in result["note"]


@pytest.mark.parametrize("network", [True, False])
async def test_true_is_the_hosts_network_and_false_is_none(user, website, network):
    bench = user.bench(network=network, reachable=(website.url.removeprefix("http://"),) * (not network))
    result = await bench.sh(f"{CURL} {website.put('/a', 'hello')}")
    assert (result["output"] == "hello") == network == ("turned the network off" not in result.get("note", ""))
    with contextlib.nullcontext() if network else pytest.raises(ToolError, match="turned the network off"):
        assert bench.risk("terminal", command="ls", hosts=["a.test"]) is None


async def test_no_datagram_leaves(user):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        await user.bench().sh(f"echo x > /dev/udp/127.0.0.1/{listener.getsockname()[1]}")
        with pytest.raises(BlockingIOError):
            listener.recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize("network", ["ask", True])
@pytest.mark.parametrize("name", ["daemon.sock", "src/app/daemon.sock", "src/app/relative.sock"])
async def test_a_daemons_socket_is_closed_unless_it_is_listed(user, name, network):
    with socket.socket(socket.AF_UNIX) as daemon, contextlib.chdir(user.folder):
        path = user.folder / name
        daemon.bind(name if "relative" in name else str(path))
        daemon.listen()
        assert (await user.bench(network=network).sh(connect(path)))["exit_code"] == 1
        assert (await user.bench(network=network, reachable=(str(path),)).sh(connect(path)))["exit_code"] == 0
        assert (await user.bench(network=network).sh(connect(path), paths=[str(path)]))["exit_code"] == 0


async def test_an_abstract_socket_is_closed(user):
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(f"\0{user.root.name}")
        daemon.listen()
        assert (await user.bench().sh(connect(f"\\0{user.root.name}")))["exit_code"] == 1


async def test_a_commands_own_servers_work(user):
    user.write(
        "src/app/own.py",
        """import asyncio, multiprocessing, os
async def main():
    echo = lambda reader, writer: writer.write(b"x")
    for host in ("127.0.0.1", "localhost", "0.0.0.0"):
        port = (await asyncio.start_server(echo, host, 0, family=2)).sockets[0].getsockname()[1]
        print(await (await asyncio.open_connection("localhost", port))[0].read(1))
    for path in ("own.sock", os.environ["TMPDIR"] + "/own.sock"):
        await asyncio.start_unix_server(echo, path)
        print(await (await asyncio.open_unix_connection(path))[0].read(1))
asyncio.run(main())
print(multiprocessing.Pool(2).map(abs, [-1]))
""",
    )
    assert (await user.bench().sh("python3 own.py"))["output"] == "b'x'\n" * 5 + "[1]\n"


async def serving(bench, port=0, address="127.0.0.1"):
    """The job, the port that it has in the sandbox, and the URL for the user."""
    job, said = (await bench.sh(SERVER.format(port=port, address=address), background=True))["session_id"], []

    async def look():
        said.append(await bench.text("process", action="poll", session_id=job))
        return re.search(r"server on port (\d+) at (http://\S+:\d+)", said[-1])

    return job, *(await until(look)).groups()


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", "::"])
async def test_a_dev_server_is_reached_by_its_session_and_by_the_user_on_loopback_only(user, address):
    user.write("src/app/page", "hello")
    bench = user.bench()
    job, port, url = await serving(bench, address=address)
    assert await bench.sh(f"{CURL} localhost:{port}/page 127.0.0.1:{port}/page") == {
        "output": "hello" * 2,
        "exit_code": 0,
    }
    assert (await bench.sh(f"{CURL} localhost:{port}/page", session="other"))["exit_code"] != 0
    pages = await asyncio.gather(
        *(asyncio.to_thread(lambda: urllib.request.urlopen(f"{url}/page").read()) for _ in range(5))
    )
    assert pages == [b"hello"] * 5
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", int(url.rpartition(":")[2])))
    await bench.call("process", action="kill", session_id=job)
    with pytest.raises(OSError, match="refused"):
        await asyncio.to_thread(urllib.request.urlopen, url)


@pytest.mark.real_server
@pytest.mark.parametrize("user", ["bubblewrap"], indirect=True)
async def test_a_port_that_the_machine_uses_is_published_as_another(user, website):
    user.write("src/app/page", "hello")
    _, _, url = await serving(user.bench(), website.server_port)
    assert await asyncio.to_thread(lambda: urllib.request.urlopen(f"{url}/page").read()) == b"hello"
    assert website.requests == []


@only_landlock
async def test_the_proxys_port_is_open_on_no_other_address(user):
    bench = user.bench()
    await bench.sh("sleep 100", background=True)
    port = int((await bench.sh("echo -n ${http_proxy##*:}"))["output"])
    with socket.create_server(("127.0.0.2", port)):
        assert (await bench.sh(f"exec 3<>/dev/tcp/127.0.0.2/{port}"))["exit_code"] == 1


def held():
    children = [pid for task in Path("/proc/self/task").iterdir() for pid in (task / "children").read_text().split()]
    return children, len(list(Path("/proc/self/fd").iterdir()))


async def test_an_idle_session_holds_no_process_and_no_descriptor(user, website):
    bench = user.bench(reachable=(website.url.removeprefix("http://"),))
    children, _ = held()
    await bench.sh("true")
    _, descriptors = held()
    for session in "abcdef":
        await bench.sh(f"setsid sh -c 'sleep 1; touch escaped' & {CURL} {website.put('/a')}", session=session)
    await until(lambda: held()[0] == children and held()[1] <= descriptors + 32)
    await bench.sh("sleep 1.2")
    assert not (user.workspace / "escaped").exists()


async def test_a_quiet_client_that_misses_a_service_is_told_of_hosts_too(user, website):
    user.write("src/app/url", website.url)
    assert 'hosts=["127.0.0.1:PORT"]' in (await user.bench().sh("curl -s $(cat url)"))["note"]
