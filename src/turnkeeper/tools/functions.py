"""`@tool`: a Python function as a tool."""

import functools
import inspect
import re
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, overload

import msgspec
from msgspec import UNSET, Meta, Struct

from turnkeeper.config.settings import ToolSettings
from turnkeeper.core.errors import ConfigError
from turnkeeper.system.threads import as_exception, in_thread
from turnkeeper.tools.arguments import define, schema_of
from turnkeeper.tools.outcomes import unknown_if_cut_off, within
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool
from turnkeeper.tools.returned import output_of

P = ParamSpec("P")
R = TypeVar("R")


class FunctionTool(Generic[P, R]):
    """A function that a model can call too. Calling the object directly just calls the plain function."""

    def __init__(self, function: Callable[P, R], name: str | None, repeatable: bool, timeout: float | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name = name or str(getattr(function, "__name__", ""))
        self._repeatable = repeatable
        self._timeout = timeout
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self._name):
            raise ConfigError(f"{self._name!r} cannot name a tool: pass name= with up to 64 of A-Z, a-z, 0-9, _ and -.")
        if timeout is not None and not timeout > 0:
            raise ConfigError(f"The timeout of the tool {self._name} must be above 0 seconds.")
        self._signature = inspect.signature(function)
        self._description, notes = _documentation(function)
        fields = [self._field(parameter, notes) for parameter in self._signature.parameters.values()]
        self._shape = msgspec.defstruct("_Arguments", fields, kw_only=True)
        self.tool: Tool = self.configured(ToolSettings())

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def configured(self, settings: ToolSettings) -> Tool:
        """Like `tool`, but limited by `timeout_seconds` unless it has a timeout of its own."""
        seconds = self._timeout or settings.timeout_seconds

        def prepare(arguments: Struct, context: Context) -> Prepared:
            return Prepared(lambda: within(seconds, unknown_if_cut_off(self._run(arguments))))

        made = define(self._name, self._description, self._shape, prepare, repeatable=self._repeatable)
        return msgspec.structs.replace(
            made, parameters=schema_of(self._shape)
        )  # with every default that its author wrote

    async def _run(self, arguments: Struct) -> Output:
        bound = self._signature.bind_partial()
        bound.arguments.update((k, v) for k, v in msgspec.structs.asdict(arguments).items() if v is not UNSET)
        bound.apply_defaults()
        call = functools.partial(self._function, *bound.args, **bound.kwargs)
        try:
            value = call() if inspect.iscoroutinefunction(self._function) else await in_thread(call)
            if inspect.isawaitable(value):  # also from an async function behind a plain decorator
                value = await value
        except SystemExit as leaving:
            raise as_exception(leaving) from leaving
        return await output_of(value)

    def _field(self, parameter: inspect.Parameter, notes: dict[str, str]) -> tuple[str, Any, Any]:
        where = f"The parameter `{parameter.name}` of the tool {self._name}"
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise ConfigError(f"{where} takes any number of values: name each one, or take a list or a dict.")
        if parameter.name == "self":
            raise ConfigError(f"{where} is not a model's to give: use tool(instance.method).")
        try:
            annotation = _resolve(parameter, self._function)
            msgspec.json.schema(annotation)
        except NameError as error:
            raise ConfigError(f"{where} has a type that is not found ({error}): define it at module level.") from None
        except TypeError:
            advice = "use plain types, Literal, an enum, a dataclass or a TypedDict"
            raise ConfigError(f"{where} has a type with no JSON form: {advice}.") from None
        meta = Meta(description=notes.get(parameter.name), extra_json_schema=_shown_default(parameter))
        # The function fills in its own defaults, whatever objects they are.
        default = msgspec.field(default_factory=lambda: UNSET)
        required = parameter.default is parameter.empty
        return parameter.name, Annotated[annotation, meta], msgspec.NODEFAULT if required else default


def _resolve(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """Resolve one parameter's annotation alone, so that a return type imported only for type checkers is safe."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"value": parameter.annotation})
    module = inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
    return typing.get_type_hints(holder, getattr(module, "__globals__", {}), include_extras=True)["value"]


def _shown_default(parameter: inspect.Parameter) -> dict[str, Any] | None:
    try:
        return {"default": msgspec.to_builtins(parameter.default)}
    except TypeError:  # there is no default, or it has no JSON form
        return None


def _documentation(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The tool's description and each parameter's description, from the function's docstring."""
    import docstring_parser

    text = inspect.getdoc(function.func if isinstance(function, functools.partial) else function)
    parsed = docstring_parser.parse(text)
    notes = {note.arg_name: " ".join(note.description.split()) for note in parsed.params if note.description}
    return (parsed.description or "").strip(), notes


class _Decorator(typing.Protocol):
    def __call__(self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(
    function: Callable[P, R], /, *, name: str | None = None, repeatable: bool = False, timeout: float | None = None
) -> FunctionTool[P, R]: ...
@overload
def tool(*, name: str | None = None, repeatable: bool = False, timeout: float | None = None) -> _Decorator: ...
def tool(
    function: Callable[P, R] | None = None,
    /,
    *,
    name: str | None = None,
    repeatable: bool = False,
    timeout: float | None = None,
) -> Any:
    """Make a function, sync or async, into a tool. Its signature and docstring are what the model sees.

    Args:
        name: What the model calls it. Default: the function's name.
        repeatable: It is safe to run again after a crash, and in parallel with other calls.
        timeout: Seconds for one call. Default: `[tools] timeout_seconds`, which is 600 unless set.
    """
    if function is None:
        return functools.partial(tool, name=name, repeatable=repeatable, timeout=timeout)
    if not callable(function):
        raise ConfigError(f"tool() takes a function, not {function!r}: to name the tool, pass name=.")
    return FunctionTool(function, name, repeatable, timeout)
