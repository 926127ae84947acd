"""What needs no browser: where the tools are offered, and what they refuse or ask for."""

import json
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from turnkeeper.core.entries import Rule
from turnkeeper.core.errors import ConfigError
from turnkeeper.features.browser.executable import OLDEST_PLAYWRIGHT
from turnkeeper.features.browser.profile import Profile
from turnkeeper.interfaces.server import check_settings
from turnkeeper.tools.protocol import ToolError

NO_BROWSER = '[browser]\nexecutable = "false"'


def offered(session):
    return [tool for name, tool in session.engine.builder.tools.items() if name.startswith("browser_")]


async def test_the_schemas_are_small_and_only_the_tools_that_look_are_repeatable(start):
    tools = offered(start(NO_BROWSER))
    assert {tool.name for tool in tools if tool.repeatable} == {"browser_snapshot", "browser_vision"}
    schemas = [[tool.name, tool.description, tool.parameters] for tool in tools]
    assert len(tools) == 8 and len(json.dumps(schemas, separators=(",", ":"))) < 1600


async def test_the_tools_are_offered_only_where_they_work(start, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not offered(start())
    (tmp_path / "chromium").touch(0o755)
    assert offered(start())
    assert not offered(start("[tools]\nnetwork = false"))
    assert not offered(start("[tools]\nnetwork = true\n[browser]\nenabled = false"))
    monkeypatch.setitem(sys.modules, "playwright", None)
    assert not offered(start("[browser]\nenabled = true"))
    with pytest.raises(ConfigError, match="Playwright is missing"):
        start('[browser]\nexecutable = "chromium"')


async def test_a_playwright_that_is_too_old_offers_no_tools_and_says_why(start, monkeypatch, tmp_path):
    for folder in ("playwright", "playwright-1.9.0.dist-info"):
        (tmp_path / folder).mkdir()
    (tmp_path / "playwright/__init__.py").touch()
    (tmp_path / "chromium").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not check_settings(start().engine.home)
    monkeypatch.delitem(sys.modules, "playwright", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    assert not offered(session := start())
    assert "Playwright 1.9 is older than" in "".join(check_settings(session.engine.home))
    with pytest.raises(ConfigError, match="is older than"):
        start('[browser]\nexecutable = "chromium"')


def test_the_oldest_playwright_is_the_one_that_the_extra_asks_for():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["browser"] == ["playwright>={}.{}".format(*OLDEST_PLAYWRIGHT)]


@pytest.mark.parametrize("executable", ["/no/such/chrome", "no-such-chrome", "/usr", "/etc/passwd"])
async def test_a_wrong_executable_is_an_error_in_the_settings(start, executable):
    with pytest.raises(ConfigError, match=r"\[browser\] executable .* is no program"):
        start(f'[browser]\nexecutable = "{executable}"')


def test_an_engine_imports_neither_playwright_nor_what_runs_a_browser(site):
    site.configure(NO_BROWSER)
    program = "import sys; from turnkeeper.app.wiring import *; new_engine(load_home(sys.argv[1])); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program, site.home], text=True).split())
    assert "turnkeeper.features.browser.tools" in modules
    assert not {"playwright", "turnkeeper.features.browser.pool"} & modules


async def test_only_http_and_https_are_opened(start):
    session = start(NO_BROWSER, "[tools]\nnetwork = true")
    urls = [
        "file:///etc/passwd",
        "chrome://version",
        "view-source:http://a.test",
        "javascript:go()",
        "data:text/html,x",
    ]
    urls += [" FILE:/etc", "about:blank", "/etc/passwd", "", "http://", "http://a.test\\@b.test", "http://*.a.test"]
    for url in urls:
        with pytest.raises(ToolError, match="not a valid http or https URL"):
            session.prepare("navigate", url=url)


async def test_a_configured_secret_is_not_sent(start, site):
    site.write(".env", "SHOP_TOKEN=invented-secret-1234")
    session = start(NO_BROWSER)
    for tool, arguments in [
        ("navigate", {"url": "https://a.test/?q=invented%2Dsecret-1234"}),
        ("navigate", {"url": "https://a.test/", "hosts": ["invented-secret-1234.a.test"]}),
        ("type", {"ref": "e1", "text": "It is invented-secret-1234."}),
    ]:
        with pytest.raises(ToolError, match="configured secret"):
            session.prepare(tool, **arguments)


async def test_a_call_asks_for_the_hosts_that_the_settings_do_not_allow(start):
    def asked(session, url, *hosts):
        return [need.rule for need in session.prepare("navigate", url=url, hosts=list(hosts)).needs if need.widens]

    session = start(NO_BROWSER, '[tools]\nreachable = ["*.listed.test", "secure.test:443"]')
    assert asked(session, "www.listed.test/a", "https://secure.test") == []
    assert asked(session, "a.test", "*.cdn.test") == [Rule("host", "a.test"), Rule("host", "*.cdn.test")]
    assert session.prepare("navigate", url="localhost:3000").show().endswith("\nOpen http://localhost:3000")
    session = start("[tools]\nnetwork = true")
    assert asked(session, "http://127.0.0.1:3000") == []
    assert asked(session.other("s", member="ada"), "a.test", "127.0.0.1:3000") == [Rule("host", "127.0.0.1:3000")]


async def test_an_upload_obeys_the_file_policy(start, site, monkeypatch):
    monkeypatch.setenv("HOME", str(site.home.parent))
    session = start(NO_BROWSER)
    assert any(need.widens for need in session.prepare("click", ref="e1", files=["~/.ssh/id_rsa"]).needs)
    with pytest.raises(ToolError, match="Turnkeeper's home"):
        session.prepare("click", ref="e1", files=[str(site.home / "config.toml")])
    with pytest.raises(ToolError, match="out of reach"):
        session.other("s", member="ada").prepare("click", ref="e1", files=[str(site.workspace / "diary")])


async def test_a_call_without_a_page_or_a_ref_says_what_to_do(start):
    session = start(NO_BROWSER)
    with pytest.raises(ToolError, match="is no ref"):
        session.prepare("click", ref="#submit")
    with pytest.raises(ToolError, match="No page is open"):
        await session("click", ref="@e5")


def test_writers_of_one_profile_keep_each_others_records(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: Profile(str(tmp_path)).change({f"cookie {number}": "x"}), range(20)))
    assert len(Profile(str(tmp_path)).read()) == 20
    (tmp_path / "records.json").write_text("{damaged")
    assert Profile(str(tmp_path)).read() == {}
