"""Explains why a document does not match its schema. No value is ever quoted, since any of them may be a secret."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import inspect as schema

from turnkeeper.core.spelling import did_you_mean, nearest

KeyPath = tuple[str | int, ...]


def spell(place: KeyPath) -> str:
    """Write a key's path as the user knows it: `[agent] max_steps`, or `[[fallbacks]] #2 name`."""
    *tables, key = place
    if isinstance(key, int):
        return f"{spell(tuple(tables))} (item {key + 1})"
    names = ".".join(part for part in tables if isinstance(part, str))
    numbers = "".join(f" #{part + 1}" for part in tables if isinstance(part, int))
    if numbers:
        return f"[[{names}]]{numbers} {key}"
    return f"[{names}] {key}" if names else key


def explain(document: dict[str, Any], root: type) -> str | None:
    """Describe the first error in a document that does not convert to `root`."""
    top = schema.type_info(root)
    return next(_errors(document, top, (), top), None)


def describe(kind: schema.Type) -> str:
    """Describe in words the values that a type accepts."""
    match kind:
        case schema.Metadata():
            return describe(kind.type)
        case schema.UnionType():
            return ", or ".join(describe(option) for option in _options(kind))
        case schema.LiteralType():
            return " or ".join(msgspec.json.encode(value).decode() for value in kind.values)
        case schema.IntType() | schema.FloatType():
            bounds = {"above": kind.gt, "from": kind.ge, "below": kind.lt, "up to": kind.le}
            noun = "a whole number" if isinstance(kind, schema.IntType) else "a number"
            return " ".join([noun, *(f"{word} {bound}" for word, bound in bounds.items() if bound is not None)])
        case schema.CollectionType():
            return f"a list, each item {describe(kind.item_type)}"
        case schema.DictType() | schema.StructType():
            return "a table"
        case schema.BoolType():
            return "true or false"
        case schema.StrType():
            return f"text that matches {kind.pattern}" if kind.pattern else "text"
        case _:
            return "a value"


def tables(kind: schema.Type, name: str = "") -> Iterator[tuple[str, schema.StructType]]:
    """Each table of a schema under its header, such as `[agent]`, `[[fallbacks]]` or `[webhooks.NAME]`."""
    for option in _options(kind):
        match option:
            case schema.StructType():
                yield f"[{name}]" if name else "", option
                for field in option.fields:
                    yield from tables(field.type, f"{name}.{field.encode_name}".lstrip("."))
            case schema.CollectionType():
                yield from ((f"[{header}]", table) for header, table in tables(option.item_type, name))
            case schema.DictType():
                yield from tables(option.value_type, f"{name}.NAME")
            case _:
                continue


def _options(kind: schema.Type) -> list[schema.Type]:
    """The forms that a value may take in TOML, which has no null."""
    match kind:
        case schema.Metadata():
            return _options(kind.type)
        case schema.UnionType():
            return [option for member in kind.types for option in _options(member)]
        case schema.NoneType():
            return []
        case _:
            return [kind]


def _errors(value: Any, kind: schema.Type, place: KeyPath, top: schema.Type) -> Iterator[str]:
    for option in _options(kind):
        match option, value:
            case schema.StructType() as table, dict():
                yield from _table_errors(value, table, place, top)
            case schema.DictType(value_type=inner), dict():
                for key, item in value.items():
                    yield from _errors(item, inner, (*place, key), top)
            case schema.CollectionType(item_type=inner), list():
                for index, item in enumerate(value):
                    yield from _errors(item, inner, (*place, index), top)
            case _:
                if not _fits(value, option):
                    continue
        return
    yield f"{spell(place)} must be {describe(kind)}.{_advice(value, kind, place)}"


def _table_errors(value: dict[str, Any], table: schema.StructType, place: KeyPath, top: schema.Type) -> Iterator[str]:
    fields = {field.encode_name: field for field in table.fields}
    for key, item in value.items():
        if key in fields:
            yield from _errors(item, fields[key].type, (*place, key), top)
        else:
            yield f"{spell((*place, key))} is not a setting. {_unknown_key_advice(key, place, table, top)}"
    for key, field in fields.items():
        if field.required and key not in value:
            yield f"{spell((*place, key))} is missing. Set it to {describe(field.type)}."


def _fits(value: Any, kind: schema.Type) -> bool:
    match kind:
        case schema.LiteralType():
            return any(value == choice and type(value) is type(choice) for choice in kind.values)
        case schema.IntType() | schema.FloatType() | schema.StrType() | schema.BoolType():
            plain = {schema.IntType: int, schema.FloatType: float, schema.StrType: str, schema.BoolType: bool}
            try:
                msgspec.convert(value, Annotated[plain[type(kind)], msgspec.Meta(**msgspec.structs.asdict(kind))])
            except msgspec.ValidationError:
                return False
            return True
        case _:
            return not isinstance(kind, schema.StructType | schema.DictType | schema.CollectionType)


def _advice(value: Any, kind: schema.Type, place: KeyPath) -> str:
    """Suggest a fix for the usual mistakes: a table's brackets, a choice's spelling, and quotes."""
    if header := next(tables(kind, ".".join(part for part in place if isinstance(part, str))), None):
        return f" Write its keys under {header[0]}."
    for option in _options(kind):
        match option, value:
            case schema.LiteralType(values=choices), str() if hint := did_you_mean(value, map(str, choices)):
                return f" {hint}"
            case schema.BoolType(), str() if value.lower() not in ("true", "false"):
                continue
            case ((schema.BoolType() | schema.IntType() | schema.FloatType()), str()):
                return " Write it without quotes."
            case schema.StrType(), int() | float():
                return " Write it in quotes."
            case schema.CollectionType(), str():
                return ' Write it as ["…", "…"].'
            case _:
                continue
    return ""


def _unknown_key_advice(key: str, place: KeyPath, here: schema.StructType, top: schema.Type) -> str:
    elsewhere: dict[str, list[str]] = {}
    for header, table in tables(top):
        for field in table.fields:
            own_header, inner = next(tables(field.type, field.encode_name), ("the top", None))
            if table.cls is not here.cls and (inner is None or inner.cls is not here.cls):
                elsewhere.setdefault(field.encode_name, []).append(header or own_header)
    keys = [field.encode_name for field in here.fields]
    if key in place:  # `model` under [model] is in the right table
        elsewhere.clear()
    if key in elsewhere:
        return f"It belongs under {' or '.join(elsewhere[key])}."
    if close := nearest(key, keys):
        return f"Did you mean {close}?"
    if close := nearest(key, elsewhere, 0.8):
        return f"Did you mean {close}, under {' or '.join(elsewhere[close])}?"
    return f"The settings here are {', '.join(keys)}."
