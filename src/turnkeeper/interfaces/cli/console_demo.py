"""`turnkeeper demo --console`: a gateway on a home that is thrown away."""

import asyncio
import secrets
import shlex
import sys
import tempfile
from pathlib import Path

from aiohttp import web

from turnkeeper.app.wiring import load_home, new_engine
from turnkeeper.commandline import output
from turnkeeper.commandline.signals import Signals
from turnkeeper.config.home import Home
from turnkeeper.core.people import OWNER
from turnkeeper.gateway.address import published
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.interfaces.cli import browser
from turnkeeper.interfaces.console import showcase
from turnkeeper.interfaces.console.routes import ConsoleRoutes
from turnkeeper.interfaces.server import new_gateway


async def show_the_console() -> None:
    output.say(
        "The model is a script, its prices are made up, and the clock is set back to fill a day. The turns are real."
    )
    statuses = iter([410])  # The first delivery fails for good, so that the demo has a dead one to retry.

    async def receive(_: web.BaseRequest) -> web.Response:
        return web.Response(status=next(statuses, 200))

    receiver = web.ServerRunner(web.Server(receive))
    await receiver.setup()
    await web.TCPSite(receiver, "127.0.0.1", 0).start()
    with tempfile.TemporaryDirectory(prefix="turnkeeper-demo-") as folder, Signals() as signals:
        model, clock = showcase.Director(), showcase.SetBackClock()
        home = _home(Path(folder), receiver.addresses[0][1])
        async with new_gateway(new_engine(home, model=model, clock=clock, is_gateway=True)) as gateway:
            await showcase.fill(gateway.service_of(OWNER), clock, model)
            with published(home, gateway.local_url):
                await _invite(gateway)
                output.say("Ctrl-C ends the demo, and removes its home.")
                await signals.during(asyncio.Future())
    await receiver.cleanup()


async def _invite(gateway: Gateway) -> None:
    if sys.stdout.isatty():
        link = await ConsoleRoutes(gateway).link()
        output.say(f"\nThe console: {link}\nIts key is {gateway.api.keyring.owners_key}.")
        browser.open_if_there_is_one(link)
    else:
        home = shlex.quote(str(gateway.engine.home.path))
        output.say(f"\nTo sign a browser in, run: TURNKEEPER_HOME={home} turnkeeper console")


def _home(folder: Path, webhook_port: int) -> Home:
    server = f'[server]\nport = 0\ndrain_seconds = 0\napi_key = "demo-{secrets.token_hex(12)}"\n'
    webhook = f'[webhooks.ops]\nurl = "http://127.0.0.1:{webhook_port}"\n'
    (folder / "config.toml").write_text(f"{server}[board]\ntriage = true\n{webhook}")
    (folder / "workspace").mkdir()
    for name, text in showcase.FILES.items():
        (folder / "workspace" / name).write_text(text)
    return load_home(folder)
