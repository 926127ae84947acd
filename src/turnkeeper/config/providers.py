"""From the settings, the environment and `--model` to the endpoints that a turn may call."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec.structs import replace

from turnkeeper.config.files import CONFIG_FILE
from turnkeeper.config.home import Home
from turnkeeper.config.presets import PRESETS, Preset
from turnkeeper.config.settings import ModelSettings, Unchosen
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.spelling import did_you_mean, nearest
from turnkeeper.core.text import one_line

# The first of these that is set picks the provider when the file names none.
_PICKS = {
    "OPENAI_API_KEY": "openai",
    "ANTHROPIC_API_KEY": "anthropic",
    "OPENROUTER_API_KEY": "openrouter",
    "OPENAI_BASE_URL": "openai",
}


class NoModelError(ConfigError):
    """Neither the file, the environment nor the caller names a model."""


def endpoints(home: Home, model: str | None = None) -> tuple[ModelSettings, ...]:
    """The primary and then the fallbacks, with nothing left to look up. `model` is `PROVIDER:NAME` or `NAME`."""
    file = home.path / CONFIG_FILE
    configured = home.settings.model
    primary = configured or _from_environment(home.environment)
    if model and model.strip():
        primary = _overridden(primary, model.strip())
    if primary is None:
        raise NoModelError(
            "No model is configured. Run `turnkeeper setup`, set OPENAI_API_KEY, ANTHROPIC_API_KEY or "
            "OPENROUTER_API_KEY, or name a provider as in `--model ollama:NAME`."
        )
    in_file = configured is not None and configured.provider == primary.provider
    places = [(primary, f"{file}: [model] " if in_file else "The model's ")]
    places += [(table, f"{file}: [[fallbacks]] #{n} ") for n, table in enumerate(home.settings.fallbacks, 1)]
    return tuple(_resolved(table, home.environment, where) for table, where in places)


def _fault(problem: str) -> ConfigError:
    return ConfigError(one_line(problem, 2000))


def _from_environment(environment: Mapping[str, str]) -> ModelSettings | None:
    picks = (provider for variable, provider in _PICKS.items() if environment.get(variable, "").strip())
    table = next((ModelSettings(provider) for provider in picks), None)
    model = environment.get("TURNKEEPER_MODEL", "").strip()
    return _overridden(table, model) if model else table


def _overridden(table: ModelSettings | None, model: str) -> ModelSettings:
    provider, name = _split(model, table)
    if provider and (table is None or provider != table.provider):
        # Nothing is carried over, so no key or header can reach a provider that it was not meant for.
        return ModelSettings(provider, name)
    if table is None:
        cure = f"Write PROVIDER:{model} with one of {', '.join(PRESETS)}, or run `turnkeeper setup`."
        raise _fault(f'No provider is configured for the model "{model}". {cure}')
    if name in ("", table.name or PRESETS.get(table.provider, Preset()).name):
        return table
    return replace(table, name=name, input_price=None, output_price=None)


def _split(model: str, table: ModelSettings | None) -> tuple[str | None, str]:
    """The provider, if `model` starts with one, and the name. Names hold colons too: qwen3:8b, ft:gpt-4.1:acme."""
    prefix, colon, name = model.partition(":")
    tagged = re.match(r"\d|latest$", name) is not None
    if not colon or (tagged and table and table.provider == "ollama"):  # there, mistral:7b is a name
        return None, model
    if prefix in PRESETS:
        return prefix, name.strip()
    if not tagged and (close := nearest(prefix, PRESETS, 0.75)):
        literal = f" For a model of that very name, write {table.provider}:{model}." if table else ""
        raise _fault(f'The model "{model}" names no provider. Did you mean {close}:{name}?{literal}')
    return None, model


def _resolved(table: ModelSettings, environment: Mapping[str, str], where: str) -> ModelSettings:
    preset = PRESETS.get(table.provider)
    if preset is None:
        cure = did_you_mean(table.provider, PRESETS) or 'For any compatible endpoint, write "openai" and a base_url.'
        raise _fault(f"{where}provider must be one of {', '.join(PRESETS)}. {cure}")
    name = table.name.strip() or preset.name
    if not name:
        raise _fault(f"{where}name is missing. Name the file or model that the provider {table.provider} is to run.")
    base_url, keys = _address(table, preset, environment, where)
    window = table.context_window
    if isinstance(window, Unchosen):  # a preset knows its own model's window only, so stay low for the others
        known = (name, base_url) == (preset.name, preset.base_url)
        window = preset.context_window if known else min(preset.context_window, int(window))
    headers = {header: _header(header, value, where) for header, value in table.headers.items()}
    return replace(table, name=name, base_url=base_url, api_key=keys, context_window=window, headers=headers)


def _address(
    table: ModelSettings, preset: Preset, environment: Mapping[str, str], where: str
) -> tuple[str, tuple[str, ...]]:
    """The URL and the keys. A key goes only to the URL that was configured along with it."""
    written = (table.api_key,) if isinstance(table.api_key, str) else table.api_key
    keys = _keys(written, f"{where}api_key")
    url = _url(table.base_url, f"{where}base_url") or preset.base_url
    if table.provider == "ollama" and not urlsplit(url).path:  # the address that Ollama prints lacks it
        url += "/v1"
    if keys or table.api_key_command or not preset.key_variable or _origin(url) != _origin(preset.base_url):
        return url, keys
    keys = _keys((environment.get(preset.key_variable, ""),), preset.key_variable)
    if not table.base_url and not table.headers:
        url = _url(environment.get(preset.url_variable, ""), preset.url_variable) or url
    if not keys and _origin(url) == _origin(preset.base_url):
        raise _fault(f"{where}api_key is missing. Set {preset.key_variable}, or run `turnkeeper setup`.")
    return url, keys


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower()


def _url(text: str, label: str) -> str:
    # People paste the address of the request, where its base is wanted.
    url = text.strip().rstrip("/").removesuffix("/chat/completions").removesuffix("/messages")
    if not text.strip():
        return ""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or re.search(r"[ ?#]", url):
        raise _fault(f"{label} must be an http or https URL with no query, such as http://localhost:8080/v1.")
    if "@" in parts.netloc:
        raise _fault(f"{label} must not hold a user or password. Give them as api_key, or in headers.")
    return url


def _keys(written: tuple[str, ...], label: str) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(key.strip() for key in written if key.strip()))
    if not all(key.isascii() and key.isprintable() and " " not in key for key in keys):
        raise _fault(f"{label} holds a space, line break or other character that no key has. Copy the key again.")
    return keys


def _header(name: str, value: str, where: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise _fault(f"{where}headers has a name that HTTP does not allow. Use letters, digits and hyphens.")
    if not value.strip().isprintable():
        raise _fault(f"{where}headers has a line break or control character in {name}. Remove it.")
    return value.strip()
