"""The `[plugins]` table."""

from turnkeeper.config.settings.kinds import Seconds, Section, Table


class PluginSettings(Table, frozen=True):
    enabled: tuple[str, ...] = ()
    """The plugins to load, by name."""
    timeout_seconds: Seconds = 30
    """The time limit of one call to a plugin or hook folder. After it, a gate fails and an observer counts as stuck."""


PLUGINS = Section("plugins", PluginSettings, "[Hooks and plugins](hooks.md).")
