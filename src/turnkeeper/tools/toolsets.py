"""Groups of tools, by Hermes Agent's names. The import and a job's list of tools both use them."""

from collections.abc import Collection

_BROWSER = ("navigate", "snapshot", "click", "type", "scroll", "back", "press", "vision")
TOOLSETS = {
    "file": ("read_file", "write_file", "patch", "search_files", "send_file"),
    "terminal": ("terminal", "process", "send_file"),
    "web": ("web_search", "web_extract"),
    "search": ("web_search",),
    "browser": tuple(f"browser_{action}" for action in _BROWSER),
    "skills": ("skill_view", "skill_manage"),
    "memory": ("memory",),
    "session_search": ("session_search",),
    "todo": ("todo",),
    "clarify": ("clarify",),
    "delegation": ("delegate_task",),
    "cronjob": ("cronjob",),
    "kanban": ("kanban_create", "kanban_list"),
}
USUAL = tuple(name for name in TOOLSETS if name != "kanban")  # Hermes gives the board only to those who ask for it.
BUNDLES = {
    "debugging": ("terminal", "file", "web"),
    "safe": ("web",),
    "hermes-webhook": ("web", "clarify"),
    "coding": tuple(name for name in USUAL if name != "cronjob"),
    "hermes-acp": tuple(name for name in USUAL if name not in ("cronjob", "clarify")),
    "hermes-api-server": tuple(name for name in USUAL if name != "clarify"),
    **dict.fromkeys(("all", "*"), USUAL),
    **{f"hermes-{name}": USUAL for name in ("cli", "cron", "gateway", "telegram", "discord", "slack", "matrix")},
}


def unbundled(names: Collection[str]) -> set[str]:
    return {part for name in names for part in BUNDLES.get(name, (name,))}


def tools_in(names: Collection[str]) -> set[str]:
    return {tool for name in unbundled(names) for tool in TOOLSETS.get(name, ())}
