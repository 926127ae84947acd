"""Names and schemas that every provider accepts. A refused one would fail every request, not only calls to its tool."""

import re
import zlib
from collections.abc import Container, Iterable
from typing import Any

from turnkeeper.features.mcp.repairs import repaired
from turnkeeper.tools.coercion import resolved

PREFIX = "mcp_"
_LONGEST_NAME = 64
_COMBINERS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_COMBINERS, "not", "enum", "const", "$schema", "$ref")


def portable_name(server: str, tool: str, taken: Container[str]) -> str:
    return _fitted(re.sub(r"[^A-Za-z0-9_]", "_", f"{PREFIX}{server}_{tool}"), ascii((server, tool)), taken)


def group_name(server: str) -> str:
    """Names all of a server's tools. No tool has such a name, and it fits no other server, as a prefix could."""
    return f"{PREFIX}{server}_*"


def server_of(name: str, servers: Iterable[str]) -> str | None:
    """The server that a tool's name points to. `mcp_git_hub_merge` is taken for `git_hub`'s, and not for `git`'s."""
    fitting = (one for one in servers if name.startswith(portable_name(one, "", ())))
    return max(fitting, key=len, default=None)


def _fitted(plain: str, seed: str, taken: Container[str]) -> str:
    name, mark = plain, 0
    while len(name) > _LONGEST_NAME or name in taken:
        mark = zlib.crc32(seed.encode(), mark)
        name = f"{plain[: _LONGEST_NAME - 9]}_{mark:08x}"
    return name


def portable_schema(schema: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """A repaired schema as one object, and the server's own name for each parameter that had to be renamed.

    The result may allow more than the original. That is safe, because the server checks each call.
    """
    target = dict(resolved(schema.get("$ref"), schema) or {})
    branches = [branch for whole in (schema, target) for key in _COMBINERS for branch in whole.get(key, ())]
    properties: dict[str, Any] = {}
    for part in (schema, target, *(resolved(branch.get("$ref"), schema) or branch for branch in branches)):
        properties |= {name: inner for name, inner in part.get("properties", {}).items() if name not in properties}
    renamed = _renamed(properties)
    kept = {key: value for key, value in (target | schema).items() if key not in _NOT_AT_THE_TOP}
    kept |= {"type": "object", "properties": {renamed.get(name, name): inner for name, inner in properties.items()}}
    if "required" in kept:
        kept["required"] = [renamed.get(name, name) for name in kept["required"]]
    # Repair the schema again, since a reference may have pointed into a part that has moved.
    return repaired(kept), {new: old for old, new in renamed.items()}


def _renamed(properties: dict[str, Any]) -> dict[str, str]:
    """Anthropic refuses a parameter with a name such as `filter[id]`."""
    renamed: dict[str, str] = {}
    for name in properties:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):
            plain = re.sub(r"[^A-Za-z0-9_.-]", "_", name) or "_"
            renamed[name] = _fitted(plain, ascii(name), taken={*properties, *renamed.values()})
    return renamed
