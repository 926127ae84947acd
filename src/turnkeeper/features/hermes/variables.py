"""Hermes' `.env`. Each variable's line says what uses it here, which is known only once the rest has moved."""

import re
from collections.abc import Iterator
from typing import Any

from turnkeeper.config.files import ENV_FILE, read_variables
from turnkeeper.config.presets import PRESETS
from turnkeeper.config.secrets import holds_a_secret
from turnkeeper.features.hermes.channels import TOKENS
from turnkeeper.features.hermes.move import Move, as_list, listing
from turnkeeper.features.hermes.providers import PROVIDERS

_OF_OUTGOING_HTTP = re.compile(r"(?i)(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)")
_OF_A_CLOUD = {"bedrock": "AWS_", "vertex": "GOOGLE_"}
_NEVER_FOR_COMMANDS = {*TOKENS.values(), *(key for provider in PROVIDERS.values() for key in provider.keys.split())}


def copy_variables(move: Move) -> dict[str, bool]:
    """Return whether each variable that could be stored is new here."""
    with move.attempt("key", ENV_FILE):
        move.env = {name: value for name, value in read_variables(move.source / ENV_FILE).items() if value}
        move.has_read_env = True
    move.variables |= move.env
    copied = {}
    for name, value in move.env.items():
        move.secrets.update([value] * holds_a_secret(name, value))
        with move.attempt("key", name):
            copied[name] = move.set_variable(name, value)
    return copied


def move_passthrough(move: Move) -> None:
    with move.attempt("setting", "terminal.env_passthrough"):
        listed = map(str, as_list((move.config.get("terminal") or {}).get("env_passthrough")))
        names = [name for name in listed if name not in _NEVER_FOR_COMMANDS and _is_hermes_value(move, name)]
        if names and move.set("setting", ("tools", "grant_env"), names, extend=True):
            move.moved("setting", "terminal.env_passthrough", f"Commands get {listing(names)}.")


def _is_hermes_value(move: Move, name: str) -> bool:
    """A secret of ours with the same name was never given to Hermes' commands."""
    return move.imported.environment.get(name) == move.variables.get(name)


def report_variables(move: Move, copied: dict[str, bool]) -> None:
    references = dict(_references(move.written(), ()))
    for name, is_new in copied.items():
        with move.attempt("key", name):
            if not is_new:
                why = "" if _is_hermes_value(move, name) else " Its value differs, and Hermes' skills will get yours."
                move.report("key", name, "kept ours", f".env has it already.{why}")
            elif use := references.get(name) or _use(move, name):
                move.moved("key", name, use)
            elif users := move.mentions.get(name):
                why = "Commands do not get it from .env, since no skill declares it."
                why += f" It is named in {listing(users)}."
                move.report("key", name, "not moved", f"{why} To give it to every command, add it to tools.grant_env.")
            else:
                move.report("key", name, "not moved", "Nothing here uses it. An unused copy goes in .env.")


def _references(value: Any, place: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    match value:
        case dict():
            for key, item in value.items():
                yield from _references(item, (*place, key))
        case list():
            for item in value:
                yield from _references(item, place)
        case str():
            yield from ((name, f"{'.'.join(place)} uses it.") for name in re.findall(r"\$\{(\w+)", value))
        case _:
            return


def _use(move: Move, name: str) -> str | None:
    """A variable that is no secret is granted to commands here, if a skill or a script names it."""
    settings = move.imported.settings
    clouds = tuple(
        _OF_A_CLOUD[one.provider]
        for one in (settings.model, *settings.fallbacks)
        if one and one.provider in _OF_A_CLOUD
    )
    if name in move.uses:
        return move.uses[name]
    if name in settings.tools.grant_env:
        return "Commands get it."
    if _OF_OUTGOING_HTTP.fullmatch(name) or name.startswith(clouds):
        return "Outgoing requests use it."
    if name in move.mentions and "_" in name and not holds_a_secret(name, move.env[name]):
        move.set("key", ("tools", "grant_env"), [name], extend=True)
        return f"Commands get it through tools.grant_env, for {listing(move.mentions[name])}."
    preset = next((key for key, one in PRESETS.items() if one.key_variable == name), None)
    return preset and f"It is used only if you choose the provider {preset}, as in `--model {preset}:NAME`."
