"""The free text in a typed value: the strings that people, models and tools write, and that may hold a secret."""

import functools
from collections.abc import Callable
from enum import Enum
from typing import Any, Literal, get_args, get_origin

import msgspec


def map_text(value: Any, change: Callable[[str, str], str], field: str = "") -> Any:
    """Returns a copy with `change(text, field)` in place of each free text. A dict's keys count as free text.

    `field` is the name of the struct's field that the text fills, if any. Tags, field names, enums and literals stay,
    because no record can be decoded without them, and a password such as "assistant" may spell one.
    """
    match value:
        case None | int() | float() | Enum():
            return value
        case str():
            return change(value, field)
        case dict():
            return {map_text(key, change): map_text(item, change) for key, item in value.items()}
        case list():
            return [map_text(item, change) for item in value]
        case tuple():
            return tuple(map_text(item, change) for item in value)
        case msgspec.Struct():
            fields = msgspec.structs.asdict(value).items()
            free = ((name, item) for name, item in fields if item not in _literals(type(value))[name])
            copy = msgspec.structs.replace(value, **{name: map_text(item, change, name) for name, item in free})
            return value if copy == value else copy  # The encoder omits a default only if it is the same object.
        case _:  # A set or a dataclass, for example, must not carry a secret past the walk.
            return map_text(msgspec.to_builtins(value), change)


@functools.cache
def _literals(struct: type[msgspec.Struct]) -> dict[str, list[object]]:
    """Returns the fixed values that each field's type allows."""
    types = {field.name: (field.type, *get_args(field.type)) for field in msgspec.structs.fields(struct)}
    return {name: [v for t in types[name] if get_origin(t) is Literal for v in get_args(t)] for name in types}
