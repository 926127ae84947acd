"""The effects that a chat message can have, as values, and the one transaction that applies them."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Exposure
from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.messages import User
from turnkeeper.core.preambles import lateness
from turnkeeper.core.text import fenced
from turnkeeper.core.turns import Decision
from turnkeeper.features.channels import queries
from turnkeeper.features.channels.chats import as_typed
from turnkeeper.features.channels.context import ChatContext
from turnkeeper.features.channels.requests import shown_approval
from turnkeeper.runtime.engine import Engine
from turnkeeper.store import outbox, spaces, transfers
from turnkeeper.store.protocol import Db
from turnkeeper.store.submission import Busy, Submission

_LATE = 600  # a message that is handled this many seconds after it was written gets a note that says so


class Submit(Struct, frozen=True):
    said: User
    busy: Busy
    context: str = ""


class Decide(Struct, frozen=True):
    turn: str
    pending: str
    decision: Decision
    as_admin: bool = False  # the turn may be another user's


class Pair(Struct, frozen=True):
    code: str
    user: str | None


class Reply(Struct, frozen=True):
    text: str


class Stop(Struct, frozen=True):
    """Stop every open turn of the chat."""


class Reset(Struct, frozen=True):
    """Begin a new history, and stop the turns of the old one."""


class SetModel(Struct, frozen=True):
    name: str | None


class CompactNext(Struct, frozen=True):
    """Compact the history before the next message is answered."""


class Revoke(Struct, frozen=True):
    approval: str


Effect = Submit | Decide | Pair | Reply | Stop | Reset | SetModel | CompactNext | Revoke
# A message's effects may depend on the store: "yes" approves only while a request waits. A Reading never writes.
Reading = Callable[[Db, ChatContext], Awaitable[Sequence[Effect]]]


async def handle(db: Db, chat: ChatContext, meaning: Sequence[Effect] | Reading) -> None:
    """Mark a message as handled and apply its effects, all in one transaction, so that they happen exactly once."""
    if not await queries.mark_handled(db, chat.rows):
        return
    await db.lock(chat.session)
    held = await spaces.holder(db, chat.session)
    # Even a command must not act on what another space has left here. A button says nothing of who is in the chat.
    if (held or not chat.principal.group) and held != chat.holder and chat.message.pressed is None:
        await _enter(db, chat)
    for effect in await meaning(db, chat) if callable(meaning) else meaning:
        await apply(db, chat, effect)
    if not chat.principal.group and await queries.is_overtaken(db, chat.rows[0]):
        await _become_group(db, chat.engine, chat.channel, chat.message.sender.chat)


async def reply_later(db: Db, chat: ChatContext, text: str) -> None:
    """Reply to a message that is marked as handled already, unless other people have come into its chat since."""
    await db.lock(chat.session)
    if chat.principal.group or await spaces.holder(db, chat.session) == chat.holder:
        await apply(db, chat, Reply(text))


async def apply(db: Db, chat: ChatContext, effect: Effect) -> None:
    service = chat.service.within(db)
    match effect:
        case Submit():
            await _submit(db, chat, effect)
        case Decide():
            await (chat.as_admin.within(db) if effect.as_admin else service).decide(
                effect.turn, effect.pending, effect.decision
            )
        case Pair():
            account, user = await chat.as_admin.within(db).pair(effect.code, effect.user)
            await apply(db, chat, Reply(f"Approved. `{account}` is now served, as the user\n{fenced(user)}"))
        case Reply():
            await outbox.add_note(db, [chat.session], as_typed(effect.text, chat.channel, chat.commands), chat.now)
        case Stop():
            await _stop_all(db, chat, Reason.USER_STOP)
        case Reset():
            with contextlib.suppress(NotFoundError):  # The chat has no turn yet.
                await service.reset(chat.session)
            await _stop_all(db, chat, Reason.SESSION_RESET)
            await chat.remember(db, "compact", None)
        case SetModel():
            await chat.remember(db, "model", effect.name)
        case CompactNext():
            await chat.remember(db, "compact", "asked")
        case Revoke():
            revoked = shown_approval(await service.revoke(effect.approval), chat.message.sender)
            await apply(db, chat, Reply(f"Revoked. I no longer have your approval to:\n{revoked}"))


async def notice_group(db: Db, engine: Engine, channel: str, chat: str) -> None:
    """A direct message that is still in the inbox will be admitted and stopped in one transaction."""
    await queries.overtake(db, f"{channel}:{chat}")
    await _become_group(db, engine, channel, chat)


async def _become_group(db: Db, engine: Engine, channel: str, chat: str) -> None:
    (home,) = engine.targets.as_of_now([channel])
    await transfers.become_group(db, engine.feature_rows(), f"{channel}:{chat}", home, engine.clock.now())


async def _enter(db: Db, chat: ChatContext) -> None:
    (home,) = chat.engine.targets.as_of_now([chat.channel])
    await transfers.enter_chat(db, chat.engine.feature_rows(), chat.session, chat.holder, home, chat.now)


async def _submit(db: Db, chat: ChatContext, effect: Submit) -> None:
    if await spaces.holder(db, chat.session) is None:
        await _enter(db, chat)
    await chat.service.within(db).admit(await _submission(db, chat, effect))
    await chat.remember(db, "compact", None)


async def _stop_all(db: Db, chat: ChatContext, reason: Reason) -> None:
    for turn in await queries.open_turns(db, chat.session):
        await chat.service.within(db).stop(turn.id, reason)


async def _submission(db: Db, chat: ChatContext, effect: Submit) -> Submission:
    message, context = chat.message, effect.context
    if chat.now - chat.written_at > _LATE:
        context = "\n".join(
            filter(None, (lateness(chat.written_at, chat.service.engine.zone(chat.principal.user)), context))
        )
    submission = Submission(
        text=effect.said.text,
        images=effect.said.images,
        files=effect.said.files,
        context=context,
        session=chat.session,
        options=chat.principal.given,
        sender=message.sender,
        deliver=(chat.session,),
        exposure=Exposure(outside=bool(message.forwards or (message.replied_to and not message.replied_to.is_ours))),
        can_ask=True,
        busy=effect.busy,
        due_at=chat.written_at,
        compact=await chat.recall(db, "compact") is not None,
    )
    # The chat's own model is not checked: if it no longer works, the turn ends with the reason.
    return replace(chat.service.checked(submission), options=chat.options(await chat.recall(db, "model")))
