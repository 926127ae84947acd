"""Makes each configured channel a delivery target, and has the gateway serve it."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from turnkeeper.app.feature import Feature
from turnkeeper.config.home import Home
from turnkeeper.core.errors import ConfigError, InvalidInputError
from turnkeeper.features.channels.settings import CHANNELS, VOICE
from turnkeeper.runtime.engine import Engine
from turnkeeper.store.feature_rows import FeatureRows

if TYPE_CHECKING:
    from turnkeeper.gateway.gateway import Gateway
    from turnkeeper.gateway.supervisor import Work


class ChannelsFeature(Feature):
    settings = (CHANNELS, VOICE)

    def install(self, engine: Engine) -> None:
        for name, settings in CHANNELS.of(engine.home.settings).configured().items():
            from turnkeeper.features.channels.chats import Addresses, parse
            from turnkeeper.features.channels.places import PLACES

            try:
                home = str(parse(name, str(settings.home))) if settings.home else ""
            except InvalidInputError as error:
                message = f"config.toml: [channels.{name}] home: {error}".replace(f"in {name}:", "in ")
                raise ConfigError(message) from None
            engine.targets.kinds[name] = Addresses(name, home)
            engine.builder.places[name] = PLACES[name]
            engine.builder.default_agents.append(settings.agent)

    def rows(self) -> FeatureRows:
        from turnkeeper.features.channels.queries import ChatRows

        return ChatRows()

    def check(self, home: Home) -> None:
        for name, settings in CHANNELS.of(home.settings).configured().items():
            from turnkeeper.features.channels.channel import check_channel

            check_channel(name, settings, home)

    def warnings(self, home: Home) -> Iterable[str]:
        from turnkeeper.features.channels.accounts import warnings

        return warnings(home)

    def leader_tasks(self, gateway: "Gateway") -> Mapping[str, "Work"]:
        tasks: dict[str, Work] = {}
        if channels := CHANNELS.of(gateway.engine.home.settings).configured():
            from turnkeeper.features.channels.accounts import allowed_accounts
            from turnkeeper.features.channels.channel import open_channel

            allowed = allowed_accounts(gateway.engine.home)
            for name, settings in channels.items():
                tasks |= open_channel(name, settings, gateway, allowed).install()
        return tasks


FEATURE = ChannelsFeature()
