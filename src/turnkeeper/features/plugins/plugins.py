"""`plugins/NAME/plugin.yaml` and `__init__.py`, or an entry point. Only those that the settings enable are run."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from turnkeeper.config.home import Home
from turnkeeper.config.yaml import file_named, read_mapping
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.features.plugins.context import PluginContext, unset_among
from turnkeeper.features.plugins.modules import cause, folders_in, import_file
from turnkeeper.features.plugins.registry import Registry, Source
from turnkeeper.features.plugins.settings import PLUGINS

_GROUP = "turnkeeper.plugins"


def load_plugins(registry: Registry, home: Home, taken: Collection[str]) -> None:
    """Load the enabled plugins into the registry. `taken` holds the names of the tools that already exist."""
    folders = {folder.name: folder for folder in folders_in(home.path / "plugins")}
    enabled = dict.fromkeys(PLUGINS.of(home.settings).enabled)
    if not enabled.keys() <= folders.keys():
        folders = {declared_name(folder): folder for folder in folders.values()} | folders
    for name in enabled:
        source, folder = Source("plugin", name), folders.get(name)
        registry.sources.append(source)
        try:
            register = _from_folder(folder, source, home) if folder else _from_entry_point(name, folders)
            if inspect.iscoroutine(result := register(PluginContext(registry, source, home, folder, taken))):
                result.close()
                raise ConfigError("Its register(ctx) is async, and must be a plain function.")
        except (Exception, SystemExit) as error:  # noqa: BLE001 - whatever a user's file raises
            source.status = "failed"
            source.problems.append(cause(error, folder or home.path))
    idle = set(folders.values()) - {folders.get(name) for name in enabled}
    why = "It is not in [plugins] enabled."
    registry.sources += [Source("plugin", folder.name, "disabled", problems=[why]) for folder in sorted(idle)]


def _manifest(folder: Path) -> dict[str, Any]:
    file = file_named(folder, "plugin.yaml")
    return read_mapping(file) if file else {}


def declared_name(folder: Path) -> str:
    try:
        return str(_manifest(folder).get("name") or folder.name)
    except (ConfigError, OSError):  # reported if it is enabled under its folder's name
        return folder.name


def lack_of(folder: Path, home: Home) -> str:
    """Return a sentence that names the variables that the plugin requires and the home lacks, or "" if none."""
    unset = unset_among(_manifest(folder).get("requires_env"), home)
    return f"It needs {', '.join(unset)}, in the environment or in .env." if unset else ""


def _from_folder(folder: Path, source: Source, home: Home) -> Callable[[PluginContext], object]:
    source.description = str(_manifest(folder).get("description") or "")
    if lack := lack_of(folder, home):
        raise ConfigError(lack)
    if not (folder / "__init__.py").is_file():
        raise ConfigError(f"{folder} has no __init__.py.")
    return _register_of(import_file(folder / "__init__.py"))


def _from_entry_point(name: str, folders: Collection[str]) -> Callable[[PluginContext], object]:
    from importlib.metadata import entry_points

    installed = entry_points(group=_GROUP)
    if name not in installed.names:
        hint = did_you_mean(name, [*folders, *installed.names])
        raise ConfigError(f"There is no folder plugins/{name}, and no installed package offers it. {hint}".rstrip())
    loaded = installed[name].load()
    return loaded if callable(loaded) else _register_of(loaded)


def _register_of(module: object) -> Callable[[PluginContext], object]:
    register: Callable[[PluginContext], object] | None = getattr(module, "register", None)
    if not callable(register):
        raise ConfigError("It has no function register(ctx).")
    return register
