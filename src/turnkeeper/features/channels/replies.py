"""What a message that is no command does: it settles an approval, answers a question, or becomes a turn.

Each function runs in the transaction that marks the message as handled, and returns the reply to it.
"""

from turnkeeper.core.messages import User
from turnkeeper.features.channels import queries
from turnkeeper.features.channels.composing import Composed
from turnkeeper.features.channels.exchange import Exchange, Waiting
from turnkeeper.features.channels.requests import is_request
from turnkeeper.features.channels.transport import choices_of
from turnkeeper.runtime.commands import decision_in, verdict_in
from turnkeeper.store.protocol import Db
from turnkeeper.store.requests import Decision
from turnkeeper.store.submission import Busy

_BUTTONS = {
    "approve": Decision(approve=True),
    "always": Decision(approve=True, always=True),
    "deny": Decision(approve=False),
}


async def take(db: Db, exchange: Exchange, composed: Composed, asked_for: Busy | None) -> str | None:
    """`asked_for` is what a command such as /queue has chosen."""
    message, said = exchange.message, composed.said
    waiting = None if asked_for else await exchange.pending(db)
    if waiting and waiting.is_theirs:
        if message.forwards:
            await exchange.submit(db, said, "steer", context=composed.context)
            return "A forward is no reply to my request above. I will read it once you have replied."
        if waiting.pending.kind == "question":
            await _answer(db, exchange, composed, waiting)
            return None
        is_spoken = all(file.is_voice for file in message.attachments)
        if is_spoken and (decision := decision_in(said.text)):
            if not message.replied_to:
                return await _bare_verdict(db, exchange, waiting, decision)
            if is_request(message.replied_to, waiting.pending, exchange.channel):
                return await exchange.give_verdict(db, decision)
            await exchange.submit(db, said, "queue", context=composed.context)
            return "That replies to another message. I will read it after my request above: send /approve or /deny."
    await exchange.submit(db, said, asked_for or await _busy(db, exchange), context=composed.context)
    return "Queued." if asked_for == "queue" and len(await queries.open_turns(db, exchange.session)) > 1 else None


async def _busy(db: Db, exchange: Exchange) -> Busy:
    """A late piece restarts or joins the turn of the piece before it. A bare forward or yes drops no work."""
    message = exchange.message
    is_no_order = verdict_in(message.text) is True if message.text else bool(message.forwards)
    if message.follows or (is_no_order and exchange.busy == "interrupt"):
        turns = await queries.open_turns(db, exchange.session)
        if len(turns) > 1:
            return "queue"
        # A steer would be read only after an answer to the first piece alone.
        is_too_early = message.follows and turns and await queries.awaits_its_first_reply(db, turns[0].id)
        return "interrupt" if is_too_early else "steer"
    return exchange.busy


async def _answer(db: Db, exchange: Exchange, composed: Composed, waiting: Waiting) -> None:
    said, quote = composed.said, exchange.message.replied_to
    says_more = quote and (quote.excerpt or not is_request(quote, waiting.pending, exchange.channel))
    context = composed.context if says_more else ""
    await exchange.decide(db, Decision(answer=f"{context}\n{said.text}".strip()))
    if said.images:  # an answer holds only text
        await exchange.submit(db, User("[The image of my answer]", said.images), "steer")


async def overheard(db: Db, exchange: Exchange) -> str | None:
    """In a group, a plain yes or no needs no mention, unless it may be meant for somebody else."""
    message = exchange.message
    decision = decision_in(message.text)
    if decision is None or message.replied_to or message.forwards or message.attachments:
        return None
    waiting = await exchange.pending(db)
    if not (waiting and waiting.is_theirs and waiting.pending.kind == "approval"):
        return None
    if message.is_amid_talk:
        return f"If that was meant for me, send {_as_command(decision)}."
    return await _bare_verdict(db, exchange, waiting, decision)


async def _bare_verdict(db: Db, exchange: Exchange, waiting: Waiting, decision: Decision) -> str:
    """It may be meant for whatever came last, such as a job's reminder."""
    if await queries.has_news_since_request(db, waiting.turn, exchange.session):
        return f"Another message has come since my request. If you meant the request, send {_as_command(decision)}."
    return await exchange.give_verdict(db, decision)


def _as_command(decision: Decision) -> str:
    if decision.always:
        return "/approve always"
    return "/approve" if decision.approve else "/deny"


async def press(db: Db, exchange: Exchange, data: str) -> str:
    pending, _, choice = data.partition(" ")
    if choice in _BUTTONS:
        return await exchange.give_verdict(db, _BUTTONS[choice], only=pending)
    waiting = await exchange.pending(db)
    answers = {str(place): text for place, text in enumerate(choices_of(waiting.pending))} if waiting else {}
    await exchange.decide(db, Decision(answer=answers.get(choice)), only=pending)
    return f"You chose: {answers[choice]}"
