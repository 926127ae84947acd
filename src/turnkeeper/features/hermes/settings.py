"""Hermes' `.env`, channels, MCP servers and other settings."""

import contextlib
import re
from typing import Any

from turnkeeper.config.files import ENV_FILE, read_variables
from turnkeeper.config.secrets import holds_a_secret
from turnkeeper.config.zones import zone
from turnkeeper.core.errors import ConfigError, InvalidInputError
from turnkeeper.features.channels.chats import as_typed, parse
from turnkeeper.features.hermes.move import Json, Move, as_list

_TOKENS = {"telegram": "TELEGRAM_BOT_TOKEN", "discord": "DISCORD_BOT_TOKEN", "slack": "SLACK_BOT_TOKEN"}
_TOKENS["matrix"] = "MATRIX_ACCESS_TOKEN"
_OTHER_CHANNELS = ("whatsapp", "signal", "email", "sms", "mattermost", "feishu", "dingtalk", "wecom", "weixin")
_USER_IDS = {"telegram": r"\d+", "discord": r"\d+", "slack": r"[UW][A-Z0-9]+", "matrix": r"@\S+:\S+"}
_MCP_KEYS = ("command", "args", "env", "url", "headers", "tools", "timeout", "connect_timeout", "enabled")
_READ = {"model", "providers", "fallback_providers", "fallback_model", "mcp_servers", "timezone", "_config_version"}
_READ_WITHIN = {"agent": "max_turns", "display": "busy_input_mode", "plugins": "enabled"}


def move_variables(move: Move) -> dict[str, str]:
    variables: dict[str, str] = {}
    with move.attempt("key", ENV_FILE):
        variables = {name: value for name, value in read_variables(move.source / ENV_FILE).items() if value}
        move.has_read_env = True
    move.variables |= variables
    for name, value in variables.items():
        with move.attempt("key", name):
            if move.set_variable(name, value):
                move.moved("key", name)
            else:
                move.report("key", name, "kept ours", ".env has it already.")
    return variables


def move_channels(move: Move, config: Json, variables: dict[str, str]) -> None:
    for name, token in _TOKENS.items():
        with move.attempt("channel", name):
            if token in variables:
                table, notes = _channel(name, config, variables)
                move.set("channel", ("channels", name), table, " ".join(notes))
    for name in _OTHER_CHANNELS:
        if any(variable.startswith(f"{name.upper()}_") for variable in variables):
            move.report("channel", name, "not moved", "Turnkeeper has no such channel.")


def _channel(name: str, config: Json, variables: dict[str, str]) -> tuple[Json, list[str]]:
    prefix, notes = name.upper(), [f"Install the extra `{name}`, and stop Hermes' gateway before you start ours."]
    listed = [user for user in re.split(r"[,\s]+", variables.get(f"{prefix}_ALLOWED_USERS", "")) if user]
    users = [user for user in listed if re.fullmatch(_USER_IDS[name], user)]
    if len(users) < len(listed) or not users:
        notes.append(f"Only users listed by id are served, and it has {len(users)}: see allowed_users.")
    ids = [int(user) if user.isdigit() else user for user in users]
    table: Json = {"token": f"${{{_TOKENS[name]}}}", "allowed_users": ids}
    if home := variables.get(f"{prefix}_HOME_CHANNEL") or variables.get(f"{prefix}_HOME_ROOM"):
        with contextlib.suppress(InvalidInputError):
            table["home"] = str(parse(name, home))
        notes += [] if "home" in table else [as_typed("Its home is no chat's id: send /sethome.", name, ["sethome"])]
    if (busy := (config.get("display") or {}).get("busy_input_mode")) in ("interrupt", "queue", "steer"):
        table["busy"] = busy
    needed = {"slack": ("app_token", "SLACK_APP_TOKEN"), "matrix": ("base_url", "MATRIX_HOMESERVER")}.get(name)
    if needed and needed[1] not in variables:
        raise ConfigError(f"It needs {needed[1]}, which is not in Hermes' .env.")
    return table | ({needed[0]: f"${{{needed[1]}}}"} if needed else {}), notes


def move_mcp_servers(move: Move, config: Json) -> None:
    with move.attempt("mcp", "mcp_servers"):
        for name, server in (config.get("mcp_servers") or {}).items():
            with move.attempt("mcp", str(name)):
                dropped = ", ".join(str(key) for key in server if key not in _MCP_KEYS)
                note = f" Dropped: {dropped}." if dropped else ""
                table = _without_secrets(move, f"MCP_{name}", "", _mcp_server(server))
                move.set("mcp", ("mcp", str(name)), table, f"Install the extra `mcp`.{note}")


def _mcp_server(server: Json) -> Json:
    tools = server.get("tools") or {}
    if server.get("enabled") in (False, "false", "no", "off"):
        raise ConfigError("It is disabled in Hermes.")
    if server.get("auth") or server.get("transport") == "sse" or (tools.get("exclude") and not tools.get("include")):
        raise ConfigError("OAuth, the SSE transport and tools.exclude are not supported. Add it by hand.")
    if not (server.get("command") or server.get("url")):
        raise ConfigError("It has neither a command nor a url.")
    table = {key: _text(server[key]) for key in ("command", "url") if server.get(key)}
    lists = {"args": server.get("args"), "tools": tools.get("include")}
    listed = {key: list(map(_text, as_list(one))) for key, one in lists.items() if one}
    named = {key: {str(k): _text(v) for k, v in server[key].items()} for key in ("env", "headers") if server.get(key)}
    spans = {"timeout_seconds": server.get("timeout"), "connect_seconds": server.get("connect_timeout")}
    return {**table, **listed, **{key: float(seconds) for key, seconds in spans.items() if seconds}, **named}


def _without_secrets(move: Move, place: str, key: str, value: Any) -> Any:
    match value:
        case dict():
            return {key: _without_secrets(move, f"{place}_{key}", key, item) for key, item in value.items()}
        case list():  # an argument is named by the option before it
            names = ["", *(item if item.startswith("-") else "" for item in value)]
            return [_without_secrets(move, f"{place}_{at}", names[at], item) for at, item in enumerate(value)]
        case str() if "${" not in value and value.isprintable() and holds_a_secret(key, value):
            return move.save_secret(place, value)
        case _:
            return value


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def move_other_settings(move: Move, config: Json) -> None:
    with move.attempt("setting", "agent.max_turns"):
        if steps := (config.get("agent") or {}).get("max_turns"):
            move.set("setting", ("agent", "max_steps"), int(steps))
    with move.attempt("setting", "timezone"):
        if config.get("timezone"):
            move.set("setting", ("cron", "timezone"), zone(str(config["timezone"])).key)
    for key, value in config.items():
        unread = [key]
        if key in _READ_WITHIN and isinstance(value, dict):
            unread = [f"{key}.{inner}" for inner in value if inner != _READ_WITHIN[key]]
        if key not in _READ and value and unread:
            name = unread[0] if len(unread) == 1 else f"the rest of {key}"
            move.report("setting", name, "not moved", "It has no equivalent here.")
