"""The tables of `config.toml` that no feature owns. The string under a key is its line in docs/configuration.md."""

import functools
from typing import Any, cast

from msgspec import defstruct, field

from turnkeeper.config.settings.agents import AgentSettings
from turnkeeper.config.settings.gateway import RecoverySettings, ServerSettings, StoreSettings, WebhookSettings
from turnkeeper.config.settings.kinds import Secrecy, Section, Table, Unchosen
from turnkeeper.config.settings.models import ModelSettings
from turnkeeper.config.settings.tools import ToolSettings

__all__ = ["AgentSettings", "ModelSettings", "Secrecy", "Settings", "ToolSettings", "Unchosen"]


class Settings(Table, frozen=True):
    model: ModelSettings | None = None
    """The model that answers. Without this table, [the environment picks](#choosing-the-model)."""
    fallbacks: tuple[ModelSettings, ...] = ()
    """Endpoints that are tried in order when the one before has failed."""
    agent: AgentSettings = AgentSettings()
    """What the agent is told and offered, and the limits of a turn."""
    agents: dict[str, AgentSettings] = field(default_factory=dict)
    """A profile: `[agent]` with these keys changed. Choose it with `agent` wherever a turn is submitted."""
    tools: ToolSettings = ToolSettings()
    """What tools may do."""
    server: ServerSettings = ServerSettings()
    """The [gateway](operating.md)."""
    recovery: RecoverySettings = RecoverySettings()
    """What becomes of a turn after a crash or shutdown."""
    store: StoreSettings = StoreSettings()
    """Where turns are kept, and for how long."""
    webhooks: dict[str, WebhookSettings] = field(default_factory=dict)
    """The delivery target `webhook:NAME`."""


@functools.cache
def with_sections(*sections: Section[Any]) -> type[Settings]:
    """The whole schema: these tables, and those that features declare."""
    fields = [(one.key, one.kind, field(default_factory=one.kind)) for one in sections]
    return cast(type[Settings], defstruct("Settings", fields, bases=(Settings,), frozen=True))
