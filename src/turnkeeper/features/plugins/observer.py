"""Notifying hook folders and plugins of events."""

import functools
import logging
from collections.abc import Sequence

from turnkeeper.core.entries import Entry
from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.core.transcript import Transcript
from turnkeeper.core.turns import Turn
from turnkeeper.features.plugins.names import FOLDER_EVENTS, OBSERVERS, OUTSIDE_TURNS
from turnkeeper.features.plugins.projector import HookEvent, HookProjector, Keys, of_system_event
from turnkeeper.features.plugins.registry import Callback, Registry, Source
from turnkeeper.models.plain import conversation
from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.observers import CALLS_AT_ONCE, Observer, ObserverCall
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store.system_events import SystemEvent
from turnkeeper.system.callbacks import Callee

log = logging.getLogger(__name__)


class HookObserver:
    """Delivers events to one hook folder or plugin."""

    def __init__(self, source: Source, registry: Registry, engine: Engine) -> None:
        self._source, self._registry, self._engine = source, registry, engine
        self._callee = Callee(registry.loop_of(source), threads=CALLS_AT_ONCE)
        self._callbacks = {
            event: own
            for event in (*FOLDER_EVENTS, *OBSERVERS)
            if (own := [callback for callback in registry.listening(event) if callback.source is source])
        }

    def as_observer(self) -> Observer | None:
        """Return None if the source has only gates, tools or commands."""
        events = self._callbacks.keys()
        reader = functools.partial(_TurnReader, self, self._engine) if events - set(OUTSIDE_TURNS) else None
        on_event = self._on_system_event if events & set(OUTSIDE_TURNS) else None
        name, timeout = self._source.title, self._registry.seconds
        return Observer(name=name, timeout=timeout, reader=reader, on_system_event=on_event) if events else None

    def calls_for(self, events: Sequence[HookEvent]) -> Sequence[ObserverCall]:
        return [
            functools.partial(self._notify, callback, event, keys)
            for event, keys in events
            for callback in self._callbacks.get(event, ())
        ]

    def _on_system_event(self, system_event: SystemEvent) -> Sequence[ObserverCall]:
        return self.calls_for(of_system_event(system_event))

    async def _notify(self, callback: Callback, event: str, keys: Keys) -> None:
        if event == "post_llm_call":
            keys = keys | {"conversation_history": await self._history(keys["turn_id"])}
        await self._registry.call(callback, event, self._engine.vault.scanner.mask_values(keys), self._callee)

    async def _history(self, turn: str) -> list[dict[str, object]]:
        transcript = Transcript()
        try:
            for entry in await Service(self._engine, Principal("hooks")).history(turn):
                transcript.apply(entry)
        except TurnkeeperError as error:
            log.warning("post_llm_call gets no conversation_history: %s", error)
        return conversation(transcript.messages)


class _TurnReader:
    def __init__(self, observer: HookObserver, engine: Engine) -> None:
        self._observer, self._projector = observer, HookProjector(engine.builder.endpoint)

    def read(self, seq: int, entry: Entry, turn: Turn) -> Sequence[ObserverCall]:
        return self._observer.calls_for(self._projector.read(seq, entry, turn))
