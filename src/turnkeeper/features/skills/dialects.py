"""How skills that were written for Hermes Agent, Claude Code and OpenClaw say what they need."""

import re
from collections.abc import Iterator
from typing import Any

from turnkeeper.core.text import clean, one_line
from turnkeeper.features.skills.front_matter import FrontMatter
from turnkeeper.features.skills.skill import Variable

_PLATFORMS = {"darwin": "macos", "mac": "macos", "osx": "macos", "win32": "windows"}
_EVERY_PLATFORM = {"all", "any", "*"}
# For each of Hermes' toolsets, the tool by which we know that an agent has it. Any other is named as its tool is.
_TOOLSETS = {
    "file": "read_file",
    "files": "read_file",
    "web": "web_search",
    "search": "web_search",
    "browser": "browser_navigate",
    "skills": "skill_view",
    "delegation": "delegate_task",
    "kanban": "kanban_create",
}
_OPENCLAW = ("openclaw", "clawdbot")


def platforms_in(front: FrontMatter) -> tuple[str, ...]:
    names = _words(front.value("platforms") or _metadata(front, _OPENCLAW, "os"))
    platforms = tuple(dict.fromkeys(_PLATFORMS.get(name.lower(), name.lower()) for name in names))
    return () if _EVERY_PLATFORM.intersection(platforms) else platforms


def tools_in(front: FrontMatter, condition: str) -> tuple[str, ...]:
    """The tools that a condition names, which is `requires` or `fallback_for`."""
    toolsets = _words(_metadata(front, ("hermes",), f"{condition}_toolsets"))
    tools = _words(_metadata(front, ("hermes",), f"{condition}_tools"))
    return (*tools, *(_TOOLSETS.get(name, name) for name in toolsets))


def variables_in(front: FrontMatter) -> tuple[Variable, ...]:
    """The first declaration of a name counts."""
    found: dict[str, Variable] = {}
    for entry in _declarations(front):
        name = entry.get("name") or entry.get("env_var")
        if isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w{0,99}", name := name.strip(), re.ASCII):
            hints = (entry.get(key) for key in ("prompt", "help", "provider_url", "url"))
            hint = one_line(clean("; ".join(hint for hint in hints if isinstance(hint, str))), 300)
            found.setdefault(name, Variable(name, hint, is_optional=bool(entry.get("optional"))))
    return tuple(found.values())


def _declarations(front: FrontMatter) -> Iterator[dict[str, Any]]:
    for field in (
        front.value("required_environment_variables"),
        _within(front.value("setup", holding=("collect_secrets",)), "collect_secrets"),
        _within(front.value("prerequisites", holding=("env_vars",)), "env_vars"),
        _within(_metadata(front, _OPENCLAW, "requires"), "env"),
    ):
        for entry in field if isinstance(field, list) else [field]:
            yield from [entry] if isinstance(entry, dict) else ({"name": name} for name in _words(entry))


def _metadata(front: FrontMatter, programs: tuple[str, ...], key: str) -> Any:
    metadata = front.value("metadata", holding=(key,) if "hermes" in programs else programs)
    return next(filter(None, (_within(_within(metadata, program), key) for program in programs)), None)


def _within(table: Any, key: str) -> Any:
    return table.get(key) if isinstance(table, dict) else None


def _words(value: Any) -> list[str]:
    """The names in a list, or in a text such as "linux, macos"."""
    texts = (one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str))
    return [one_line(word, 100) for text in texts for word in clean(text).replace(",", " ").split()]
