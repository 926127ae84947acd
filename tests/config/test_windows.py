import json
import sys

import pytest

from turnkeeper.config.providers import endpoints

OWN = "base_url = 'http://127.0.0.1:9/v1'"


def window(home, model=None):
    return endpoints(home, model)[0].context_window


@pytest.mark.parametrize(
    ("provider", "name", "more", "expected"),
    [
        ("openai", "gpt-4", "", 8192),
        ("openai", "gpt-4", "context_window = 128000", 128_000),
        ("responses", "o3", OWN, 200_000),
        ("anthropic", "claude-haiku-4-5-20251001", "", 200_000),
        ("openrouter", "anthropic/claude-haiku-4.5", "", 200_000),
        ("gemini", "models/gemini-2.5-pro", "", 1_048_576),
        ("bedrock", "us.anthropic.claude-haiku-4-5-20251001-v1:0", "", 200_000),
        ("openai", "o3", "base_url = 'https://acme.openai.azure.com'", 200_000),
        ("openai", "team/claude-haiku-4-5", OWN, 200_000),
        ("openai", "ft:gpt-3.5-turbo-0125:acme::a1", "", 16_385),
        ("openai", "unheard-of", "", 128_000),
        ("ollama", "gpt-oss-120b", "", 4096),
    ],
)
def test_a_models_window_is_the_catalogs_unless_it_is_set(load, provider, name, more, expected):
    assert window(load(f"[model]\nprovider = '{provider}'\nname = '{name}'\napi_key = 'k'\n{more}")) == expected


def test_fallbacks_and_chosen_models_get_their_own_windows(load):
    home = load("[model]\n[[fallbacks]]\nname = 'gpt-4'", OPENAI_API_KEY="k", ANTHROPIC_API_KEY="k")
    assert [one.context_window for one in endpoints(home, "o3")] == [200_000, 8192]
    assert window(home, "anthropic:claude-haiku-4-5") == 200_000


def test_the_catalog_is_imported_only_for_a_model_that_is_new_to_the_home(load, monkeypatch):
    home = load(OPENAI_API_KEY="k")
    assert (window(home, "gpt-4"), window(home, "unheard-of")) == (8192, 128_000)
    monkeypatch.setitem(sys.modules, "genai_prices.data_snapshot", None)
    assert [window(home, name) for name in ("gpt-4", "unheard-of", None)] == [8192, 128_000, 1_050_000]
    with pytest.raises(ImportError):
        window(home, "o3")


def test_a_cache_that_is_outdated_damaged_or_unwritable_changes_nothing(load):
    home = load(OPENAI_API_KEY="k")
    window(home, "gpt-4")
    file = home.path / ".windows.json"
    outdated = json.loads(file.read_text().replace("8192", "5")) | {"catalog": "older"}
    for text in (json.dumps(outdated), "[{"):
        file.write_text(text)
        assert window(home, "gpt-4") == 8192
    file.unlink()
    file.mkdir()
    assert window(home, "gpt-4") == 8192
