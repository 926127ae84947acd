"""`provider = "local"`, on a stand-in for llama-server. test_real_server.py has the real one."""

import asyncio
import json
import os
import signal
import sys

import pytest

from tests.support.gateway import until
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.replies import ModelErrorKind

STAND_IN = """
import http.server, json, os, sys, time

if "--broken" in sys.argv:
    sys.exit("error: this file is no model")

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(503 if os.path.exists(os.environ["LOADING"]) else 200)
        self.end_headers()

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        key = os.environ["LLAMA_API_KEY"]
        self.send_response(200 if self.headers["Authorization"] == "Bearer " + key else 401)
        self.end_headers()
        text = json.dumps({"pid": os.getpid(), "argv": sys.argv[1:], "key": key})
        self.wfile.write(json.dumps({"choices": [{"message": {"content": text}}]}).encode())

http.server.HTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()
"""


@pytest.fixture
def local(tmp_path, connect):
    program = tmp_path / "llama-server"
    program.write_text(f"#!{sys.executable}\n{STAND_IN}")
    program.chmod(0o755)
    (tmp_path / "m.gguf").touch()
    environment = {"PATH": str(tmp_path), "LOADING": str(tmp_path / "loading")}
    return lambda **settings: connect("local", environment, **{"name": str(tmp_path / "m.gguf")} | settings)


async def report(client):
    return json.loads((await client.ask()).message.text)


async def once_available(client):
    """The first outcome that is not the server's absence."""

    async def look():
        outcome = await client.ask()
        return getattr(outcome, "kind", None) is not ModelErrorKind.UNAVAILABLE and outcome

    return await until(look)


async def test_one_server_starts_for_all_and_stops_on_close(local, tmp_path):
    client = local(context_window=2048, server_args=("--temp", "0"))
    first, second = await asyncio.gather(report(client), report(client))
    assert first == second and first["key"] not in " ".join(first["argv"])
    assert first["argv"][:7] == ["-m", str(tmp_path / "m.gguf"), "-c", "2048", "--jinja", "--temp", "0"]
    await client.model.close()
    with pytest.raises(ProcessLookupError):
        os.kill(first["pid"], 0)


async def test_a_server_that_died_is_started_again(local):
    client = local(name="owner/model-GGUF:Q4_K_M")
    first = await report(client)
    os.kill(first["pid"], signal.SIGKILL)
    await once_available(client)
    second = await report(client)
    assert second["pid"] != first["pid"] and second["argv"][:2] == ["-hf", "owner/model-GGUF:Q4_K_M"]


async def test_a_server_that_cannot_start_is_quoted(local):
    error = await local(server_args=("--broken",)).ask()
    assert error.kind is ModelErrorKind.UNAVAILABLE and "this file is no model" in error.message


async def test_a_slow_server_goes_on_loading_for_the_next_try(local, tmp_path):
    (tmp_path / "loading").touch()
    client = local(first_byte_seconds=0.2)
    assert "not ready" in (await client.ask()).message
    (tmp_path / "loading").unlink()
    reply = await once_available(client)
    assert "pid" in reply.message.text


@pytest.mark.parametrize("name", ["models/gone.gguf", "qwen", "--help", "~nobody-at-all/m.gguf", "x" * 300], ids=len)
async def test_a_missing_model_is_a_configuration_error(local, name):
    with pytest.raises(ConfigError, match="GGUF"):
        local(name=name)


async def test_a_missing_program_is_a_configuration_error(connect, tmp_path):
    with pytest.raises(ConfigError, match="llama-server on PATH"):
        connect("local", {"PATH": str(tmp_path)})
