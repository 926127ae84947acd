"""The chat commands. Each reads what it needs, and returns its effects."""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from turnkeeper.core.budgets import statement
from turnkeeper.core.errors import ConflictError, InvalidInputError
from turnkeeper.core.text import count
from turnkeeper.features.board import listing as tasks
from turnkeeper.features.channels import queries
from turnkeeper.features.channels.context import ChatContext
from turnkeeper.features.channels.effects import (
    CompactNext,
    Effect,
    Pair,
    Reply,
    Reset,
    Revoke,
    SetModel,
    Stop,
    Submit,
)
from turnkeeper.features.channels.replies import verdict, verdict_on_a_code
from turnkeeper.features.channels.requests import shown_approval
from turnkeeper.features.cron import listing as jobs
from turnkeeper.runtime.commands import approval_with, denial_with
from turnkeeper.store.filters import TurnFilter
from turnkeeper.store.protocol import Db
from turnkeeper.views.phrases import spending

_WITH_A_CODE = re.compile(r"(?is)`?([0-9a-f]{10})\b`?\s*(.*)")  # of a member's request, as an admin was sent it
_TURNS_COUNTED = 1000
_APPROVALS_PER_PAGE = 20


class Command(NamedTuple):
    summary: str
    run: Callable[[Db, ChatContext, str], Awaitable[list[Effect]]] | None = None  # None if it acts outside the store
    is_for_admins: bool = False


async def _stop(db: Db, chat: ChatContext, _: str) -> list[Effect]:
    """A stop needs no reply, since each stopped turn sends its own notice."""
    return [Stop() if await queries.open_turns(db, chat.session) else Reply("Nothing is running.")]


async def _new(db: Db, chat: ChatContext, more: str) -> list[Effect]:
    unsent = " The text after the command was not sent." if more else ""
    return [Reset(), Reply(f"The conversation starts afresh.{unsent}")]


async def _retry(db: Db, chat: ChatContext, _: str) -> list[Effect]:
    service = chat.service.within(db)
    for turn in await service.turns(TurnFilter(chat.session, sender=chat.sender), 1):
        accepted = await service.accepted(turn.id)
        return [Submit(accepted.message, chat.busy, accepted.context)]
    return [Reply("There is no message of yours to send again.")]


async def _approve(db: Db, chat: ChatContext, arguments: str) -> list[Effect]:
    if found := _WITH_A_CODE.fullmatch(arguments):
        return await verdict_on_a_code(db, chat, found[1], approval_with(found[2]))
    return await verdict(db, chat, approval_with(arguments))


async def _deny(db: Db, chat: ChatContext, reason: str) -> list[Effect]:
    """A reason may begin with something that looks like a code, such as a phone number."""
    if found := _WITH_A_CODE.fullmatch(reason):
        try:
            return await verdict_on_a_code(db, chat, found[1], denial_with(found[2]))
        except ConflictError:
            if await chat.pending(db) is None:
                raise
    return await verdict(db, chat, denial_with(reason))


async def _pair(db: Db, chat: ChatContext, arguments: str) -> list[Effect]:
    code, _, user = arguments.partition(" ")
    if not code:
        raise InvalidInputError("Write the stranger's code after the command: /pair CODE, or /pair CODE USER")
    return [Pair(code, user.strip() or None)]


async def _approvals(db: Db, chat: ChatContext, arguments: str) -> list[Effect]:
    """List or revoke the sender's own remembered approvals, never another person's."""
    match arguments.lower().split():
        case []:
            return [Reply(await _approvals_page(db, chat, None))]
        case ["older", cursor] if cursor.isdecimal() and len(cursor) < 18:
            return [Reply(await _approvals_page(db, chat, int(cursor)))]
        case ["revoke", approval]:
            return [Revoke(approval.strip("`"))]
        case _:
            raise InvalidInputError("Send /approvals to list yours, or /approvals revoke ID to take one back.")


async def _approvals_page(db: Db, chat: ChatContext, after: int | None) -> str:
    """Each rule has a code block of its own, so that a long list is split between two rules."""
    found, rest = await chat.service.within(db).approvals(_APPROVALS_PER_PAGE, after)
    if not found:
        return f"You have no {'remembered' if after is None else 'older'} approvals."
    items = [f"`{one.id}`\n{shown_approval(one, chat.message.sender)}" for one in found]
    more = "" if rest is None else f" For more, send /approvals older {rest}."
    return "\n\n".join(["You always allow me to:", *items, f"To take one back, send /approvals revoke ID.{more}"])


async def _status(db: Db, chat: ChatContext, _: str) -> list[Effect]:
    lines = [f"Session: `{chat.session}`", _model_line(chat, await chat.recall(db, "model"))]
    if open_turns := await queries.open_turns(db, chat.session):
        first, *behind = open_turns
        lines.append(f"Turn `{first.id}` is {first.status}, with {count(len(behind), 'message')} queued.")
    else:
        lines.append("Nothing is running.")
        for turn in await chat.service.within(db).turns(TurnFilter(chat.session), 1):
            lines.append(f"The last turn, `{turn.id}`, ended as {turn.status}: `{turn.reason}`.")
    return [Reply("\n".join(lines))]


async def _model(db: Db, chat: ChatContext, name: str) -> list[Effect]:
    chosen = None if name == "default" else name or await chat.recall(db, "model")
    return [SetModel(chosen), Reply(_model_line(chat, chosen))]


def _model_line(chat: ChatContext, model: str | None) -> str:
    """Raises ConfigError for a name that is wrong."""
    return f"Model: `{chat.engine.builder.model_name(chat.options(model))}`"


async def _compress(db: Db, chat: ChatContext, _: str) -> list[Effect]:
    reply = "The older part of this conversation will be summarised, before your next message is answered."
    return [CompactNext(), Reply(reply)]


async def _usage(db: Db, chat: ChatContext, _: str) -> list[Effect]:
    service, lines = chat.service.within(db), ["Nothing has been used yet."]
    if turns := await service.turns(TurnFilter(chat.session), _TURNS_COUNTED):
        lines = [f"Last turn: {spending(turns[:1])}.", f"Last {count(len(turns), 'turn')}: {spending(turns)}."]
    return [Reply("\n".join([*lines, *map(statement, await service.balances())]))]


async def _tasks(db: Db, chat: ChatContext, arguments: str) -> list[Effect]:
    return [Reply(await tasks.listing(db, chat.service, arguments))]


async def _jobs(db: Db, chat: ChatContext, arguments: str) -> list[Effect]:
    return [Reply(await jobs.listing(db, chat.service, arguments))]


COMMANDS = {
    "new": Command("Start from an empty history, and stop what is running. Also /reset.", _new),
    "stop": Command("Stop the turn, and cancel what is queued.", _stop),
    "queue": Command("/queue TEXT: send this after the running turn."),
    "steer": Command("/steer TEXT: add this to the running turn."),
    "retry": Command("Send your last message again.", _retry),
    "approve": Command("Allow the call that is waiting. A plain yes does too. /approve always remembers it.", _approve),
    "deny": Command("Refuse it. A plain no does too. /deny REASON tells the model why.", _deny),
    "approvals": Command("List what you have approved for always. /approvals revoke ID takes one back.", _approvals),
    "status": Command("Show the session, the model and the turn.", _status),
    "model": Command(
        "Show the model, or change it for this chat: /model NAME, or /model default.", _model, is_for_admins=True
    ),
    "compress": Command("Summarise the older history.", _compress),
    "usage": Command("Show tokens, cost and your budgets.", _usage),
    "tasks": Command("List your tasks, with their results. Also /tasks STATE, or /tasks ID for one.", _tasks),
    "jobs": Command("List your scheduled jobs.", _jobs),
    "pair": Command("/pair CODE [USER]: approve a stranger's pairing code.", _pair, is_for_admins=True),
    "sethome": Command("Make this chat the one that jobs deliver to by default.", is_for_admins=True),
    "restart": Command("Restart the gateway. Running turns go on afterwards.", is_for_admins=True),
    "skills": Command("List the skills. /NAME TEXT uses one."),
    "help": Command("Show this."),
}
