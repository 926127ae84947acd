"""A scripted model server on loopback. It speaks both wire formats, and refuses what a strict provider would.

    with Provider() as provider:
        provider.script(call("read_file", path="a.txt"), held(gate, say("Done.")))
        ...  # base_url is provider.url; provider.config() is a [model] table
        assert "seven" in provider.requests[1].results[0]

It runs in threads, so it serves a subprocess and an event loop alike.
"""

import asyncio
import dataclasses
import itertools
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.strictness import objection

KEY = "provider-key-0123456789"
HANG_UP = object()  # as a piece of a body: drop the connection here
_ids = itertools.count()


@dataclasses.dataclass(frozen=True)
class Raw:
    """A response as it goes on the wire. A piece is bytes, an Event to wait for, HANG_UP, or an iterable of pieces."""

    pieces: tuple
    status: int = 200
    headers: dict = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Said:
    """A reply, rendered in the format of the request that gets it."""

    text: str = ""
    calls: tuple = ()  # (name, arguments); arguments that are a string are sent as they are
    finish: str = "stop"  # or "length", "refusal", or None to hang up in mid-reply
    tokens: tuple = (100, 10)


@dataclasses.dataclass(frozen=True)
class Held:
    gate: threading.Event
    response: object


def say(text, finish="stop", tokens=(100, 10)):
    return Said(text, (), finish, tokens)


def call(name, /, **arguments):
    return calls((name, arguments))


def calls(*wanted, text=""):
    return Said(text, wanted)


def cut(text):
    return Said(text, finish=None)


def error(status, message="It went wrong.", headers=None, **fields):
    return raw(json.dumps({"error": {"message": message, **fields}}).encode(), status=status, headers=headers)


def held(gate, response):
    """Nothing is sent until the threading.Event `gate` is set."""
    return Held(gate, response)


def never():
    return Held(threading.Event(), say("Too late."))


def raw(*pieces, status=200, headers=None):
    return Raw(pieces, status, headers or {})


def sse(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def chunk(finish=None, **delta):
    return sse({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


DONE = b"data: [DONE]\n\n"


def block(index, start, *deltas):
    """One content block of an Anthropic stream."""
    events = [{"type": "content_block_start", "content_block": start}]
    events += [{"type": "content_block_delta", "delta": delta} for delta in deltas]
    return b"".join(sse({**event, "index": index}) for event in [*events, {"type": "content_block_stop"}])


def message_start(**usage):
    return sse({"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}})


def message_end(reason, **usage):
    delta = sse({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage})
    return delta + sse({"type": "message_stop"})


def _words(text):
    return [text[start : start + 12] for start in range(0, len(text), 12)]


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _as_chat(said):
    body = b"".join([chunk(role="assistant"), *(chunk(content=word) for word in _words(said.text))])
    for index, (name, arguments) in enumerate(said.calls):
        function = {"name": name, "arguments": _json(arguments)}
        body += chunk(tool_calls=[{"index": index, "id": f"call_{next(_ids)}", "function": function}])
    if said.finish is None:
        return raw(body, HANG_UP)
    finish = {"stop": "tool_calls" if said.calls else "stop", "refusal": "content_filter"}.get(said.finish, said.finish)
    usage = dict(zip(("prompt_tokens", "completion_tokens"), said.tokens, strict=True))
    return raw(body + chunk(finish) + sse({"choices": [], "usage": usage}) + DONE)


def _as_anthropic(said):
    body = message_start(input_tokens=said.tokens[0])
    if said.text:
        body += block(0, {"type": "text", "text": ""}, *({"type": "text_delta", "text": w} for w in _words(said.text)))
    for index, (name, arguments) in enumerate(said.calls, bool(said.text)):
        start = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": {}}
        body += block(int(index), start, {"type": "input_json_delta", "partial_json": _json(arguments)})
    if said.finish is None:
        return raw(body, HANG_UP)
    finish = {"stop": "tool_use" if said.calls else "end_turn", "length": "max_tokens"}.get(said.finish, said.finish)
    return raw(body + message_end(finish, output_tokens=said.tokens[1]))


@dataclasses.dataclass(frozen=True)
class Received:
    path: str
    headers: object  # names in any case
    data: bytes
    body: dict
    port: int  # the client's, which tells its connections apart

    @property
    def anthropic(self):
        return self.path.partition("?")[0].endswith("/messages")

    @property
    def key(self):
        return self.headers.get("x-api-key") or self.headers.get("Authorization", "").removeprefix("Bearer ")

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def results(self):
        """The text of every tool result, in either format."""
        if self.anthropic:
            return [b["content"] for m in self.messages for b in m["content"] if b["type"] == "tool_result"]
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def prompt(self):
        """The user's latest text, in either format, without the line that dates it."""
        contents = [message["content"] for message in self.messages if message["role"] == "user"]
        parts = [part for one in contents for part in ([{"text": one}] if isinstance(one, str) else one)]
        return re.sub(r"^\[Sent .*\]\n", "", [part["text"] for part in parts if "text" in part][-1])


class Provider:
    """Gives the scripted responses in order, and the last one for ever. A function is called with the request."""

    def __init__(self):
        self.requests = []
        self.pages = {}  # what a GET of each path gives, as JSON
        self.objections = []  # why requests were refused; leaving the `with` block fails if there are any
        self._script = [say("Nothing was scripted.")]
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        assert not self.objections

    def script(self, *responses):
        with self._changed:
            self._script = list(responses)

    def config(self, provider="openai", table="[model]"):
        """TOML that points at this server. More keys may be added after it."""
        lines = [table, f'provider = "{provider}"', 'name = "m"', f'base_url = "{self.url}"', f'api_key = "{KEY}"']
        return "\n".join([*lines, "retry_seconds = 0", "input_price = 1", "output_price = 2", ""])

    def wait_for(self, count, timeout=20):
        """Block until `count` requests have come."""
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.requests) >= count, timeout), f"no request {count}"

    async def asked(self, count, timeout=20):
        """`wait_for`, on an event loop."""
        await asyncio.to_thread(self.wait_for, count, timeout)

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def respond_to(self, request):
        with self._changed:
            if reason := objection(request.body, request.anthropic):
                self.objections.append(reason)
                response = error(400, reason, type="invalid_request_error")
            else:
                response = self._script.pop(0) if len(self._script) > 1 else self._script[0]
            self.requests.append(request)
            self._changed.notify_all()
        while not isinstance(response, Raw):
            if isinstance(response, Held):
                self.wait_at(response.gate)
                response = response.response
            elif isinstance(response, Said):
                response = _as_anthropic(response) if request.anthropic else _as_chat(response)
            else:
                response = response(request)
        return response

    def wait_at(self, gate):
        while not gate.wait(0.05):
            if self._closed.is_set():
                raise ConnectionAbortedError


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # tests stop and kill their clients

    def do_GET(self):
        page = self.server.provider.pages.get(self.path)
        data = json.dumps(page or {"error": "Not found."}).encode()
        self.send_response(200 if page else 404)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionAbortedError
        request = Received(self.path, self.headers, data, json.loads(data), self.client_address[1])
        response = self.server.provider.respond_to(request)
        self.send_response(response.status)
        kind = "text/event-stream" if response.status == 200 else "application/json"
        for name, value in {"Content-Type": kind, "Transfer-Encoding": "chunked", **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self._send(response.pieces)
        self.wfile.write(b"0\r\n\r\n")

    def _send(self, piece):
        if piece is HANG_UP:
            self.connection.shutdown(socket.SHUT_WR)
            raise ConnectionAbortedError
        if isinstance(piece, threading.Event):
            self.server.provider.wait_at(piece)
        elif not isinstance(piece, bytes):
            for inner in piece:
                self._send(inner)
        elif piece:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))

    def log_message(self, *_):
        pass
