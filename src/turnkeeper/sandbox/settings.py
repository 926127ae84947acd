"""Validates and resolves the `readable`, `writable` and `reachable` lists of `[tools]`."""

import os
from collections.abc import Mapping

from msgspec import Struct, field

from turnkeeper.config.settings import ToolSettings
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.text import one_line
from turnkeeper.sandbox.home import GuardedHome
from turnkeeper.sandbox.paths import Access


class Listed(Struct):
    hosts: list[str] = field(default_factory=list)
    paths: dict[str, Access] = field(default_factory=dict)  # by real path
    absent: list[str] = field(default_factory=list)  # a warning for each listed path that does not exist


def listed_in(settings: ToolSettings, home: GuardedHome, environment: Mapping[str, str]) -> Listed:
    """Resolve the three lists. Raises ConfigError, which names the invalid entry."""
    listed = Listed()
    lists = {"readable": settings.readable, "writable": settings.writable, "reachable": settings.reachable}
    for key, entries in lists.items():
        for entry in entries:
            try:
                if key == "reachable" and not entry.startswith(("/", "~")):
                    listed.hosts.append(_host(entry))
                    continue
                path = _path(entry, home, environment)
                if key == "reachable" and (os.path.isdir(path) or os.path.isfile(path)):
                    raise ValueError("That is no socket. List files and folders under readable or writable.")
            except ValueError as error:
                raise wrong_entry(key, entry, str(error)) from None
            listed.paths[path] = Access.READ if key == "readable" else Access.WRITE
            if not os.path.exists(path):
                listed.absent.append(f'[tools] {key} has "{one_line(entry)}", which does not exist.')
    return listed


def wrong_entry(key: str, entry: str, advice: str) -> ConfigError:
    return ConfigError(f'[tools] {key} has "{one_line(entry)}". {advice}')


def expanded(path: str, environment: Mapping[str, str]) -> str:
    """Expand a leading ~ as a command's shell would."""
    is_own = (path == "~" or path.startswith("~/")) and "HOME" in environment
    return environment["HOME"] + path[1:] if is_own else os.path.expanduser(path)


def _host(entry: str) -> str:
    from turnkeeper.sandbox.hosts import parse

    if entry.strip() == "*":
        raise ValueError("For every host, set network = true.")
    return str(parse(entry))


def _path(entry: str, home: GuardedHome, environment: Mapping[str, str]) -> str:
    path = expanded(entry, environment)
    if not path.startswith("/") or "\0" in path:
        raise ValueError("Write a whole path, which begins with / or ~/.")
    if any(sign in path for sign in "*?$") and not os.path.exists(path):
        raise ValueError("Name one file or folder. Patterns are not expanded, and a variable is written ${NAME}.")
    if home.is_private(real := os.path.realpath(path)):
        raise ValueError("Of Turnkeeper's home, only workspace/, skills/ and memories/ can be opened.")
    return real
