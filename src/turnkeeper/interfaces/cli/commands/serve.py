"""`turnkeeper serve`."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import os
import resource
import sys

from turnkeeper.app.wiring import load_home, new_engine
from turnkeeper.commandline import exiting, output
from turnkeeper.commandline.logs import logging_to
from turnkeeper.commandline.signals import Signals
from turnkeeper.config.home import Home, process_environment
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import StoreError
from turnkeeper.gateway.address import KEY_VARIABLE, published
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.interfaces.console.routes import ConsoleRoutes
from turnkeeper.interfaces.server import new_gateway

log = logging.getLogger(__name__)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def command() -> None:
    _allow_many_sockets()
    _return_large_buffers()
    home = load_home()
    with logging_to(home, as_service=True):
        why = asyncio.run(_serve(home))
    if why is Reason.RESTART:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], process_environment())


async def _serve(home: Home) -> Reason | None:
    gateway = new_gateway(new_engine(home, is_gateway=True))
    with Signals() as signals, contextlib.ExitStack() as stack:
        async with gateway:
            stack.enter_context(published(home, gateway.local_url))
            for warning in gateway.engine.builder.warnings(TurnOptions()):
                log.warning("%s", warning)
            where = "[server] api_key" if home.settings.server.api_key else f"{KEY_VARIABLE}, in {home.path / '.env'}"
            log.info("Listening on %s. The key is %s.", gateway.api.url, where)
            with contextlib.suppress(OSError):  # Standard output may be closed.
                output.say(await _console_hint(gateway))
            gc.freeze()  # Objects made at start-up are permanent, so the collector can skip them.
            asked = asyncio.ensure_future(gateway.asked_to_leave.wait())
            await signals.during(asked)
            log.info("Shutting down. Running turns get %g seconds.", home.settings.server.drain_seconds)
            signals.on_next(gateway.hurry)
    exiting.allow(gateway.engine.observers.seconds_left())
    return gateway.leaving


async def _console_hint(gateway: Gateway) -> str:
    """Show a sign-in link only on a terminal. A ticket is as good as the key, and other output ends up in a log."""
    if sys.stdout.isatty():
        with contextlib.suppress(StoreError):  # /health reports the outage.
            return f"The console: {await ConsoleRoutes(gateway).link()}"
    return f"The console is at {gateway.local_url}/. To sign a browser in, run `turnkeeper console`."


def _allow_many_sockets() -> None:
    """Each running turn holds a connection, and the usual soft limit is 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    with contextlib.suppress(ValueError, OSError):  # macOS has a lower ceiling than it reports
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _return_large_buffers() -> None:
    """Once glibc has freed a buffer of some megabytes, such as a request with images, it keeps all such buffers."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 3 << 20)
        mallopt(_M_TRIM_THRESHOLD, 4 << 20)
