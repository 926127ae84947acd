from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Meta, ValidationError, convert, structs

from turnkeeper.app.wiring import schema
from turnkeeper.config.settings import AgentSettings, ModelSettings, Table, ToolSettings
from turnkeeper.config.validation import explain
from turnkeeper.core.errors import ConfigError


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), *(("\ufeff", f"utf-{n}") for n in ("8", "16le", "16be"))]
)
def test_files_read_the_same_however_they_were_saved(load, mark, encoding, newline):
    def saved(text):
        return (mark + text.replace("\n", newline)).encode(encoding)

    home = load(saved('[agent]\ninstructions = """Grüße\n${WHO}"""\n'), saved("WHO=Zoë\nB=2\n"))
    assert home.settings.agent.instructions == "Grüße\nZoë"
    assert home.environment == {"WHO": "Zoë", "B": "2"}


def test_variables_come_from_the_environment_then_dotenv_and_are_read_once(load):
    home = load("[agent]\ntools = ['${A}-${B}', '$${A} $A $$ $', '${C}']", "A=file\nB=file\nC=${A}", A="process")
    assert home.settings.agent.tools == ("process-file", "${A} $A $$ $", "${A}")


def test_dotenv_takes_quotes_export_and_comments_and_expands_nothing(load):
    home = load(dotenv="# note\n\nexport A='x # y'\nB = \"$A ${A}\" # note\nC=a#b=c \nD=\n")
    assert home.environment == {"A": "x # y", "B": "$A ${A}", "C": "a#b=c", "D": ""}


@pytest.mark.parametrize("line", ["hunter2", "KEY: hunter2", 'KEY="hunter2', "=hunter2", "$env:KEY=hunter2", "K=\0"])
def test_a_faulty_line_of_dotenv_is_numbered_and_not_quoted(load, line):
    with pytest.raises(ConfigError, match=r"\.env: line 4 is not NAME=value") as caught:
        load(dotenv=f"A=1\n\n\n{line}\nB=2\n")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("[agent]\nmax_step = 3", "[agent] max_step is not a setting. Did you mean max_steps?"),
        ("[agent]\nMAX-STEPS = 3", "Did you mean max_steps?"),
        ("[agnet]", "Did you mean agent?"),
        ("[model]\nmax_steps = 3", "[model] max_steps is not a setting. It belongs under [agent]"),
        ("api_key = 'hunter2'", "It belongs under [model] or [[fallbacks]]"),
        ("[agent]\nsandbx = 'off'", "Did you mean sandbox, under [tools]?"),
        ("[model]\nmodel = 'm'", "The settings here are provider, name,"),
        ('[model]\n"a\\nb\\u001b" = 1', "[model] a b is not a setting"),
        ("model = 'hunter2'", "model must be a table. Write its keys under [model]."),
        ("[fallbacks]\nname = 'm'", "Write its keys under [[fallbacks]]."),
        ("[[fallbacks]]\n[[fallbacks]]\napi_key = ['hunter2', 3]", "[[fallbacks]] #2 api_key (item 2) must be text"),
        ("[model.headers]\nx = 1", "[model.headers] x must be text. Write it in quotes."),
        ("[tools]\nnetwork = 'false'", '[tools] network must be true or false, or "ask". Write it without quotes.'),
        ("[tools]\nsandbox = 'of'", '"auto" or "off" or "required". Did you mean "off"?'),
        ("[tools]\nsandbox = 'hunter2'", "[tools] sandbox must be"),
        ("[tools]\ngrant_env = 'A'", "must be a list"),
        ("[agent]\nmax_steps = 0", "[agent] max_steps must be a whole number from 1."),
        ("[agent]\nmax_steps = true", "must be a whole number"),
        ("[agent]\nmax_steps = 1.5", "must be a whole number"),
        ("[model]\nidle_seconds = -1", "[model] idle_seconds must be a number above 0."),
        ("[model]\nidle_seconds = nan", "[model] idle_seconds is nan"),
        ("[model]\ninput_price = inf", "[model] input_price is inf"),
        ("[model]\napi_key = '${NOPE}'", "[model] api_key reads NOPE, which is not set"),
        ("[model]\napi_key = '${A:-hunter2}'", "[model] api_key has a ${ that is not ${NAME}"),
        ("[model]\napi_key = hunter2", "line 2"),
        ("[model]\nname =\u00a0'm'", "The character there is NO-BREAK SPACE"),
        ("[model]\napi_key = “hunter2”", "The character there is LEFT DOUBLE QUOTATION MARK"),
        ("[model]\nname =", "not valid TOML"),
        (b"[agent]\ninstructions = 'caf\xe9'", "line 2 is not UTF-8"),
    ],
)
def test_a_fault_is_one_line_with_the_file_the_key_and_the_cure(load, tmp_path, config, expected):
    with pytest.raises(ConfigError) as caught:
        load(config)
    message = str(caught.value)
    assert message.startswith(f"{tmp_path / 'config.toml'}: ")
    assert expected in message
    assert message.isprintable()
    assert "hunter2" not in message


def test_a_config_that_cannot_be_read_does_not_become_the_defaults(load, tmp_path):
    (tmp_path / "config.toml").symlink_to("moved")
    with pytest.raises(ConfigError, match="links to a file that does not exist"):
        load()
    (tmp_path / "moved").mkdir()
    with pytest.raises(ConfigError, match="cannot be read"):
        load()


class Hook(Table, frozen=True):
    url: str
    port: Annotated[int, Meta(ge=1, le=9)] = 1
    users: tuple[int | str, ...] = ()
    busy: Literal["queue", "steer"] | None = None


class Other(Table, frozen=True):
    hooks: dict[str, Hook] | None = None


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"hooks": {"a": {"ulr": ""}}}, "[hooks.a] ulr is not a setting. Did you mean url?"),
        ({"hooks": {"a": {}}}, "[hooks.a] url is missing. Set it to text."),
        ({"hooks": {"url": ""}}, "[hooks] url must be a table. Write its keys under [hooks.url]."),
        ({"hooks": {"a": {"port": 10}}}, "[hooks.a] port must be a whole number from 1 up to 9."),
        ({"hooks": {"a": {"users": [1, "b", 1.5]}}}, "[hooks.a] users (item 3) must be a whole number, or text."),
        ({"port": 1}, "port is not a setting. It belongs under [hooks.NAME]."),
    ],
)
def test_faults_are_explained_from_any_schema(document, expected):
    assert explain(document, Other).startswith(expected)


SCALARS = st.booleans() | st.integers() | st.floats(-2, 2) | st.sampled_from(["", "off", "never"]) | st.dates()
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.just("k"), SCALARS)
TABLES = {"model": ModelSettings, "agent": AgentSettings, "tools": ToolSettings}
KEYS = [(table, field.name) for table, record in TABLES.items() for field in structs.fields(record)]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(KEYS), VALUES)
def test_exactly_the_values_that_are_refused_get_an_explanation(place, value):
    table, key = place
    document = {table: {key: value}}
    try:
        convert(document, schema())
    except ValidationError:
        assert key in explain(document, schema())
    else:
        assert explain(document, schema()) is None
