"""The chat commands. Each runs in the transaction that marks its message as handled, and returns its reply."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from turnkeeper.core.endings import Reason
from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.text import count
from turnkeeper.features.channels import queries
from turnkeeper.features.channels.approvals import list_or_revoke
from turnkeeper.features.channels.exchange import Exchange
from turnkeeper.runtime.commands import Typed, approval_with, command_in, denial_with
from turnkeeper.store import requests, views
from turnkeeper.store.filters import TurnFilter
from turnkeeper.store.protocol import Db
from turnkeeper.views.phrases import spending

ALIASES = {"reset": "new", "start": "help"}
_TURNS_COUNTED = 1000


class Command(NamedTuple):
    summary: str
    run: Callable[[Db, Exchange, str], Awaitable[str | None]] | None = None  # None: the desk does it


def typed_in(text: str) -> Typed | None:
    return command_in(text.strip(), ALIASES)


async def _stop(db: Db, exchange: Exchange, _: str) -> str | None:
    """Each turn's own notice is the reply."""
    turns = await queries.open_turns(db, exchange.session)
    for turn in turns:
        await requests.stop(db, turn.id, Reason.USER_STOP, exchange.now)
    return None if turns else "Nothing is running."


async def _new(db: Db, exchange: Exchange, more: str) -> str:
    with contextlib.suppress(NotFoundError):  # it has no turn yet
        await requests.reset(
            db, exchange.session, exchange.now, origin=exchange.channel, user=exchange.message.sender.user
        )
    for turn in await queries.open_turns(db, exchange.session):  # those that were queued belong to the old history
        await requests.stop(db, turn.id, Reason.SESSION_RESET, exchange.now)
    await exchange.remember(db, "compact", None)
    return "The conversation starts afresh." + " The text after the command was not sent." * bool(more)


async def _retry(db: Db, exchange: Exchange, _: str) -> str | None:
    for turn in await views.turns(db, TurnFilter(exchange.session, sender=exchange.sender), 1):
        accepted = await views.accepted(db, turn.id)
        await exchange.submit(db, accepted.message, exchange.busy, context=accepted.context)
        return None
    return "There is no message of yours to send again."


async def _approve(db: Db, exchange: Exchange, arguments: str) -> str:
    return await exchange.give_verdict(db, approval_with(arguments))


async def _deny(db: Db, exchange: Exchange, reason: str) -> str:
    return await exchange.give_verdict(db, denial_with(reason))


async def _status(db: Db, exchange: Exchange, _: str) -> str:
    lines = [f"Session: `{exchange.session}`", await _model(db, exchange, "")]
    if open_turns := await queries.open_turns(db, exchange.session):
        first, *behind = open_turns
        return "\n".join([*lines, f"Turn `{first.id}` is {first.status}, with {count(len(behind), 'message')} queued."])
    last = await views.turns(db, TurnFilter(exchange.session), 1)
    ended = [f"The last turn, `{turn.id}`, ended as {turn.status}: `{turn.reason}`." for turn in last]
    return "\n".join([*lines, "Nothing is running.", *ended])


async def _model(db: Db, exchange: Exchange, name: str) -> str:
    """A name that is wrong raises, and so undoes its own remembering."""
    if name:
        await exchange.remember(db, "model", None if name == "default" else name)
    return f"Model: `{exchange.engine.builder.model_name(await exchange.options(db))}`"


async def _compress(db: Db, exchange: Exchange, _: str) -> str:
    await exchange.remember(db, "compact", "asked")
    return "The older part of this conversation will be summarised, before your next message is answered."


async def _usage(db: Db, exchange: Exchange, _: str) -> str:
    turns = await views.turns(db, TurnFilter(exchange.session), _TURNS_COUNTED)
    if not turns:
        return "Nothing has been used yet."
    return f"Last turn: {spending(turns[:1])}.\nLast {count(len(turns), 'turn')}: {spending(turns)}."


COMMANDS = {
    "new": Command("Start from an empty history, and stop what is running. Also /reset.", _new),
    "stop": Command("Stop the turn, and cancel what is queued.", _stop),
    "queue": Command("/queue TEXT: send this after the running turn."),
    "steer": Command("/steer TEXT: add this to the running turn."),
    "retry": Command("Send your last message again.", _retry),
    "approve": Command("Allow the call that is waiting. A plain yes does too. /approve always remembers it.", _approve),
    "deny": Command("Refuse it. A plain no does too. /deny REASON tells the model why.", _deny),
    "approvals": Command(
        "List what you have approved for always. /approvals revoke ID takes one back.", list_or_revoke
    ),
    "status": Command("Show the session, the model and the turn.", _status),
    "model": Command("Show the model, or change it for this chat: /model NAME, or /model default.", _model),
    "compress": Command("Summarise the older history.", _compress),
    "usage": Command("Show tokens and cost.", _usage),
    "sethome": Command("Make this chat the one that jobs deliver to by default."),
    "restart": Command("Restart the gateway. Running turns go on afterwards."),
    "help": Command("Show this."),
}
