import json

import pytest

from tests.support.provider import say
from turnkeeper.features.plugins.names import FOLDER_EVENTS, GATES, OBSERVERS

HANDLER = "def handle(event_type, context):\n    print('saw', event_type)\n    return context['reason']\n"


async def listed(site):
    return {one["name"]: one for one in await site.json("hooks", "list")}


@pytest.mark.parametrize(
    ("manifest", "handler", "why"),
    [
        ("events: [agent:end", HANDLER, "not valid YAML"),
        ("name: quiet", HANDLER, "needs a list of events"),
        ("events: [agent:ended]", HANDLER, 'Did you mean "agent:end"?'),
        ("events: [agent:end]", "x = 1\nimport missing_module", "missing_module' (handler.py, line 2)"),
        ("events: [agent:end]", "raise SystemExit", "SystemExit"),
        ("events: [agent:end]", "", "no function handle"),
    ],
)
async def test_a_broken_folder_is_named_and_skipped(site, provider, manifest, handler, why):
    site.configure(provider.config())
    provider.script(say("Fine."))
    site.write("hooks/mine/HOOK.yaml", manifest)
    site.write("hooks/mine/handler.py", handler)
    done = await site.cli("run", "Hi.")
    assert (done.returncode, done.stdout) == (0, "Fine.\n") and "The hook mine is skipped" in done.stderr
    assert why in " ".join((await listed(site))["mine"]["problems"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_folder_as_windows_saves_it_is_fired_by_hooks_test(site, encoding):
    site.write("hooks/mine/handler.py", "\ufeff" + HANDLER.replace("\n", "\r\n"))
    (site.home / "hooks/mine/hook.yml").write_bytes("description: off\r\nevents:\r\n  - agent:*\r\n".encode(encoding))
    assert (await listed(site))["mine"]["description"] == "off"
    done = await site.cli("hooks", "test", "agent:end", "--json")
    assert (done.returncode, json.loads(done.stdout)[0]["outcome"]) == (0, "returned 'step_limit'")
    failed = await site.cli("hooks", "test", "agent:start")
    assert failed.returncode == 1 and "KeyError: 'reason' (handler.py, line 3)" in failed.stdout


async def test_every_event_has_a_sample(site, hooks):
    for event in (*FOLDER_EVENTS, *OBSERVERS, *GATES, "command:new"):
        assert (await site.cli("hooks", "test", event)).returncode == 0
    assert {one["event"] for one in hooks.told()} == {*FOLDER_EVENTS, *OBSERVERS, "command:new"}


@pytest.mark.parametrize(
    ("code", "manifest", "why"),
    [
        ("def register(ctx):\n    1 / 0", "", "ZeroDivisionError"),
        ("", "", "no function register"),
        ("async def register(ctx): ...", "", "is async"),
        ("def register(ctx): ...", "requires_env: [NOT_SET_ANYWHERE]", "NOT_SET_ANYWHERE"),
        ("def register(ctx):\n    ctx.register_middleware(print)", "", "not supported"),
    ],
)
async def test_an_enabled_plugin_that_fails_stops_the_start(site, hooks, provider, code, manifest, why):
    site.configure(provider.config())
    hooks.plugin("policy", code, manifest)
    for arguments in (["run", "Hi."], ["serve"]):
        done = await site.cli(*arguments)
        assert done.returncode == 2 and "plugin policy" in done.stderr and why in done.stderr
    assert provider.requests == [] and (await listed(site))["policy"]["status"] == "failed"


async def test_what_is_unsupported_or_not_enabled_is_said(site, hooks):
    hooks.plugin("old", "from .more import register")
    site.write(
        "plugins/old/more.py",
        "def register(ctx):\n    ctx.register_hook('pre_tool_cal', print)\n    ctx.register_platform()",
    )
    site.write("plugins/idle/__init__.py", "1 / 0")
    sources = await listed(site)
    assert (sources["idle"]["status"], sources["old"]["status"]) == ("disabled", "loaded")
    assert 'Did you mean "pre_tool_call"?' in sources["old"]["problems"][0]
    assert "register_platform is not supported" in sources["old"]["problems"][1]


async def test_an_installed_package_can_be_a_plugin(site, tmp_path, monkeypatch):
    (tmp_path / "packaged_plugin.py").write_text("def register(ctx):\n    ctx.register_command('ping', str)")
    (info := tmp_path / "packaged-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: packaged\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[turnkeeper.plugins]\npackaged = packaged_plugin\n")
    monkeypatch.syspath_prepend(tmp_path)
    site.configure('[plugins]\nenabled = ["packaged", "packagd"]')
    sources = await listed(site)
    assert sources["packaged"]["commands"] == ["ping"]
    assert 'Did you mean "packaged"?' in sources["packagd"]["problems"][0]
