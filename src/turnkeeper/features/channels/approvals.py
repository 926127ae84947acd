"""`/approvals`: the sender's own remembered approvals, and never another person's."""

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.features.channels.context import ChatContext
from turnkeeper.features.channels.effects import Effect, Reply, Revoke
from turnkeeper.features.channels.requests import shown_approval
from turnkeeper.store.protocol import Db

_PAGE = 20


async def list_or_revoke(db: Db, chat: ChatContext, arguments: str) -> list[Effect]:
    match arguments.lower().split():
        case []:
            return [Reply(await _list(db, chat, None))]
        case ["older", cursor] if cursor.isdecimal() and len(cursor) < 18:
            return [Reply(await _list(db, chat, int(cursor)))]
        case ["revoke", approval]:
            return [Revoke(approval.strip("`"))]
        case _:
            raise InvalidInputError("Send /approvals to list yours, or /approvals revoke ID to take one back.")


async def _list(db: Db, chat: ChatContext, after: int | None) -> str:
    """Each rule has a code block of its own, so that a long list is split between two rules."""
    found, rest = await chat.service.within(db).approvals(_PAGE, after)
    if not found:
        return f"You have no {'remembered' if after is None else 'older'} approvals."
    items = [f"`{one.id}`\n{shown_approval(one, chat.message.sender)}" for one in found]
    more = "" if rest is None else f" For more, send /approvals older {rest}."
    return "\n\n".join(["You always allow me to:", *items, f"To take one back, send /approvals revoke ID.{more}"])
