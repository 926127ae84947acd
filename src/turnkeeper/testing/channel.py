"""An agent as people in a chat meet it."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, Self

from msgspec.structs import replace

from turnkeeper.app.wiring import add_to_gateway, load_home
from turnkeeper.config.settings.gateway import ServerSettings
from turnkeeper.core.entries import Sender
from turnkeeper.features.channels.adapters.protocol import Attachment, Incoming
from turnkeeper.features.channels.channel import Channel
from turnkeeper.features.channels.chats import Addresses
from turnkeeper.features.channels.settings import ChannelSettings
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.interfaces.library.runtime import Agent, engine_for, options_of
from turnkeeper.system.clock import Clock
from turnkeeper.testing.platform import FakePlatform

_NAME = "fake"


class FakeChannel:
    """A real gateway, inside `async with`, whose only channel is in memory. Give it a home of its own."""

    def __init__(
        self,
        agent: Agent,
        *,
        home: str | os.PathLike[str],
        clock: Clock | None = None,
        users: Sequence[str] = ("user",),
        busy: Literal["interrupt", "queue", "steer"] = "interrupt",
    ) -> None:
        self._agent, self._home, self._clock, self._users = agent, home, clock, users
        self._settings = ChannelSettings(allowed_users=tuple(users), busy=busy, preview_seconds=0)

    async def __aenter__(self) -> Self:
        home = load_home(self._home)
        home = replace(home, settings=replace(home.settings, server=ServerSettings(port=0, drain_seconds=0)))
        (home.path / "workspace").mkdir(exist_ok=True)
        engine = engine_for(self._agent, home, self._clock, is_gateway=True)
        engine.targets.kinds[_NAME] = Addresses(_NAME, "chat")
        self._platform, self._gateway = FakePlatform(), Gateway(engine, os.urandom(16).hex())
        channel = Channel(self._gateway, _NAME, self._settings, options_of(self._agent), self._platform)
        self._gateway.leader_tasks |= channel.install()
        add_to_gateway(self._gateway, ("cron", "board"))
        await self._gateway.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._gateway.__aexit__()

    @property
    def shown(self) -> list[str]:
        """Every message that the bot has sent, in any chat."""
        return self._platform.shown

    async def say(
        self, text: str, *, user: str = "", chat: str = "chat", files: Mapping[str, bytes] = {}, identity: str = ""
    ) -> None:
        """Returns once the message is stored. A file named .ogg or .oga is a voice note."""
        identity = identity or os.urandom(8).hex()
        self._platform.files |= {f"{identity}/{name}": data for name, data in files.items()}
        attached = tuple(
            Attachment(f"{identity}/{name}", name, None, name.endswith((".ogg", ".oga"))) for name in files
        )
        await self._receive(Incoming(identity, Sender(user or self._users[0], chat), text, attachments=attached))

    async def press(self, label: str, *, user: str = "", chat: str = "chat") -> None:
        """Press the latest button with that label."""
        sender = Sender(user or self._users[0], chat)
        await self._receive(Incoming(os.urandom(8).hex(), sender, pressed=self._platform.buttons[label]))

    async def reply(self) -> str:
        """The bot's next message."""
        return await self._platform.unread.get()

    def go_down(self) -> None:
        """Sends fail until `come_back`."""
        self._platform.is_down = True

    def come_back(self, *, losing_receipt_of: str | None = None) -> None:
        """The next message that holds that text arrives, and the gateway is not told so."""
        self._platform.is_down, self._platform.lose_receipt_of = False, losing_receipt_of

    async def _receive(self, message: Incoming) -> None:
        await (await self._platform.inbox).receive(message)
