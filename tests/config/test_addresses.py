"""From settings to the URL, format and key headers of a request. Nothing is sent."""

import pytest

from turnkeeper.config.providers import endpoints
from turnkeeper.core.errors import ConfigError
from turnkeeper.models.adaptation import wire_for

OPENAI = "https://api.openai.com/v1"
AZURE = "https://acme.openai.azure.com"
DEPLOYMENT = f"{AZURE}/openai/deployments/prod/chat/completions?api-version=2024-10-21"
OWN = "http://127.0.0.1:9"


def wire(home, model=None):
    return wire_for(endpoints(home, model)[0], "origin")


@pytest.mark.parametrize(
    ("table", "url"),
    [
        ("", f"{OPENAI}/responses"),
        ("extra_body = {reasoning_effort = 'low'}", f"{OPENAI}/responses"),
        (f"base_url = '{OPENAI}/chat/completions'", f"{OPENAI}/responses"),
        ("base_url = 'https://EU.api.openai.com:443/v1/'", "https://EU.api.openai.com:443/v1/responses"),
        ("extra_body = {seed = 7}", f"{OPENAI}/chat/completions"),
        ("name = 'gpt-audio'", f"{OPENAI}/chat/completions"),
        ("base_url = 'https://api.openai.com.invalid/v1'", "https://api.openai.com.invalid/v1/chat/completions"),
        (f"base_url = '{OWN}/v1/?a=b/&c=%26'", f"{OWN}/v1/chat/completions?a=b/&c=%26"),
        (f"provider = 'responses'\nbase_url = '{OWN}/v1?a=b'", f"{OWN}/v1/responses?a=b"),
        (f"provider = 'anthropic'\nbase_url = '{OWN}/v1/messages?beta=true'", f"{OWN}/v1/messages?beta=true"),
        (f"provider = 'ollama'\nbase_url = '{OWN}?a=b'", f"{OWN}/v1/chat/completions?a=b"),
        (f"base_url = '{DEPLOYMENT}'", DEPLOYMENT),
        (f"base_url = '{DEPLOYMENT.replace('/chat/completions', '')}'", DEPLOYMENT),
        (f"base_url = '{AZURE}/openai/v1/'", f"{AZURE}/openai/v1/chat/completions"),
        (f"provider = 'responses'\nbase_url = '{AZURE}/'", f"{AZURE}/openai/v1/responses"),
        (f"base_url = '{AZURE}/openai/responses?api-version=1'", f"{AZURE}/openai/responses?api-version=1"),
    ],
)
def test_a_request_goes_where_the_settings_mean(load, table, url):
    assert wire(load(f"[model]\napi_key = 'k'\n{table}")).url == url


def test_a_bare_key_gets_responses_unless_the_environment_names_another_server(load):
    assert wire(load(OPENAI_API_KEY="k"), "gpt-5.6").url == f"{OPENAI}/responses"
    assert wire(load(OPENAI_API_KEY="k", OPENAI_BASE_URL=OWN)).url == f"{OWN}/chat/completions"


def test_on_azure_the_deployment_is_the_model(load):
    home = load(f"[model]\nbase_url = '{DEPLOYMENT}'")
    assert endpoints(home)[0].name == "prod"
    assert wire(home, "other").url == DEPLOYMENT.replace("prod", "other")


@pytest.mark.parametrize("provider", ["openai", "responses"])
@pytest.mark.parametrize(
    ("url", "key", "names"),
    [
        (f"{AZURE}/openai/v1", "k", {"Authorization", "Api-Key"}),
        (f"{OWN}/gateway?api-version=1", "k", {"Authorization", "Api-Key"}),
        (DEPLOYMENT, "eyJhbGci.eyJhdWQi.c2ln", {"Authorization"}),
        (f"{OWN}/openai/v1", "k", {"Authorization"}),
    ],
)
def test_only_azure_gets_a_key_as_api_key_and_never_a_token(load, provider, url, key, names):
    assert wire(load(f"[model]\nprovider = '{provider}'\nbase_url = '{url}'")).headers(key).keys() == names


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("provider = 'responses'\nextra_body = {seed = 7}", "'seed'.*provider = \"openai\""),
        (f"provider = 'google'\nbase_url = '{OWN}?a=b'", "cannot have a query"),
        *((f"base_url = '{OWN}?v=1&{name}=hunter2'", "key in its query") for name in ("key", "api-key", "code")),
    ],
)
def test_an_address_or_option_that_cannot_work_is_refused(load, table, said):
    with pytest.raises(ConfigError, match=said) as raised:
        wire(load(f"[model]\napi_key = 'k'\n{table}"))
    assert "hunter2" not in str(raised.value)
