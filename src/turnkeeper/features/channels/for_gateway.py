"""A gateway serves each configured channel. A platform's library is imported only then."""

import importlib
from collections.abc import Callable, Mapping

from turnkeeper.config.settings import Settings
from turnkeeper.config.settings.channels import ChannelSettings
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.features.channels.adapters.protocol import Platform
from turnkeeper.features.channels.voice import Voice
from turnkeeper.gateway.gateway import Gateway

_Adapter = Callable[[ChannelSettings, Mapping[str, str]], Platform]


def install(gateway: Gateway) -> None:
    if configured := gateway.engine.home.settings.channels.configured():
        from turnkeeper.features.channels.channel import Channel

        for name, settings in configured.items():
            platform = _adapter(name)(settings, gateway.engine.home.environment)
            Channel(gateway, name, settings, TurnOptions(agent=settings.agent), platform).install()


def check(settings: Settings) -> None:
    for name, channel in settings.channels.configured().items():
        if not channel.token.strip():
            raise ConfigError(f"config.toml: [channels.{name}] token is missing. Set it to the bot's token.")
        if channel.agent is not None and channel.agent not in settings.agents:
            advice = did_you_mean(channel.agent, settings.agents) or "Add its [agents.NAME] table."
            raise ConfigError(f"config.toml: [channels.{name}] agent names no profile. {advice}")
        _adapter(name)
        Voice(settings.voice, environment={})


def _adapter(name: str) -> _Adapter:
    try:
        module = importlib.import_module(f"turnkeeper.features.channels.adapters.{name}")
    except ImportError as error:
        raise ConfigError(
            f"[channels.{name}] needs {error.name}. Install Turnkeeper with the extra `{name}`."
        ) from None
    adapter: _Adapter = getattr(module, name.title())
    return adapter
