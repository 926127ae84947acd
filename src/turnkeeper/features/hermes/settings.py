"""Hermes' MCP servers and its single settings, and what is said of the settings that stay behind."""

from typing import Any

from turnkeeper.config.zones import zone
from turnkeeper.core.errors import ConfigError
from turnkeeper.features.hermes.move import Json, Move, as_list, is_off, nested
from turnkeeper.system.files import expanded

_MCP_KEYS = ("command", "args", "env", "url", "headers", "tools", "timeout", "connect_timeout", "enabled")
_READ = (
    *("model", "providers", "custom_providers", "fallback_providers", "fallback_model", "mcp_servers", "timezone"),
    *("toolsets", "platform_toolsets", "known_plugin_toolsets", "command_allowlist", "stt", "onboarding"),
)
_READ_WITHIN = {
    "agent": ("max_turns", "disabled_toolsets"),
    "display": ("busy_input_mode",),
    "plugins": ("enabled", "disabled"),
    "terminal": ("cwd", "backend", "env_passthrough"),
    "approvals": ("deny",),
    "skills": ("disabled", "platform_disabled", "external_dirs"),
    "web": ("backend", "search_backend"),
}
_NO_FOLDER = (".", "auto", "cwd")  # these mean wherever Hermes is started
# Safeguards that have no equivalent, with what their loss means.
_SAFEGUARDS = {
    "security.website_blocklist.enabled": "the web tools are not kept from those sites. Use a pre_tool_call hook.",
    "memory.write_approval": "the agent writes to its memory without asking.",
    "skills.write_approval": "the agent changes skills under [tools] approvals, which may not ask.",
    "hooks": "shell hooks do not run, so they block nothing. Write them as a plugin.",
}


def move_mcp_servers(move: Move) -> None:
    with move.attempt("mcp", "mcp_servers"):
        for name, server in (move.config.get("mcp_servers") or {}).items():
            with move.attempt("mcp", str(name)):
                dropped = ", ".join(str(key) for key in server if key not in _MCP_KEYS)
                note = f" Dropped: {dropped}." if dropped else ""
                table = _without_secrets(move, f"MCP_{name}", "", _mcp_server(server))
                move.set("mcp", ("mcp", str(name)), table, f"Install the extra `mcp`.{note}")
    move.imported_servers = list(move.written("mcp") or ())


def _mcp_server(server: Json) -> Json:
    tools = server.get("tools") or {}
    if is_off(server.get("enabled")):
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
        case str():
            return move.unless_secret(place, key, value)
        case _:
            return value


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def move_other_settings(move: Move) -> None:
    config = move.config
    with move.attempt("setting", "agent.max_turns"):
        if steps := (config.get("agent") or {}).get("max_turns"):
            move.set("setting", ("agent", "max_steps"), int(steps))
    with move.attempt("setting", "timezone"):
        if config.get("timezone"):
            move.set("setting", ("cron", "timezone"), zone(str(config["timezone"])).key)
    with move.attempt("setting", "terminal"):
        _move_workspace(move, config.get("terminal") or {})
    for name, loss in _SAFEGUARDS.items():
        if nested(config, *name.split(".")):
            move.report("setting", name, "not moved", f"WARNING: {loss}")
    for key, value in config.items():
        unread = [str(key)]
        if key in _READ_WITHIN and isinstance(value, dict):
            unread = [f"{key}.{inner}" for inner in value if inner not in _READ_WITHIN[key] and value[inner]]
        if key not in (*_READ, *_SAFEGUARDS) and not str(key).startswith("_") and value and unread:
            name = unread[0] if len(unread) == 1 else f"the rest of {key}"
            move.report("setting", name, "not moved", "It has no equivalent here.")


def _move_workspace(move: Move, terminal: Json) -> None:
    if (backend := terminal.get("backend") or move.env.get("TERMINAL_ENV") or "local") != "local":
        raise ConfigError(f"WARNING: Hermes ran commands in {backend}. Here they run on this machine, in the sandbox.")
    variable = next((name for name in ("TERMINAL_CWD", "MESSAGING_CWD") if name in move.env), "")
    if (written := str(terminal.get("cwd") or ".")) in _NO_FOLDER and variable:
        written, move.uses[variable] = move.env[variable], "It became agent.workspace."
    if written not in _NO_FOLDER:
        if not ((folder := expanded(written)).is_absolute() and folder.is_dir()):
            raise ConfigError(f"terminal.cwd is {written}, which is not the full path of a folder here.")
        note = "`turnkeeper chat` and `run` work there too, and not in the current folder."
        move.set("setting", ("agent", "workspace"), str(folder), note)
