"""Hermes' `model`, its fallbacks, its own providers, and the models of jobs."""

import re

from turnkeeper.config.presets import PRESETS
from turnkeeper.config.providers import endpoints
from turnkeeper.features.hermes.endpoints import own_endpoints, table_for
from turnkeeper.features.hermes.move import Json, Move, as_list
from turnkeeper.store.keys import hashed

_EXTRA = "Install the extra `providers`."


def move_models(move: Move) -> None:
    config = move.config
    with move.attempt("model", "model"):
        if written := _usual(config):
            table = table_for(move, written, "MODEL")
            move.set("model", ("model",), table, _described(table), check=endpoints)
    tables: list[Json] = []
    listed = [*as_list(config.get("fallback_providers")), *as_list(config.get("fallback_model"))]
    for place, written in enumerate(listed, 1):
        with move.attempt("model", f"fallback {place}"):
            table = table_for(move, written, f"FALLBACK_{place}")
            tables += [table] * (table not in tables)
    with move.attempt("model", "fallbacks"):
        if tables:
            note = " ".join(map(_described, tables))
            move.set("model", ("fallbacks",), tables, note, check=lambda home: endpoints(home, "scripted:none"))
    with move.attempt("model", "providers"):
        for name in own_endpoints(config):
            with move.attempt("model", f"providers.{name}"):
                _add_provider(move, name, table_for(move, {"provider": name}, name))


def _usual(config: Json) -> Json:
    written = config.get("model") or {}
    return written if isinstance(written, dict) else {"default": written}


def _described(table: Json) -> str:
    extra = f" {_EXTRA}" * (table["provider"] in ("bedrock", "vertex"))
    return f"{table.get('name', 'The default model')} at {table.get('base_url') or table['provider']}.{extra}"


def _add_provider(move: Move, name: str, table: Json) -> str:
    """Return the name of the `[providers.NAME]` that holds the table. A different table of ours is never reused."""
    name = re.sub(r"[^\w-]+", "-", name)
    if name in PRESETS or move.written("providers", name) not in (None, table):
        name = f"{name}-{hashed(table)[:4]}"
    if move.written("providers", name) is None:
        move.set("model", ("providers", name), table, f"Choose it as `--model {name}:{table.get('name', 'MODEL')}`.")
    return name


def model_of(move: Move, job: Json) -> str | None:
    """The job's own model, as `PROVIDER:NAME`. Raises ConfigError."""
    provider, model, url = job.get("provider") or "auto", str(job.get("model") or ""), job.get("base_url")
    usual = _usual(move.config)
    if provider in ("auto", usual.get("provider")) and url in (None, "", usual.get("base_url")):
        if not model:
            return None
        written, role = usual | {"default": model}, "MODEL"
    else:
        written, role = {"provider": provider, "base_url": url, "model": model}, str(provider)
    table = table_for(move, written, role)
    model = table.pop("name", "") or str(usual.get("default") or "")
    ours = move.written("model") or {}
    if all(ours.get(key) == table.get(key) for key in ("provider", "base_url", "api_key")):
        return f"{table['provider']}:{model}"
    name = str(written.get("provider") or "hermes").lower().removeprefix("custom:").replace(" ", "-")
    entry = {key: value for key, value in (move.written("providers", name) or {}).items() if key != "name"}
    return f"{name if entry == table else _add_provider(move, name, table)}:{model}"
