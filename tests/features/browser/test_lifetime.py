import asyncio
import os
import signal

import pytest

from tests.features.browser.conftest import host_of, paths_asked_of, processes_in, ref
from tests.support.gateway import until
from tests.support.provider import call, say
from turnkeeper.tools.protocol import OutcomeUnknownError, ToolError

pytestmark = pytest.mark.real_server

# The request is synchronous, so the click lasts for as long as the site holds its answer back.
PAY = "<button onclick=\"r = new XMLHttpRequest(); r.open('POST', '/pay', false); r.send()\">Pay</button>"
LOGIN = """<script>localStorage.who = 'stored-ada'; const opening = indexedDB.open('app')
opening.onupgradeneeded = () => opening.result.createObjectStore('users').put('indexed-ada', 'who')
opening.onsuccess = () => { document.body.textContent = 'In' }</script><body>Loading…"""
# A `File` comes back from the profile without its name, which is this store's key.
UNRESTORABLE = """<script>indexedDB.open('files').onupgradeneeded = event =>
event.target.result.createObjectStore('s', {keyPath: 'name'}).put(new File(['x'], 'a.txt'))</script>"""
WHO = """<body>Loading…<script>indexedDB.databases().then(all =>
document.body.textContent = `seen ${document.cookie} ${localStorage.who} ${all.map(one => one.name)}.`)</script>"""


@pytest.fixture
def shop(website):
    def held():
        website.closed.wait()
        yield b""

    website.put("/pay", held())
    return website.put("/", PAY)


def chromium_of(home):
    lines = processes_in(home).items()
    return next(pid for pid, line in lines if "--remote-debugging-pipe" in line and "--type=" not in line)


@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_a_killed_gateway_leaves_no_process_and_does_not_click_again(site, provider, website, shop, sandbox):
    site.configure(provider.config(), f'[tools]\nsandbox = "{sandbox}"\nreachable = ["{host_of(website)}"]')
    provider.script(call("browser_navigate", url=shop), call("browser_click", ref="e1"), say("Done."))
    client = await site.spawn()
    turn = await client.submit()
    await until(lambda: "/pay" in paths_asked_of(website))
    assert any("playwright/driver" in line for line in processes_in(site.home).values())
    os.kill(chromium_of(site.home), signal.SIGSTOP)  # It cannot then leave by itself when its pipe closes.
    await client.kill()
    await until(lambda: not processes_in(site.home))
    await (await site.spawn()).ended(turn)
    assert "outcome is unknown" in provider.requests[-1].results[-1]
    assert paths_asked_of(website) == ["/", "/pay"]


async def test_a_crash_or_a_stop_in_the_middle_of_a_click_closes_the_browser(start, site, website, shop):
    session = start()

    async def clicking():
        before, page = len(paths_asked_of(website)), await session("navigate", url=shop)
        task = asyncio.create_task(session("click", ref=ref(page, "Pay")))
        await until(lambda: "/pay" in paths_asked_of(website)[before:])
        return task

    click = await clicking()
    os.kill(chromium_of(site.home), signal.SIGKILL)
    with pytest.raises(OutcomeUnknownError):
        await click
    website.put("/pay", iter(website.closed.wait, True))
    (await clicking()).cancel()
    await until(lambda: not processes_in(site.home))
    await until(lambda: not list(site.home.glob("sandbox/browsers/*/open-*")))


async def test_a_site_that_never_answers_is_an_unknown_outcome(start, site):
    async with await asyncio.start_server(lambda *streams: held.append(streams), "127.0.0.1", 0) as server:
        held, port = [], server.sockets[0].getsockname()[1]
        with pytest.raises(OutcomeUnknownError, match="within 1 seconds"):
            await start("[browser]\ntimeout_seconds = 1")("navigate", url=f"127.0.0.1:{port}")
        for _, writer in held:
            writer.close()
    await until(lambda: not processes_in(site.home))


async def test_a_program_that_is_no_browser_fails_plainly(start, website, caplog):
    with pytest.raises(ToolError, match="did not start") as raised:
        await start('[browser]\nexecutable = "false"')("navigate", url=website.url)
    assert not isinstance(raised.value, OutcomeUnknownError) and "false did not start" in caplog.text


async def test_a_login_outlasts_the_browser_and_is_one_users(start, site, website):
    login, who = website.put("/login", UNRESTORABLE + LOGIN, Set_Cookie="id=cookie-ada"), website.put("/who", WHO)
    owner = start("[browser]\nmax_open = 1")
    ada = owner.other("s", member="ada")
    await ada("navigate", url=login)
    assert "seen undefined ." in await owner("navigate", url=who)
    with pytest.raises(ToolError, match="No page is open"):  # Her browser made way for the owner's.
        await ada("snapshot")
    await owner.close()

    ada = start().other("later", member="ada")
    assert site.files_holding("keyPath")
    assert "seen id=cookie-ada stored-ada app." in await ada("navigate", url=who)
    (kept,) = site.files_holding("cookie-ada")
    sandbox = ada.engine.builder.sandbox
    assert kept.startswith(f"{site.home}/sandbox/") and sandbox.home.is_private(kept)
    assert sandbox.policy(ada.workspace, ada.name, ada.space).keeps_secret(kept)

    assert (await site.cli("users", "delete", "ada", "--yes")).returncode == 0
    await until(lambda: not processes_in(site.home))
    await ada.close()
    assert not site.files_holding("cookie-ada") and not site.files_holding("stored-ada")


async def test_two_processes_share_cookies_and_an_idle_browser_closes(start, site, website):
    who = website.put("/who", WHO)
    one, two = start(), start("[browser]\nidle_seconds = 0.1").other("two")
    await one("navigate", url=website.put("/a", "A", Set_Cookie="a=1"))
    await two("navigate", url=website.put("/b", "B", Set_Cookie="b=2"))
    await until(lambda: len(list(site.home.glob("sandbox/browsers/*/open-*"))) == 1)
    assert "a=1; b=2" in await one("navigate", url=who)
    await one("navigate", url=website.put("/out", "Out", Set_Cookie="a=; Max-Age=0"))
    assert "seen b=2 " in await two("navigate", url=who)
