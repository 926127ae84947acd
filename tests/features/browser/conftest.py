import contextlib
import re
from pathlib import Path

import pytest

from tests.features.web.conftest import Website, website  # noqa: F401 - a fixture
from turnkeeper.app.wiring import load_home, new_engine
from turnkeeper.config.users import Space
from turnkeeper.tools.protocol import OUTPUT_CAP, Context


def ref(snapshot, label):
    """The ref on the first line that has this label."""
    found = re.search(rf"{re.escape(label)}.*?\[ref=(e\d+)\]", snapshot)
    assert found, snapshot
    return found[1]


def host_of(server):
    return server.url.removeprefix("http://")


def paths_asked_of(server):
    return [one.path for one in server.requests if one.path != "/favicon.ico"]


def processes_in(home):
    """The processes of the home's browsers, with their command lines. Each works in, or names, a browser's folder."""
    found, folder = {}, f"{home}/sandbox/browsers"
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            line = (process / "cmdline").read_text(errors="replace").replace("\0", " ")
            if line and (folder in line or folder in str((process / "cwd").readlink())):
                found[int(process.name)] = line
    return found


class Session:
    """The browser's tools, called the way the runner calls them. `approved` are the hosts that a person approved."""

    def __init__(self, engine, workspace, name="s", space=None):
        self.engine, self.workspace, self.name, self.space = engine, workspace, name, space or Space()
        self.approved, self.cap = [], OUTPUT_CAP

    def other(self, name, member=None):
        if not member:
            return Session(self.engine, self.workspace, name)
        space = Space(member, is_confined=True)
        (workspace := space.workspace(self.engine.home.path)).mkdir(parents=True, exist_ok=True)
        return Session(self.engine, workspace, f"{member}/{name}", space)

    async def hosts(self):
        return self.approved

    def prepare(self, tool, **arguments):
        context = Context(self.workspace, self.name, "t", "c", output_cap=self.cap, network=self, space=self.space)
        return self.engine.builder.tools[f"browser_{tool}"].prepare(arguments, context)

    async def output(self, tool, **arguments):
        return await self.prepare(tool, **arguments).run()

    async def __call__(self, tool, **arguments):
        output = await self.output(tool, **arguments)
        assert output.outside and not output.failed, output.text
        return output.text

    async def failure(self, tool, **arguments):
        output = await self.output(tool, **arguments)
        assert output.failed, output.text
        return output.text

    async def close(self):
        for close in self.engine.on_close:
            await close()
        await self.engine.builder.close()


@pytest.fixture
def store_table():
    """The browser keeps nothing in the store, so one kind is enough."""
    return ""


@pytest.fixture
async def start(site, website):  # noqa: F811
    """`start(SETTINGS)` gives a session of a new engine, which may reach `website`."""
    site.configure(f'[tools]\nsandbox = "auto"\nreachable = ["{host_of(website)}"]')
    sessions = []

    def start(*settings):
        site.configure(*settings)
        sessions.append(Session(new_engine(load_home(site.home)), site.workspace))
        return sessions[-1]

    yield start
    for session in sessions:
        await session.close()


@pytest.fixture
def elsewhere():
    """A site that the settings do not list."""
    with Website() as server:
        yield server
