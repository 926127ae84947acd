"""Loads hook folders and plugins. A home that has none does not import the loader."""

from turnkeeper.app.feature import Command, Feature
from turnkeeper.features.plugins.settings import PLUGINS
from turnkeeper.runtime.engine import Engine


class PluginsFeature(Feature):
    settings = (PLUGINS,)
    commands = (Command("hooks", f"{__package__}.command", "List hooks and plugins, and fire a sample event."),)

    def install(self, engine: Engine) -> None:
        if PLUGINS.of(engine.home.settings).enabled or (engine.home.path / "hooks").is_dir():
            from turnkeeper.features.plugins.loading import attach

            attach(engine)


FEATURE = PluginsFeature()
