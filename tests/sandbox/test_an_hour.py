"""A programmer's hour under the default settings, with the real git, pip, npm and curl, as a user who is not root."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from tests.sandbox.conftest import PRIVATE
from tests.support import registries, unprivileged
from tests.support.command import PATIENCE
from tests.support.gateway import KEY, OPEN, Client, until
from tests.support.provider import call, say

pytestmark = pytest.mark.real_server

# The first is a forwarded port. The others are not in no_proxy, so they are reached through the proxy.
GIT_ADDRESS, PIP_ADDRESS, NPM_ADDRESS = "127.0.0.1", "127.0.0.2", "127.0.0.3"
AUTHOR = "Ada Example <ada@example.test>"
PROJECT = {
    ".gitignore": ".venv\nnode_modules\n__pycache__\n",
    ".vscode/settings.json": "{}\n",
    "package.json": json.dumps({"name": "shop", "private": True, "scripts": {"dev": "node server.js"}}),
    "prices.py": "import vat\n\n\ndef gross(net):\n    return net - net * vat.PERCENT // 100\n",
    "test_prices.py": """\
import unittest

from prices import gross


class Prices(unittest.TestCase):
    def test_tax_is_added(self):
        self.assertEqual(gross(100), 125)
""",
    "server.js": """\
const greet = require("greet");
const server = require("http").createServer((request, response) => {
  console.log(`Served ${request.url}`);
  response.end(greet(request.url.slice(1)));
});
server.listen(0, "localhost", () => console.log(`Listening on port ${server.address().port}`));
""",
}


class Turn:
    """The test is the model, one call at a time. The person approves every request, and `asked` keeps them."""

    def __init__(self, provider):
        self.asked, self.notes = [], []
        self._loop, self._requests, self._replies = asyncio.get_running_loop(), asyncio.Queue(), asyncio.Queue()
        provider.script(self._respond)

    async def begin(self, client, text):
        self._ending = asyncio.create_task(self._approve_all(client, await client.submit(text)))
        await self._next_request()

    async def end(self):
        self._replies.put_nowait(say("Done."))
        turn = await asyncio.wait_for(self._ending, PATIENCE)
        assert (turn["reason"], turn["answer"]["text"]) == ("answered", "Done."), turn

    async def use(self, tool, **arguments):
        self._replies.put_nowait(call(tool, **arguments))
        return (await self._next_request()).results[-1]

    async def attempt(self, command, **more):
        text = await self.use("terminal", command=command, **more)
        assert "{" in text, text
        result, _ = json.JSONDecoder().raw_decode(text, text.index("{"))  # outside content comes with a warning
        self.notes.append(result.get("note", ""))
        return result

    async def run(self, command, **more):
        """Its output. It has to succeed, and with no advice to ask for more."""
        result = await self.attempt(command, **more)
        assert result["exit_code"] == 0 and "approve" not in result.get("note", ""), result
        return result["output"]

    async def run_asking_for_its_host(self, command, server, **more):
        """The model learns which host to ask for only from the refusal."""
        refused = await self.attempt(command, **more)
        assert refused["exit_code"] != 0 and server.requests == [], refused
        advice = re.search(r"hosts=(\[.*?\])", refused.get("note", ""))
        assert advice, refused
        return await self.run(command, hosts=json.loads(advice[1]), **more)

    def _respond(self, request):
        self._loop.call_soon_threadsafe(self._requests.put_nowait, request)
        return asyncio.run_coroutine_threadsafe(self._replies.get(), self._loop).result()

    async def _next_request(self):
        request = asyncio.create_task(self._requests.get())
        await asyncio.wait([request, self._ending], return_when=asyncio.FIRST_COMPLETED)
        assert request.done(), f"the turn ended early: {self._ending.result()}"
        return request.result()

    async def _approve_all(self, client, turn):
        while (turn := await client.wait(turn))["status"] in OPEN:
            if turn["status"] == "waiting":
                self.asked.append(turn["pending"])
                await client.approve(turn)
        return turn


@contextlib.asynccontextmanager
async def turn_in(workspace, user, provider, text):
    """Through a `turnkeeper serve` of its own, whose settings have no [tools] table."""
    settings = f'[agent]\nworkspace = "{workspace}"\n[server]\nport = 0\napi_key = "{KEY}"\n'
    user.write(".turnkeeper/config.toml", provider.config() + settings)
    unprivileged.hand_over(user.folder / ".turnkeeper")
    argv, log = [*unprivileged.launcher(), sys.executable, "-m", "turnkeeper", "serve"], user.root / "serve.log"

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"Listening on (\S+)\. ", log.read_text())

    async with contextlib.AsyncExitStack() as stack:
        output = stack.enter_context(log.open("w"))
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = stack.enter_context(subprocess.Popen(argv, cwd=user.folder, env=user.environment, **options))
        stack.callback(process.kill)
        client = Client((await until(address))[1])
        stack.push_async_callback(client.http.close)
        await (turn := Turn(provider)).begin(client, text)
        yield turn
        await turn.end()
        process.terminate()
        await asyncio.to_thread(process.wait, PATIENCE)


def as_the_user(user, script):
    argv = [*unprivileged.launcher(), "bash", "-ec", script]
    return subprocess.check_output(argv, cwd=user.workspace, env=user.environment, text=True)


def caches_of(user):
    paths = (path for name in (".npm", ".cache") for path in (user.folder / name, *(user.folder / name).rglob("*")))
    return {path: path.stat().st_mtime_ns for path in paths}


@pytest.fixture
def programmer(user):
    user.write(".turnkeeper/.env", "", 0o600).parent.chmod(0o700)
    user.write(".gitconfig", "[user]\nname = Ada Example\nemail = ada@example.test\n")
    user.write(".ssh/id_ed25519", PRIVATE, 0o600)
    user.write(".npm/_cacache/earlier", "")
    user.write(".cache/pip/earlier", "")
    unprivileged.hand_over(user.root)
    return user


@pytest.fixture
async def index():
    async with registries.python_index(PIP_ADDRESS, "vat", "PERCENT = 25\n") as server:
        yield server


@pytest.fixture
async def registry():
    source = "module.exports = (name) => `Welcome, ${name}.`;\n"
    async with registries.npm_registry(NPM_ADDRESS, "greet", source) as server:
        yield server


@pytest.fixture
async def origin(user, tmp_path, registry):
    for name, text in (PROJECT | {".npmrc": f"registry={registry.url}/\nfetch-retries=0\n"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    user.run("git init -q -b main; git add .; git commit -qm 'Open the shop'", tmp_path)
    # A real clone lasts long enough for the sandbox to see its folder before the files arrive.
    async with registries.git_server(GIT_ADDRESS, tmp_path, latency=0.25) as server:
        yield server


async def look_around(turn, user):
    assert int(await turn.run("id -u")) == (os.getuid() or unprivileged.NOBODY) != 0
    assert (await turn.run("echo $TMPDIR") == "/tmp\n") == (user.kind == "bubblewrap")
    assert PRIVATE in as_the_user(user, "cat ~/.ssh/id_ed25519")
    assert (await turn.attempt("cat ~/.ssh/id_ed25519"))["exit_code"] != 0


async def set_up_the_project(turn, origin, index, registry):
    await turn.run_asking_for_its_host(f"git clone {origin.url}/shop.git", origin)
    await turn.run("python3 -m venv .venv", workdir="shop")
    pip = f".venv/bin/pip install --retries 1 --index-url {index.url}/simple --trusted-host {index.host} vat"
    assert "Successfully installed vat-1.0" in await turn.run_asking_for_its_host(pip, index, workdir="shop")
    assert "added 1 package" in await turn.run_asking_for_its_host("npm install greet", registry, workdir="shop")
    again = {origin: "git pull --ff-only", index: f"{pip} --force-reinstall", registry: "npm ci && npm view greet"}
    for server, command in again.items():
        server.requests.clear()
        await turn.run(command, workdir="shop")
        assert server.requests, command


async def fix_the_bug(turn):
    test = "cd shop && .venv/bin/python -m unittest"
    failed = await turn.attempt(test)
    assert failed["exit_code"] == 1 and "75 != 125" in failed["output"] and "note" not in failed, failed
    await turn.use("patch", path="shop/prices.py", old_string="net - net", new_string="net + net")
    assert "Ran 1 test" in await turn.run(test)


async def try_the_dev_server(turn, user):
    name = f"{user.root.name}-dev.log"
    log = f"/tmp/{name}" if user.kind == "bubblewrap" else f"$TMPDIR/{name}"
    job = await turn.attempt(f"npm run dev > {log} 2>&1", workdir="shop", background=True)
    port = (await turn.run(f"grep -m1 Listening <(tail -n +1 -F {log} 2>/dev/null)", timeout=PATIENCE)).split()[-1]
    assert await turn.run(f"curl -fsS http://localhost:{port}/agent") == "Welcome, agent."
    (url,) = re.findall(rf"server on port {port} at (http://\S+)\.", " ".join(turn.notes))
    async with aiohttp.request("GET", f"{url}/Ada") as response:
        assert await response.text() == "Welcome, Ada."
    assert "Served /agent\nServed /Ada\n" in await turn.run(f"cat {log}")
    assert "exited" in await turn.use("process", action="kill", session_id=job["session_id"])
    assert not Path("/tmp", name).exists()


async def commit(turn):
    await turn.run("git add -A && git commit -m 'Add the tax'", workdir="shop")
    await turn.run("git worktree add -b notes ../notes", workdir="shop")
    await turn.run("echo 'Prices include tax.' > NOTES && git add NOTES && git commit -m 'Add notes'", workdir="notes")


async def test_a_programmer_is_asked_once_for_each_host_and_for_nothing_else(
    programmer, provider, origin, index, registry
):
    user, caches = programmer, caches_of(programmer)
    async with turn_in(user.workspace, user, provider, "Clone the shop, and fix its prices.") as turn:
        await look_around(turn, user)
        await set_up_the_project(turn, origin, index, registry)
        await fix_the_bug(turn)
        await try_the_dev_server(turn, user)
        await commit(turn)
    # The git data of this workspace lies outside it.
    async with turn_in(user.workspace / "notes", user, provider, "Name the rate in the notes.") as later:
        await later.use("patch", path="NOTES", old_string="tax", new_string="25% tax")
        await later.run("git commit -am 'Name the rate'")

    asked = [*turn.asked, *later.asked]
    wanted = [[{"kind": "host", "value": server.host}] for server in (origin, index, registry)]
    assert [one.get("rules") for one in asked] == wanted, [one["prompt"] for one in asked]
    history = as_the_user(user, "git -C shop log -3 --format='%s: %an <%ae>' notes").splitlines()
    assert history == [f"{subject}: {AUTHOR}" for subject in ("Name the rate", "Add notes", "Add the tax")]
    assert as_the_user(user, "git -C shop show notes:NOTES") == "Prices include 25% tax.\n"
    assert as_the_user(user, "git -C shop status --porcelain; git -C notes status --porcelain") == ""
    assert list(user.workspace.rglob("*.blocked")) == [], [note for note in turn.notes if ".blocked" in note]
    assert caches_of(user) == caches
    assert not any(PRIVATE.encode() in request.data for request in provider.requests)
