"""A tool's input schema, made valid. What cannot be understood is left out, so the result may allow more."""

import contextlib
import json
import math
from typing import Any

from turnkeeper.tools.coercion import resolved

Schema = dict[str, Any]
_MOST_DEPTH = 24
_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")}
_TYPES |= {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array", "dict": "object"}
_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SINGLES = ("items", "contains", "propertyNames", "not", "if", "then", "else")
_SINGLES_OR_FLAGS = ("additionalProperties", "unevaluatedProperties", "unevaluatedItems")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_PLAIN_TYPES: dict[str, type] = {
    **dict.fromkeys(("title", "description", "format", "pattern", "$comment", "$schema", "$id"), str),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), bool),
    **dict.fromkeys(("enum", "examples"), list),
}


def repaired(schema: object) -> Schema:
    """The arguments of a call are always an object, whatever the schema says."""
    if isinstance(schema, str):
        with contextlib.suppress(ValueError, RecursionError):
            schema = json.loads(schema)
    parts: list[Schema] = []
    root = _valid((schema if isinstance(schema, dict) else {}) | {"type": "object"}, parts, depth=0)
    targets = set(map(id, parts))
    for part in parts:
        if "$ref" in part and id(resolved(part["$ref"], root)) not in targets:
            del part["$ref"]
    return root


def _valid(schema: object, parts: list[Schema], depth: int) -> Schema:
    """It and each schema within it are added to `parts`."""
    if isinstance(schema, str):  # the name of a type, in place of its schema
        schema = {"type": schema}
    if not isinstance(schema, dict) or depth > _MOST_DEPTH:
        schema = {}
    if isinstance(schema.get("items"), list):  # a tuple, as older drafts wrote it
        schema = schema | {"prefixItems": schema["items"], "items": schema.get("additionalItems", {})}
    valid: Schema = {}
    for key, value in schema.items():
        kept = _keyword(key, value, parts, depth + 1)
        if kept is not None or (key in ("default", "const") and value is None):
            valid[key] = kept
    if "array" in valid.get("type", ()):  # OpenAI refuses an array that does not say what it holds
        valid.setdefault("items", {})
    parts.append(valid)
    return valid


def _keyword(key: str, value: Any, parts: list[Schema], depth: int) -> Any:
    """The keyword's value as it may be sent, or None."""
    if key in _MAPS:
        return {name: _valid(one, parts, depth) for name, one in value.items()} if isinstance(value, dict) else None
    if key in _LISTS:
        return [_valid(one, parts, depth) for one in value] if value and isinstance(value, list) else None
    if key in _SINGLES_OR_FLAGS and isinstance(value, bool):
        return value
    if key in _SINGLES or key in _SINGLES_OR_FLAGS:
        return _valid(value, parts, depth) if isinstance(value, dict | str) else None
    if key == "type":
        return _type(value)
    if key == "required":
        return list(dict.fromkeys(one for one in value if isinstance(one, str))) if isinstance(value, list) else None
    return value if _is_well_formed(key, value) else None


def _type(declared: object) -> str | list[str] | None:
    """None if any name is unknown, since that name may stand for anything."""
    names = declared if isinstance(declared, list) else [declared]
    kinds = list(dict.fromkeys(_TYPES.get("null" if name is None else str(name).lower(), "") for name in names))
    if declared is None or not kinds or "" in kinds:
        return None
    return kinds if isinstance(declared, list) else kinds[0]


def _is_well_formed(key: str, value: Any) -> bool:
    if key in _COUNTS:
        return type(value) is int and value >= 0
    if key in _BOUNDS:
        is_number = type(value) is int or (type(value) is float and math.isfinite(value))
        return is_number and (key != "multipleOf" or value > 0)
    return isinstance(value, _PLAIN_TYPES.get(key, object)) and (key != "enum" or bool(value))
