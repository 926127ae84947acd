"""Dealing with a stored chat message. Slow work comes first; then its whole effect is one transaction."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from turnkeeper.channels.chats import Addresses
from turnkeeper.channels.protocol import ChannelError, Incoming, Platform
from turnkeeper.channels.voice import Voice
from turnkeeper.config.editing import editing_settings
from turnkeeper.config.settings.channels import ChannelSettings
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Choices
from turnkeeper.core.errors import InvalidInputError, StoreError, TurnkeeperError
from turnkeeper.core.messages import User
from turnkeeper.runtime.commands import Typed, canonical, no_such_command
from turnkeeper.runtime.patience import persist
from turnkeeper.store import chats
from turnkeeper.store.protocol import Db
from turnkeeper.store.submission import Busy
from turnkeeper.surfaces.chats.attachments import Unpacker
from turnkeeper.surfaces.chats.carrier import choices_of
from turnkeeper.surfaces.chats.commands import ALIASES, COMMANDS, typed_in
from turnkeeper.surfaces.chats.exchange import Exchange
from turnkeeper.surfaces.gateway import Gateway

log = logging.getLogger(__name__)
Effect = Callable[[Db], Awaitable[str | None]]  # returns the reply, if there is one


class Desk:
    def __init__(
        self, gateway: Gateway, channel: str, settings: ChannelSettings, choices: Choices, platform: Platform
    ) -> None:
        self._gateway, self._engine, self._channel, self._settings = gateway, gateway.engine, channel, settings
        self._choices = self._engine.assembly.choose(msgspec.structs.replace(choices, confined=True))
        voice = Voice(self._engine.home.settings.voice, self._engine.home.environment)
        self._unpacker = Unpacker(platform, voice, int(settings.max_file_mb * 1e6))
        self._stops: dict[str, str] = {}  # by session: the latest stop that is stored and not handled
        self._unpacking: dict[str, asyncio.Task[User]] = {}

    def knows(self, typed: Typed | None) -> bool:
        return typed is not None and typed.name in self._summaries()

    def expect(self, session: str, message: Incoming) -> None:
        """A stop does not wait for the downloads and transcriptions that are ahead of it."""
        if (typed := typed_in(message.text)) and typed.name in ("stop", "new"):
            self._stops[session] = message.id
            if unpacking := self._unpacking.get(session):
                unpacking.cancel()

    async def handle(self, session: str, received: chats.Received) -> None:
        """Nobody gets silence: whatever goes wrong is told to the sender."""
        message = msgspec.json.decode(received.body, type=Incoming)
        if self._stops.get(session) == message.id:
            del self._stops[session]
        exchange = Exchange(
            self._engine, self._channel, self._settings.busy, self._choices, session, message, received.at
        )
        try:
            await self._act(exchange, received.n)
        except StoreError:
            raise
        except (TurnkeeperError, ChannelError) as error:
            await self._reply(exchange, received.n, self._engine.vault.scanner.mask(str(error)))
        except Exception:
            log.exception("A message in %s met a bug", session)
            await self._reply(exchange, received.n, "Turnkeeper hit a bug of its own, and did nothing with that.")

    async def _act(self, exchange: Exchange, n: int) -> None:
        message = exchange.message
        if message.pressed is not None:
            await self._commit(exchange, n, lambda db: _press(db, exchange, message.pressed or ""))
        elif typed := typed_in(message.text):
            await self._command(exchange, n, typed)
        else:
            await self._submit(exchange, n, message.text, None)

    def _summaries(self) -> dict[str, str]:
        own = {name: command.summary for name, command in COMMANDS.items()}
        return own | {name: one.summary for name, one in self._engine.commands.added.items() if name not in own}

    async def _command(self, exchange: Exchange, n: int, written: Typed) -> None:
        vetted = await self._engine.commands.vet(written, self._channel, exchange.message.sender.user)
        if isinstance(vetted, str):
            await self._reply(exchange, n, vetted)
            return
        typed = vetted._replace(name=canonical(vetted.name, ALIASES))
        if typed.name in COMMANDS and (run := COMMANDS[typed.name].run):
            await self._commit(exchange, n, lambda db: run(db, exchange, typed.arguments))
        elif typed.name not in COMMANDS and (added := self._engine.commands.added.get(typed.name)):
            await self._reply(exchange, n, None)  # handled first: it may have an effect, which a crash must not repeat
            if reply := await added.run(typed.arguments):
                await persist(lambda: self._engine.store.write(exchange.say, reply))
        else:
            await self._own_command(exchange, n, typed)

    async def _own_command(self, exchange: Exchange, n: int, typed: Typed) -> None:
        """Those that have an effect outside the store."""
        match typed.name:
            case "queue" | "steer" as busy:
                if not (typed.arguments or exchange.message.attachments):
                    raise InvalidInputError(f"Write the message after the command: /{busy} TEXT")
                await self._submit(exchange, n, typed.arguments, "steer" if busy == "steer" else "queue")
            case "help":
                lines = [f"/{name}: {summary}" for name, summary in self._summaries().items()]
                await self._reply(exchange, n, "\n".join(lines))
            case "sethome":
                self._set_home(exchange.session.partition(":")[2])
                await self._reply(exchange, n, f"The target `{self._channel}` now delivers here.")
            case "restart":  # handled first, or the restarted gateway would restart again
                await self._reply(exchange, n, "Restarting.")
                self._gateway.leave(Reason.RESTART)
            case name:
                raise InvalidInputError(no_such_command(name, self._summaries()))

    async def _submit(self, exchange: Exchange, n: int, text: str, busy: Busy | None) -> None:
        said = await self._unpack(exchange, text) if exchange.message.attachments else User(text)

        async def effect(db: Db) -> str | None:
            waiting = None if busy else await exchange.pending(db)
            if waiting and waiting.pending.kind == "question" and waiting.is_theirs and said.text.strip():
                await exchange.decide(db, answer=said.text.strip())
                if said.images:  # an answer holds only text
                    await exchange.submit(db, User("[The image of my answer]", said.images), "steer")
                return None
            await exchange.submit(db, said, busy or self._settings.busy)
            return "Queued." if busy == "queue" and len(await chats.open_turns(db, exchange.session)) > 1 else None

        await self._commit(exchange, n, effect)

    async def _unpack(self, exchange: Exchange, text: str) -> User:
        work = self._unpacker.unpack(exchange.message, text, Path(self._choices.workspace or "."))
        unpacking = self._unpacking[exchange.session] = asyncio.create_task(work)
        try:
            if exchange.session not in self._stops:
                await asyncio.wait([unpacking])
        finally:
            self._unpacking.pop(exchange.session).cancel()
        if not unpacking.done() or unpacking.cancelled():
            raise ChannelError("Your message with the voice note or file is cancelled. Nothing was done with it.")
        return unpacking.result()

    def _set_home(self, address: str) -> None:
        with editing_settings(self._engine.home.path) as document:
            document["channels"][self._channel]["home"] = address
        self._engine.targets.kinds[self._channel] = Addresses(self._channel, address)

    async def _reply(self, exchange: Exchange, n: int, reply: str | None) -> None:
        async def effect(_: Db) -> str | None:
            return reply

        await self._commit(exchange, n, effect)

    async def _commit(self, exchange: Exchange, n: int, effect: Effect) -> None:
        async def with_reply(db: Db) -> None:
            if reply := await effect(db):
                await exchange.say(db, reply)

        await persist(lambda: self._engine.store.write(chats.handle, n, exchange.session, with_reply))


async def _press(db: Db, exchange: Exchange, data: str) -> str:
    pending, _, choice = data.partition(" ")
    if choice in ("approve", "deny"):
        await exchange.decide(db, approve=choice == "approve", only=pending)
        return "Approved." if choice == "approve" else "Denied."
    waiting = await exchange.pending(db)
    answers = {str(place): text for place, text in enumerate(choices_of(waiting.pending))} if waiting else {}
    await exchange.decide(db, answer=answers.get(choice), only=pending)
    return f"You chose: {answers[choice]}"
