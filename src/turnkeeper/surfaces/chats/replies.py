"""What a message that is no command does: it settles an approval, answers a question, or becomes a turn.

Each function runs in the transaction that marks the message as handled, and returns the reply to it.
"""

from turnkeeper.core.messages import User
from turnkeeper.runtime.commands import verdict_in
from turnkeeper.store import chats
from turnkeeper.store.protocol import Db
from turnkeeper.store.submission import Busy
from turnkeeper.surfaces.chats.carrier import choices_of
from turnkeeper.surfaces.chats.composing import Composed
from turnkeeper.surfaces.chats.exchange import Exchange


async def take(db: Db, exchange: Exchange, composed: Composed, asked_for: Busy | None) -> str | None:
    """`asked_for` is what a command such as /queue has chosen."""
    message, said = exchange.message, composed.said
    waiting = None if asked_for else await exchange.pending(db)
    if waiting and waiting.is_theirs:
        if message.forwards:
            await exchange.submit(db, said, "steer", context=composed.context)
            return "A forward is no reply to my request above. I will read it once you have replied."
        if waiting.pending.kind == "question":
            await _answer(db, exchange, composed)
            return None
        is_spoken = all(file.is_voice for file in message.attachments)
        if is_spoken and (approve := verdict_in(said.text)) is not None:
            return await _decide(db, exchange, approve)
    await exchange.submit(db, said, asked_for or await _busy(db, exchange), context=composed.context)
    return "Queued." if asked_for == "queue" and len(await chats.open_turns(db, exchange.session)) > 1 else None


async def _busy(db: Db, exchange: Exchange) -> Busy:
    """A late piece joins the turn of the piece before it. A bare forward or yes is no order to drop the work."""
    message = exchange.message
    is_no_order = verdict_in(message.text) is True if message.text else bool(message.forwards)
    if message.follows or (is_no_order and exchange.busy == "interrupt"):
        return "steer" if len(await chats.open_turns(db, exchange.session)) <= 1 else "queue"
    return exchange.busy


async def _answer(db: Db, exchange: Exchange, composed: Composed) -> None:
    said, quote = composed.said, exchange.message.replied_to
    context = composed.context if quote and (quote.excerpt or not quote.is_ours) else ""
    await exchange.decide(db, answer=f"{context}\n{said.text}".strip())
    if said.images:  # an answer holds only text
        await exchange.submit(db, User("[The image of my answer]", said.images), "steer")


async def overheard(db: Db, exchange: Exchange) -> str | None:
    """In a group, a plain yes or no needs no mention, unless it may be meant for somebody else."""
    message = exchange.message
    approve = verdict_in(message.text)
    if approve is None or message.replied_to or message.forwards or message.attachments:
        return None
    waiting = await exchange.pending(db)
    if not (waiting and waiting.is_theirs and waiting.pending.kind == "approval"):
        return None
    if message.is_amid_talk:
        return f"If that was meant for me, send /{'approve' if approve else 'deny'}."
    return await _decide(db, exchange, approve)


async def press(db: Db, exchange: Exchange, data: str) -> str:
    pending, _, choice = data.partition(" ")
    if choice in ("approve", "deny"):
        return await _decide(db, exchange, choice == "approve", only=pending)
    waiting = await exchange.pending(db)
    answers = {str(place): text for place, text in enumerate(choices_of(waiting.pending))} if waiting else {}
    await exchange.decide(db, answer=answers.get(choice), only=pending)
    return f"You chose: {answers[choice]}"


async def _decide(db: Db, exchange: Exchange, approve: bool, *, only: str | None = None) -> str:
    await exchange.decide(db, approve=approve, only=only)
    return "Approved." if approve else "Denied."
