"""What a message that is not a command does: it settles an approval, answers a question, or becomes a turn.

Each function reads what it needs, and returns the effects.
"""

from turnkeeper.core.entries import Pending
from turnkeeper.core.errors import ConflictError
from turnkeeper.core.messages import User
from turnkeeper.core.turns import Decision, Turn
from turnkeeper.features.channels import queries
from turnkeeper.features.channels.composing import Composed
from turnkeeper.features.channels.context import ChatContext, Waiting
from turnkeeper.features.channels.effects import Decide, Effect, Reply, Submit
from turnkeeper.features.channels.requests import (
    FOR_A_MEMBER,
    admins_request_text,
    choices_of,
    is_an_approval,
    is_request,
    request_code,
    rules_text,
)
from turnkeeper.runtime.commands import decision_in, verdict_in
from turnkeeper.store.filters import TurnFilter
from turnkeeper.store.protocol import Db
from turnkeeper.store.submission import Busy

_MOST_WAITING = 1000
_BUTTONS = {
    "approve": Decision(approve=True),
    "always": Decision(approve=True, always=True),
    "deny": Decision(approve=False),
}


async def addressed(db: Db, chat: ChatContext, composed: Composed, asked_for: Busy | None) -> list[Effect]:
    """Return the effects of a message to the bot. `asked_for` is the busy mode that /queue or /steer chose."""
    message, said = chat.message, composed.said
    waiting = None if asked_for else await chat.pending(db)
    if waiting and waiting.is_theirs:
        if message.forwards:
            reply = "A forward is no reply to my request above. I will read it once you have replied."
            return [Submit(said, "steer", composed.context), Reply(reply)]
        if waiting.pending.kind == "question":
            return _answer(chat, composed, waiting)
        has_no_files = all(file.is_voice for file in message.attachments)
        if has_no_files and (decision := decision_in(said.text)):
            if not message.replied_to:
                return await _bare_verdict(db, chat, waiting, decision)
            if is_request(message.replied_to, waiting.pending, chat.channel):
                return await verdict(db, chat, decision)
            reply = "That replies to another message. I will read it after my request above: send /approve or /deny."
            return [Submit(said, "queue", composed.context), Reply(reply)]
    submit = Submit(said, asked_for or await _busy(db, chat), composed.context)
    is_queued = asked_for == "queue" and await queries.open_turns(db, chat.session)
    return [submit, Reply("Queued.")] if is_queued else [submit]


async def _busy(db: Db, chat: ChatContext) -> Busy:
    """Choose the busy mode. A late piece restarts or joins its turn, and a bare forward or yes interrupts nothing."""
    message = chat.message
    is_bare = verdict_in(message.text) is True if message.text else bool(message.forwards)
    if message.follows or (is_bare and chat.busy == "interrupt"):
        turns = await queries.open_turns(db, chat.session)
        if len(turns) > 1:
            return "queue"
        # A steer would be read only after an answer to the first piece alone.
        is_too_early = message.follows and turns and await queries.awaits_its_first_reply(db, turns[0].id)
        return "interrupt" if is_too_early else "steer"
    return chat.busy


def _answer(chat: ChatContext, composed: Composed, waiting: Waiting) -> list[Effect]:
    said, quote = composed.said, chat.message.replied_to
    says_more = quote and (quote.excerpt or not is_request(quote, waiting.pending, chat.channel))
    context = composed.context if says_more else ""
    decide = Decide(waiting.turn, waiting.pending.id, Decision(answer=f"{context}\n{said.text}".strip()))
    # An answer holds only text, so its files follow as a steer.
    files = Submit(User("[The files of my answer]", said.images, files=said.files), "steer")
    return [decide, files] if said.files else [decide]


async def unaddressed(db: Db, chat: ChatContext) -> list[Effect]:
    """In a group, a plain yes or no needs no mention, unless it may be meant for somebody else."""
    message = chat.message
    decision = decision_in(message.text)
    if decision is None or message.replied_to or message.forwards or message.attachments:
        return []
    waiting = await chat.pending(db)
    if not (waiting and waiting.is_theirs and waiting.pending.kind == "approval"):
        return []
    if message.is_amid_talk:
        return [Reply(f"If that was meant for me, send {_as_command(decision)}.")]
    return await _bare_verdict(db, chat, waiting, decision)


async def _bare_verdict(db: Db, chat: ChatContext, waiting: Waiting, decision: Decision) -> list[Effect]:
    """Apply a bare yes or no, unless it may be meant for a newer message, such as a job's reminder."""
    if await queries.has_news_since_request(db, waiting.turn, chat.session):
        reply = f"Another message has come since my request. If you meant the request, send {_as_command(decision)}."
        return [Reply(reply)]
    return await verdict(db, chat, decision)


def _as_command(decision: Decision) -> str:
    if decision.always:
        return "/approve always"
    return "/approve" if decision.approve else "/deny"


async def press(db: Db, chat: ChatContext) -> list[Effect]:
    pending, _, choice = (chat.message.pressed or "").partition(" ")
    if pending == FOR_A_MEMBER:
        code, _, choice = choice.partition(" ")
        return await verdict_on_a_code(db, chat, code, Decision(approve=choice == "approve"))
    if choice in _BUTTONS:
        return await verdict(db, chat, _BUTTONS[choice], only=pending)
    waiting = await _waiting(db, chat, pending)
    answer = {str(place): text for place, text in enumerate(choices_of(waiting.pending))}.get(choice)
    return [Decide(waiting.turn, pending, Decision(answer=answer)), Reply(f"You chose: {answer}")]


async def verdict(db: Db, chat: ChatContext, decision: Decision, *, only: str | None = None) -> list[Effect]:
    """Decide the waiting request. A reply to an earlier request must not decide a later one, which may be unread."""
    if (quote := chat.message.replied_to) and is_an_approval(quote, chat.channel):
        current = await chat.pending(db)
        if not (current and is_request(quote, current.pending, chat.channel)):
            return [Reply("That request is no longer pending.")]
    turn, pending, is_theirs = await _waiting(db, chat, only)
    if is_theirs and decision.approve and pending.kind == "question":
        raise ConflictError("That is a question. Reply with your answer.")
    return [Decide(turn, pending.id, decision), Reply(_confirmation(decision, pending))]


async def verdict_on_a_code(db: Db, chat: ChatContext, code: str, decision: Decision) -> list[Effect]:
    """Decide a member's request from an admin's own chat."""
    for turn in await _waiting_for_an_admin(db, chat):
        if turn.pending and request_code(turn.id, turn.pending) == code.lower():
            decide = Decide(turn.id, turn.pending.id, decision, as_admin=True)
            return [
                decide,
                Reply("Approved, and remembered." if decision.always else _confirmation(decision, turn.pending)),
            ]
    raise ConflictError("That request is no longer pending. Somebody has decided it, or it has been cancelled.")


async def _waiting_for_an_admin(db: Db, chat: ChatContext) -> list[Turn]:
    turns = await chat.as_admin.within(db).turns(TurnFilter(status="waiting"), _MOST_WAITING)
    return [turn for turn in turns if turn.pending and turn.pending.needs_admin]


async def _waiting(db: Db, chat: ChatContext, only: str | None) -> Waiting:
    waiting = await chat.pending(db)
    if not (waiting or only) and chat.principal.is_admin and (others := await _waiting_for_an_admin(db, chat)):
        oldest, advice = others[-1], "To see it, send this command in your direct chat with me."
        if oldest.pending and not chat.principal.group:
            advice = f"The oldest is this one.\n\n{admins_request_text(oldest, oldest.pending, chat.channel)}"
        raise ConflictError(f"Nothing of yours is waiting. For a member's request, add its code. {advice}")
    if waiting is None or only not in (None, waiting.pending.id):
        raise ConflictError("That is no longer pending." if only else "Nothing is waiting for a decision.")
    return waiting


def _confirmation(decision: Decision, pending: Pending) -> str:
    if decision.always:
        return (
            f"Approved, and remembered. I will not ask you again before I:\n{rules_text(pending.rules)}\n"
            "To take that back, find its id with /approvals and send /approvals revoke ID."
        )
    if decision.approve:
        return "Approved."
    return "Denied, with your reason." if decision.answer else "Denied."
