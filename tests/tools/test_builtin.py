import json

import pytest

from turnkeeper.tools.protocol import ToolError


def test_the_tools_come_in_a_fixed_order_and_only_readers_are_repeatable(bench):
    tools = bench.builtins.tools
    assert list(tools) == ["read_file", "write_file", "patch", "search_files", "terminal", "process", "clarify"]
    assert [name for name, tool in tools.items() if tool.repeatable] == ["read_file", "search_files", "clarify"]


def test_the_schemas_are_small(bench):
    tools = bench.builtins.tools.values()
    functions = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools]
    assert len(json.dumps([{"type": "function", "function": function} for function in functions])) <= 4500


async def test_numbers_in_quotes_and_nulls_are_understood(bench):
    bench.file("a", "1\n2\n3\n")
    assert await bench.text("read_file", path="a", offset="2", limit=None) == "2\n3\n"


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("read_file", {"paht": "a"}, r"unknown `paht`.*path \(string, required\), offset \(integer\)"),
        ("read_file", {}, "missing required field `path`"),
        ("read_file", {"path": None}, "got `null` - at `path`"),
        ("read_file", {"path": "a", "limit": "many"}, "at `limit`"),
        ("read_file", {"path": "a\0b"}, "not a usable path"),
        ("process", {"action": "stop"}, r"kill\|list\|log\|poll\|submit\|wait"),
        ("patch", {"path": "a", "old_string": "", "new_string": "x"}, "old_string, which must not be empty"),
        ("write_file", {"path": "new/", "content": ""}, "names a folder"),
        ("terminal", {"command": " "}, "empty"),
        ("terminal", {"command": "echo \0"}, "NUL"),
        ("terminal", {"command": "echo \ud800"}, "cannot be passed"),
        ("terminal", {"command": "echo " + "x" * 200_000}, "write_file"),
        ("terminal", {"command": "true", "workdir": "missing"}, "not a folder"),
        ("terminal", {"command": "true", "timeout": 0}, "at `timeout`"),
        ("clarify", {"question": ""}, "empty"),
    ],
)
def test_bad_arguments_get_an_error_to_act_on(bench, name, arguments, complaint):
    with pytest.raises(ToolError, match=complaint):
        bench.prepare(name, **arguments)


async def test_clarify_asks_with_its_choices(bench):
    prepared = bench.prepare("clarify", question="Which?", choices=["red", "blue"])
    assert prepared.question == "Which?\n1. red\n2. blue"
    assert (await prepared.run()).failed
