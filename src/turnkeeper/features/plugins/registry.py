"""The loaded hooks and plugins, and how their callbacks are called."""

import copy
import inspect
import logging
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from turnkeeper.features.plugins.names import matches
from turnkeeper.runtime.commands import Added
from turnkeeper.system.callbacks import MOST_CALLS, Callee, SideLoop
from turnkeeper.tools.protocol import Tool

log = logging.getLogger(__name__)


class Source(Struct):
    """A hook folder or a plugin, as `hooks list` shows it."""

    kind: Literal["hook", "plugin"]
    name: str
    status: Literal["loaded", "skipped", "disabled", "failed"] = "loaded"
    description: str = ""
    events: list[str] = []
    tools: list[str] = []
    commands: list[str] = []
    skills: list[str] = []
    problems: list[str] = []

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}"


def with_accepted_keywords(function: Callable[..., Any], positions: int = 0) -> Callable[..., Any]:
    """Wrap a function to drop the keywords that it does not take, or that its first `positions` arguments fill."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return function
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters)
    filled = {one.name for one in parameters[:positions] if one.kind is one.POSITIONAL_OR_KEYWORD}
    named = {one.name for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)}

    def call(*arguments: Any, **keys: Any) -> Any:
        return function(*arguments, **{k: v for k, v in keys.items() if k not in filled and (takes_any or k in named)})

    return call


class Callback(Struct, frozen=True):
    source: Source
    pattern: str
    call: Callable[[str, dict[str, Any]], Any]
    is_async: bool


class Registry(Struct):
    seconds: float  # for one call
    sources: list[Source] = []
    callbacks: list[Callback] = []
    tools: dict[str, Tool] = {}
    commands: dict[str, Added] = {}
    skills: dict[str, tuple[Path, str]] = {}  # each one's file and description
    _by_event: dict[str, list[Callback]] = {}
    _loops: dict[str, SideLoop] = {}
    _callees: dict[int, Callee] = {}

    def loop_of(self, source: Source) -> SideLoop:
        return self._loops.setdefault(source.title, SideLoop())

    def listening(self, event: str) -> list[Callback]:
        if event not in self._by_event:
            found = {id(one.call): one for one in self.callbacks if matches(one.pattern, event)}
            self._by_event[event] = list(found.values())  # a folder that names an event twice is called once
        return self._by_event[event]

    def callee_of(self, callback: Callback) -> Callee:
        """Return the Callee for calls that somebody waits for, which therefore have a time limit."""
        if id(callback) not in self._callees:
            side = self.loop_of(callback.source)
            self._callees[id(callback)] = Callee(side, threads=MOST_CALLS, timeout=self.seconds)
        return self._callees[id(callback)]

    async def call(self, callback: Callback, event: str, keys: dict[str, Any], callee: Callee | None = None) -> Any:
        """Return the callback's result or its exception. It gets a copy of `keys`, so it cannot affect the next one."""
        try:
            own, callee = copy.deepcopy(keys), callee or self.callee_of(callback)
            return await callee.call(lambda: callback.call(event, own), callback.is_async)
        except Exception as error:
            kind = type(error).__name__
            log.warning("The %s failed on %s: %s: %s", callback.source.title, event, kind, error, exc_info=True)
            return error

    async def ask(self, event: str, keys: dict[str, Any]) -> AsyncIterator[Any]:
        """Yield each callback's result, in order. If the caller changes `keys`, later callbacks see the change."""
        for callback in self.listening(event):
            yield await self.call(callback, event, keys)
