"""Hermes' toolsets as lists of our tools. A list never has more than Hermes gave."""

from collections.abc import Collection
from typing import NamedTuple

from turnkeeper.features.hermes.move import Json, Move, as_list
from turnkeeper.features.mcp.portable import group_name
from turnkeeper.tools.toolsets import BUNDLES, TOOLSETS, USUAL, tools_in, unbundled

_NOT_FOR_JOBS = ("cronjob", "clarify")
_NO_SERVERS = "no_mcp"
_BUILT_IN_PLUGINS = ("spotify",)


class Limit(NamedTuple):
    tools: tuple[str, ...] | None  # None where the agent's default gives no more than Hermes gave
    note: str = ""


class Toolsets:
    """`offered` names the tools that this home has, since a list with any other name would be refused."""

    def __init__(self, move: Move, offered: Collection[str], config: Json | None = None) -> None:
        self._move, self.offered, self._config = move, offered, move.config if config is None else config

    def of_platform(self, platform: str, *, is_default: bool = False) -> Limit:
        """Unless this is the default agent itself, the list is spelled out wherever the default is limited."""
        listed = (self._config.get("platform_toolsets") or {}).get(platform)
        if not isinstance(listed, list):
            return self._limit(["all"], platform, is_default, lacks_a_plugin=False)
        known = as_list((self._config.get("known_plugin_toolsets") or {}).get(platform))
        lacks_a_plugin = any(name not in (*listed, *_BUILT_IN_PLUGINS) for name in known)
        return self._limit(list(map(str, listed)), platform, is_default, lacks_a_plugin)

    def of_job(self, job: Json) -> Limit:
        if not (listed := as_list(job.get("enabled_toolsets"))):
            return self.of_platform("cron")
        return self._limit(_names(listed), "cron", is_default=False, lacks_a_plugin=True)

    def _limit(self, names: list[str], platform: str, is_default: bool, lacks_a_plugin: bool) -> Limit:
        never = _names((self._config.get("agent") or {}).get("disabled_toolsets"))
        never += ["memory"] * _has_no_memory(self._config)
        withheld = tools_in(_NOT_FOR_JOBS) if platform == "cron" else set()
        board = ["kanban"] * ("kanban" in as_list(self._config.get("toolsets")))
        kept = unbundled([*names, *board]) - unbundled(never)
        tools = tools_in(kept) - (tools_in(never) - {"send_file"}) - withheld
        servers = self._servers(names, never)
        is_whole = tools | withheld >= tools_in(USUAL) and len(servers) == len(self._move.imported_servers)
        if is_whole and not lacks_a_plugin and (is_default or not self._move.has_limited_the_default):
            return Limit(None)
        given = [name for name in self.offered if name in tools]
        of_servers, notes = list(map(group_name, servers)), []
        if (own := self._move.own_tools) is not None:
            given, of_servers = ([name for name in some if name in own] for some in (given, of_servers))
        known = {*TOOLSETS, *BUNDLES, _NO_SERVERS, *self._move.imported_servers}
        if unknown := [name for name in names if name not in known and name.removeprefix("mcp-") not in servers]:
            notes.append(f"Nothing here stands for the toolsets {', '.join(unknown)}.")
        if absent := sorted({"web_search", "browser_navigate"} & tools - set(self.offered)):
            notes.append(f"Add {' and '.join(absent).replace('_navigate', '_*')} to the list once set up.")
        shown = ", ".join(name for name in TOOLSETS if name in kept and set(TOOLSETS[name]) & set(given)) or "none"
        return Limit((*given, *of_servers), " ".join([f"Its tools are limited, as in Hermes: {shown}.", *notes]))

    def _servers(self, names: list[str], never: list[str]) -> list[str]:
        """A list that names no MCP server has them all."""
        theirs = map(str, self._config.get("mcp_servers") or ())
        named = [server for server in theirs if server in names or f"mcp-{server}" in names]
        chosen = [] if _NO_SERVERS in names else named or list(self._move.imported_servers)
        allowed = (server for server in chosen if server not in never and f"mcp-{server}" not in never)
        return [server for server in allowed if server in self._move.imported_servers]


def _names(written: object) -> list[str]:
    return [name.strip() for one in as_list(written) for name in str(one).split(",")]


def _has_no_memory(config: Json) -> bool:
    return all((config.get("memory") or {}).get(key) is False for key in ("memory_enabled", "user_profile_enabled"))


def move_default_tools(move: Move, toolsets: Toolsets) -> None:
    """The terminal's toolsets become those of `[agent]`, which also serves the API."""
    with move.attempt("tools", "platform_toolsets.cli", "WARNING: the limit was not applied."):
        own, move.own_tools = move.own_tools, None
        limit = toolsets.of_platform("cli", is_default=True)
        if limit.tools is not None and own is not None and set(limit.tools) == set(own):
            move.has_limited_the_default = True  # An earlier import wrote that list, so it does not limit the others.
        else:
            move.own_tools = own
            if limit.tools is not None and (own is None or not set(own) <= set(limit.tools)):
                kept = f"WARNING: Hermes' limit was not applied. It allowed only: {', '.join(limit.tools)}."
                keys = ("agent", "tools")
                move.has_limited_the_default = move.set("tools", keys, list(limit.tools), limit.note, kept=kept)
    with move.attempt("tools", "platform_toolsets.api_server"):
        is_listed = "api_server" in (move.config.get("platform_toolsets") or {})
        if is_listed and (tools := toolsets.of_platform("api_server", is_default=True).tools) is not None:
            why = f"WARNING: the API uses [agent] unless a request names a profile. Hermes allowed: {', '.join(tools)}."
            move.report("tools", "platform_toolsets.api_server", "not moved", why)
