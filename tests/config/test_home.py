import subprocess
import sys

import pytest

from turnkeeper.app.wiring import load_home, schema
from turnkeeper.config.home import home_path
from turnkeeper.core.errors import ConfigError


def test_the_home_is_the_argument_then_the_variable_then_in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TURNKEEPER_HOME", "~/named")
    assert home_path(tmp_path / "given") == tmp_path / "given"
    assert home_path() == tmp_path / "named"
    monkeypatch.setenv("TURNKEEPER_HOME", "")
    assert load_home().path == tmp_path / ".turnkeeper"


def test_eight_processes_make_one_private_home(tmp_path):
    folder = tmp_path / "a" / "b" / "home"
    program = (
        "import sys; from turnkeeper.app.wiring import load_home; print(flush=True); input(); load_home(sys.argv[1])"
    )
    command = [sys.executable, "-c", program, folder]
    children = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) for _ in range(8)]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.write(b"\n")
    for child in children:
        child.communicate()
    assert [child.returncode for child in children] == [0] * 8
    assert folder.stat().st_mode & 0o777 == 0o700


def test_an_empty_home_has_the_defaults_and_loads_no_library_for_absent_files(tmp_path):
    assert load_home(tmp_path).settings == schema()()
    program = "import sys; from turnkeeper.app.wiring import load_home; load_home(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split()
    assert "tomllib" in modules
    assert not {"dotenv", "tomlkit", "difflib"} & set(modules)


def test_the_folder_is_found_though_its_config_is_broken(tmp_path):
    (tmp_path / "config.toml").write_text("[")
    assert home_path(tmp_path) == tmp_path


@pytest.mark.parametrize("below", ["", "home"])
def test_a_file_in_place_of_the_home_is_named(tmp_path, below):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match=r"file.*TURNKEEPER_HOME"):
        home_path(tmp_path / "file" / below)


def test_secrets_of_the_settings_are_found_in_every_table(load):
    home = load("""
        [model]
        api_key = [" first-key-01 ", "second-key-02"]
        headers = {Authorization = "Bearer header-token", X-Api-Key = "header-key", X-Title = "A long title"}
        extra_body = {user = "somebody-long", auth = {value = "nested-secret"}}
        [[fallbacks]]
        api_key = "third-key-03"
        server_args = ["--url", "https://me:url-password@host/"]
        [[fallbacks]]
        api_key = "ollama"
    """)
    keys = {"first-key-01", "second-key-02", "third-key-03"}
    assert home.secrets == keys | {"header-token", "header-key", "nested-secret", "url-password"}
    assert not any(secret in repr(home) for secret in home.secrets)


def test_only_secret_looking_values_of_dotenv_are_secrets(load):
    dotenv = """
        BOT_TOKEN=123456:abcdef
        UNNAMED=9f8e7d6c5b4a39281706
        DATABASE_URL=postgresql://me:p%40ssword1@db/app
        OPENAI_API_KEY=ollama
        USE_AUTH=true
        PROXY_AUTH=disabled
        MAX_TOKENS=100000000
        TOKEN_FILE=/run/secrets/token
        AUTH_URL=https://example.com/login
        TURNKEEPER_MODEL=anthropic:claude-sonnet-4-5-20250929
    """
    home = load(dotenv=dotenv, GROQ_API_KEY="groq-key-01", BOT_TOKEN="the-live-token")
    passwords = {"p%40ssword1", "p@ssword1"}
    assert home.secrets == passwords | {"123456:abcdef", "the-live-token", "9f8e7d6c5b4a39281706", "groq-key-01"}


def test_tools_get_no_secret_unless_it_is_granted(load):
    plain = {"PATH": "/bin", "PWD": "/", "MAX_TOKENS": "5", "GIT_AUTHOR_NAME": "A", "GIT_CONFIG_KEY_0": "a.b"}
    secret = {"CORP": "corp-key-01", "COPY": "x corp-key-01", "PGPASSWORD": "p", "AWS_SECRET_ACCESS_KEY": "s"}
    home = load(
        '[model]\napi_key = "${CORP}"\n[tools]\ngrant_env = ["GH_TOKEN", "NPM_TOKEN", "ABSENT"]',
        "NPM_TOKEN=from-dotenv\nNOT_GRANTED=1",
        GH_TOKEN="granted",
        **plain,
        **secret,
    )
    assert home.tool_environment == plain | {"GH_TOKEN": "granted", "NPM_TOKEN": "from-dotenv"}


def test_a_password_that_is_a_word_of_the_path_does_not_cost_tools_their_programs(load):
    home = load("", "DB_PASSWORD=postgres", PATH="/usr/lib/postgresql/bin:/bin", DSN="user:postgres@db")
    assert home.tool_environment == {"PATH": "/usr/lib/postgresql/bin:/bin"}
