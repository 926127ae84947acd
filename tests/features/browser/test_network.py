import asyncio
import json
import select
import socket
from pathlib import Path

import pytest

from tests.features.browser.conftest import host_of, paths_asked_of, processes_in, ref
from tests.support.gateway import until
from tests.support.proxies import certified
from turnkeeper.core.messages import Result
from turnkeeper.sandbox.proxy import Proxy
from turnkeeper.testing import ScriptedModel, call

pytestmark = pytest.mark.real_server

EVERY_WAY = """<form><input name=email><input name=address><input type=password></form><script>
const ended = (target, ...names) => new Promise(done => names.forEach(name => target.addEventListener(name, done)))
const image = new Image(), peer = new RTCPeerConnection({iceServers: [{urls: 'stun:127.0.0.1:UDP'}]})
image.src = 'http://OTHER/image'
peer.createDataChannel('')
peer.setLocalDescription()
Promise.allSettled([
  ended(image, 'error', 'load'), fetch('http://OTHER/fetch'), fetch('/redirect'),
  ended(new WebSocket('ws://OTHER/socket'), 'close'), navigator.serviceWorker.register('/worker.js'),
  ended(new BroadcastChannel('worker'), 'message'),
  HAS_A_CARD && new Promise(done => { peer.onicecandidate = event => event.candidate || done() }),
]).then(() => navigator.onLine && fetch('/done'))</script>"""
WORKER = "fetch('http://OTHER/worker').finally(() => new BroadcastChannel('worker').postMessage(1))"


@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_every_request_obeys_the_policy(start, website, elsewhere, site, sandbox, monkeypatch):
    asked, allows = set(), Proxy.allows
    monkeypatch.setattr(Proxy, "allows", lambda proxy, host: asked.add(str(host)) or allows(proxy, host))
    monkeypatch.setenv("ANY_NAME", "invented-private-words")
    session, other = start(f'[tools]\nsandbox = "{sandbox}"'), host_of(elsewhere)
    website.put("/redirect", status=302, Location=f"{elsewhere.url}/redirected")
    website.put("/worker.js", WORKER.replace("OTHER", other), "text/javascript")
    with socket.socket(type=socket.SOCK_DGRAM) as stun:
        stun.bind(("127.0.0.1", 0))
        page = EVERY_WAY.replace("OTHER", other).replace("UDP", str(stun.getsockname()[1]))
        url = website.put("/", page.replace("HAS_A_CARD", json.dumps(sandbox == "off")))  # else WebRTC waits for one
        seen = await session("navigate", url=url)
        await until(lambda: "/done" in paths_asked_of(website))
        assert f"hosts={json.dumps([other])}" in seen + await session("snapshot")
        assert not elsewhere.requests and not select.select([stun], [], [], 0)[0]
        assert asked == {host_of(website), other}  # Chromium asks for nothing of its own.

        await session("navigate", url=url, hosts=[other])
        await until(lambda: {"/image", "/fetch", "/redirected", "/socket"} <= set(paths_asked_of(elsewhere)))

    processes = processes_in(site.home)
    assert not any("--remote-debugging-port" in line for line in processes.values())
    assert not any(b"invented-private" in environment_of(pid) for pid in processes)
    if sandbox == "auto":
        assert session.engine.builder.sandbox.kind == "bubblewrap"
        assert not any("--no-sandbox" in line for line in processes.values())


def environment_of(pid):
    try:
        return Path(f"/proc/{pid}/environ").read_bytes()
    except OSError:
        return b""


async def test_sessions_share_neither_pages_nor_hosts(start, website, elsewhere):
    one = start()
    one.approved, two = [host_of(elsewhere)], one.other("two")
    url = website.put("/", f"<a href={elsewhere.put('/', '<h1>Inside</h1>')}>Go</a>")
    pages = [await session("navigate", url=url) for session in (one, two)]
    assert "blocked" in await two("click", ref=ref(pages[1], "Go")) and not elsewhere.requests
    assert "Inside" in await one("click", ref=ref(pages[0], "Go"))
    assert "Inside" not in await two("snapshot")
    one.approved = []
    assert "blocked" in await one("click", ref=ref(await one("navigate", url=url), "Go"))


async def test_an_open_network_keeps_this_machine_from_members(start, website, elsewhere):
    owner = start("[tools]\nnetwork = true")
    url = website.put("/", status=302, Location=elsewhere.put("/", "<h1>Inside</h1>"))
    assert "blocked" in await owner.other("s", member="ada")("navigate", url=url) and not elsewhere.requests
    assert "Inside" in await owner("navigate", url=url)


async def test_a_bad_certificate_cannot_be_clicked_past(start, tmp_path):
    async def serve(reader, writer):
        requests.append(await reader.read(100))
        writer.close()

    requests, session = [], start()
    tls = certified("localhost", tmp_path / "site.pem")
    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        session.approved = [f"localhost:{server.sockets[0].getsockname()[1]}"]
        seen = [await session.failure("navigate", url=f"https://{session.approved[0]}/")]
        assert "ERR_CERT_AUTHORITY_INVALID" in seen[0]
        seen.append(await session("click", ref=ref(await session("snapshot"), 'button "Advanced"')))
        for key in "thisisunsafe":  # Chromium's page takes this phrase in place of the link.
            seen.append(await session("press", key=key))
        assert not any("Proceed to" in text or "sandbox blocked" in text for text in seen) and not any(requests)
        await session.close()


async def test_a_reset_closes_the_browser_and_a_new_turn_does_not(site, website):
    site.configure(f'[tools]\nreachable = ["{host_of(website)}"]')
    look = [call("browser_snapshot")], "Done."
    model = ScriptedModel([call("browser_navigate", url=website.put("/", "<h1>Private</h1>"))], "Done.", *look, *look)
    client = await site.serve(model)
    for _ in range(2):
        await client.run(session="a")
        assert "Private" in model.requests[-1].messages[-1].text
    await client.post("/v1/sessions/a/reset", {})
    await client.run(session="a")
    assert "No page is open" in model.requests[-1].messages[-1].text
    await until(lambda: not processes_in(site.home))


async def test_a_new_host_waits_for_approval_and_calls_keep_their_order(site, website):
    site.configure('[tools]\napprovals = "risky"')
    calls = [call("browser_navigate", url=website.put("/", "<h1>Shop</h1>")), call("browser_snapshot")]
    model = ScriptedModel([*calls, call("browser_vision"), *calls], "Done.")
    client = await site.serve(model)
    turn = await client.wait(await client.submit())
    assert f"it reaches {host_of(website)}" in turn["pending"]["prompt"] and not website.requests
    await client.approve(turn)
    assert (await client.ended(turn))["reason"] == "answered"
    results = [one.text for one in model.requests[-1].messages if isinstance(one, Result)]
    assert ['heading "Shop"' in text for text in results] == [True, True, False, True, True]
    await client.close()
    await until(lambda: not processes_in(site.home))
