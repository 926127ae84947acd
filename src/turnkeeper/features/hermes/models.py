"""Hermes' `model`, `providers` and `fallback_providers`."""

import re

from turnkeeper.config.presets import PRESETS
from turnkeeper.core.errors import ConfigError
from turnkeeper.features.hermes.move import Json, Move, as_list

_ALIASES = {"openai-api": "openai", "google": "gemini", "claude": "anthropic", "aws-bedrock": "bedrock"}
_MODES = {"anthropic_messages": "anthropic", "codex_responses": "responses", "bedrock_converse": "bedrock"}
_BY_KEY = ("openrouter", "anthropic", "openai")  # the order in which Hermes' `auto` provider looks for a key


def move_models(move: Move, config: Json) -> None:
    with move.attempt("model", "model"):
        if written := config.get("model"):
            written = written if isinstance(written, dict) else {"default": written}
            move.set("model", ("model",), _table(move, config, written, "MODEL"))
    with move.attempt("model", "providers"):
        chosen = str([config.get(key) for key in ("model", "fallback_providers", "fallback_model")])
        for name in (name for name in config.get("providers") or () if str(name) not in chosen):
            move.report("model", f"providers.{name}", "not moved", "Neither the model nor a fallback uses it.")
    tables = []
    for place, written in enumerate(as_list(config.get("fallback_providers") or config.get("fallback_model")), 1):
        with move.attempt("model", f"fallback {place}"):
            tables.append(_table(move, config, written, f"FALLBACK_{place}"))
    with move.attempt("model", "fallbacks"):
        if tables:
            move.set("model", ("fallbacks",), tables)


def _table(move: Move, config: Json, written: Json, role: str) -> Json:
    named = str(written.get("provider") or "auto").strip()
    own = (config.get("providers") or {}).get(named.removeprefix("custom:")) or {}
    given = own | {key: value for key, value in written.items() if value}
    variables, named = move.variables, _ALIASES.get(named.lower(), named.lower())
    url = given.get("base_url") or given.get("api") or given.get("url")
    url = url or (variables.get("OPENAI_BASE_URL") if named == "custom" else None)
    provider = _MODES.get(given.get("api_mode", "")) or _provider(named, url, move)
    if named in ("nous", "openai-codex", "copilot") or provider is None:
        raise ConfigError(f"The provider {named} is not supported here, nor is its login. Run `turnkeeper setup`.")
    name = str(given.get("default") or given.get("model") or given.get("default_model") or "")
    key, variable = str(given.get("api_key") or ""), PRESETS[provider].key_variable
    key = f"${{{given['key_env']}}}" if given.get("key_env") else key
    if not key and variables.get(variable) and (named in PRESETS or named == "custom" or not url):
        key = f"${{{variable}}}"
    key = _key_reference(move, key, role)
    table = {"provider": provider, "name": name if provider == "openrouter" else name.removeprefix(f"{named}/")}
    more = {"base_url": url, "api_key": key, "context_window": int(given.get("context_length") or 0)}
    return {key: value for key, value in (table | more).items() if value}


def _provider(named: str, url: object, move: Move) -> str | None:
    if named in PRESETS and named not in ("local", "proxy", "scripted"):
        return named
    if url:
        return next((name for name, preset in PRESETS.items() if preset.base_url == str(url).rstrip("/")), "openai")
    keyed = (name for name in _BY_KEY if move.variables.get(PRESETS[name].key_variable))
    return next(keyed, None) if named == "auto" else None


def _key_reference(move: Move, key: str, role: str) -> str:
    """Return a `${NAME}` that holds Hermes' key. A different key of ours must never be sent to Hermes' endpoint."""
    if named := re.fullmatch(r"\$\{(\w+)\}", key):
        theirs, ours = move.variables.get(named[1]), move.imported.environment.get(named[1])
        if not theirs:
            raise ConfigError(f"Its key is in {named[1]}, which Hermes does not have.")
        if theirs == ours:
            return key
        key = theirs
    if not key and not move.has_read_env:
        raise ConfigError("Its key may be in Hermes' .env. Mend that file, and import again.")
    return key and move.save_secret(f"{role}_API_KEY", key)
