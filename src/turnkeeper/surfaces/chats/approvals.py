"""`/approvals`: the sender's own remembered approvals, and never another person's."""

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.store import approvals
from turnkeeper.store.protocol import Db
from turnkeeper.surfaces.chats.exchange import Exchange
from turnkeeper.surfaces.chats.requests import rules_text

_PAGE = 20


async def list_or_revoke(db: Db, exchange: Exchange, arguments: str) -> str:
    match arguments.lower().split():
        case []:
            return await _list(db, exchange.sender, None)
        case ["older", cursor] if cursor.isdecimal() and len(cursor) < 18:
            return await _list(db, exchange.sender, int(cursor))
        case ["revoke", approval]:
            revoked = await approvals.revoke(db, approval.strip("`"), exchange.sender)
            return f"Revoked. I no longer have your approval to:\n{rules_text([revoked])}"
        case _:
            raise InvalidInputError("Send /approvals to list yours, or /approvals revoke ID to take one back.")


async def _list(db: Db, user: str, after: int | None) -> str:
    """Each rule has a code block of its own, so that a long list is split between two rules."""
    found, rest = await approvals.newest(db, user, _PAGE, after)
    if not found:
        return f"You have no {'remembered' if after is None else 'older'} approvals."
    items = [f"`{one.id}`\n{rules_text([one])}" for one in found]
    more = "" if rest is None else f" For more, send /approvals older {rest}."
    return "\n\n".join(["You always allow me to:", *items, f"To take one back, send /approvals revoke ID.{more}"])
