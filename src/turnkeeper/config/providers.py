"""Resolves the settings, the environment and `--model` into the endpoints that a turn may call."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from msgspec.structs import replace

from turnkeeper.config.catalog import listed_window
from turnkeeper.config.files import CONFIG_FILE
from turnkeeper.config.home import Home
from turnkeeper.config.presets import ADAPTED, PRESETS, UNLISTED, Preset
from turnkeeper.config.secrets import holds_a_secret
from turnkeeper.config.settings import ModelSettings, Unchosen
from turnkeeper.config.urls import is_azure, with_path
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.spelling import did_you_mean, nearest
from turnkeeper.core.text import one_line

# The first of these that is set picks the provider when the file names none.
_PROVIDER_BY_VARIABLE = {
    "OPENAI_API_KEY": "openai",
    "ANTHROPIC_API_KEY": "anthropic",
    "OPENROUTER_API_KEY": "openrouter",
    "OPENAI_BASE_URL": "openai",
}
_KEY_PARAMETERS = ("code", "sig", "signature")  # query parameters that are keys; URLs are stored and shown to hooks
_DEPLOYMENT = re.compile(r"(?<=/openai/deployments/)[^/?]+")  # in Azure's URL, where it picks the model


class NoModelError(ConfigError):
    """Neither the file, the environment nor the caller names a model."""


def endpoints(home: Home, model: str | None = None) -> tuple[ModelSettings, ...]:
    """Return the primary endpoint and then the fallbacks, fully resolved. `model` is `PROVIDER:NAME` or `NAME`."""
    file = home.path / CONFIG_FILE
    configured = home.settings.model
    primary, named = configured or _from_environment(home.environment), None
    for choice in filter(None, ("" if configured else home.environment.get("TURNKEEPER_MODEL"), model)):
        prefix, colon, name = choice.strip().partition(":")
        if colon and prefix in home.settings.providers:
            primary, named = _with_name(home.settings.providers[prefix], name.strip()), prefix
        elif choice.strip():
            primary, named = _overridden(primary, choice.strip()), None
    if primary is None:
        raise NoModelError(
            "No model is configured. Run `turnkeeper setup`, set OPENAI_API_KEY, ANTHROPIC_API_KEY or "
            "OPENROUTER_API_KEY, or name a provider as in `--model ollama:NAME`."
        )
    in_file = configured is not None and configured.provider == primary.provider
    where = f"{file}: [providers.{named}] " if named else f"{file}: [model] " if in_file else "The model's "
    places = [(primary, where)]
    places += [(table, f"{file}: [[fallbacks]] #{n} ") for n, table in enumerate(home.settings.fallbacks, 1)]
    return tuple(_resolved(table, home, where) for table, where in places)


def _error(problem: str) -> ConfigError:
    return ConfigError(one_line(problem, 2000))


def _from_environment(environment: Mapping[str, str]) -> ModelSettings | None:
    picks = (provider for variable, provider in _PROVIDER_BY_VARIABLE.items() if environment.get(variable, "").strip())
    return next((ModelSettings(provider) for provider in picks), None)


def _overridden(table: ModelSettings | None, model: str) -> ModelSettings:
    provider, name = _split(model, table)
    if provider and (table is None or provider != table.provider):
        # Nothing is carried over, so no key or header can reach a provider that it was not meant for.
        return ModelSettings(provider, name)
    if table is None:
        advice = f"Write PROVIDER:{model} with one of {', '.join(PRESETS)}, or run `turnkeeper setup`."
        raise _error(f'No provider is configured for the model "{model}". {advice}')
    return _with_name(table, name)


def _with_name(table: ModelSettings, name: str) -> ModelSettings:
    if name in ("", table.name or _deployment(table.base_url) or PRESETS.get(table.provider, Preset()).name):
        return table
    base_url = _DEPLOYMENT.sub(quote(name, safe="", errors="replace"), table.base_url)
    return replace(table, name=name, base_url=base_url, input_price=None, output_price=None)


def _deployment(url: str) -> str:
    found = _DEPLOYMENT.search(url.strip())
    return unquote(found[0]) if found else ""


def _split(model: str, table: ModelSettings | None) -> tuple[str | None, str]:
    """Split `model` into its provider, if any, and its name. Names hold colons too: qwen3:8b, ft:gpt-4.1:acme."""
    prefix, colon, name = model.partition(":")
    tagged = re.match(r"\d|latest$", name) is not None
    if not colon or (tagged and table and table.provider == "ollama"):  # to Ollama, mistral:7b is a model's name
        return None, model
    if prefix in PRESETS:
        return prefix, name.strip()
    if not tagged and (close := nearest(prefix, PRESETS, 0.75)):
        literal = f" For a model of that very name, write {table.provider}:{model}." if table else ""
        raise _error(f'The model "{model}" names no provider. Did you mean {close}:{name}?{literal}')
    return None, model


def _resolved(table: ModelSettings, home: Home, where: str) -> ModelSettings:
    preset = PRESETS.get(table.provider)
    if preset is None:
        advice = did_you_mean(table.provider, PRESETS) or 'For any compatible endpoint, write "openai" and a base_url.'
        raise _error(f"{where}provider must be one of {', '.join(PRESETS)}. {advice}")
    if not (table.name.strip() or preset.name):
        raise _error(f"{where}name is missing. Name the file or model that the provider {table.provider} is to run.")
    url, keys = _address(table, preset, home.environment, where)
    table = _with_base_url(table, url, where)
    table = replace(table, name=table.name.strip() or _deployment(table.base_url))
    window = _window(table, preset, home.path)
    headers = {header: _header(header, value, where) for header, value in table.headers.items()}
    return replace(table, name=table.name or preset.name, api_key=keys, context_window=window, headers=headers)


def _with_base_url(table: ModelSettings, url: str, where: str) -> ModelSettings:
    """Set the base URL, correcting it if the user pasted the URL of a request or of the bare server."""
    path, mark, query = url.partition("?")
    if query and table.provider in ADAPTED:
        raise _error(f"{where}base_url cannot have a query with the provider {table.provider}. Remove it.")
    if table.provider in ("openai", "responses") and urlsplit(path).path.endswith("/responses"):
        return replace(table, provider="responses", base_url=path.removesuffix("/responses") + mark + query)
    if not urlsplit(path).path and table.provider == "ollama":
        url = with_path(url, "/v1")
    elif not urlsplit(path).path and table.provider in ("openai", "responses") and _is_azure_resource(path):
        url = with_path(url, "/openai/v1")
    return replace(table, base_url=url)


def _is_azure_resource(url: str) -> bool:
    """An API Management gateway does not count, because its owner chooses its paths."""
    return is_azure(url) and not url.endswith(".azure-api.net")


def _window(table: ModelSettings, preset: Preset, home: Path) -> int:
    if not isinstance(table.context_window, Unchosen):
        return table.context_window
    if table.name in ("", preset.name) and table.base_url == preset.base_url:
        return preset.context_window
    listed = None
    if table.name and table.provider not in UNLISTED:  # with no name, another server runs whatever it has loaded
        listed = listed_window(home, provider=table.provider, name=table.name, base_url=table.base_url)
    return listed or min(preset.context_window, int(table.context_window))


def _address(
    table: ModelSettings, preset: Preset, environment: Mapping[str, str], where: str
) -> tuple[str, tuple[str, ...]]:
    """Return the URL and the keys. A key is only ever sent to the URL that it was configured with."""
    written = (table.api_key,) if isinstance(table.api_key, str) else table.api_key
    keys = _keys(written, f"{where}api_key")
    url = _url(table.base_url, f"{where}base_url") or preset.base_url
    if keys or table.api_key_command or not preset.key_variable or _origin(url) != _origin(preset.base_url):
        return url, keys
    keys = _keys((environment.get(preset.key_variable, ""),), preset.key_variable)
    if not table.base_url and not table.headers:
        url = _url(environment.get(preset.url_variable, ""), preset.url_variable) or url
    if not keys and _origin(url) == _origin(preset.base_url):
        raise _error(f"{where}api_key is missing. Set {preset.key_variable}, or run `turnkeeper setup`.")
    return url, keys


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower()


def _url(text: str, label: str) -> str:
    if not text.strip():
        return ""
    path, _, query = text.strip().partition("?")
    url = path.rstrip("/").removesuffix("/chat/completions").removesuffix("/messages") + (query and f"?{query}")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or re.search(r"[ #]", url):
        raise _error(f"{label} must be an http or https URL, such as http://localhost:8080/v1.")
    if "@" in parts.netloc:
        raise _error(f"{label} must not hold a user or password. Give them as api_key, or in headers.")
    if any(holds_a_secret(name, "") or name.lower() in _KEY_PARAMETERS for name, _ in parse_qsl(query)):
        raise _error(f"{label} must not hold a key in its query. Give it as api_key, or in headers.")
    return url


def _keys(written: tuple[str, ...], label: str) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(key.strip() for key in written if key.strip()))
    if not all(key.isascii() and key.isprintable() and " " not in key for key in keys):
        raise _error(f"{label} holds a space, line break or other character that no key has. Copy the key again.")
    return keys


def _header(name: str, value: str, where: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise _error(f"{where}headers has a name that HTTP does not allow. Use letters, digits and hyphens.")
    if not value.strip().isprintable():
        raise _error(f"{where}headers has a line break or control character in {name}. Remove it.")
    return value.strip()
