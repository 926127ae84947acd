"""A home that is thrown away, and gateways on it: in this process, or in one that can be killed.

async def test_it(site):
    site.configure("[agent]\\nmax_steps = 2")
    client = await site.serve(ScriptedModel("Hello."))      # or site.spawn(), with a Provider in the settings
    turn = await client.run("Hi.", session="s")
    await client.close()                                   # or client.kill(); otherwise at the test's end
"""

import asyncio
import contextlib
import itertools
import json
import re
import signal
import subprocess

import aiohttp
import aiohttp.web
import tomlkit

from tests.support.command import PATIENCE, Command
from turnkeeper.app.wiring import feature_rows, load_home, new_engine
from turnkeeper.commandline.opening import open_store
from turnkeeper.interfaces.server import new_gateway
from turnkeeper.store import audit

KEY = "operator-key-0123456789"
OPEN = ("queued", "running", "waiting")


async def until(look):
    """What `look` returns, once that is true. For what announces nothing. It may be async."""
    async with asyncio.timeout(PATIENCE):
        while True:
            seen = look()
            if seen := await seen if asyncio.iscoroutine(seen) else seen:
                return seen
            await asyncio.sleep(0.01)


class Site:
    """`command` is the command line on the same home. From an async test, call it through `cli`."""

    def __init__(self, command: Command, store_table: str):
        self.command, self.home, self.workspace = command, command.home, command.workspace
        self._clients, self._numbers = [], itertools.count()
        self._settings = {
            "agent": {"workspace": str(self.workspace)},
            "tools": {"approvals": "never", "sandbox": "off"},
            "server": {"port": 0, "api_key": KEY, "drain_seconds": 0},
        }
        self.configure(store_table)

    def configure(self, *parts):
        """Lay this TOML over the settings so far. A gateway reads them when it starts."""
        for name, table in tomlkit.parse("\n".join(parts)).unwrap().items():
            self._settings[name] = self._settings.get(name, {}) | table if isinstance(table, dict) else table
        self.command.configure(tomlkit.dumps(self._settings))

    def write(self, name, text):
        """A file in the home."""
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    async def cli(self, *arguments, **options):
        return await asyncio.to_thread(self.command, *arguments, **options)

    async def json(self, *arguments):
        return await asyncio.to_thread(self.command.json, *arguments)

    def files_holding(self, text):
        """In the home. Another process looks, since closing the store's file here would drop our locks on it."""
        done = subprocess.run(["grep", "-rlF", "--", text, self.home], capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        return done.stdout.splitlines()

    async def serve(self, model=None, *, clock=None, tools=()):
        """A gateway in this process. `tools` are functions made with `@tool`."""
        engine = new_engine(load_home(self.home), model=model, clock=clock, is_gateway=True)
        engine.builder.tools |= {function.tool.name: function.tool for function in tools}
        gateway = await new_gateway(engine).__aenter__()
        self._clients.append(Client(gateway.api.url, gateway=gateway))
        return self._clients[-1]

    async def spawn(self, **options):
        """`turnkeeper serve` in a process of its own. `options` are those of `Command.start`."""
        log = self.home.with_name(f"serve-{next(self._numbers)}.log")
        with log.open("w") as errors, log.with_suffix(".out").open("w") as output:
            process = self.command.start("serve", stdout=output, stderr=errors, **options)

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"Listening on (\S+)\. ", log.read_text())

        self._clients.append(Client((await until(address))[1], process=process, log=log))
        return self._clients[-1]

    async def close(self):
        """Every test of a gateway ends with the promise checked against its store."""
        for client in self._clients:
            await (client.kill() if client.process else client.close())
        if self._clients:
            async with open_store(load_home(self.home)) as store:
                assert await store.read(audit.problems, feature_rows()) == []


class Client:
    def __init__(self, url, *, gateway=None, process=None, log=None, key=KEY):
        self.url, self.gateway, self.process, self.log = url, gateway, process, log
        self.http = aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {key}"})
        self.key, self._others = key, []

    def with_key(self, key):
        """Another caller of the same gateway."""
        self._others.append(Client(self.url, key=key))
        return self._others[-1]

    async def as_user(self, user):
        return self.with_key((await self.post("/v1/keys", {"user": user}))["key"])

    async def request(self, method, path, body=None, headers=None):
        """The status and the body. Bytes are sent as they are."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        async with self.http.request(method, path, data=data, headers=headers) as response:
            is_json = response.content_type == "application/json"
            return response.status, await (response.json() if is_json else response.text())

    async def get(self, path):
        return await self._ok("GET", path)

    async def post(self, path, body=None, headers=None):
        return await self._ok("POST", path, body, headers)

    async def listed(self, path):
        return (await self.get(path))["data"]

    async def submit(self, text="Do the task.", *, key=None, **fields):
        return await self.post("/v1/turns", {"input": text, **fields}, key and {"Idempotency-Key": key})

    async def stop(self, turn):
        return await self.post(f"/v1/turns/{turn['id']}/stop")

    async def approve(self, turn, **more):
        decision = {"pending": turn["pending"]["id"], "approve": True, **more}
        return await self.post(f"/v1/turns/{turn['id']}/decision", decision)

    async def health_is(self, status):
        return (await self.request("GET", "/health"))[0] == status

    async def turn(self, turn):
        return await self.get(f"/v1/turns/{turn['id']}")

    async def wait(self, turn):
        """The turn once it has ended or is waiting."""
        return await self.get(f"/v1/turns/{turn['id']}?wait={PATIENCE}")

    async def ended(self, turn):
        async def look():
            return (now := await self.wait(turn))["status"] not in OPEN and now

        return await until(look)

    async def run(self, text="Do the task.", **fields):
        return await self.ended(await self.submit(text, **fields))

    async def delivered(self, turn, status="sent"):
        async def look():
            now = await self.turn(turn)
            return {one["status"] for one in now["deliveries"]} == {status} and now

        return await until(look)

    async def events(self, turn, after=None):
        """Yields (id, name, data)."""
        headers = after and {"Last-Event-ID": after}
        async with self.http.get(f"/v1/turns/{turn['id']}/events", headers=headers) as stream:
            while block := await stream.content.readuntil(b"\n\n"):
                fields = dict(line.split(": ", 1) for line in block.decode().strip().split("\n"))
                if "data" in fields:
                    yield fields["id"], fields["event"], json.loads(fields["data"])

    async def close(self):
        """Shut down in good order. Returns a process's exit status."""
        gateway, self.gateway = self.gateway, None
        if gateway:
            await gateway.__aexit__()
        return await self._end(signal.SIGTERM)

    async def kill(self):
        await self._end(signal.SIGKILL)

    async def _end(self, how):
        for client in (self, *self._others):
            await client.http.close()
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                self.process.send_signal(how)
            return await asyncio.to_thread(self.process.wait, PATIENCE)
        return None

    async def _ok(self, method, path, body=None, headers=None):
        status, reply = await self.request(method, path, body, headers)
        assert 200 <= status < 300, (method, path, status, reply)
        return reply


class Receiver:
    """A webhook's other end. It answers with `status`, after `gate` if that is an Event."""

    SECRET = "whsec_dGVzdHMtc2lnbi13aXRoLXRoaXMta2V5"

    def __init__(self):
        self.status, self.headers, self.gate = 200, {}, None
        self.attempts, self.events = [], []  # every (headers, body); the bodies that were confirmed, decoded

    async def __aenter__(self):
        self._runner = aiohttp.web.ServerRunner(aiohttp.web.Server(self._handle), shutdown_timeout=0.01)
        await self._runner.setup()
        await aiohttp.web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/hook"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def turns(self):
        return [event["data"] for event in self.events if event["type"] == "turn.ended"]

    def config(self, name="out"):
        return f'[webhooks.{name}]\nurl = "{self.url}"\nsecret = "{self.SECRET}"\nretry_seconds = 0.01\n'

    async def _handle(self, request):
        body, status = await request.read(), self.status
        self.attempts.append((request.headers, body))
        if self.gate:
            await self.gate.wait()
        if status == 200:
            self.events.append(json.loads(body))
        return aiohttp.web.Response(status=status, headers=self.headers)
