"""A model on this machine: a llama-server that starts with the first request and dies with us."""

import asyncio
import contextlib
import os
import re
import secrets
import shutil
import socket
import tempfile
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from turnkeeper.config.settings import ModelSettings
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.replies import ModelError, ModelErrorKind, Reply
from turnkeeper.core.text import one_line
from turnkeeper.models.keys import KeyPool
from turnkeeper.models.protocol import Request
from turnkeeper.models.remote import RemoteModel
from turnkeeper.system.files import expanded
from turnkeeper.system.processes import Child

_POLL_SECONDS = 0.05
_LOG_TAIL_BYTES = 600


class LocalModel:
    keys = 1

    def __init__(self, settings: ModelSettings, environment: Mapping[str, str]) -> None:
        program = shutil.which("llama-server", path=environment.get("PATH", os.defpath))
        if program is None:
            raise ConfigError('provider = "local" needs llama-server on PATH. Install llama.cpp, which has it.')
        self._argv = [program, *_source(settings.name), "-c", str(settings.context_window), "--jinja"]
        self._argv += settings.server_args
        self._settings = settings
        self._environment = environment
        self._server: _Server | None = None

    async def reply(self, request: Request, on_text: Callable[[str], None]) -> Reply | ModelError:
        while self._server is not None and self._server.child.returncode is not None:
            await self.close()
        try:
            server = self._server = self._server or _Server(self._argv, self._settings, self._environment)
        except OSError as error:
            return ModelError(ModelErrorKind.UNAVAILABLE, one_line(f"llama-server could not be started: {error}"))
        return await server.ready() or await server.model.reply(request, on_text)

    async def close(self) -> None:
        server, self._server = self._server, None
        if server is not None:
            await server.stop()


class _Server:
    """One llama-server process, from its start to its exit."""

    def __init__(self, argv: list[str], settings: ModelSettings, environment: Mapping[str, str]) -> None:
        port, self._key = _free_port(), secrets.token_hex(24)
        url = f"http://127.0.0.1:{port}"
        reached = replace(settings, base_url=f"{url}/v1", api_key=(self._key,), api_key_command="")
        keys = KeyPool(reached, environment)
        self.model = RemoteModel(reached, environment, keys, origin=f"{settings.name} at local")
        self._seconds = settings.first_byte_seconds
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - open for as long as the server runs
        # Every user of the machine can read a command line, so the key goes in the environment.
        env = {**environment, "LLAMA_API_KEY": self._key}
        self.child = Child([*argv, "--host", "127.0.0.1", "--port", str(port)], env=env, output=self._log)
        self._starting = asyncio.create_task(self._start(f"{url}/health"))

    async def ready(self) -> ModelError | None:
        """Wait for the server. A slow one is left running, so that its download or load continues until a retry."""
        if not self._starting.done():
            await asyncio.wait([self._starting], timeout=self._seconds)
        if self._starting.done():
            return self._starting.result()
        return self._error(f"was not ready within {self._seconds:g} s (first_byte_seconds)")

    async def stop(self) -> None:
        await self.child.stop()
        await asyncio.wait([self._starting])
        await self.model.close()
        self._log.close()

    async def _start(self, health: str) -> ModelError | None:
        from turnkeeper.models.transport import answers_ok

        while self.child.returncode is None:
            if await answers_ok(health):
                return None
            await asyncio.sleep(_POLL_SECONDS)
        return self._error(f"exited with status {self.child.returncode} as it started")

    def _error(self, what: str) -> ModelError:
        log = self._log.fileno()
        tail = os.pread(log, _LOG_TAIL_BYTES, max(os.fstat(log).st_size - _LOG_TAIL_BYTES, 0))
        said = tail.decode(errors="replace").replace(self._key, "***")
        message = one_line(f"llama-server {what}. Its log ends: {said}", 2 * _LOG_TAIL_BYTES)
        return ModelError(ModelErrorKind.UNAVAILABLE, message)


def _source(name: str) -> list[str]:
    with contextlib.suppress(OSError):  # the name may be too long for a path
        if (path := expanded(name)).is_file():
            return ["-m", str(path.absolute())]
    if not name.lower().endswith(".gguf") and re.fullmatch(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?", name):
        return ["-hf", name]
    advice = "Set name to a GGUF file, or to a model as OWNER/MODEL[:QUANT]."
    raise ConfigError(f"There is no model file {name!r}. {advice}")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
