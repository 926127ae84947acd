"""Decides whether a call that brought no result may have run."""

import re
from enum import Enum, auto

import httpx2
from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError

from turnkeeper.features.mcp.http import Exchange

_BEFORE_SENDING = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
# Errors raised by an SDK, ours or a relay's. The text is checked because servers use the same codes for other errors.
_CUT_OFF = re.compile(r"(MCP error -\d+: )?(SSE stream failed|Connection closed|Request timed out)")


class Failure(Enum):
    NOT_RUN = auto()  # the call was never sent, or was refused before it ran
    ANSWERED = auto()  # the server itself said that the call failed
    UNKNOWN = auto()


def failure_of(error: Exception, exchange: Exchange) -> Failure:
    if not isinstance(error, MCPError):  # a timeout, or a result that cannot be read
        return Failure.UNKNOWN
    if isinstance(error, ConnectionClosedError):
        # A broken stream is resumed on a new connection, so a failure to connect can also follow a sent call.
        is_unsent = isinstance(error.__cause__, _BEFORE_SENDING) and not exchange.may_have_run
        return Failure.NOT_RUN if is_unsent else Failure.UNKNOWN
    if exchange.status and not exchange.is_readable:
        return Failure.UNKNOWN if exchange.may_have_run else Failure.NOT_RUN
    is_cut_off = error.code in (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT) and _CUT_OFF.match(error.message)
    return Failure.UNKNOWN if is_cut_off or error.code == types.PARSE_ERROR else Failure.ANSWERED
