"""Tools whose schemas are left out of requests, because there are too many. The model searches for them instead.

A found tool is called through one fixed dispatching tool, so a request's list of tools never changes and the prompt
cache holds. Only the provider sees that dispatcher: a call is unwrapped as its reply arrives, and wrapped again in each
request. The journal, the rules, policies and hooks see the real tool, and there is no state to lose in a restart.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from turnkeeper.core.messages import Assistant, Call, Message
from turnkeeper.core.replies import ModelError, RemoteResult, Reply
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.core.text import one_line
from turnkeeper.models.protocol import Model, Request
from turnkeeper.runtime.toolboxes import Toolset
from turnkeeper.tools.arguments import define, parse
from turnkeeper.tools.protocol import Context, Prepared, Tool, ToolError
from turnkeeper.tools.tool_search import declaration, tool_search

_MOST_TOOLS = 128  # OpenAI and DeepSeek refuse a request with more
_TOOLSETS_SHARE = 0.2  # of the context window, for the schemas of all toolsets together


class _Dispatch(Struct, frozen=True):
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)


class Offer(Struct, frozen=True):
    """An agent's tools, the schemas to send, and its models, which are wrapped if any tool is deferred."""

    tools: Mapping[str, Tool]
    schemas: tuple[bytes, ...]
    models: tuple[Model, ...]


def offer(tools: Mapping[str, Tool], toolsets: Sequence[Toolset], models: tuple[Model, ...], window: int) -> Offer:
    schemas = {name: declaration(tool) for name, tool in tools.items()}
    groups = {one.name: [tool.name for tool in one.tools if tools.get(tool.name) is tool] for one in toolsets}
    deferred = _to_defer(tools, schemas, list(groups.values()), window)
    if not deferred:
        return Offer(tools, tuple(schemas.values()), models)
    finder, dispatcher = _unused_name("tool_search", tools), _unused_name("tool_call", tools)
    sources = [source for source, names in groups.items() if names and names[0] in deferred]
    search = tool_search(finder, [tools[name] for name in tools if name in deferred], sources, dispatcher)
    callable_tools = {**tools, finder: search, dispatcher: _dispatcher(dispatcher, finder)}
    declared = tuple(declaration(tool) for name, tool in callable_tools.items() if name not in deferred)
    known = frozenset(callable_tools)
    wrapped = tuple(_DispatchingModel(model, dispatcher, finder, known, declared=known - deferred) for model in models)
    return Offer(callable_tools, declared, wrapped)


def _to_defer(
    tools: Mapping[str, Tool], schemas: Mapping[str, bytes], groups: list[list[str]], window: int
) -> set[str]:
    """Defer whole toolsets, largest first. If there are still too many tools, defer the most recently added."""

    def tokens(names: list[str]) -> int:
        return sum(len(schemas[name]) for name in names) // 4

    def excess() -> int:
        return len(tools) - len(deferred) + (2 if deferred else 0) - _MOST_TOOLS

    deferred: set[str] = set()
    size = sum(map(tokens, groups))
    for names in sorted(groups, key=tokens, reverse=True):
        if size > window * _TOOLSETS_SHARE or excess() > 0:
            deferred.update(names)
            size -= tokens(names)
    for name in reversed(list(tools)):
        if excess() > 0 and not tools[name].is_essential:
            deferred.add(name)
    return deferred


def _unused_name(name: str, tools: Mapping[str, Tool]) -> str:
    return _unused_name(f"{name}_", tools) if name in tools else name


def _dispatcher(name: str, finder: str) -> Tool:
    """The dispatching tool. Its calls are unwrapped on arrival, so it runs only when asked to call itself."""

    def prepare(dispatch: _Dispatch, context: Context) -> Prepared:
        raise ToolError(f"{name} cannot call itself. Give it the name of a tool that {finder} found.")

    description = f"Call a tool that {finder} found, by its name, with the arguments that its parameters describe."
    return define(name, description, _Dispatch, prepare, repeatable=True)


class _DispatchingModel(Struct, frozen=True):
    """Wraps a model, and translates between real calls and calls of the dispatcher."""

    model: Model
    dispatcher: str
    finder: str
    known: frozenset[str]
    declared: frozenset[str]

    def _unwrap(self, call: Call) -> Call:
        """Return the real call. The model may also call a deferred tool directly, by its own name."""
        if call.error:
            return call
        real = call
        if call.name == self.dispatcher:
            try:
                dispatch = parse(msgspec.json.decode(call.arguments), _Dispatch)
            except ToolError as error:
                return replace(call, error=f"Error: {error}")
            real = replace(call, name=dispatch.name, arguments=msgspec.json.encode(dispatch.arguments).decode())
        if real.name in self.known:
            return real
        advice = did_you_mean(real.name, sorted(self.known), 0.8) or f"Find one with {self.finder}."
        return replace(call, error=f"Error: There is no tool named {one_line(real.name)}. {advice}")

    def _wrap(self, call: Call) -> Call:
        if call.error or call.name in self.declared:
            return call
        arguments = msgspec.json.encode({"name": call.name, "arguments": msgspec.Raw(call.arguments)})
        return replace(call, name=self.dispatcher, arguments=arguments.decode())

    def _as_sent(self, message: Message) -> Message:
        if isinstance(message, Assistant) and message.calls:
            return replace(message, calls=tuple(map(self._wrap, message.calls)))
        return message

    @property
    def keys(self) -> int:
        return self.model.keys

    async def reply(self, request: Request, on_text: Callable[[str], None]) -> Reply | ModelError | RemoteResult:
        messages = list(map(self._as_sent, request.messages))
        outcome = await self.model.reply(replace(request, messages=messages), on_text)
        if not isinstance(outcome, Reply):
            return outcome
        calls = tuple(map(self._unwrap, outcome.message.calls))
        return replace(outcome, message=replace(outcome.message, calls=calls))

    async def close(self) -> None:
        await self.model.close()
