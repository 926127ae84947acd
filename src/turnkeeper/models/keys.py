"""An endpoint's credentials: the listed keys in turn, then whatever `api_key_command` prints."""

import asyncio
import os
from collections.abc import Callable, Mapping
from time import monotonic

from msgspec.structs import replace

from turnkeeper.config.settings import ModelSettings
from turnkeeper.core.replies import KEY_ERRORS, ModelError, ModelErrorKind
from turnkeeper.core.rules.retries import LONGEST_RETRY_AFTER
from turnkeeper.models.errors import ModelCallError
from turnkeeper.system.processes import Child

_COMMAND_SECONDS = 30
_ASIDE_SECONDS = 300


class KeyPool:
    def __init__(
        self, settings: ModelSettings, environment: Mapping[str, str], on_printed: Callable[[str], None] | None = None
    ) -> None:
        self.listed = (settings.api_key,) if isinstance(settings.api_key, str) else settings.api_key
        self._command = settings.api_key_command
        self._environment = environment
        self._on_printed = on_printed
        self._set_aside: dict[str, float] = {}  # listed keys to skip while another is left, and until when
        self._position = 0  # past the listed keys, the command has taken over for good
        self._printed: str | None = None
        self._running: asyncio.Task[str] | None = None

    def __len__(self) -> int:
        """With a command, the last try is always on a key that is freshly printed."""
        return max(len(self.listed), 1) + bool(self._command)

    async def current(self) -> str:
        """Return the key to use, or "" if the endpoint needs none. Raises ModelCallError if the command fails."""
        if self._position < len(self.listed):
            return self.listed[self._position]
        if not self._command:
            return ""
        if self._printed:
            return self._printed
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._print())
            self._running.add_done_callback(lambda run: run.cancelled() or run.exception())  # no turn may await it
        return await asyncio.shield(self._running)  # turns share one run, and stopping one must not stop it

    def failed(self, key: str, error: ModelError) -> ModelError:
        """Move to the next key, unless another turn already has. Drop a long Retry-After if another key can be used."""
        is_refused = error.kind in KEY_ERRORS
        if not is_refused and error.kind is not ModelErrorKind.RATE_LIMIT:
            return error
        if is_refused and key == self._printed:
            self._printed = None
        if key not in self.listed:
            return error
        is_out = is_refused or (error.retry_after or 0) > LONGEST_RETRY_AFTER
        self._set_aside = {one: until for one, until in self._set_aside.items() if until > monotonic()}
        if is_out:
            self._set_aside[key] = monotonic() + _ASIDE_SECONDS
        has_another = bool(self._command) or any(one not in self._set_aside for one in self.listed)
        if not has_another:
            self._set_aside.clear()
        if self.listed[self._position : self._position + 1] == (key,):
            self._position = self._following()
        return replace(error, retry_after=None) if is_out and has_another else error

    def _following(self) -> int:
        if self._command:
            return self._position + 1
        places = ((self._position + step) % len(self.listed) for step in range(1, len(self.listed) + 1))
        return next(place for place in places if self.listed[place] not in self._set_aside)

    async def close(self) -> None:
        if self._running is not None and self._running.cancel():
            await asyncio.wait([self._running])

    async def _print(self) -> str:
        try:
            status, output = await _run(self._command, self._environment)
        except TimeoutError:
            raise _failure(f"did not finish within {_COMMAND_SECONDS} s") from None
        except OSError as error:
            raise _failure(f"could not be started ({error.strerror})") from error
        if status:
            raise _failure(f"exited with status {status}")
        if not (key := output.decode("utf-8-sig", "replace").strip()) or not (key.isascii() and key.isprintable()):
            raise _failure("must print the key alone, on one line")
        self._printed = key
        if self._on_printed:
            self._on_printed(key)
        return key


async def _run(command: str, environment: Mapping[str, str]) -> tuple[int, bytes]:
    """Standard error is dropped unread, since a credential helper may write secrets there."""
    ours, theirs = os.pipe()
    os.set_blocking(ours, False)
    with os.fdopen(ours, "rb", buffering=0) as output, os.fdopen(theirs, "wb") as sink:
        child = Child(["/bin/sh", "-c", f"exec 2>/dev/null\n{command}"], env=environment, output=sink)
        try:
            status = await asyncio.wait_for(child.wait(), _COMMAND_SECONDS)
        finally:
            child.kill()
        return status, output.read() or b""


def _failure(what: str) -> ModelCallError:
    return ModelCallError(ModelErrorKind.AUTH, f"api_key_command {what}. Run it in a terminal to see why.")
