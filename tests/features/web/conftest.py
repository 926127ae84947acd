import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.command import UNGUARDED
from tests.support.provider import call, say


class Website(ThreadingHTTPServer):
    """Serves what `put` gave it. A body is bytes, or an iterable of them that may never end."""

    def __init__(self, address="127.0.0.1"):
        super().__init__((address, 0), _Handler)
        self.url, self.pages, self.requests = f"http://{address}:{self.server_port}", {}, []
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def put(self, path, body=b"", kind="text/html", status=200, **headers):
        headers = {name.replace("_", "-"): value for name, value in {"Content_Type": kind, **headers}.items() if value}
        self.pages[path] = status, headers, body.encode() if isinstance(body, str) else body
        return self.url + path

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on what is too long or too slow."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        status, headers, body = self.server.pages.get(self.path.partition("?")[0], (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines([body] if isinstance(body, bytes) else body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def website():
    with Website() as website:
        yield website


@pytest.fixture
def use(command, provider):
    """`use(SETTINGS, TOOL, **arguments)` runs a turn, and gives the result that the model got."""

    def use(settings, tool, model="", **arguments):
        command.configure(provider.config(), model, UNGUARDED, "[web]", settings)
        provider.script(call(tool, **arguments), say("Done."))
        done = command("run", "Look it up.")
        assert done.returncode == 0, done.stderr
        return provider.requests[-1].results[-1]

    return use
