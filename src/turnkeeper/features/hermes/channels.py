"""Hermes' chat platforms, with whom they serve and the tools that they have."""

import contextlib
import json
import re

from turnkeeper.config.files import read_text
from turnkeeper.core.errors import ConfigError, InvalidInputError
from turnkeeper.core.people import OWNER
from turnkeeper.features.channels.accounts import allowed_accounts
from turnkeeper.features.channels.chats import as_typed, parse
from turnkeeper.features.hermes.move import Json, Loss, Move, is_off, nested
from turnkeeper.features.hermes.people import OTHER_PLATFORMS, Chats, Place
from turnkeeper.features.hermes.toolsets import Toolsets

TOKENS = {"telegram": "TELEGRAM_BOT_TOKEN", "discord": "DISCORD_BOT_TOKEN", "slack": "SLACK_BOT_TOKEN"}
TOKENS["matrix"] = "MATRIX_ACCESS_TOKEN"
_USER_IDS = {"telegram": r"\d+", "discord": r"\d+", "slack": r"[UW][A-Z0-9]+", "matrix": r"@\S+:\S+"}
_PAIRING_FOLDERS = ("platforms/pairing", "pairing")
_PLATFORM_TABLES = ((), ("platforms",), ("gateway", "platforms"))  # the places of a platform's table in config.yaml
_LIMIT_ON_CHATS = re.compile(r"(allowed|ignored)_(channels|chats|rooms|topics|threads)$", re.IGNORECASE)


def move_channels(move: Move, toolsets: Toolsets, chats: Chats) -> None:
    owners_before = [account for account, user in allowed_accounts(move.imported).items() if user == OWNER]
    accounts: dict[str, bool] = {}  # those that this import begins to serve, and whether each was paired
    for name, token in TOKENS.items():
        with move.attempt("channel", name):
            if token in move.env:
                accounts |= _move_channel(move, name, toolsets)
            elif move.written("channels", name) is not None:
                _report_unapplied_limit(move, name, toolsets)
    for name in OTHER_PLATFORMS:
        if any(variable.startswith(f"{name.upper()}_") for variable in move.env):
            move.report("channel", name, "not moved", "Turnkeeper has no such channel.")
    with move.attempt("user", OWNER):
        if accounts:
            _name_the_owner(move, accounts, owners_before, chats)


def _move_channel(move: Move, name: str, toolsets: Toolsets) -> dict[str, bool]:
    if move.written("channels", name) is not None:
        move.report("channel", f"channels.{name}", "kept ours", "config.toml has it already.")
        _report_unapplied_limit(move, name, toolsets)
        return {}
    if any(is_off(nested(move.config, *place, name, "enabled")) for place in _PLATFORM_TABLES):
        raise ConfigError("It is disabled in Hermes.")
    notes = [f"Install the extra `{name}`, and stop Hermes' gateway before you start ours."]
    paired = _paired(move, name)
    users = _users(move, name, paired, notes)
    table = {
        "token": move.reference(TOKENS[name]),
        "allowed_users": [int(one) if one.isdigit() else one for one in users],
    }
    table |= _options(move, name, notes)
    if (limit := toolsets.of_platform(name)).tools is not None:
        table["agent"] = profile = _free_profile(move, name, list(limit.tools))
        move.set("tools", ("agents", profile, "tools"), list(limit.tools), limit.note)
    note = " ".join(notes)
    move.set("channel", ("channels", name), table, note if users else Loss(note))
    return {f"{name}:{user}": user in paired for user in users}


def _free_profile(move: Move, channel: str, tools: list[str]) -> str:
    """A profile of ours with the same name may have more tools, so it is never reused."""
    while move.written("agents", channel) not in (None, {"tools": tools}):
        channel += "-hermes"
    return channel


def _report_unapplied_limit(move: Move, name: str, toolsets: Toolsets) -> None:
    if (tools := toolsets.of_platform(name, is_default=True).tools) is None:
        return
    settings = move.imported.settings
    ours = settings.agents.get(move.written("channels", name, "agent"), settings.agent).tools
    if ours is None or not set(ours) <= set(tools):
        why = f"WARNING: the limit was not applied, since [channels.{name}] is yours. Give that channel an `agent`"
        move.report("tools", f"platform_toolsets.{name}", "not moved", f"{why} with tools = {json.dumps(tools)}.")


def _paired(move: Move, name: str) -> list[str]:
    files = (move.source / folder / f"{name}-approved.json" for folder in _PAIRING_FOLDERS)
    found: list[str] = []
    with move.attempt("user", f"{name}-approved.json"):
        found += (str(user) for file in files for user in json.loads(read_text(file) or "{}"))
    return found


def _users(move: Move, name: str, paired: list[str], notes: list[str]) -> list[str]:
    own, shared = (
        re.findall(r"[^,\s]+", _take(move, name, f"{one}_ALLOWED_USERS")) for one in (name.upper(), "GATEWAY")
    )
    users = [user for user in dict.fromkeys([*own, *paired, *shared]) if re.fullmatch(_USER_IDS[name], user)]
    if not users or not set(own) <= set(users):
        notes.append(f"Only users listed by id are served, and it has {len(users)}: see allowed_users.")
    return users


def _take(move: Move, channel: str, variable: str) -> str:
    if variable in move.env:
        move.uses[variable] = f"It became part of [channels.{channel}]."
    return move.env.get(variable, "")


def _home(move: Move, name: str) -> str:
    return _take(move, name, f"{name.upper()}_HOME_CHANNEL") or _take(move, name, f"{name.upper()}_HOME_ROOM")


def _options(move: Move, name: str, notes: list[str]) -> Json:
    table: Json = {}
    if home := _home(move, name):
        thread = _take(move, name, f"{name.upper()}_HOME_CHANNEL_THREAD_ID")
        with contextlib.suppress(InvalidInputError):
            table["home"] = str(parse(name, f"{home}:{thread}" if thread else home))
        notes += [] if "home" in table else [as_typed("Its home is no chat's id: send /sethome.", name, ["sethome"])]
    if (busy := (move.config.get("display") or {}).get("busy_input_mode")) in ("interrupt", "queue", "steer"):
        table["busy"] = busy
    if needed := {"slack": ("app_token", "SLACK_APP_TOKEN"), "matrix": ("base_url", "MATRIX_HOMESERVER")}.get(name):
        if needed[1] not in move.env:
            raise ConfigError(f"It needs {needed[1]}, which is not in Hermes' .env.")
        table[needed[0]] = move.reference(needed[1])
    written = [key for key in move.env if key.startswith(name.upper())]
    written += [key for key, value in (move.config.get(name) or {}).items() if value]
    if limits := ", ".join(filter(_LIMIT_ON_CHATS.search, written)):
        notes.append(f"WARNING: {limits} does not apply. The users who are served are answered in any chat.")
    return table


def _name_the_owner(move: Move, accounts: dict[str, bool], before: list[str], chats: Chats) -> None:
    """Hermes has no owner. Ours is whoever gets the deliveries, or else the one account that was not paired."""
    homes = [chats.of(name, _home(move, name)) for name in {account.partition(":")[0] for account in accounts}]
    at_home = [account for account in accounts if Place(account) in homes]
    listed = [account for account, is_paired in accounts.items() if not is_paired]
    owners = [account for account in at_home if account in listed] or (listed if len(listed) == 1 else at_home)
    linked = move.imported.users.linked
    owners = [account for account in owners or (list(accounts) if len(accounts) == 1 else []) if account not in linked]
    users = allowed_accounts(move.imported)
    if unnamed := [account for account in (*before, *owners) if account not in linked]:
        move.set("user", ("users", OWNER, "accounts"), unnamed, extend=True)
    for account in accounts:
        if (user := OWNER if account in owners else users[account]) != account:
            move.moved("user", account, "It is yours, the owner's." if user == OWNER else f"It is the user {user}.")
        else:
            why = (
                "A member, with a memory and a workspace of its own. If it is yours, add it to [users.owner] accounts."
            )
            move.moved("user", account, why)
