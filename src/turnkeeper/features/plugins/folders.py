"""`hooks/DIR/HOOK.yaml` and `handler.py`. A broken folder is named and skipped."""

import inspect
from pathlib import Path

from turnkeeper.config.files import error_in
from turnkeeper.config.yaml import file_named, read_mapping
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.features.plugins.modules import cause, folders_in, import_file
from turnkeeper.features.plugins.names import COMMAND, FOLDER_EVENTS, GATES, OBSERVERS, matches
from turnkeeper.features.plugins.registry import Callback, Registry, Source


def load_folders(registry: Registry, parent: Path) -> None:
    for folder in folders_in(parent):
        source = Source("hook", folder.name)
        registry.sources.append(source)
        try:
            registry.callbacks += _load(folder, source)
        except (Exception, SystemExit) as error:  # noqa: BLE001 - whatever a user's file raises
            source.status = "skipped"
            source.problems.append(cause(error, folder))


def _load(folder: Path, source: Source) -> list[Callback]:
    file, handler = file_named(folder, "HOOK.yaml"), file_named(folder, "handler.py")
    if file is None or handler is None:
        raise error_in(folder, f"it has no {'handler.py' if file else 'HOOK.yaml'}. Add one.")
    manifest = {key.lower(): value for key, value in read_mapping(file).items()}
    source.description = str(manifest.get("description") or "")
    written = manifest.get("events")
    events = written.replace(",", " ").split() if isinstance(written, str) else written
    if not isinstance(events, list) or not events or not all(isinstance(event, str) for event in events):
        raise error_in(file, 'it needs a list of events, as in `events: ["agent:end"]`.')
    for event in dict.fromkeys(event.strip().lower() for event in events):
        if event.startswith(COMMAND) or any(matches(event, known) for known in FOLDER_EVENTS):
            source.events.append(event)
        else:
            source.problems.append(_unknown(event))
    if not source.events:
        raise error_in(file, "none of its events is ever fired.")
    handle = getattr(import_file(handler), "handle", None)
    if not callable(handle):
        raise error_in(handler, "it has no function handle(event_type, context).")
    return [Callback(source, event, handle, inspect.iscoroutinefunction(handle)) for event in source.events]


def _unknown(event: str) -> str:
    if event in OBSERVERS + GATES:
        return f"{event} is for plugins, and is not fired for a hook folder."
    return f'The event "{event}" is not supported. {did_you_mean(event, FOLDER_EVENTS)}'.rstrip()
