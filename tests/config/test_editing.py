import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from turnkeeper.config.editing import set_variable, write_model
from turnkeeper.config.providers import endpoints
from turnkeeper.core.errors import ConfigError

CONFIG = """\
# Mine.
[model]
name = "big"  # the best
base_url = "http://127.0.0.1:9/v1"
api_key = "old-key"
input_price = 1.0
max_retries = 7

[model.headers]
X-Token = "old-header"

# Limits.
[agent]
max_steps = 5  # enough
"""


def test_a_fresh_home_gets_a_model_that_loads(load, tmp_path):
    set_variable(tmp_path, "MY_KEY", "secret")
    write_model(tmp_path, provider="groq", name='odd "name"', api_key="${MY_KEY}")
    (endpoint,) = endpoints(load())
    assert (endpoint.provider, endpoint.name, endpoint.api_key) == ("groq", 'odd "name"', ("secret",))
    modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    assert modes == {".env": 0o600, ".windows.json": 0o600, "config.toml": 0o600}


def test_another_model_on_the_endpoint_changes_only_its_name_and_prices(tmp_path):
    file = tmp_path / "config.toml"
    file.write_text(CONFIG.replace("[model]\n", '[model]\nprovider = "openai"\n'))
    expected = file.read_text().replace('"big"', '"small"').replace("input_price = 1.0\n", "")
    write_model(tmp_path, provider="openai", name="small", base_url="http://127.0.0.1:9/v1")
    assert file.read_text() == expected


def test_another_provider_inherits_no_key_and_the_comments_stay(tmp_path):
    file = tmp_path / "config.toml"
    file.write_text(CONFIG, "utf-16", newline="\r\n")
    write_model(tmp_path, provider="ollama", name="m")
    text = file.read_text()
    assert tomllib.loads(text)["model"] == {"provider": "ollama", "name": "m", "max_retries": 7, "headers": {}}
    assert text.startswith("# Mine.\n")
    assert "# the best" in text
    assert text.endswith("# Limits.\n[agent]\nmax_steps = 5  # enough\n")


@pytest.mark.parametrize(
    "model", ['model = "m"', 'model = {name = "m", api_key = "k"}', 'model.name = "m"\nmodel.api_key = "k"', ""]
)
def test_the_table_is_written_whatever_form_it_had(tmp_path, model):
    file = tmp_path / "config.toml"
    file.write_text(f"{model}\nagent.max_steps = 5\n[tools]\nnetwork = false")
    write_model(tmp_path, provider="ollama", name="n")
    assert tomllib.loads(file.read_text()) == {
        "model": {"provider": "ollama", "name": "n"},
        "agent": {"max_steps": 5},
        "tools": {"network": False},
    }


def test_a_file_that_is_not_toml_is_left_as_it_is(tmp_path):
    (tmp_path / "config.toml").write_text("[model")
    with pytest.raises(ConfigError, match=r"config\.toml: not valid TOML"):
        write_model(tmp_path, provider="ollama")
    assert (tmp_path / "config.toml").read_text() == "[model"


def test_a_linked_config_stays_a_link_and_keeps_its_mode(tmp_path):
    target = tmp_path / "dotfiles.toml"
    target.touch()
    target.chmod(0o640)
    (tmp_path / "config.toml").symlink_to(target)
    write_model(tmp_path, provider="ollama")
    assert "ollama" in target.read_text()
    assert target.stat().st_mode & 0o777 == 0o640


def test_setting_a_variable_keeps_the_other_lines_and_makes_the_file_private(tmp_path):
    file = tmp_path / ".env"
    file.write_text("# Keys.\n\nexport A=old\nnot a line\nB=2")
    file.chmod(0o644)
    set_variable(tmp_path, "A", "new")
    set_variable(tmp_path, "C", "3")
    assert file.read_text() == "# Keys.\n\nexport A='new'\nnot a line\nB=2\nC='3'\n"
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("value", ["", " a # b ", "it's", '"', "\\n\\", "${A}$B", "é"])
def test_a_value_reads_back_as_it_was_set(load, tmp_path, value):
    set_variable(tmp_path, "A", value)
    set_variable(tmp_path, "B", "b")
    assert load().environment == {"A": value, "B": "b"}


@pytest.mark.parametrize(("name", "value"), [("A=B", "v"), ("A", "v\nB=2")])
def test_a_variable_that_would_break_the_file_is_refused(tmp_path, name, value):
    with pytest.raises(ConfigError):
        set_variable(tmp_path, name, value)
    assert list(tmp_path.iterdir()) == []


def test_edits_at_the_same_time_are_all_kept(load, tmp_path):
    names = [f"V{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: set_variable(tmp_path, name, "1"), names))
    assert sorted(load().environment) == names
