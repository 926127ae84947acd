"""Converts arguments that a model wrote as strings to the types in their JSON Schema: "5" to 5, "[1]" to [1]."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

import msgspec

Schema = Mapping[str, Any]
_ANY = frozenset({"string", "integer", "number", "boolean", "array", "object", "null"})
_KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_MOST_DEPTH = 64


def coerced(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Convert quoted values. A string is kept if the schema allows strings, or if it spells no allowed type."""
    try:
        result: dict[str, Any] = _Coercion(schema).value(arguments, schema, depth=0)
    except (TypeError, AttributeError, LookupError, RecursionError):  # a plugin's schema need not be valid
        return arguments
    return result


def coerced_json(arguments: str, schema: Schema) -> str:
    return msgspec.json.encode(coerced(msgspec.json.decode(arguments), schema)).decode()


def resolved(reference: object, root: Schema) -> Schema | None:
    """The subschema of `root` that a local `$ref` points to, or None."""
    if not isinstance(reference, str) or not f"{reference}/".startswith("#/"):
        return None
    target: Any = root
    for step in reference.split("/")[1:]:
        members = {str(n): item for n, item in enumerate(target)} if isinstance(target, list) else target
        target = members.get(unquote(step).replace("~1", "/").replace("~0", "~")) if isinstance(members, dict) else None
    return target if isinstance(target, dict) else None


class _Coercion:
    """`within` holds the references being followed, since a schema may refer to itself.

    The branches of a union often lead to the same schema, so results are cached to avoid exponential time. Each cache
    entry keeps alive the objects whose ids form its key, so that those ids cannot be reused.
    """

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._known_kinds: dict[object, tuple[frozenset[str], Schema]] = {}
        self._known_members: dict[object, tuple[Schema | None, Schema, Any]] = {}

    def value(self, value: Any, schema: Schema | None, depth: int) -> Any:
        if schema is None or depth > _MOST_DEPTH:
            return value
        if isinstance(value, str) and "string" not in (kinds := self._kinds(schema)):
            value = _unquoted(value, kinds)
        if isinstance(value, dict):
            return {key: self.value(item, self._member(schema, value, key), depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, self._member(schema, value, n), depth + 1) for n, item in enumerate(value)]
        return value

    def _kinds(self, schema: Schema, within: tuple[str, ...] = ()) -> frozenset[str]:
        """The JSON types that a schema allows."""
        if (question := (id(schema), within)) not in self._known_kinds:
            self._known_kinds[question] = self._find_kinds(schema, within), schema
        return self._known_kinds[question][0]

    def _find_kinds(self, schema: Schema, within: tuple[str, ...]) -> frozenset[str]:
        kinds = _ANY
        if declared := schema.get("type"):
            kinds = frozenset([declared] if isinstance(declared, str) else declared)
            kinds |= {"integer"} if "number" in kinds else set()
        if (values := _listed_values(schema)) is not None:
            kinds &= set(map(_kind_of, values))
        for part, references in self._parts(schema, within):
            kinds &= self._kinds(part, references)
        for branches in _unions(schema):
            kinds &= frozenset().union(*(self._kinds(branch, within) for branch in branches))
        return kinds | {"null"} if schema.get("nullable") is True else kinds

    def _member(self, schema: Schema, whole: Any, key: str | int, within: tuple[str, ...] = ()) -> Schema | None:
        """The schema of `whole[key]`, or None if none is declared."""
        if (question := (id(schema), id(whole), key, within)) not in self._known_members:
            self._known_members[question] = self._find_member(schema, whole, key, within), schema, whole
        return self._known_members[question][0]

    def _find_member(self, schema: Schema, whole: Any, key: str | int, within: tuple[str, ...]) -> Schema | None:
        found = [_own_member(schema, key)]
        found += (self._member(part, whole, key, references) for part, references in self._parts(schema, within))
        for branches in _unions(schema):
            members = (self._member(one, whole, key, within) for one in branches if self._may_describe(one, whole))
            if declared := [member for member in members if member is not None]:
                found.append({"anyOf": declared})
        parts = [part for part in found if part is not None]
        return {"allOf": parts} if len(parts) > 1 else next(iter(parts), None)

    def _may_describe(self, branch: Schema, whole: Any) -> bool:
        """False if a union's branch is for another type, or if a tag in the object names another branch."""
        if _kind_of(whole) not in self._kinds(branch):
            return False
        properties = (resolved(branch.get("$ref"), self._root) or branch).get("properties", {})
        for key in properties.keys() & whole.keys() if isinstance(whole, dict) else ():
            tags = _listed_values(properties[key]) if isinstance(properties[key], dict) else None
            if tags and all(isinstance(tag, str) for tag in tags) and whole[key] not in tags:
                return False
        return True

    def _parts(self, schema: Schema, within: tuple[str, ...]) -> Iterator[tuple[Schema, tuple[str, ...]]]:
        """The other schemas that a value must fit as well."""
        yield from ((part, within) for part in schema.get("allOf", ()) if isinstance(part, dict))
        reference = schema.get("$ref", "")
        if reference not in within and (target := resolved(reference, self._root)):
            yield target, (*within, reference)


def _unions(schema: Schema) -> list[list[Schema]]:
    unions = filter(None, (schema.get("anyOf"), schema.get("oneOf")))
    return [[branch if isinstance(branch, dict) else {} for branch in union] for union in unions]


def _listed_values(schema: Schema) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _own_member(schema: Schema, key: str | int) -> Schema | None:
    if isinstance(key, int):
        leading = schema.get("prefixItems", ())
        member = leading[key] if key < len(leading) else schema.get("items")
    elif key in schema.get("properties", ()):
        member = schema["properties"][key]
    else:  # patterns are not run, since a server's regex could take for ever; so the member may fit any of these
        others = [*schema.get("patternProperties", {}).values(), schema.get("additionalProperties")]
        declared = [other for other in others if isinstance(other, dict)]
        member = {"anyOf": declared} if declared else None
    return member if isinstance(member, dict) else None


def _kind_of(value: object) -> str:
    return _KINDS.get(type(value), "null")


def _unquoted(text: str, kinds: frozenset[str]) -> Any:
    try:
        word = text.strip().lower()
        value = _WORDS[word] if word in _WORDS else msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text
    if isinstance(value, float) and "number" not in kinds and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return value if _kind_of(value) in kinds else text
