"""`/approvals`: the sender's own remembered approvals, and never another person's."""

import re

from msgspec.structs import replace

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.turns import Approval
from turnkeeper.features.channels.exchange import Exchange
from turnkeeper.features.channels.requests import rules_text
from turnkeeper.store import approvals
from turnkeeper.store.protocol import Db

_PAGE = 20
_HAVE_ARGUMENTS = ("command", "unsandboxed", "call")


async def list_or_revoke(db: Db, exchange: Exchange, arguments: str) -> str:
    match arguments.lower().split():
        case []:
            return await _list(db, exchange, None)
        case ["older", cursor] if cursor.isdecimal() and len(cursor) < 18:
            return await _list(db, exchange, int(cursor))
        case ["revoke", approval]:
            revoked = await approvals.revoke(db, approval.strip("`"), exchange.sender)
            return f"Revoked. I no longer have your approval to:\n{_shown(revoked, exchange)}"
        case _:
            raise InvalidInputError("Send /approvals to list yours, or /approvals revoke ID to take one back.")


async def _list(db: Db, exchange: Exchange, after: int | None) -> str:
    """Each rule has a code block of its own, so that a long list is split between two rules."""
    found, rest = await approvals.newest(db, exchange.sender, _PAGE, after)
    if not found:
        return f"You have no {'remembered' if after is None else 'older'} approvals."
    items = [f"`{one.id}`\n{_shown(one, exchange)}" for one in found]
    more = "" if rest is None else f" For more, send /approvals older {rest}."
    return "\n\n".join(["You always allow me to:", *items, f"To take one back, send /approvals revoke ID.{more}"])


def _shown(approval: Approval, exchange: Exchange) -> str:
    """It may have been given in private, and a password among a command's words is not always known for one."""
    if exchange.message.sender.chat_type != "dm" and approval.kind in _HAVE_ARGUMENTS:
        approval = replace(approval, value=re.sub(r"(?s)[^\w./-].*", " …", approval.value))
    return rules_text([approval])
