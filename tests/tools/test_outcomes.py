"""A tool whose request was cut off may have had its effect. One that never connected has not."""

import asyncio
import contextlib
import socket
import subprocess
import urllib.request
from pathlib import Path

import aiohttp
import httpx
import pytest
import requests

from turnkeeper import OutcomeUnknownError, ToolError, tool
from turnkeeper.tools.protocol import Context

REPLIES = {
    "silent": None,
    "hangs up": b"",
    "stops midway": b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf",
    "504": b"HTTP/1.1 504 Late\r\nContent-Length: 0\r\n\r\n",
    "524": b"HTTP/1.1 524 Late\r\nContent-Length: 0\r\n\r\n",
    "402": b"HTTP/1.1 402 Declined\r\nContent-Length: 0\r\n\r\n",
}


def with_urllib(url, seconds):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b"", seconds) as response:
        response.read()


def with_requests(url, seconds):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, timeout=(20, seconds)).raise_for_status()


def with_httpx(url, seconds):
    httpx.post(url, timeout=httpx.Timeout(20, read=seconds), trust_env=False, verify=False).raise_for_status()


async def with_aiohttp(url, seconds):
    async with aiohttp.request("POST", url, timeout=aiohttp.ClientTimeout(seconds), raise_for_status=True) as response:
        await response.read()


async def is_unknown(work):
    @tool
    def charge():
        return work()

    with pytest.raises(Exception) as raised:
        await charge.tool.prepare({}, Context(Path("/"), "s", "t", "c")).run()
    return isinstance(raised.value, OutcomeUnknownError)


@pytest.mark.parametrize("client", [with_urllib, with_requests, with_httpx, with_aiohttp])
@pytest.mark.parametrize("kind", [*REPLIES, "refuses"])
async def test_real_clients_errors_are_told_apart(client, kind):
    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(await reader.read() if kind == "silent" else REPLIES[kind])

    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}/"
        async with contextlib.nullcontext() if kind == "refuses" else await asyncio.start_server(serve, sock=port):
            unknown = await is_unknown(lambda: client(url, 0.03 if kind == "silent" else 20))
    assert unknown == (kind not in ("402", "refuses"))


def caused(error, cause, link="__cause__"):
    setattr(error, link, cause)
    return error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (TimeoutError(), True),
        (ConnectionResetError(), True),
        (ConnectionError("gone"), True),
        (subprocess.TimeoutExpired("pay", 1), True),
        (httpx.ReadError(""), True),
        (caused(RuntimeError("payment failed"), requests.ReadTimeout()), True),
        (caused(ConnectionRefusedError(), TimeoutError(), "__context__"), True),
        (ExceptionGroup("both", [ValueError(), BrokenPipeError()]), True),
        (OutcomeUnknownError("The bank says pending."), True),
        (caused(ToolError("The bank has no such charge."), TimeoutError()), False),
        (caused(httpx.ConnectTimeout(""), TimeoutError()), False),
        (caused(requests.ConnectionError(), socket.gaierror()), False),
        (requests.ConnectTimeout(), False),
        (aiohttp.ConnectionTimeoutError(), False),
        (ValueError("timeout must be positive"), False),
        (FileNotFoundError(), False),
        (EOFError(), True),
        (EOFError("Ran out of input"), False),
        (RuntimeError("SSL connection has been closed unexpectedly"), True),
    ],
    ids=repr,
)
async def test_an_error_is_judged_with_its_causes_unless_its_author_has_judged_it(error, expected):
    def work():
        raise error

    assert await is_unknown(work) == expected
