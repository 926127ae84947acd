"""Loading a home's hook folders and plugins, and attaching them to an engine."""

import logging
from collections.abc import Collection

from turnkeeper.config.home import Home
from turnkeeper.core.errors import ConfigError
from turnkeeper.features.plugins.folders import load_folders
from turnkeeper.features.plugins.gates import PluginGates
from turnkeeper.features.plugins.observer import HookObserver
from turnkeeper.features.plugins.plugins import load_plugins
from turnkeeper.features.plugins.registry import Registry
from turnkeeper.features.plugins.settings import PLUGINS
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.runtime.engine import Engine

log = logging.getLogger(__name__)


def load(home: Home, taken: Collection[str]) -> Registry:
    """Load every hook folder and plugin. A failure is recorded in its source's `problems`, and not raised."""
    registry, mask = Registry(PLUGINS.of(home.settings).timeout_seconds), Scanner(home.secrets).mask
    home.export_variables()
    load_folders(registry, home.path / "hooks")
    load_plugins(registry, home, taken)
    for source in registry.sources:
        source.problems[:] = map(mask, source.problems)
    return registry


def attach(engine: Engine) -> None:
    registry = load(engine.home, engine.builder.tools)
    for source in registry.sources:
        problems = " ".join(source.problems)
        if source.status == "failed":
            advice = "It may be a policy, so nothing was started. Mend it, or take it out of [plugins] enabled."
            raise ConfigError(f"The plugin {source.name} did not load: {problems.rstrip('.')}. {advice}")
        if problems and source.status != "disabled":
            verdict = " is skipped" if source.status == "skipped" else ""
            log.warning("The %s %s%s: %s", source.kind, source.name, verdict, problems)
    gates = PluginGates(registry, engine.vault.scanner)
    engine.builder.gates = gates.in_use()
    engine.builder.add_plugin_tools(registry.tools)
    engine.builder.skills |= registry.skills
    engine.builder.sandbox.home.open_skills(file for file, _ in registry.skills.values())
    engine.commands.added |= registry.commands
    engine.commands.gate = gates.command
    for source in registry.sources:
        if observer := HookObserver(source, registry, engine).as_observer():
            engine.observers.add(observer)
