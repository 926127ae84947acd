"""What the fake platforms share. Each speaks as much of its platform's protocol as the real library needs.

A place is "dm", "group" or "thread". `fault` is what happens to the next message that holds `fault_on`: a name, or
a refusal's status and body. `say` lays its further keywords over the platform's own fields. A file's fault is
chosen by its name, and an upload over `largest_upload` gets HTTP 413.
"""

import asyncio
import dataclasses
import itertools
import json

from aiohttp import web

from tests.support.gateway import until


@dataclasses.dataclass
class Shown:
    place: str
    text: str
    fields: dict
    buttons: dict = dataclasses.field(default_factory=dict)  # data by label
    name: str | None = None  # of its file. `text` is then the caption
    data: bytes | None = None
    kind: str = ""  # "file", "picture", "audio" or "voice", if the platform tells them apart


class Fake:
    has_buttons = shows_typing = True

    def __init__(self):
        self.messages, self.history, self.files, self.typing = {}, [], {}, []
        self.fault = self.fault_on = None
        self.largest_upload = 10**9
        self.port, self._numbers, self._runner = 0, itertools.count(1000), None
        self._news = asyncio.Event()

    async def __aenter__(self):
        await self.come_back()
        return self

    async def __aexit__(self, *_):
        await self.go_down()

    async def come_back(self):
        def request(*parts):
            return web.BaseRequest(*parts, asyncio.get_running_loop(), client_max_size=10**9)

        server = web.Server(self.handle, request_factory=request, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"

    async def go_down(self):
        runner, self._runner = self._runner, None
        if runner:
            await runner.cleanup()

    def config(self, token=None):
        table = f'[channels.{self.name}]\ntoken = "{token or self.token}"\nbase_url = "{self.url}"\n'
        return table + f'allowed_users = ["{self.user}"]\npreview_seconds = 0\n'

    @property
    def texts(self):
        return [message.text for message in self.messages.values()]

    @property
    def uploads(self):
        return [message for message in self.messages.values() if message.name]

    async def shows(self, text):
        return (await until(lambda: [one for one in self.messages.values() if text in one.text]))[0]

    def take_fault(self, text):
        if self.fault_on is not None and self.fault_on in text:
            self.fault_on = None
            return self.fault
        return None

    def upload_fault(self, name, data):
        return (413, "<h1>Too large</h1>") if len(data) > self.largest_upload else self.take_fault(name)

    def refuse(self, status, body):
        if isinstance(body, str):
            return web.Response(status=status, text=body, content_type="text/html")
        return web.Response(status=status, body=json.dumps(body).encode(), content_type="application/json")

    def announce(self):
        self._news.set()
        self._news.clear()

    async def wait_for_news(self):
        await self._news.wait()

    def hang_up(self, request):
        request.transport.abort()
        return web.Response()
