"""How skills that were written for Hermes Agent, Claude Code and OpenClaw say what they need and where they are."""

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
# The placeholders for a skill's own folder. `variable` is one that a skill may also set and use as a shell variable.
OWN_FOLDER = (
    r"(?:\$\{(?:HERMES|CLAUDE|TURNKEEPER)_SKILL_DIR(?::-[^{}\s]*)?\}|\$(?:HERMES|CLAUDE|TURNKEEPER)_SKILL_DIR\b"
    r"|\{\{?baseDir\}\}?|<(?i:skill[_-]dir)>(?=/)"
    r"|(?P<variable>\$\{SKILL_DIR\}|\$SKILL_DIR\b|(?<![\w${])SKILL_DIR(?=/)))"
)
# The places where those programs keep all their skills.
SKILLS_FOLDER = (
    r"(?:\$\{HERMES_HOME(?::-(?:~|\$HOME|\$\{HOME\})/\.hermes)?\}|\$HERMES_HOME|<HERMES_HOME>"
    r"|(?:~|\$HOME|\$\{HOME\})/\.(?:hermes|claude))/skills(?![\w-])"
)


def platforms_in(front: FrontMatter) -> tuple[str, ...]:
    names = _words(front.value("platforms") or _metadata(front, _OPENCLAW, "os"))
    platforms = tuple(dict.fromkeys(_PLATFORMS.get(name.lower(), name.lower()) for name in names))
    return () if _EVERY_PLATFORM.intersection(platforms) else platforms


def tools_in(front: FrontMatter, condition: str) -> tuple[str, ...]:
    """The tools that a condition names, which is `requires` or `fallback_for`."""
    toolsets = _words(_metadata(front, ("hermes",), f"{condition}_toolsets"))
    tools = _words(_metadata(front, ("hermes",), f"{condition}_tools"))
    return (*tools, *(_TOOLSETS.get(name, name) for name in toolsets))


def is_only_for_people(front: FrontMatter) -> bool:
    return front.value("disable-model-invocation") is True


def variables_in(front: FrontMatter) -> tuple[Variable, ...]:
    """The first declaration of a name counts."""
    found: dict[str, Variable] = {}
    for entry in _declarations(front):
        name = entry.get("name") or entry.get("env_var")
        if isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w{0,99}", name := name.strip(), re.ASCII):
            hints = (entry.get(key) for key in ("prompt", "help", "provider_url", "url"))
            hint = one_line(clean("; ".join(hint for hint in hints if isinstance(hint, str))), 300)
            is_secret = bool(entry.get("secret", "env_var" in entry))  # which is the key in `collect_secrets`
            found.setdefault(name, Variable(name, hint, bool(entry.get("optional")), is_secret))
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
