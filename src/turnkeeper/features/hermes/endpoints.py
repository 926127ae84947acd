"""Turns one of Hermes' descriptions of an endpoint into a table like `[model]`."""

import contextlib
import json
import re
from urllib.parse import urlsplit

from turnkeeper.config.files import read_text
from turnkeeper.core.errors import ConfigError
from turnkeeper.features.hermes import providers
from turnkeeper.features.hermes.move import Json, Move, as_list
from turnkeeper.features.hermes.providers import PROVIDERS, Provider

_FORMATS = {"anthropic_messages": "anthropic", "codex_responses": "responses", "bedrock_converse": "bedrock"}
_SPELLINGS = {
    "base_url": ("base_url", "baseUrl", "api", "url"),
    "api_key": ("api_key", "apiKey"),
    "key_env": ("key_env", "keyEnv", "api_key_env", "apiKeyEnv"),
    "api_mode": ("api_mode", "apiMode", "transport"),
    "model": ("default", "model", "default_model", "defaultModel"),
    "context_length": ("context_length", "contextLength"),
    "headers": ("extra_headers", "default_headers"),
    **{key: (key,) for key in ("models", "extra_body", "max_tokens")},
}
_KEEP_THEIR_PREFIX = ("openrouter", "nvidia", "custom")  # their models are named as in nvidia/NAME


def own_endpoints(config: Json) -> dict[str, Json]:
    """The entries of `providers` and `custom_providers`, by the names that Hermes finds them under."""
    entries = [(one.get("name"), one) for one in as_list(config.get("custom_providers")) if isinstance(one, dict)]
    entries += (config.get("providers") or {}).items()
    return {_slug(name): one for name, one in entries if name and isinstance(one, dict)}


def _slug(name: object) -> str:
    return re.sub(r"\s+", "-", str(name).strip().lower().removeprefix("custom:"))


def table_for(move: Move, written: Json, role: str) -> Json:
    """`role` names the variable that is made for a key which has none. Raises ConfigError."""
    named, given = _with_its_entry(move, str(written.get("provider") or "auto"), _respelled(written))
    known, model = PROVIDERS[named], str(given.get("model") or "")
    key = _key(move, named, given)
    url = _url(move, named, given, _expanded(move, key))
    if not (url or known.preset):
        raise ConfigError(f"The provider {named} has no base_url.")
    if named not in _KEEP_THEIR_PREFIX and providers.canonical(model.partition("/")[0]) == named:
        model = model.partition("/")[2] or model
    if named == "anthropic" and model.startswith("claude-"):
        model = model.replace(".", "-")
    provider = _FORMATS.get(given.get("api_mode", "")) or _format(named, url, model)
    key = _key_reference(move, key, role)
    headers = {
        name: move.unless_secret(f"{role}_{name}", name, str(one)) for name, one in given.get("headers", {}).items()
    }
    if provider == "anthropic" and named.startswith("minimax"):
        headers["Authorization"] = f"Bearer {key}"
    table = {
        "provider": provider,
        "name": model,
        "base_url": "" if (provider, url) == (known.preset, known.url) or provider == "bedrock" else url,
        "api_key": key,
        "context_window": _window(given, model),
        "max_output_tokens": int(given.get("max_tokens") or 0),
        "headers": headers,
        "extra_body": given.get("extra_body"),
    }
    return {name: value for name, value in table.items() if value}


def _respelled(written: Json) -> Json:
    found = {key: next(filter(None, map(written.get, names)), None) for key, names in _SPELLINGS.items()}
    return {key: value for key, value in found.items() if value}


def _with_its_entry(move: Move, name: str, given: Json) -> tuple[str, Json]:
    """The provider's usual name, and the description completed from the entry with the same name or address."""
    entries, named = own_endpoints(move.config), providers.canonical(name)
    titled = (one for one in entries.values() if _slug(one.get("name")) == _slug(name))
    entry = _respelled(entries.get(_slug(name)) or next(titled, {}))
    if entry.get("base_url") and named not in PROVIDERS:
        return "custom", {"is_an_entry": True} | entry | given
    if re.fullmatch(providers.LOGINS, named):
        raise ConfigError(f"The provider {named} needs a login, which is not supported. Run `turnkeeper setup`.")
    url = str(given.get("base_url", "")).rstrip("/")
    if url and not entry:
        there = [one for one in map(_respelled, entries.values()) if str(one.get("base_url")).rstrip("/") == url]
        entry = max(there, key=lambda one: bool(_window(one, given.get("model", ""))), default={})
    if named not in PROVIDERS and url:
        named = next((key for key, one in PROVIDERS.items() if one.url == url), "")
        return named or "custom", {"is_an_entry": not named} | entry | given
    if named == "auto":
        usual = (key for key in PROVIDERS if key not in providers.NEVER_AUTOMATIC)
        named = next((key for key in usual if _variable_of(move, PROVIDERS[key])), "")
    if named not in PROVIDERS:
        raise ConfigError(f"The provider {name} has no address or key that is known here. Run `turnkeeper setup`.")
    return named, entry | given


def _variable_of(move: Move, provider: Provider) -> str:
    return next((name for name in provider.keys.split() if move.variables.get(name)), "")


def _key(move: Move, named: str, given: Json) -> str:
    """The key itself, or a `${NAME}` that holds it in Hermes."""
    if given.get("key_env") and (move.variables.get(given["key_env"]) or not given.get("api_key")):
        return f"${{{given['key_env']}}}"
    if given.get("api_key"):
        return str(given["api_key"])
    if not given.get("is_an_entry") and (variable := _variable_of(move, PROVIDERS[named])):
        return f"${{{variable}}}"
    for one in _logins(move).get("credential_pool", {}).get(named, ()):
        if one.get("auth_type") == "api_key" and one.get("access_token"):
            return str(one["access_token"])
    if not move.has_read_env:
        raise ConfigError("Its key may be in Hermes' .env. Mend that file, and import again.")
    if named not in providers.MAY_LACK_A_KEY:
        raise ConfigError(
            f"Hermes has no {PROVIDERS[named].keys.split()[0]} for {named}, and logins are not supported."
        )
    return ""


def _logins(move: Move) -> Json:
    with contextlib.suppress(ValueError, TypeError, ConfigError):
        return dict(json.loads(read_text(move.source / "auth.json")))
    return {}


def _expanded(move: Move, text: str) -> str:
    return re.sub(r"\$\{(\w+)\}", lambda found: move.variables.get(found[1], found[0]), text)


def _url(move: Move, named: str, given: Json, key: str) -> str:
    known = PROVIDERS[named]
    url = _expanded(move, str(given.get("base_url") or "")).rstrip("/")
    if url not in ("", known.url):
        return url
    if overridden := move.variables.get(known.url_variable):
        move.uses[known.url_variable] = "It became a model's base_url."
        return overridden.rstrip("/")
    if named.startswith("kimi") and key.startswith("sk-kimi-"):
        return providers.KIMI_CODE
    detected = _logins(move).get("providers", {}).get(named, {}).get("detected_endpoint") or {}
    return str(detected.get("base_url") or known.url)


def _format(named: str, url: str, model: str) -> str:
    if re.search(r"/anthropic(/v1)?$", url) or url.startswith(providers.KIMI_CODE):
        return "anthropic"
    if urlsplit(url).hostname == "api.x.ai":
        return "responses"
    by_model = (form for start, form in providers.FORMATS_BY_MODEL.get(named, {}).items() if model.startswith(start))
    by_url = (one.preset for one in PROVIDERS.values() if one.preset == "anthropic" and one.url == url)
    return next(by_model, "") or PROVIDERS[named].preset or next(by_url, "openai")


def _window(given: Json, model: str) -> int:
    models = given.get("models") or {}
    if isinstance(models, list):
        models = {one.get("id") or one.get("name"): one for one in models if isinstance(one, dict)}
    return int(given.get("context_length") or (models.get(model) or {}).get("context_length") or 0)


def _key_reference(move: Move, key: str, role: str) -> str:
    if named := re.fullmatch(r"\$\{(\w+)\}", key):
        return move.reference(named[1])
    return key and move.save_secret(f"{role}_API_KEY", key)
