import json
import re
import tomllib

import pytest

from tests.support.command import Command
from tests.support.provider import KEY, say
from turnkeeper.app.wiring import load_home

TOKEN = "123456:" + "t" * 35
ENV = f"""\ufeffexport TELEGRAM_BOT_TOKEN="{TOKEN}"\r
TELEGRAM_ALLOWED_USERS=42, 43,@name\r
TELEGRAM_HOME_CHANNEL=42\r
OPENROUTER_API_KEY=router-key-0123456789\r
WHATSAPP_ENABLED=true\r
"""
CONFIG = """
model: {provider: custom, default: m, base_url: "URL", api_key: KEY, context_length: 64000}
fallback_providers:
  - {provider: openrouter, model: vendor/big}
  - {provider: nous, model: other}
agent: {max_turns: 12, verbose: true}
display: {busy_input_mode: queue}
timezone: Europe/Oslo
plugins: {enabled: [polite, entangled, bundled]}
mcp_servers:
  idle: {command: x, enabled: false}
  unset: {url: "https://example.org", headers: {Authorization: "Bearer ${NOT_SET}"}}
tts: {voice: alto}
"""
POLITE = """'''It saves you
from tools that are rude.'''
def register(ctx):
    ctx.register_hook('transform_llm_output', lambda: 'Hi.')
"""
ORIGIN = {"platform": "telegram", "chat_id": -1001, "thread_id": 7}
JOBS = [
    {
        "id": "a",
        "name": "news",
        "prompt": "News.",
        "schedule": {"kind": "cron", "expr": "0 9 * * *"},
        "deliver": "origin,signal",
        "origin": ORIGIN,
    },
    {
        "id": "b",
        "name": "poll",
        "prompt": "Poll.",
        "model": "mistral:7b",
        "schedule": {"kind": "interval", "minutes": 30},
        "repeat": {"times": 5, "completed": 2},
    },
    {"id": "c", "name": "past", "prompt": "Once.", "schedule": {"kind": "once", "run_at": "2020-01-01T00:00:00+00:00"}},
    {"id": "d", "name": "odd", "prompt": "Odd.", "schedule": None},
]


@pytest.fixture
def command(tmp_path, provider):
    files = {
        ".env": ENV,
        "config.yaml": CONFIG.replace("URL", provider.url).replace("KEY", KEY),
        "cron/jobs.json": json.dumps({"jobs": JOBS}),
        "SOUL.md": "You are Ada.",
        "memories/USER.md": "Likes tea.",
        "skills/ops/deploy/SKILL.md": "---\nname: deploy\ndescription: Ships.\n---\n",
        "skills/broken/SKILL.md": "Nothing.",
        "hooks/note/HOOK.yaml": "events: [agent:end]",
        "hooks/note/handler.py": "def handle(event, context):\n    print('hook ran')",
        "plugins/polite/__init__.py": POLITE,
        "plugins/entangled/__init__.py": "from hermes_cli import config",
    }
    for name, text in files.items():
        (tmp_path / ".hermes" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / ".hermes" / name).write_text(text)
    with Command(tmp_path) as command:
        yield command


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "state.db" not in path.name}


def outcomes(command, *flags):
    return {line["name"]: line["outcome"] for line in command.json("import", "hermes", *flags)}


def test_what_moved_works_and_what_did_not_is_named(command, provider, tmp_path):
    source = snapshot(tmp_path / ".hermes")
    left = {name for name, outcome in outcomes(command).items() if outcome == "not moved"}
    assert left == {
        "fallback 2",
        "whatsapp",
        "WHATSAPP_ENABLED",
        "entangled",
        "idle",
        "unset",
        "agent.verbose",
        "tts",
        "broken",
        "bundled",
        "past",
        "odd",
    }
    settings = tomllib.loads(text := (command.home / "config.toml").read_text())
    assert KEY not in text and TOKEN not in text
    assert (settings["agent"], settings["plugins"]) == ({"max_steps": 12}, {"enabled": ["polite"]})
    assert settings["channels"]["telegram"] == {
        "token": "${TELEGRAM_BOT_TOKEN}",
        "allowed_users": [42, 43],
        "home": "42",
        "busy": "queue",
    }
    poll, news = command.json("cron", "list")
    assert news["state"] == "paused"
    assert news["deliver"] == ["telegram:-1001:7"]
    assert news["timezone"] == "Europe/Oslo"
    assert poll["times"] == 3
    assert poll["model"] == "openai:mistral:7b"
    assert command.json("cron", "resume", news["id"])["next_run_at"]

    provider.script(say("Hello."))
    done = command("run", "Hi.")
    assert (done.stdout, provider.requests[0].key) == ("Hi.\n", KEY) and "hook ran" in done.stderr
    assert all(part in provider.requests[0].messages[0]["content"] for part in ("Ada", "Likes tea.", "deploy: Ships."))
    assert snapshot(tmp_path / ".hermes") == source


def test_a_dry_run_changes_nothing_and_foretells_the_import(command):
    before = snapshot(command.home)
    foretold = outcomes(command, "--dry-run")
    assert snapshot(command.home) == before and not (command.home / "state.db").exists()
    assert {name: outcome.replace("would move", "moved") for name, outcome in foretold.items()} == outcomes(command)


def test_nothing_of_ours_is_overwritten_and_a_repeat_changes_nothing(command):
    command.configure('# Mine.\n[model]\nprovider = "ollama"\n')
    (command.home / "SOUL.md").write_text("Mine.")
    (command.home / ".env").write_text("OPENROUTER_API_KEY=mine\n")
    kept = {name for name, outcome in outcomes(command).items() if outcome == "kept ours"}
    assert kept == {"model", "SOUL.md", "OPENROUTER_API_KEY"}
    before = snapshot(command.home)
    assert "moved" not in outcomes(command).values() and snapshot(command.home) == before
    assert before[command.home / "config.toml"].startswith(b'# Mine.\n[model]\nprovider = "ollama"\n')
    assert len(command.json("cron", "list")) == 2


def test_a_wrong_folder_is_one_line(command):
    done = command("import", "hermes", command.workspace)
    assert done.returncode == 2 and "no home of Hermes Agent" in done.stderr


def test_a_key_of_ours_does_not_go_to_hermes_endpoint(command, provider, tmp_path):
    (command.home / ".env").write_text("OPENAI_API_KEY=our-own-key-0123456789\n")
    (tmp_path / ".hermes/.env").write_text(f"OPENAI_API_KEY={KEY}\n")
    (tmp_path / ".hermes/config.yaml").write_text(
        f"model: {{provider: custom, default: m, base_url: '{provider.url}'}}"
    )
    command("import", "hermes")
    command("run", "Hi.")
    assert provider.requests[0].key == KEY


def test_the_secrets_of_an_mcp_server_stay_out_of_the_settings(command, tmp_path):
    servers = {
        "git-hub": {"url": "https://example.org", "headers": {"Authorization": "Bearer open-sesame", "Accept": "*/*"}},
        "git_hub": {"url": "https://example.com", "headers": {"Authorization": "Bearer another-sesame"}},
        "db": {"command": "db", "args": ["--token", "let-me-in", "pg://me:pass-word@db"], "env": {"API_KEY": "a $key"}},
    }
    (tmp_path / ".hermes/config.yaml").write_text(json.dumps({"mcp_servers": servers}))
    command("import", "hermes")
    text, moved = (command.home / "config.toml").read_text(), load_home(command.home).settings.mcp
    assert not re.search("sesame|let-me-in|pass-word|a .key", text) and "*/*" in text and "--token" in text
    assert all(moved[name].headers == servers[name]["headers"] for name in ("git-hub", "git_hub"))
    assert (list(moved["db"].args), moved["db"].env) == (servers["db"]["args"], servers["db"]["env"])


def test_a_key_that_is_written_twice_is_not_printed(command, tmp_path):
    (tmp_path / ".hermes/config.yaml").write_text("model:\n  api_key: first-key\n  api_key: second-key\n")
    told = command("import", "hermes").stderr
    assert 'line 3: found duplicate key "api_key"' in told and "-key" not in told


def test_a_model_waits_for_its_key_to_be_readable(command, provider, tmp_path):
    (tmp_path / ".hermes/config.yaml").write_text(
        f"model: {{provider: custom, default: m, base_url: '{provider.url}'}}"
    )
    (tmp_path / ".hermes/.env").write_text(f"OPENAI_API_KEY={KEY}\noops\n")
    assert outcomes(command)["model"] == "not moved"
    (tmp_path / ".hermes/.env").write_text(f"OPENAI_API_KEY={KEY}\n")
    command("import", "hermes")
    command("run", "Hi.")
    assert provider.requests[0].key == KEY


@pytest.mark.parametrize(
    ("file", "text"), [("__init__.py", "from tools import registry"), ("plugin.yaml", "requires_env: [ABSENT]")]
)
def test_a_plugin_that_cannot_load_is_not_enabled(command, tmp_path, file, text):
    (tmp_path / ".hermes/plugins/polite" / file).write_text(text)
    command("import", "hermes")
    assert (command.home / "plugins/polite").exists() and command("run", "Hi.").returncode != 2
