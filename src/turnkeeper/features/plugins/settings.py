"""The `[plugins]` table."""

from turnkeeper.config.settings.kinds import Seconds, Section, Table


class PluginSettings(Table, frozen=True):
    enabled: tuple[str, ...] = ()
    """The plugins to load, by name."""
    timeout_seconds: Seconds = 30
    """How long one call may take, in hook folders too. Past it a gate has failed, and an observer counts as stuck."""


PLUGINS = Section("plugins", PluginSettings, "[Hooks and plugins](hooks.md).")
