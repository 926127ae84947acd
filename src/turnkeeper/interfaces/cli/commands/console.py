"""`turnkeeper console`."""

import asyncio
from typing import Annotated

import aiohttp
import msgspec
import typer
from yarl import URL

from turnkeeper.app.wiring import load_home
from turnkeeper.commandline import output
from turnkeeper.config.home import Home
from turnkeeper.core.errors import ConfigError, InvalidInputError
from turnkeeper.core.text import one_line
from turnkeeper.gateway.address import KEY_VARIABLE, gateway_url, known_key, sign_in_link
from turnkeeper.interfaces.cli import browser
from turnkeeper.system import http

_SECONDS = 15
_MOST_BYTES = 10_000
_START_ONE = "Start one with `turnkeeper serve`, or name the one that runs with TURNKEEPER_HOME or --url."


class _Problem(msgspec.Struct, frozen=True):
    message: str


class _Answer(msgspec.Struct, frozen=True):
    ticket: str = ""
    error: _Problem | None = None


def command(
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="The gateway's address. Default: from the settings.")
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the link.")] = False,
) -> None:
    home = load_home()
    address, key = gateway_url(home) if url is None else _checked(url), known_key(home)
    if not key:
        advice = f"Start a gateway with `turnkeeper serve`. For one that runs, set TURNKEEPER_HOME or {KEY_VARIABLE}."
        raise ConfigError(f"The home {home.path} has no API key, which a gateway's first start writes. {advice}")
    if not address:
        raise ConfigError(f"No gateway is running on the home {home.path}. {_START_ONE}")
    link = sign_in_link(address, asyncio.run(_new_ticket(home, address, key)))
    output.say(link)
    output.note("The link signs one browser in, within 15 minutes.", dim=True)
    if not no_open and browser.open_if_there_is_one(link):
        output.note("It has been opened in your browser.", dim=True)


def _checked(url: str) -> str:
    try:
        parsed = URL(url.strip())
    except ValueError:
        parsed = URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.user or parsed.query or parsed.fragment:
        raise InvalidInputError("--url takes the gateway's address and no more, such as https://agent.example.org.")
    return str(parsed).rstrip("/")


async def _new_ticket(home: Home, address: str, key: str) -> str:
    headers, timeout = {"Authorization": f"Bearer {key}"}, aiohttp.ClientTimeout(_SECONDS)
    try:
        async with (
            http.open_session(home.environment, timeout=timeout) as session,
            session.post(f"{address}/v1/console/tickets", headers=headers, allow_redirects=False) as response,
        ):
            body = await http.read_at_most(response, _MOST_BYTES)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ConfigError(f"No gateway answers at {address} ({http.failure(error)}). {_START_ONE}") from None
    try:
        answer = msgspec.json.decode(body, type=_Answer)
    except msgspec.DecodeError:
        answer = _Answer()
    if response.status == 201 and answer.ticket:
        return answer.ticket
    if response.status == 401:
        advice = f"Set TURNKEEPER_HOME to its home, or {KEY_VARIABLE} to its key."
        raise ConfigError(f"The gateway at {address} does not take the key of the home {home.path}. {advice}")
    if answer.error and response.status != 404:
        raise ConfigError(f"The gateway at {address} gave no ticket: {one_line(answer.error.message)}")
    advice = "Give the gateway's address with --url."
    raise ConfigError(f"What answers at {address} is no gateway of this version (HTTP {response.status}). {advice}")
