"""From a `[channels.NAME]` table to a channel. A platform's library is imported only if it has a table."""

import importlib
from collections.abc import Callable, Mapping

from turnkeeper.config.home import Home
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.features.channels.adapters.protocol import Platform
from turnkeeper.features.channels.channel import Channel
from turnkeeper.features.channels.settings import VOICE, ChannelSettings
from turnkeeper.features.channels.voice import Voice
from turnkeeper.gateway.gateway import Gateway

_Adapter = Callable[[ChannelSettings, Mapping[str, str]], Platform]


def open_channel(name: str, settings: ChannelSettings, gateway: Gateway) -> Channel:
    platform = _adapter(name)(settings, gateway.engine.home.environment)
    return Channel(gateway, name, settings, TurnOptions(agent=settings.agent), platform)


def check_channel(name: str, settings: ChannelSettings, home: Home) -> None:
    if not settings.token.strip():
        raise ConfigError(f"config.toml: [channels.{name}] token is missing. Set it to the bot's token.")
    if settings.agent is not None and settings.agent not in home.settings.agents:
        advice = did_you_mean(settings.agent, home.settings.agents) or "Add its [agents.NAME] table."
        raise ConfigError(f"config.toml: [channels.{name}] agent names no profile. {advice}")
    _adapter(name)
    Voice(VOICE.of(home.settings), environment={})


def _adapter(name: str) -> _Adapter:
    try:
        adapter: _Adapter = getattr(importlib.import_module(f"{__package__}.adapters.{name}"), name.title())
    except ImportError as error:
        advice = f"Install Turnkeeper with the extra `{name}`."
        raise ConfigError(f"[channels.{name}] needs {error.name}. {advice}") from None
    return adapter
