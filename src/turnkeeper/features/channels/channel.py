"""One configured channel: it stays connected, stores allowed users' messages, and handles them in order."""

import asyncio
import contextlib
import functools
import importlib
import logging
from collections.abc import Callable, Mapping

import msgspec

from turnkeeper.config.home import Home
from turnkeeper.core.backoff import backoff
from turnkeeper.core.entries import Sender, TurnOptions
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import instant
from turnkeeper.features.channels import effects, queries, speech
from turnkeeper.features.channels.accounts import Accounts
from turnkeeper.features.channels.adapters.protocol import ChannelError, Incoming, Platform, StoredMessage
from turnkeeper.features.channels.bursts import Grouping, first_burst, pause_after
from turnkeeper.features.channels.chats import Chat, typed_in
from turnkeeper.features.channels.inbound import InboundHandler
from turnkeeper.features.channels.pacing import PacedPlatform
from turnkeeper.features.channels.previews import Previews
from turnkeeper.features.channels.settings import VOICE, ChannelSettings
from turnkeeper.features.channels.transport import ChatTransport
from turnkeeper.features.channels.voice import Voice
from turnkeeper.gateway.gateway import Check, Gateway
from turnkeeper.gateway.supervisor import Work
from turnkeeper.models.payloads import storable
from turnkeeper.runtime.commands import verdict_in
from turnkeeper.runtime.keyed_workers import KeyedWorkers, WorkResult
from turnkeeper.runtime.outages import retry_on_outage
from turnkeeper.store import outbox, pairings
from turnkeeper.store.protocol import Db

log = logging.getLogger(__name__)
_SILENCE_SECONDS = 150  # reconnect after this long with no sign of life
_FIRST_PAUSE, _LONGEST_PAUSE, _PAUSE_FOR_A_PERSON = 0.25, 30, 300
_MOST_STRANGERS = 1000
_PAIRING = (
    "I do not know you yet. Your pairing code is `{code}`. Ask whoever runs me to approve it, within a day:\n"
    "`turnkeeper users approve {code}`"
)
_Adapter = Callable[[ChannelSettings, Mapping[str, str]], Platform]


class Channel:
    """Serves one platform, and is the `Inbox` that the platform's adapter reports to."""

    def __init__(
        self,
        gateway: Gateway,
        name: str,
        settings: ChannelSettings,
        options: TurnOptions,
        platform: Platform,
        allowed: Mapping[str, str],
    ) -> None:
        """`allowed` has the user of each account that the settings allow."""
        self._gateway, self._store, self._name, self._platform = gateway, gateway.engine.store, name, platform
        self._accounts, self._pairs = Accounts(gateway.engine, name, allowed), settings.pairing
        paced = PacedPlatform(platform)
        self._transport = ChatTransport(gateway, name, paced)
        self._inbound = InboundHandler(gateway, name, settings, options, platform, self._accounts)
        self._previews = Previews(gateway.engine, name, paced, settings.preview_seconds)
        self._workers = KeyedWorkers(self._handle_next)
        self._grouping = Grouping()
        self._arrivals: dict[str, asyncio.Event] = {}  # by session: set when another message is stored
        self._caught_up = asyncio.Event()
        self._groups: set[str] = set()
        self._strangers: set[str] = set()
        self._problem: str | None = "Connecting."
        self._polled_at: float | None = None
        self._silence: asyncio.Timeout | None = None
        self._reconnected = False

    def install(self) -> dict[str, Work]:
        """Add its transport and health check to the gateway, and return the tasks that serve it."""
        gateway, name = self._gateway, self._name
        gateway.checks[name] = self._check
        gateway.delivery_worker.transports[name] = self._transport
        gateway.on_open.append(self._accounts.open)
        gateway.on_close.append(self._platform.close)
        if not (self._pairs or self._accounts.allowed):
            log.warning("%s serves nobody, as its allowed_users is empty. The log names whoever writes to it.", name)
        return {name: self._serve, f"{name} previews": self._previews.run}

    async def receive(self, message: Incoming) -> None:
        self._reset_silence_timer()
        sender = message.sender
        session = f"{self._name}:{Chat(sender.chat, sender.thread)}"
        if message.pressed is None:  # A button says nothing of who is in the chat.
            await self._notice_group(sender)
        if await self.serves(sender.user):
            stored = self._grouping.annotate(session, message, was_missed=not self._caught_up.is_set())
            # Also keep a message whose later piece may mention the bot, and a yes or no that may settle an approval.
            is_kept = self._is_for_us(stored) or pause_after(stored) or verdict_in(stored.text) is not None
            if is_kept or await self._inbound.may_call_a_skill(stored):
                await self._save(session, stored)
        elif self._is_for_us(message):
            self._note_stranger(sender.user)
            if sender.chat_type == "dm" and await self.may_pair(sender.user):
                await retry_on_outage(lambda: self._store.write(self._offer_pairing, sender.user, session))
        self._grouping.note_speaker(session, message)

    async def _notice_group(self, sender: Sender) -> None:
        """Even a stranger's message may show that a direct chat is now a group. Only the first costs a write."""
        if sender.chat_type == "dm":
            self._groups.discard(sender.chat)
        elif sender.chat not in self._groups:
            engine = self._gateway.engine
            await retry_on_outage(lambda: self._store.write(effects.notice_group, engine, self._name, sender.chat))
            self._groups.add(sender.chat)

    async def serves(self, user: str) -> bool:
        return await self._accounts.user_of(f"{self._name}:{user}") is not None

    async def may_pair(self, user: str) -> bool:
        """Anybody can write, so a stranger who is due no code costs only a read."""
        account, now = f"{self._name}:{user}", self._gateway.engine.clock.now()
        return self._pairs and await retry_on_outage(lambda: self._store.read(pairings.is_due, account, now))

    async def _offer_pairing(self, db: Db, user: str, chat: str) -> None:
        if code := await pairings.issue(db, f"{self._name}:{user}", chat, now := self._gateway.engine.clock.now()):
            await outbox.add_note(db, [chat], _PAIRING.format(code=code), now)

    def _is_for_us(self, message: Incoming) -> bool:
        return message.is_addressed or bool(message.pressed) or self._inbound.knows(typed_in(message.text))

    async def _save(self, session: str, message: StoredMessage) -> None:
        body = storable(msgspec.to_builtins(message))
        now = self._gateway.engine.clock.now()
        save = functools.partial(self._store.write, queries.receive, self._name, message.id, session, body, now)
        if await retry_on_outage(save):
            self._inbound.expect(session, message)
        if arrival := self._arrivals.get(session):
            arrival.set()
        self._workers.wake(session)

    async def recall(self, key: str) -> str | None:
        return await retry_on_outage(lambda: self._store.read(queries.recall, self._name, f"platform {key}"))

    async def remember(self, key: str, value: str) -> None:
        await retry_on_outage(lambda: self._store.write(queries.remember, self._name, f"platform {key}", value))

    def report_connected(self) -> None:
        if self._problem:
            log.info("%s is connected.", self._name)
            self._reconnected = True
        self._problem, self._polled_at = None, self._gateway.engine.clock.now()
        self._caught_up.set()
        self._reset_silence_timer()

    def _reset_silence_timer(self) -> None:
        if self._silence and not self._silence.expired():
            self._silence.reschedule(asyncio.get_running_loop().time() + _SILENCE_SECONDS)

    def _check(self) -> Check:
        if not self._gateway.leads:
            return Check("ok", "Another node serves it.")
        last_poll = f"Last good poll: {instant(self._polled_at) if self._polled_at else 'never'}."
        return Check("degraded", f"{self._problem} {last_poll}") if self._problem else Check("ok", last_poll)

    async def _serve(self) -> None:
        self._workers = KeyedWorkers(self._handle_next)
        self._groups.clear()  # Another node may have served the channel meanwhile.
        behind = await self._store.read(queries.sessions_behind, self._name)
        for session in behind:
            for row in await self._store.read(queries.unhandled, session):
                self._grouping.remember(session, row.message)
        listening = asyncio.create_task(self._listen())
        try:
            for session in behind:
                self._workers.wake(session)
            while not listening.done():
                await asyncio.wait([listening], timeout=0.25)
                self._workers.wake_blocked()
                if self._reconnected:
                    self._reconnected = False
                    await self._gateway.delivery_worker.hurry(f"{self._name}:")
            listening.result()
        finally:
            listening.cancel()
            await asyncio.wait([listening])
            await self._workers.cancel()

    async def _listen(self) -> None:
        failures = 1
        while True:
            error = await self._listen_once()
            failures = 1 if self._problem is None else failures + 1
            pause = backoff(failures, first=_FIRST_PAUSE, longest=_LONGEST_PAUSE)
            problem = one_line(self._gateway.engine.vault.scanner.mask(str(error)), 500)
            if problem != self._problem:
                log.warning("The channel %s is down: %s", self._name, problem)
            self._problem = problem
            await asyncio.sleep(_PAUSE_FOR_A_PERSON if error.needs_a_person else pause)

    async def _listen_once(self) -> ChannelError:
        try:
            async with asyncio.timeout(_SILENCE_SECONDS) as self._silence:
                await self._platform.listen(self)
        except ChannelError as error:
            return error
        except TimeoutError:
            return ChannelError("The connection showed no sign of life.")
        except Exception as error:
            log.exception("The channel %s met an error that its adapter does not know", self._name)
            return ChannelError(f"{type(error).__name__}: {error}")
        finally:
            self._silence = None
            self._caught_up.clear()
        return ChannelError("The connection closed.")

    async def _handle_next(self, session: str) -> WorkResult:
        arrival = self._arrivals[session] = asyncio.Event()
        try:
            unhandled = await self._store.read(queries.unhandled, session)
            burst = first_burst(unhandled) if unhandled else None
            if burst and burst.pause and await self._another_arrives(arrival, burst.pause):
                return "more"
        finally:
            del self._arrivals[session]
        if burst is None or self._gateway.leaving:  # the message stays in the store for the next start
            return "idle"
        await self._inbound.handle(session, burst)
        return "more"

    async def _another_arrives(self, arrival: asyncio.Event, seconds: float) -> bool:
        """Wait for another message. The wait starts after catching up, as the platform may still hold a piece."""
        for event, most in ((self._caught_up, _LONGEST_PAUSE), (arrival, seconds)):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(most):
                    await event.wait()
        return arrival.is_set()

    def _note_stranger(self, user: str) -> None:
        if user not in self._strangers and len(self._strangers) < _MOST_STRANGERS:
            self._strangers.add(user)
            log.warning("%s ignores the user %s, who is not in its allowed_users.", self._name, one_line(user, 100))


def open_channel(name: str, settings: ChannelSettings, gateway: Gateway, allowed: Mapping[str, str]) -> Channel:
    platform = _adapter(name)(settings, gateway.engine.home.environment)
    return Channel(gateway, name, settings, TurnOptions(agent=settings.agent), platform, allowed)


def check_channel(name: str, settings: ChannelSettings, home: Home) -> None:
    if not settings.token.strip():
        raise ConfigError(f"config.toml: [channels.{name}] token is missing. Set it to the bot's token.")
    if settings.agent is not None and settings.agent not in home.settings.agents:
        advice = did_you_mean(settings.agent, home.settings.agents) or "Add its [agents.NAME] table."
        raise ConfigError(f"config.toml: [channels.{name}] agent names no profile. {advice}")
    _adapter(name)
    Voice(VOICE.of(home.settings), environment={})
    speech.check(VOICE.of(home.settings))


def _adapter(name: str) -> _Adapter:
    """Import a platform's adapter, and with it its library, which only a configured channel needs."""
    try:
        adapter: _Adapter = getattr(importlib.import_module(f"{__package__}.adapters.{name}"), name.title())
    except ImportError as error:
        advice = f"Install Turnkeeper with the extra `{name}`."
        raise ConfigError(f"[channels.{name}] needs {error.name}. {advice}") from None
    return adapter
