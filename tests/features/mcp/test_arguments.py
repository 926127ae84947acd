"""Quoted arguments, as a server and a function receive them."""

from dataclasses import dataclass

from tests.features.mcp.scripted import listed
from tests.support.provider import call, say
from turnkeeper import Agent, tool

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
INTEGERS = {"type": "array", "items": INTEGER}
TAGGED = {
    "oneOf": [{"properties": {"kind": {"const": tag}, "id": id}} for tag, id in (("row", INTEGER), ("tag", STRING))]
}
CONVERTED = [
    (INTEGER, " -5 ", -5),
    (INTEGER, "5.0", 5),
    (INTEGER, "9007199254740993", 9007199254740993),
    ({"type": "number"}, "2.5", 2.5),
    ({"type": "boolean"}, "False", False),
    ({"type": ["integer", "null"]}, "null", None),
    ({"type": "integer", "nullable": True}, "None", None),
    ({"enum": [1, 2]}, "2", 2),
    (INTEGERS, '["1", 2]', [1, 2]),
    ({"type": "array", "prefixItems": [STRING, INTEGER]}, ["1", "1"], ["1", 1]),
    ({"type": "object", "additionalProperties": INTEGERS}, '{"a": "[1]"}', {"a": [1]}),
    ({"anyOf": [INTEGERS, {"type": "null"}]}, ["3"], [3]),
    ({"allOf": [{"$ref": "#/$defs/node"}]}, '{"next": {"n": "1"}}', {"next": {"n": 1}}),
    (TAGGED, {"kind": "row", "id": "7"}, {"kind": "row", "id": 7}),
]
UNCHANGED = [
    (STRING, "007"),
    (STRING, "[1]"),
    ({}, "5"),
    ({"type": ["string", "integer"]}, "5"),
    ({"anyOf": [STRING, {"type": "null"}]}, "null"),
    ({"enum": ["1", 2]}, "1"),
    ({"$ref": "#/$defs/loop"}, "5"),
    (TAGGED, {"kind": "tag", "id": "7"}),
    (INTEGER, "2.5"),
    (INTEGER, "true"),
    ({"type": "number"}, "NaN"),
    ({"type": "number"}, "1e999"),
    (INTEGERS, "1, 2"),
]


def test_a_server_gets_quoted_values_as_their_declared_types_unless_a_string_is_allowed(run, server):
    cases = CONVERTED + [(schema, value, value) for schema, value in UNCHANGED]
    schemas, sent, wanted = ({f"p{n}": one for n, one in enumerate(column)} for column in zip(*cases, strict=True))
    node = {"type": "object", "properties": {"n": INTEGER, "next": {"$ref": "#/$defs/node"}}}
    server.tools = [listed("take", **schemas)]
    server.tools[0]["inputSchema"]["$defs"] = {"node": node, "loop": {"$ref": "#/$defs/loop"}}
    run(server.table(), call("mcp_t_take", **sent, undeclared="5"))
    assert repr(server.calls) == repr([("take", wanted | {"undeclared": "5"})])


def test_a_deep_value_of_a_recursive_union_is_converted(run, server):
    """Each branch leads to the same schema, so a walk that forgot its answers would take 4 ** 20 steps."""
    inner = {"type": "array", "items": {"$ref": "#/$defs/filter"}}
    branches = [{"type": "object", "properties": {"of": inner, name: INTEGER}} for name in "abcd"]
    server.tools = [listed("take", filters=inner)]
    server.tools[0]["inputSchema"]["$defs"] = {"filter": {"anyOf": branches}}
    sent, wanted = {"a": "1"}, {"a": 1}
    for _ in range(20):
        sent, wanted = {"of": [sent]}, {"of": [wanted]}
    run(server.table(), call("mcp_t_take", filters=[sent]))
    assert server.calls == [("take", {"filters": [wanted]})]


@dataclass
class Box:
    sides: list[int]


def test_a_function_gets_them_in_the_same_way(command, provider):
    @tool
    def pack(boxes: list[Box], weights: dict[str, float], label: str | int, note: int | None = 1) -> str:
        return repr((boxes, weights, label, note))

    provider.script(
        call("pack", boxes='[{"sides": "[2]"}]', weights='{"a": "1.5"}', label="5", note="None"), say("Ok.")
    )
    Agent(tools=[pack]).run_sync("Pack.", home=command.home)
    assert provider.requests[-1].results == ["([Box(sides=[2])], {'a': 1.5}, '5', None)"]
