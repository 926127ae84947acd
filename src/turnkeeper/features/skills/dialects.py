"""How skills that were written for Hermes Agent, Claude Code and OpenClaw say what they need and where they are."""

import re
from collections.abc import Iterator
from typing import Any

from turnkeeper.core.text import clean, one_line
from turnkeeper.features.skills.front_matter import FrontMatter
from turnkeeper.features.skills.skill import Variable

_PLATFORMS = {"darwin": "macos", "mac": "macos", "osx": "macos", "win32": "windows"}
_EVERY_PLATFORM = {"all", "any", "*", "unix", "posix"}
_A_SYSTEM = re.compile(r"linux|macos|windows|\w+bsd|sunos|solaris|aix|os2|plan9")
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
_HERMES_HOME = r"\$\{HERMES_HOME(?::-(?:~|\$HOME|\$\{HOME\})/\.hermes)?\}|\$HERMES_HOME|<HERMES_HOME>"
_USERS_HOME = r"(?:~|\$HOME|\$\{HOME\})"
# The places where those programs keep all their skills.
SKILLS_FOLDER = rf"(?:{_HERMES_HOME}|{_USERS_HOME}/\.(?:hermes|claude))/skills(?![\w-])"
HERMES_ENV_FILE = rf"(?:{_HERMES_HOME}|{_USERS_HOME}/\.hermes)/\.env\b"
# On a line with that file: a variable that grep takes from it, or a path that it is said to hold.
_TAKEN_FROM_IT = re.compile(r"\^([A-Z][A-Z0-9_]{0,99})=|`([A-Z][A-Z0-9_]{0,90}_(?:PATH|DIR))`")


def platforms_in(front: FrontMatter) -> tuple[str, ...]:
    """People also use this field for other things, such as social networks, and those restrict nothing."""
    words = _words(front.optional("platforms") or _metadata(front, _OPENCLAW, "os"))
    names = dict.fromkeys(_PLATFORMS.get(name, name) for word in words for name in word.lower().split("/"))
    return () if _EVERY_PLATFORM.intersection(names) else tuple(filter(_A_SYSTEM.fullmatch, names))


def tools_in(front: FrontMatter, condition: str) -> tuple[str, ...]:
    """The tools that a condition names, which is `requires` or `fallback_for`."""
    toolsets = _words(_metadata(front, ("hermes",), f"{condition}_toolsets"))
    tools = _words(_metadata(front, ("hermes",), f"{condition}_tools"))
    return (*tools, *(_TOOLSETS.get(name, name) for name in toolsets))


def is_only_for_people(front: FrontMatter) -> bool:
    return front.optional("disable-model-invocation") is True


def variables_in(front: FrontMatter, text: str) -> tuple[Variable, ...]:
    """The first declaration of a name counts."""
    found: dict[str, Variable] = {}
    for entry in _declarations(front):
        name = entry.get("name") or entry.get("env_var")
        if isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w{0,99}", name := name.strip(), re.ASCII):
            hints = (entry.get(key) for key in ("prompt", "help", "provider_url", "url"))
            hint = one_line(clean("; ".join(hint for hint in hints if isinstance(hint, str))), 300)
            is_secret = bool(entry.get("secret", "env_var" in entry))  # which is the key in `collect_secrets`
            found.setdefault(name, Variable(name, hint, bool(entry.get("optional")), is_secret))
    for name in _read_from_hermes(text):
        found.setdefault(name, Variable(name, is_optional=True, is_only_from_the_file=True))
    return tuple(found.values())


def _read_from_hermes(text: str) -> Iterator[str]:
    """Some of Hermes' skills declare nothing, and read its `.env` if a variable is unset. The sandbox hides that."""
    for line in text.splitlines() if "/.env" in text else ():
        if "/.env" in line and re.search(HERMES_ENV_FILE, line):
            yield from (found[1] or found[2] for found in _TAKEN_FROM_IT.finditer(line))


def _declarations(front: FrontMatter) -> Iterator[dict[str, Any]]:
    for field in (
        front.optional("required_environment_variables"),
        _within(front.optional("setup", holding=("collect_secrets",)), "collect_secrets"),
        _within(front.optional("prerequisites", holding=("env_vars",)), "env_vars"),
        _within(_metadata(front, _OPENCLAW, "requires"), "env"),
    ):
        for entry in field if isinstance(field, list) else [field]:
            yield from [entry] if isinstance(entry, dict) else ({"name": name} for name in _words(entry))


def _metadata(front: FrontMatter, programs: tuple[str, ...], key: str) -> Any:
    metadata = front.optional("metadata", holding=(key,) if "hermes" in programs else programs)
    return next(filter(None, (_within(_within(metadata, program), key) for program in programs)), None)


def _within(table: Any, key: str) -> Any:
    return table.get(key) if isinstance(table, dict) else None


def _words(value: Any) -> list[str]:
    """The names in a list, or in a text such as "linux, macos"."""
    texts = (one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str))
    return [one_line(word, 100) for text in texts for word in clean(text).replace(",", " ").split()]
