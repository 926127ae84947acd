import tomllib

import pytest

from tests.features.hermes.homes import FAMILY, TELEGRAM
from tests.support.provider import KEY, call, say
from turnkeeper.app.wiring import load_home
from turnkeeper.config.providers import endpoints


def settings(command):
    return tomllib.loads((command.home / "config.toml").read_text())


def jobs(command):
    return {job["name"]: job for job in command.json("cron", "list")}


def test_each_provider_gets_its_own_address_format_and_key(command, hermes, provider):
    attic = {"name": "My Attic", "base_url": "http://attic/v1", "models": {"small": {"context_length": 9000}}}
    fallbacks = [{"provider": name, "model": "m"} for name in ("minimax", "kimi", "deepseek", "xai")]
    fallbacks.append({"provider": "custom:my-attic", "model": "small"})
    model = {"provider": "glm", "default": "zai/glm-5"}
    hermes.write("config.yaml", {"model": model, "fallback_providers": fallbacks, "custom_providers": [attic]})
    keys = "ZAI_API_KEY=z\nMINIMAX_API_KEY=m\nKIMI_API_KEY=sk-kimi-k\nDEEPSEEK_API_KEY=d\nOPENAI_API_KEY=o\n"
    hermes.write(".env", f"{keys}GMI_API_KEY={KEY}\nGMI_BASE_URL={provider.url}\nFAL_KEY=f")
    hermes.jobs(own={"provider": "gmi", "model": "theirs"})
    lines = hermes.imported()
    assert [(one.provider, one.base_url, one.api_key) for one in endpoints(load_home(command.home))] == [
        ("openai", "https://api.z.ai/api/paas/v4", ("z",)),
        ("anthropic", "https://api.minimax.io/anthropic", ("m",)),
        ("anthropic", "https://api.kimi.com/coding", ("sk-kimi-k",)),
        ("deepseek", "https://api.deepseek.com", ("d",)),
        ("openai", "http://attic/v1", ()),
    ]
    assert (settings(command)["model"]["name"], settings(command)["fallbacks"][-1]["context_window"]) == ("glm-5", 9000)
    assert "XAI_API_KEY" in lines["fallback 4"]["why"] and "model.api_key" in lines["ZAI_API_KEY"]["why"]
    assert lines["FAL_KEY"]["outcome"] == "not moved"
    provider.script(say("Hello."))
    command("run", "Hi.", "--model", jobs(command)["own"]["model"])
    assert (provider.requests[0].key, provider.requests[0].body["model"]) == (KEY, "theirs")


def test_no_list_of_tools_has_more_than_hermes_gave(command, hermes, provider):
    command.configure(provider.config(), '[agents.telegram]\ninstructions = "Mine."')
    toolsets = {"cli": ["file", "terminal"], "telegram": ["safe", "delegation", "cronjob", "tts", "wiki"]}
    servers = {name: {"command": "true", "tools": {"include": ["read"]}} for name in ("wiki", "bank")}
    config = {"platform_toolsets": toolsets, "agent": {"disabled_toolsets": ["terminal"]}, "mcp_servers": servers}
    hermes.write("config.yaml", config)
    hermes.write(".env", FAMILY)
    hermes.jobs(odd={"enabled_toolsets": ["telepathy", "terminal", "cronjob", "no_mcp"]}, plain={})
    lines, moved = hermes.imported(), settings(command)
    profile = moved["agents"][moved["channels"]["telegram"]["agent"]]
    assert profile == {"tools": ["delegate_task", "web_extract", "cronjob", "mcp_wiki_*"]}
    assert "tts" in lines["agents.telegram-hermes.tools"]["why"] and "telepathy" in lines["odd"]["why"]
    assert {"read_file", "mcp_bank_*"} < set(moved["agent"]["tools"]) and "terminal" not in moved["agent"]["tools"]
    tools = {name: job["tools"] for name, job in jobs(command).items()}
    assert tools["odd"] == [] and "memory" in tools["plain"]
    assert not {"terminal", "process", "cronjob", "kanban_create"} & set(tools["plain"])


def test_a_limit_that_cannot_be_applied_is_a_warning_and_no_account_is_added(command, hermes):
    command.configure(ours := '[channels.telegram]\ntoken = "1:x"\nallowed_users = [7]\n')
    hermes.write("config.yaml", {"platform_toolsets": {"telegram": ["web"]}})
    hermes.write(".env", FAMILY)
    done = command("import", "hermes")
    assert "WARNING: the limit was not applied" in done.stdout and "platform_toolsets.telegram" in done.stderr
    assert (command.home / "config.toml").read_text() == ours


def test_the_owner_stays_the_owner_and_paired_users_are_members(command, hermes):
    command.configure('[channels.discord]\ntoken = "x"\nallowed_users = [7]\n')
    hermes.write(".env", TELEGRAM + "TELEGRAM_ALLOWED_USERS=42,77")
    hermes.write("pairing/telegram-approved.json", {"77": {}, "78": {}})
    origin = {"platform": "telegram", "user_id": "77"}
    hermes.jobs(direct={"origin": origin | {"chat_id": "77"}}, shared={"origin": origin | {"chat_id": "-5"}})
    hermes.imported()
    assert settings(command)["users"] == {"owner": {"accounts": ["discord:7", "telegram:42"]}}
    assert settings(command)["channels"]["telegram"]["allowed_users"] == [42, 77, 78]
    held = {name: (job["user"], job["group"]) for name, job in jobs(command).items()}
    assert held == {"direct": ("telegram:77", None), "shared": ("telegram:77", "telegram:-5")}


def test_whoever_last_wrote_in_the_home_group_does_not_become_the_owner(command, hermes):
    hermes.write(".env", FAMILY.replace("CHANNEL=42", "CHANNEL=-5"))
    hermes.session("group", "Hello.", source="telegram", user_id="43", chat_id="-5", chat_type="group")
    hermes.imported()
    assert "users" not in settings(command)


def test_what_is_disabled_stays_so_and_a_reference_never_sends_a_secret_of_ours(command, hermes):
    (command.home / ".env").write_text("TOKEN=our-own-token\nONLY_OURS=our-other-token\n")
    hermes.write(".env", f"{FAMILY}TOKEN=the-token-of-hermes")
    tokens = {"plain": "${TOKEN}", "prefixed": "${env:TOKEN}", "unset": "${ONLY_OURS}"}
    servers = {name: {"url": "http://h", "headers": {"X-Token": token}} for name, token in tokens.items()}
    servers["idle"] = {"command": "true", "enabled": "False"}
    hermes.write("config.yaml", {"mcp_servers": servers, "platforms": {"telegram": {"enabled": False}}})
    assert "differs" in hermes.imported()["TOKEN"]["why"] and "channels" not in settings(command)
    sent = {name: server.headers["X-Token"] for name, server in load_home(command.home).settings.mcp.items()}
    assert sent == {"plain": "the-token-of-hermes", "prefixed": "the-token-of-hermes"}


def test_the_variables_of_a_channel_that_did_not_move_did_not_move_either(command, hermes):
    slack = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_ALLOWED_USERS": "U1", "SLACK_HOME_CHANNEL": "C1"}
    hermes.write(".env", FAMILY + "".join(f"{name}={value}\n" for name, value in slack.items()))
    assert {name for name, line in hermes.imported().items() if line["outcome"] == "not moved"} == {"slack", *slack}


def test_a_job_delivers_where_it_did_and_is_moved_only_in_part_if_it_lacks_something(command, hermes):
    hermes.write(".env", FAMILY)
    hermes.write("skills/vllm/SKILL.md", "---\nname: serving\ndescription: It helps.\n---\n")
    hermes.write("scripts/look.sh", "curl http://localhost:8123/state")
    hers = {"origin": {"platform": "telegram", "chat_id": "43"}}
    whole = {
        "hers": hers | {"deliver": "telegram"},
        "rootless": {"deliver": "origin"},
        "everywhere": {"deliver": "all"},
    }
    lacking = {"mute": {"deliver": "signal"}, "unskilled": {"skills": ["gone"]}, "local": {"script": "look.sh"}}
    lacking["homeless"] = hers | {"workdir": str(command.workspace)}
    hermes.jobs(**whole, **lacking, skilled={"skills": ["serving"]})
    lines, moved = hermes.imported(), jobs(command)
    assert [moved[name]["deliver"] for name in whole] == [["telegram:43"], ["telegram"], ["telegram"]]
    assert {name for name, line in lines.items() if line["outcome"] == "moved in part"} == set(lacking)


def test_allow_is_never_wider_and_a_narrower_deny_is_a_warning(command, hermes):
    too_wide = ["recursive delete", "rm -rf build/*", "git * status", "*", "a; b"]
    allowed = ["podman *", "npm test", "git reset --hard (destroys uncommitted changes)"]
    exact = ["rm -rf build", "mariadb shop", "uv run", "timeout 9"]
    allowed += exact
    denied = ["git push*", "rm -rf /*", "*curl*|*sh*", "*.env*"]
    terminal = {"cwd": str(command.workspace)}
    hermes.write(
        "config.yaml", {"command_allowlist": too_wide + allowed, "approvals": {"deny": denied}, "terminal": terminal}
    )
    lines, moved = hermes.imported(), settings(command)
    assert moved["tools"] == {
        "allow": ["podman", "npm test", "git reset --hard", *(f"{one} $" for one in exact)],
        "deny": ["git push", "rm -rf", "curl"],
    }
    assert {name for name, line in lines.items() if line["outcome"] == "not moved"} == {*too_wide, denied[3]}
    assert lines[denied[2]]["outcome"] == "moved in part"
    assert all("WARNING" in lines[name]["why"] for name in denied[2:])
    assert moved["agent"]["workspace"] == str(command.workspace)


def test_an_exact_command_runs_unasked_and_a_longer_one_does_not(command, hermes, provider):
    command.configure(provider.config(), '[tools]\nsandbox = "off"')
    hermes.write("config.yaml", {"command_allowlist": ["rm -rf build"]})
    hermes.imported()
    for name in ("build", "src"):
        (command.workspace / name).mkdir()
    provider.script(*(call("terminal", command=f"rm -rf build{more}") for more in (" src", "")), say("Done."))
    command("run", "Clean up.")
    assert (command.workspace / "src").exists() and not (command.workspace / "build").exists()


def test_a_skill_says_what_it_lacks_and_a_variable_what_uses_it(command, hermes):
    bodies = {
        "draw": "---\nCall image_generate, then terminal(command='a, b=1', sparkle=true). Use $INK_TOKEN in $INK_DIR.",
        "phone": "platforms: [windows]\n---\n",
        "off": "---\n",
        "mail": "---\n",
    }
    for name, body in bodies.items():
        hermes.write(f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: It helps.\n{body}")
    hermes.write("skills/mail/login.py", 'TOKEN = os.environ["HERMES_HOME"] + "/token.json"')
    hermes.write(".env", "INK_TOKEN=made-up-ink-token\nINK_DIR=/ink\nSEARXNG_URL=http://localhost:1\n")
    hermes.write("config.yaml", {"skills": {"disabled": ["off"]}})
    hermes.write("skills/off/.env", "OWN_TOKEN=made-up-own-token")
    (hermes.path / "skills/draw/keys").symlink_to(hermes.path / ".env")
    hermes.write("scripts/look.sh", "curl https://tides.example/now -H $INK_TOKEN # https://\n# https://docs.example")
    hermes.jobs(look={"script": "look.sh", "no_agent": True}, astray={"script": "../.env"})
    lines, moved = hermes.imported(), settings(command)
    assert "image_generate." in lines["draw"]["why"] and ": terminal(sparkle)." in lines["draw"]["why"]
    assert {name for name, line in lines.items() if line["outcome"] == "not moved"} == {"phone", "INK_TOKEN", "astray"}
    assert lines["draw"]["outcome"] == lines["look"]["outcome"] == lines["mail"]["outcome"] == "moved in part"
    assert "keys is left out" in lines["draw"]["why"]
    assert not any((command.home / "skills" / name).exists() for name in ("off/.env", "draw/keys"))
    assert "only tides.example:" in lines["look"]["why"] and "INK_TOKEN" in lines["look"]["why"]
    assert (moved["skills"], moved["tools"]) == ({"disabled": ["off"]}, {"grant_env": ["INK_DIR"]})
    assert moved["web"] == {"search": "searxng", "search_url": "http://localhost:1"}


def test_context_from_joins_only_one_users_jobs_and_never_in_a_cycle(command, hermes):
    hers = {"origin": {"platform": "telegram", "chat_id": "43"}}
    hermes.jobs(one={"context_from": ["two", "one", "hers", "gone"]}, two={"context_from": "one"}, hers=hers)
    lines, moved = hermes.imported(), jobs(command)
    assert (moved["one"]["context_from"], moved["two"]["context_from"]) == ([moved["two"]["id"]], [])
    assert "job hers" in lines["one"]["why"] and "job gone" in lines["one"]["why"] and "job one" in lines["two"]["why"]


@pytest.mark.parametrize("fed", ["bash <<< 'rm -rf src'", "echo 'rm -rf src' | bash"])
def test_an_exact_command_is_not_allowed_to_run_what_it_is_fed(command, hermes, provider, fed):
    command.configure(provider.config())
    hermes.write("config.yaml", {"command_allowlist": ["bash"]})
    hermes.imported()
    (command.workspace / "src").mkdir()
    (command.workspace / "src/main.c").write_text("Work.")
    provider.script(call("terminal", command=fed), say("Done."))
    command("run", "Clean up.")
    assert (command.workspace / "src/main.c").exists()
