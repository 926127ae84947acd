"""Tickets: who gets one, where it works, and where it never shows."""

import asyncio
import re

import pytest

from tests.support.gateway import KEY, until
from tests.support.stores import sqlite_only
from tests.support.wire import free_port
from turnkeeper.interfaces.console.routes import ConsoleRoutes
from turnkeeper.testing import ScriptedModel, VirtualClock


async def redeem(client, link):
    ticket = link.strip().partition("#ticket=")[2]
    status, body = await client.request("POST", "/console/key", headers={"Authorization": f"Bearer {ticket}"})
    return body["key"] if status == 200 else body["error"]["message"]


@sqlite_only
async def test_a_service_writes_no_ticket_and_no_key_and_the_command_signs_in(site, provider):
    site.configure(provider.config(), '[server]\napi_key = ""')
    client = await site.spawn()
    printed = await until(client.log.with_suffix(".out").read_text)
    assert "turnkeeper console" in printed
    link = (await site.cli("console")).stdout
    key = await redeem(client, link)
    assert link.startswith(f"{client.url}/#ticket=") and key in (site.home / ".env").read_text()
    await client.close()
    logs = printed + client.log.read_text() + (site.home / "logs/turnkeeper.log").read_text()
    assert "ticket" not in logs and key not in logs and not site.files_holding(link.strip()[-20:])
    stopped = await site.cli("console")
    assert (stopped.returncode, stopped.stdout) == (2, "") and "No gateway is running" in stopped.stderr


@sqlite_only
async def test_a_terminal_gets_a_link(site, provider):
    site.configure(provider.config())
    terminal = site.command.terminal("serve")
    await asyncio.to_thread(terminal.expect, "#ticket=")
    assert re.search(r"The console: http://127.0.0.1:\d+/#ticket=", terminal.text)


async def test_each_link_works_once_at_any_gateway_of_the_store(site):
    site.configure(f"[server]\nport = {free_port()}")
    client = await site.serve(ScriptedModel("Unused."))
    first, second = [(await site.cli("console")).stdout for _ in range(2)]
    await client.close()
    client = await site.serve(ScriptedModel("Unused."))
    outcomes = await asyncio.gather(*(redeem(client, link) for link in (first, first, second, "#ticket=guess")))
    assert outcomes[:2].count(KEY) == 1 and outcomes[2] == KEY and "turnkeeper console" in outcomes[3]
    assert (await client.request("POST", "/v1/console/tickets", headers={"Authorization": "Bearer no"}))[0] == 401


@sqlite_only
async def test_a_link_ends_with_its_time_or_with_the_key(site):
    client = await site.serve(ScriptedModel("Unused."), clock=(clock := VirtualClock()))
    old = await ConsoleRoutes(client.gateway).link()
    clock.advance(901)
    assert "too old" in await redeem(client, old)
    link = await ConsoleRoutes(client.gateway).link()
    site.configure('[server]\napi_key = "another-key-0123456789"')
    assert "too old" in await redeem(await site.serve(ScriptedModel("Unused."), clock=clock), link)


@sqlite_only
async def test_the_command_opens_the_browser_unless_told_not_to(site, tmp_path):
    client = await site.serve(ScriptedModel("Unused."))
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" >> {tmp_path}/opened\necho noise')
    browser.chmod(0o700)
    site.command.environment["BROWSER"] = str(browser)
    await site.cli("console", "--url", client.url, "--no-open")
    link, _ = await asyncio.to_thread(site.command.start("console", "--url", f"{client.url}/").communicate)
    assert (tmp_path / "opened").read_text() == link and await redeem(client, link) == KEY


@sqlite_only
@pytest.mark.parametrize(
    ("url", "key", "cause"),
    [
        ("http://127.0.0.1:{unused}", KEY, "No gateway answers at"),
        ("{gateway}", "another-key-0123456789", "does not take the key"),
        ("{gateway}/elsewhere", KEY, "is no gateway"),
        ("{gateway}", "", "has no API key"),
        ("localhost:8642", KEY, "--url takes"),
    ],
)
async def test_the_command_says_why_it_has_no_link(site, url, key, cause):
    client = await site.serve(ScriptedModel("Unused."))
    site.configure(f'[server]\napi_key = "{key}"')
    done = await site.cli("console", "--url", url.format(gateway=client.url, unused=free_port()))
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr
