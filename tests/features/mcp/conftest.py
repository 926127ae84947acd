import json
import sys
from pathlib import Path

import pytest

from tests.features.mcp.scripted import Scripted
from tests.support.command import UNGUARDED
from tests.support.provider import call, say


def table(name="t", quirk="", more=""):
    arguments = json.dumps(["-SI", str(Path(__file__).with_name("server.py")), quirk])
    return f'[mcp.{name}]\ncommand = "{sys.executable}"\nargs = {arguments}\n{more}\n'


def offered(provider):
    functions = (tool["function"] for tool in provider.requests[-1].body["tools"])
    return {function["name"]: function for function in functions if function["name"].startswith("mcp_")}


async def finished(runtime, provider, tool):
    """The data of `tool.finished`, in a turn that calls `tool` once."""
    provider.script(call(tool), say("Done."))
    turn = await runtime.run("Work.")
    (data,) = [event.data async for event in runtime.events(turn) if event.name == "tool.finished"]
    return data


def found(request):
    """The tools whose schemas the latest result holds."""
    return [json.loads(line) for line in request.results[-1].splitlines() if line.startswith("{")]


@pytest.fixture
def server():
    with Scripted().start() as server:
        yield server


@pytest.fixture
def run(command, provider):
    """`run(TABLES, *REPLIES)` is a finished `turnkeeper run`, with the `results` that the model got."""

    def run(tables, *replies):
        command.configure(provider.config(), UNGUARDED, tables)
        provider.script(*replies, say("Done."))
        done = command("run", "Work.")
        assert done.returncode == 0, done.stderr
        done.results = provider.requests[-1].results
        return done

    return run
