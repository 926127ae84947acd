"""Repairs a server's answers and schemas. The SDK would refuse a whole list for one tool's mistake."""

import contextlib
import math
import re
from typing import Any

import msgspec

from turnkeeper.core.text import clean
from turnkeeper.tools.coercion import resolved

Schema = dict[str, Any]
_MOST_DEPTH = 24
_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")}
_TYPES |= {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array", "dict": "object"}
_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SINGLES = ("items", "contains", "propertyNames", "not", "if", "then", "else", "contentSchema")
_SINGLES_OR_FLAGS = ("additionalProperties", "unevaluatedProperties", "unevaluatedItems")
_COUNTS = {end + counted for end in ("min", "max") for counted in ("Length", "Items", "Properties", "Contains")}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_TEXTS = ("title", "description", "format", "pattern", "$comment", "$schema", "contentEncoding", "contentMediaType")
_FLAGS = ("uniqueItems", "deprecated", "readOnly", "writeOnly")
_PLAIN_TYPES = dict.fromkeys(_TEXTS, str) | dict.fromkeys(_FLAGS, bool) | dict.fromkeys(("enum", "examples"), list)
# References are kept only where they are paths from the root, so these would mean nothing, or change that root.
_LEFT_OUT = ("$id", "$anchor", "$dynamicAnchor", "$dynamicRef", "$recursiveAnchor", "$recursiveRef", "$vocabulary")
# What engines disagree on: lookaround and named groups, backreferences, and a bracket or set operator within a class.
_DIALECT = re.compile(r"\(\?(?!:)|\\[1-9]|\[(?:\\.|[^\]\\])*(?:\[|&&|--|~~|\|\|)")


def repaired_page(page: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """A page of `tools/list`, and how many of its tools were skipped because they have no name to be called by."""
    listed = page.get("tools") or []
    if not isinstance(listed, list):
        raise ValueError("its tools are not a list")
    tools = [_tool(one) for one in listed if isinstance(one, dict) and _text(one.get("name"))]
    return _without_nulls(page) | {"tools": tools}, len(listed) - len(tools)


def _tool(listed: dict[str, Any]) -> dict[str, Any]:
    """Keep only the fields that we use, so that a mistake in another field cannot fail validation."""
    hints = listed.get("annotations")
    return {
        "name": listed["name"],
        "description": _text(listed.get("description")),
        "inputSchema": repaired(listed.get("inputSchema")),
        "annotations": {"readOnlyHint": isinstance(hints, dict) and hints.get("readOnlyHint") is True},
    }


def repaired_result(result: dict[str, Any]) -> dict[str, Any]:
    """The result of `tools/call`. Older protocol versions demand `content`, and an object as structured content."""
    result = _without_nulls(result)
    if (data := result.get("structuredContent")) is None:
        return result
    return {"content": [], **result, "structuredContent": data if isinstance(data, dict) else {"result": data}}


def _text(value: object) -> str:
    return clean(value).strip() if isinstance(value, str) else ""


def _without_nulls(members: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not None}


def repaired(schema: object) -> Schema:
    """Return a valid schema of an object. A call's arguments are always an object, whatever the schema says.

    What cannot be understood is left out, so the result may allow more.
    """
    if isinstance(schema, str):
        with contextlib.suppress(ValueError, RecursionError):
            schema = msgspec.json.decode(schema)
    parts: list[Schema] = []
    root = _valid((schema if isinstance(schema, dict) else {}) | {"type": "object"}, parts, depth=0)
    targets = set(map(id, parts))
    for part in parts:
        if "$ref" in part and id(resolved(part["$ref"], root)) not in targets:
            del part["$ref"]
    return root


def _valid(schema: object, parts: list[Schema], depth: int) -> Schema:
    """Return a valid copy of `schema`. The copy and every schema nested in it are also appended to `parts`."""
    if isinstance(schema, str):  # the name of a type, in place of its schema
        schema = {"type": schema}
    if not isinstance(schema, dict) or depth > _MOST_DEPTH:
        schema = {}
    valid: Schema = {}
    for key, value in _reworded(schema).items():
        kept = _keyword(key, value, parts, depth + 1)
        if kept is not None or (key in ("default", "const") and value is None):
            valid[key] = kept
    if "array" in valid.get("type", ()):  # OpenAI refuses an array that does not say what it holds
        valid.setdefault("items", {})
    parts.append(valid)
    return valid


def _reworded(schema: Schema) -> Schema:
    """Rewrite the keywords that are valid, but that a provider would refuse in this form."""
    schema = dict(schema)
    if isinstance(schema.get("items"), list):  # a tuple, as older drafts wrote it
        schema |= {"prefixItems": schema["items"], "items": schema.pop("additionalItems", {})}
    if isinstance(pattern := schema.get("pattern"), str) and not _is_portable(pattern):
        schema["description"] = f"{schema.get('description') or ''} It must match /{schema.pop('pattern')}/.".lstrip()
    if isinstance(patterns := schema.get("patternProperties"), dict) and not all(map(_is_portable, patterns)):
        schema |= {"patternProperties": None, "additionalProperties": None}
    return schema


def _is_portable(pattern: str) -> bool:
    """Providers compile each pattern, with regex engines that may support less than the server's does."""
    try:
        return not _DIALECT.search(pattern) and bool(re.compile(pattern))
    except (re.error, OverflowError, RecursionError):
        return False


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
    """Normalise the names in `type`. Return None if any is unknown, since that name may stand for anything."""
    names = declared if isinstance(declared, list) else [declared]
    kinds = list(dict.fromkeys(_TYPES.get("null" if name is None else str(name).lower(), "") for name in names))
    if declared is None or not kinds or "" in kinds:
        return None
    return kinds if isinstance(declared, list) else kinds[0]


def _is_well_formed(key: str, value: Any) -> bool:
    if key in _LEFT_OUT:
        return False
    if key in ("dependencies", "dependentRequired"):
        return isinstance(value, dict) and all(map(_is_names, value.values()))
    if key in _COUNTS:
        return type(value) is int and value >= 0
    if key in _BOUNDS:
        is_number = type(value) is int or (type(value) is float and math.isfinite(value))
        return is_number and (key != "multipleOf" or value > 0)
    return isinstance(value, _PLAIN_TYPES.get(key, object)) and (key != "enum" or bool(value))


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(one, str) for one in value) and len(set(value)) == len(value)
