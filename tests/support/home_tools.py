"""Fixtures for the tools that keep files in the home: through the command line, and as the runner calls them."""

import pytest

from tests.support.provider import say
from turnkeeper import Agent, Runtime
from turnkeeper.testing import ScriptedModel
from turnkeeper.tools.protocol import Context

CAP = 2000


@pytest.fixture
def run(site, provider):
    """Runs a turn with these calls, and gives the system prompt, the results and standard error."""
    site.configure(provider.config())

    async def run(*responses, session=()):
        provider.script(*responses, say("Done."))
        done = await site.cli("run", "Work.", *session)
        assert done.returncode == 0, done.stderr
        return provider.requests[-1].messages[0]["content"], provider.requests[-1].results, done.stderr

    return run


@pytest.fixture
async def runtime(site):
    async with Runtime(Agent(ScriptedModel(*["Noted. " + "More. " * 200] * 12)), home=site.home) as opened:
        yield opened


@pytest.fixture
def prepare(runtime, site):
    context = Context(site.workspace, "s", "t", "c", output_cap=CAP)
    return lambda tool, **arguments: runtime._service.engine.builder.tools[tool].prepare(arguments, context)
