"""The tables of `config.toml` that no feature owns. The string under a key is its line in docs/configuration.md."""

import functools
from typing import Any, cast

from msgspec import defstruct, field

from turnkeeper.config.settings.agents import AgentSettings
from turnkeeper.config.settings.gateway import RecoverySettings, ServerSettings, StoreSettings, WebhookSettings
from turnkeeper.config.settings.kinds import Secrecy, Section, Table, Unchosen
from turnkeeper.config.settings.models import ModelSettings
from turnkeeper.config.settings.tools import ToolSettings
from turnkeeper.config.settings.users import UserSettings

__all__ = ["AgentSettings", "ModelSettings", "Secrecy", "Settings", "ToolSettings", "Unchosen"]


class Settings(Table, frozen=True):
    model: ModelSettings | None = None
    """The model to use. Without this table, [environment variables choose it](#choosing-the-model)."""
    fallbacks: tuple[ModelSettings, ...] = ()
    """Other endpoints, which are tried in order when the previous one fails."""
    providers: dict[str, ModelSettings] = field(default_factory=dict)
    """A further endpoint, with the keys of `[model]`. Choose it as `NAME:MODEL` wherever a model is named."""
    agent: AgentSettings = AgentSettings()
    """The agent's instructions and tools, and the limits of a turn."""
    agents: dict[str, AgentSettings] = field(default_factory=dict)
    """A profile, whose keys override those of `[agent]`. Choose it with `agent` wherever a turn is submitted."""
    users: dict[str, UserSettings] = field(default_factory=dict)
    """A [user](people.md). `[users.owner]` is you, and `[users."*"]` has the defaults of every member."""
    tools: ToolSettings = ToolSettings()
    """What tools may do."""
    server: ServerSettings = ServerSettings()
    """The [gateway](operating.md)."""
    recovery: RecoverySettings = RecoverySettings()
    """What happens to a turn after a crash or shutdown."""
    store: StoreSettings = StoreSettings()
    """Where turns are kept, and for how long."""
    webhooks: dict[str, WebhookSettings] = field(default_factory=dict)
    """The delivery target `webhook:NAME`."""


@functools.cache
def with_sections(*sections: Section[Any]) -> type[Settings]:
    """The whole schema: these tables, and those that features declare."""
    fields = [(one.key, one.kind, field(default_factory=one.kind)) for one in sections]
    return cast(type[Settings], defstruct("Settings", fields, bases=(Settings,), frozen=True))
