"""Handling a stored chat message. Slow work comes first, and then all its effects are applied in one transaction."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Awaitable, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from turnkeeper.config.editing import editing_settings
from turnkeeper.config.users import senders_mark
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Sender, TurnOptions
from turnkeeper.core.errors import BlobGoneError, DamageError, InvalidInputError, StoreError, TurnkeeperError
from turnkeeper.core.people import OWNER, group_of
from turnkeeper.features.channels import effects, queries, replies
from turnkeeper.features.channels.accounts import Accounts
from turnkeeper.features.channels.adapters.protocol import ChannelError, Platform, StoredMessage
from turnkeeper.features.channels.attachments import Unpacker
from turnkeeper.features.channels.bursts import Burst
from turnkeeper.features.channels.chats import ALIASES, Addresses, typed_in
from turnkeeper.features.channels.commands import COMMANDS
from turnkeeper.features.channels.composing import Composed, Composer, thread_start
from turnkeeper.features.channels.context import ChatContext
from turnkeeper.features.channels.effects import Effect, Reading, Reply, Submit
from turnkeeper.features.channels.requests import is_request
from turnkeeper.features.channels.settings import VOICE, ChannelSettings
from turnkeeper.features.channels.skill_list import skill_list
from turnkeeper.features.channels.voice import Voice
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.runtime.commands import Typed, canonical, no_such_command, skill_named, verdict_in
from turnkeeper.runtime.intake import Intake
from turnkeeper.runtime.outages import retry_on_outage
from turnkeeper.service.principal import Principal
from turnkeeper.store import outbox, restores, spaces
from turnkeeper.store.prefetch import Prefetched
from turnkeeper.store.protocol import Db
from turnkeeper.store.submission import Busy
from turnkeeper.system.threads import in_thread

log = logging.getLogger(__name__)
_UNREADABLE = "I cannot read that kind of message. Send it as text or as a file."
_NOT_REPEATED = "That was sent before I was restored from a backup, so it was not repeated. Send it again if need be."
_CANNOT_STORE = (
    "I cannot store files at the moment. Your message is kept, and I will read it, and any later ones, as soon as I "
    "can. To drop it instead, send /stop."
)
_SUSPENDED = (
    "I have been restored from a backup, and serve only my owner until they have run `turnkeeper users resume`. "
    "Send your message again after that."
)


class InboundHandler:
    def __init__(
        self,
        gateway: Gateway,
        channel: str,
        settings: ChannelSettings,
        options: TurnOptions,
        platform: Platform,
        accounts: Accounts,
    ) -> None:
        self._gateway, self._engine, self._channel, self._settings = gateway, gateway.engine, channel, settings
        self._engine.builder.choose(options)  # A mistake in them shows now, and not at the first message.
        self._options, self._platform, self._accounts = options, platform, accounts
        self._voice = Voice(VOICE.of(self._engine.home.settings), self._engine.home.environment)
        self._stops: dict[str, str] = {}  # by session: the latest stop that is stored and not handled
        self._unpacking: dict[str, asyncio.Task[Composed]] = {}

    def knows(self, typed: Typed | None) -> bool:
        return typed is not None and typed.name in self._summaries()

    async def may_call_a_skill(self, message: StoredMessage) -> bool:
        """In a group, `/NAME` needs no mention, like any other command. The sender's profile is checked later."""
        options = replace(self._options, group=f"{self._channel}:{message.sender.chat}")
        return await self._is_a_skill(_command_in(message), options)

    async def _is_a_skill(self, typed: Typed | None, options: TurnOptions) -> bool:
        return typed is not None and bool(skill_named(typed.name, await self._skills(options)))

    def _skills(self, options: TurnOptions) -> Awaitable[Mapping[str, str]]:
        return in_thread(self._engine.commands.skills, options)

    def expect(self, session: str, message: StoredMessage) -> None:
        """Cancel downloads and transcriptions when a stop arrives, so that the stop does not queue behind them."""
        if (typed := _command_in(message)) and typed.name in ("stop", "new"):
            self._stops[session] = message.id
            if unpacking := self._unpacking.get(session):
                unpacking.cancel()

    async def handle(self, session: str, burst: Burst) -> None:
        """Handle one message. Any failure, except an outage of the store, is reported to the sender."""
        await self._engine.follow_the_clock()  # otherwise a decision just after a clock jump would seem overdue
        if self._stops.get(session) == burst.message.id:
            del self._stops[session]
        typed = _command_in(burst.message)
        held = await self._engine.store.read(spaces.holder, session)
        if (principal := await self._principal(burst.message, held)) is None:
            await self._engine.store.write(self._drop, session, burst)
            return
        chat = ChatContext(
            engine=self._engine,
            channel=self._channel,
            busy=self._settings.busy,
            principal=principal,
            session=session,
            message=burst.message,
            rows=burst.rows,
            received_at=burst.received_at,
            commands={*self._summaries(), *ALIASES, *([typed.name] if typed else [])},
        )
        try:
            await self._act(chat := await self._leave_request_thread(chat), typed)
        except DamageError:  # trying again would not help, and would hold up the messages behind this one
            log.exception("A message in %s met damage in the store", session)
            await self._reply(chat, "The store is damaged, so nothing was done with that. Run `turnkeeper doctor`.")
        except StoreError:
            raise
        except (TurnkeeperError, ChannelError) as error:
            await self._reply(chat, self._engine.vault.scanner.mask(str(error)))
        except Exception:
            log.exception("A message in %s met a bug", session)
            await self._reply(chat, "Turnkeeper hit a bug of its own, and did nothing with that.")

    async def _drop(self, db: Db, session: str, burst: Burst) -> None:
        """The message's account is not served, or its row is damaged and names no sender."""
        if await queries.mark_handled(db, burst.rows) and burst.message.sender == Sender():
            await outbox.add_note(db, [session], _UNREADABLE, self._engine.clock.now())

    async def _principal(self, message: StoredMessage, held: spaces.Holder | None) -> Principal | None:
        """Who the sender is. A chat in which a second account has written is a group, whatever the platform says."""
        sender, users = message.sender, self._engine.home.users
        account = f"{self._channel}:{sender.user}"
        if not (user := await self._accounts.user_of(account)):
            return None
        is_shared = held and held.account not in (None, account)
        is_group = group_of(held.space) if held and message.pressed is not None else sender.chat_type != "dm"
        group = f"{self._channel}:{sender.chat}" if is_shared or is_group else ""
        agent = users.settings(user).agent or self._options.agent
        given = replace(self._options, user=user, group=group, agent=agent)
        given = given if given.space == OWNER else replace(given, workspace=None)
        return Principal(
            self._channel, user, group, users.is_admin(user), is_scoped=True, account=sender.user, given=given
        )

    async def _leave_request_thread(self, chat: ChatContext) -> ChatContext:
        """Move a reply in a request's thread to the chat itself. On Slack, a thread is the only way to reply."""
        message = chat.message
        if not message.sender.thread:
            return chat
        outside = replace(chat, session=f"{self._channel}:{message.sender.chat}")
        waiting = await self._engine.store.read(outside.pending)
        start = waiting and await thread_start(self._platform, message)
        if not (waiting and start and is_request(start, waiting.pending, self._channel)):
            return chat
        return replace(outside, message=replace(message, sender=replace(message.sender, thread=""), replied_to=start))

    async def _act(self, chat: ChatContext, typed: Typed | None) -> None:
        message = chat.message
        if await self._engine.is_suspended(chat.principal.user):
            await self._reply(chat, _SUSPENDED if message.is_addressed or self.knows(typed) else None)
        elif await self._may_be_a_repeat(chat, typed):
            await self._reply(chat, _NOT_REPEATED if message.is_addressed or self.knows(typed) else None)
        elif message.pressed is not None:
            await self._commit(chat, replies.press)
        elif typed and (
            message.is_addressed or self.knows(typed) or await self._is_a_skill(typed, chat.principal.given)
        ):
            await self._command(chat, typed)
        elif not message.is_addressed:
            await self._commit(chat, replies.unaddressed)
        elif message.text or message.attachments or message.forwards:
            await self._submit(chat, message.text, None)
        else:
            await self._reply(chat, _UNREADABLE)

    async def _may_be_a_repeat(self, chat: ChatContext, typed: Typed | None) -> bool:
        """Whether this command or decision predates a restore of the store, and so may have been applied already."""
        message = chat.message
        acts_at_once = typed.name not in ("queue", "steer") if typed else verdict_in(message.text) is not None
        if not acts_at_once and message.pressed is None:
            return False
        return await self._engine.store.read(restores.restored_since, chat.written_at) is not None

    def _summaries(self) -> dict[str, str]:
        own = {name: command.summary for name, command in COMMANDS.items()}
        return own | {name: one.summary for name, one in self._engine.commands.added.items() if name not in own}

    def _is_for_members(self, command: str) -> bool:
        """A plugin's command runs with the owner's rights, so it has to be shared, as a plugin's tool does."""
        if command in COMMANDS:
            return not COMMANDS[command].is_for_admins
        shared = self._engine.home.settings.tools.shared
        return command not in self._engine.commands.added or any(fnmatchcase(f"/{command}", one) for one in shared)

    async def _command(self, chat: ChatContext, written: Typed) -> None:
        checked = await self._engine.commands.check(written, self._channel, chat.message.sender.user)
        if isinstance(checked, str):
            await self._reply(chat, checked)
            return
        typed = checked._replace(name=canonical(checked.name, ALIASES))
        if not self._is_for_members(typed.name):
            chat.check_is_admin(typed.name)
        if typed.name in COMMANDS and (run := COMMANDS[typed.name].run):
            await self._run(chat, lambda db, chat: run(db, chat, typed.arguments))
        elif typed.name not in COMMANDS and (added := self._engine.commands.added.get(typed.name)):
            await self._reply(chat, None)  # mark it handled first, so that a crash cannot run it twice
            if reply := await added.run(typed.arguments):
                await retry_on_outage(lambda: self._engine.store.write(effects.reply_later, chat, reply))
        else:
            await self._own_command(chat, typed)

    async def _run(self, chat: ChatContext, command: Reading) -> None:
        """A message that a command sends again, as /retry does, gets its skill as that is now."""
        with_skill = Prefetched(self._engine.commands.with_skill)

        async def meaning(db: Db, chat: ChatContext) -> list[Effect]:
            return [
                replace(one, context=with_skill(chat.principal.given, one.said.text, one.context))
                if isinstance(one, Submit)
                else one
                for one in await command(db, chat)
            ]

        await retry_on_outage(lambda: with_skill.write(self._engine.store, effects.handle, chat, meaning))

    async def _call_skill(self, chat: ChatContext, typed: Typed) -> None:
        """The line is a new message, and never the answer to a question that is waiting."""
        commands, options, line = self._engine.commands, chat.principal.given, chat.message.text.lstrip()
        written = typed_in(line)
        if not written or (written.name, written.arguments) != (typed.name, typed.arguments):  # A plugin changed it.
            line = f"/{typed.name} {typed.arguments}".rstrip()
        if not await commands.context_for(options, line, ""):
            raise InvalidInputError(no_such_command(typed.name, [*self._summaries(), *await self._skills(options)]))
        await self._submit(chat, line, chat.busy)

    async def _own_command(self, chat: ChatContext, typed: Typed) -> None:
        """Run a built-in command that needs more than the store, or else a skill."""
        match typed.name:
            case "queue" | "steer" as busy:
                if not (typed.arguments or chat.message.attachments or chat.message.forwards):
                    raise InvalidInputError(f"Write the message after the command: /{busy} TEXT")
                await self._submit(chat, typed.arguments, "steer" if busy == "steer" else "queue")
            case "help":
                is_admin, summaries = chat.principal.is_admin, self._summaries().items()
                lines = [f"/{name}: {summary}" for name, summary in summaries if is_admin or self._is_for_members(name)]
                await self._reply(chat, "\n".join(lines))
            case "skills":
                skills = await self._skills(chat.principal.given)
                free = {name: skills[name] for name in skills if name not in COMMANDS and name not in ALIASES}
                await self._reply(
                    replace(chat, commands={*free, "skills"}), skill_list(free, typed.arguments, self._channel)
                )
            case "sethome":
                self._set_home(chat.session.partition(":")[2])
                await self._reply(chat, f"The target `{self._channel}` now delivers here.")
            case "restart":  # mark it handled first, or the restarted gateway would restart again
                await self._reply(chat, "Restarting.")
                self._gateway.leave(Reason.RESTART)
            case _:
                await self._call_skill(chat, typed)

    async def _submit(self, chat: ChatContext, text: str, busy: Busy | None) -> None:
        """The hold on the files can be lost with the database's connection. They are then downloaded again."""
        while True:
            with contextlib.suppress(BlobGoneError):
                async with chat.service.files.intake() as intake:
                    composed = await self._compose(chat, text, intake)
                    line = "" if chat.message.follows else text.lstrip()
                    context = await self._engine.commands.context_for(chat.principal.given, line, composed.context)
                    composed = replace(composed, context=context)
                    meaning = functools.partial(replies.addressed, composed=composed, asked_for=busy)
                    return await self._commit(chat, meaning)

    def _composer(self, chat: ChatContext, intake: Intake) -> Composer:
        mark = senders_mark(chat.principal.user) if chat.principal.given.group else ""
        most_bytes = int(self._settings.max_file_mb * 1e6)
        report_outage = functools.partial(self._engine.store.write, effects.apply, chat, Reply(_CANNOT_STORE))
        return Composer(Unpacker(self._platform, self._voice, intake, most_bytes, mark, report_outage))

    async def _compose(self, chat: ChatContext, text: str, intake: Intake) -> Composed:
        message, session = chat.message, chat.session
        opens_thread = bool(message.sender.thread) and not await self._engine.store.read(queries.has_history, session)
        start = await thread_start(self._platform, message) if opens_thread else None
        compose = functools.partial(self._composer(chat, intake).compose, message, text, start)
        if not any(part and part.attachments for part in (message, start, message.replied_to, *message.forwards)):
            return await compose()
        unpacking = self._unpacking[session] = asyncio.create_task(compose())
        try:
            if session not in self._stops:
                await asyncio.wait([unpacking])
        finally:
            self._unpacking.pop(session).cancel()
            await asyncio.wait([unpacking])  # It must store nothing once the intake has ended.
        if unpacking.cancelled():
            raise ChannelError("Your message with the voice note or file is cancelled. Nothing was done with it.")
        return unpacking.result()

    def _set_home(self, address: str) -> None:
        with editing_settings(self._engine.home.path) as document:
            document["channels"][self._channel]["home"] = address
        self._engine.targets.kinds[self._channel] = Addresses(self._channel, address)

    async def _reply(self, chat: ChatContext, reply: str | None) -> None:
        await self._commit(chat, [Reply(reply)] if reply else [])

    async def _commit(self, chat: ChatContext, meaning: Sequence[Effect] | Reading) -> None:
        await retry_on_outage(lambda: self._engine.store.write(effects.handle, chat, meaning))


def _command_in(message: StoredMessage) -> Typed | None:
    """Return the message's command. A later piece of a long paste is never one, even if it begins with a slash."""
    return None if message.follows else typed_in(message.text)
