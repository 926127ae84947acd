import pytest

from turnkeeper.config.presets import PRESETS
from turnkeeper.config.providers import NoModelError, endpoints
from turnkeeper.core.errors import ConfigError

OPENAI = "https://api.openai.com/v1"
OLLAMA = "http://localhost:11434/v1"
OWN = "http://127.0.0.1:9/v1"
TABLE = f"""
[model]
name = "big"
base_url = "{OWN}/"
api_key = "own-key"
headers = {{X-Token = "own-header"}}
input_price = 1
output_price = 2
"""


def primary(home, model=None):
    endpoint = endpoints(home, model)[0]
    return endpoint.provider, endpoint.name, endpoint.base_url, endpoint.api_key


@pytest.mark.parametrize("provider", [name for name, preset in PRESETS.items() if preset.key_variable])
def test_a_preset_needs_only_its_key(load, provider):
    preset, config = PRESETS[provider], f"[model]\nprovider = '{provider}'"
    home = load(config, **{preset.key_variable: " key\n"})
    assert primary(home) == (provider, preset.name, preset.base_url, ("key",))
    with pytest.raises(ConfigError, match=f"{preset.key_variable}.*turnkeeper setup"):
        endpoints(load(config))


@pytest.mark.parametrize(
    ("environment", "provider", "url", "keys"),
    [
        ({"OPENAI_API_KEY": "o", "ANTHROPIC_API_KEY": "a"}, "openai", OPENAI, ("o",)),
        ({"OPENAI_API_KEY": "o", "OPENAI_BASE_URL": OWN}, "openai", OWN, ("o",)),
        ({"OPENAI_BASE_URL": OWN}, "openai", OWN, ()),
        ({"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": "a"}, "anthropic", "https://api.anthropic.com", ("a",)),
        ({"OPENROUTER_API_KEY": "r"}, "openrouter", "https://openrouter.ai/api/v1", ("r",)),
    ],
)
def test_with_no_table_the_environment_picks(load, environment, provider, url, keys):
    assert primary(load(**environment)) == (provider, PRESETS[provider].name, url, keys)


def test_a_variable_names_the_model_unless_the_file_or_the_caller_does(load):
    assert primary(load(dotenv="OPENAI_API_KEY=o", TURNKEEPER_MODEL="m")) == ("openai", "m", OPENAI, ("o",))
    home = load(TURNKEEPER_MODEL="ollama:qwen3:8b")
    assert primary(home) == ("ollama", "qwen3:8b", OLLAMA, ())
    assert primary(home, "other") == ("ollama", "other", OLLAMA, ())
    assert primary(load(TABLE, TURNKEEPER_MODEL="ollama:m"))[1] == "big"


def test_an_endpoint_with_a_name_is_chosen_wherever_a_model_is_named(load):
    table = TABLE.replace("[model]", "[providers.attic]")
    assert primary(load(table, OPENAI_API_KEY="o"), "attic:") == ("openai", "big", OWN, ("own-key",))
    home = load(table, OPENAI_API_KEY="o", TURNKEEPER_MODEL="attic:small")
    assert primary(home) == ("openai", "small", OWN, ("own-key",))
    assert primary(home, "ollama:m") == ("ollama", "m", OLLAMA, ())


def test_nothing_configured_is_its_own_error(load):
    with pytest.raises(NoModelError, match="turnkeeper setup"):
        endpoints(load(GROQ_API_KEY="meant-for-another-program"))


def test_a_named_model_with_nowhere_to_go_is_an_error_and_not_the_lack_of_one(load):
    with pytest.raises(ConfigError, match="PROVIDER:big") as caught:
        endpoints(load(TURNKEEPER_MODEL="big"))
    assert not isinstance(caught.value, NoModelError)


@pytest.mark.parametrize(
    ("model", "name", "price"),
    [
        ("small", "small", None),
        ("openai:small", "small", None),
        ("openai:big", "big", 1),
        ("openai:", "big", 1),
        ("llama3:8b", "llama3:8b", None),
        ("ft:gpt-4.1:acme", "ft:gpt-4.1:acme", None),
    ],
)
def test_an_override_keeps_the_endpoint_but_not_another_models_prices(load, model, name, price):
    home = load(TABLE)
    assert primary(home, model) == ("openai", name, OWN, ("own-key",))
    assert endpoints(home, model)[0].input_price == price


def test_another_provider_gets_nothing_of_the_table(load):
    (endpoint,) = endpoints(load(TABLE + "api_key_command = 'own-command'", GROQ_API_KEY="g"), "groq:m")
    assert (endpoint.base_url, endpoint.api_key) == ("https://api.groq.com/openai/v1", ("g",))
    assert "own-" not in repr(endpoint)


def test_an_ollama_tag_does_not_send_the_turn_to_the_provider_of_that_name(load):
    home = load("[model]\nprovider = 'ollama'", MISTRAL_API_KEY="m")
    assert primary(home, "mistral:7b") == ("ollama", "mistral:7b", OLLAMA, ())
    assert primary(home, "mistral:mistral-small-latest")[0] == "mistral"


@pytest.mark.parametrize(
    ("table", "url", "keys"),
    [
        (f"base_url = '{OWN}'", OWN, ()),
        (f"base_url = '{OWN}'\napi_key = '${{OPENAI_API_KEY}}'", OWN, ("env",)),
        ("base_url = 'http://api.openai.com/v1'", "http://api.openai.com/v1", ()),
        (f"base_url = '{OPENAI}/'", OPENAI, ("env",)),
        ("api_key_command = 'print-key'", OPENAI, ()),
    ],
)
def test_the_environments_key_goes_to_no_other_address_unless_the_file_says_so(load, table, url, keys):
    assert primary(load(f"[model]\n{table}", OPENAI_API_KEY="env"))[2:] == (url, keys)


@pytest.mark.parametrize(("table", "url", "key"), [("api_key = 'own'", OPENAI, "own"), ("name = 'm'", OWN, "env")])
def test_the_environments_url_gets_only_the_environments_key(load, table, url, key):
    assert primary(load(f"[model]\n{table}", OPENAI_API_KEY="env", OPENAI_BASE_URL=OWN))[2:] == (url, (key,))


def test_fallbacks_follow_in_order_and_are_resolved_too(load):
    config = f"""{TABLE}
        [[fallbacks]]
        provider = "ollama"
        base_url = "http://127.0.0.1:9"
        [[fallbacks]]
        base_url = " {OWN}/chat/completions "
        api_key = ["a ", "", "b", "a"]
        [[fallbacks]]
        provider = "scripted"
        name = "script.json"
    """
    found = [(endpoint.base_url, endpoint.api_key) for endpoint in endpoints(load(config), "local:m.gguf")]
    assert found == [("", ()), (OWN, ()), (OWN, ("a", "b")), ("", ())]


@pytest.mark.parametrize(
    ("table", "window"),
    [
        ("provider = 'local'\nname = 'm'", 8192),
        ("provider = 'local'\nname = 'm'\ncontext_window = 128000", 128_000),
        ("provider = 'anthropic'\napi_key = 'k'", PRESETS["anthropic"].context_window),
        ("provider = 'anthropic'\napi_key = 'k'\nname = 'other'", 128_000),
        (f"base_url = '{OWN}'", 128_000),
    ],
)
def test_the_window_is_the_files_or_else_a_safe_one_for_the_provider(load, table, window):
    found = endpoints(load(f"[model]\n{table}"))[0].context_window
    assert (found, type(found)) == (window, int)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("provider = 'Antropic'", 'Did you mean "anthropic"'),
        ("provider = 'hunter2'", "provider must be one of openai, "),
        ("provider = 'local'", "name is missing"),
        *((f"base_url = '{url}'", "base_url must be an http") for url in ("host:80", "ftp://h", "http://", "http://[")),
        *((f"base_url = 'http://{rest}'", "base_url must be an http") for rest in ("h:x", "h/a b", "h#hunter2")),
        ("base_url = 'http://me:hunter2@h'", "must not hold a user or password"),
        *((f'api_key = "{key}"', "api_key holds a space") for key in ("hunter2\\nx", "Bearer hunter2", "“hunter2”")),
        ('api_key = "k"\nheaders = {A = "hunter2\\r\\nB: c"}', "line break or control character in A"),
        ('api_key = "k"\nheaders = {"A: hunter2" = ""}', "a name that HTTP does not allow"),
    ],
)
def test_a_faulty_endpoint_is_named_without_its_secrets(load, table, expected):
    with pytest.raises(ConfigError, match=r"config\.toml: \[\[fallbacks\]\] #1 ") as caught:
        endpoints(load(f"{TABLE}[[fallbacks]]\n{table}"))
    assert expected in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_mistyped_provider_in_the_override_gets_the_nearest_spelling(load):
    with pytest.raises(ConfigError, match="Did you mean ollama:qwen3:8b"):
        endpoints(load(TABLE), "olama:qwen3:8b")
