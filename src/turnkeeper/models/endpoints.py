"""Creates the client for a model from its settings."""

import importlib.util
from collections.abc import Callable, Mapping

from turnkeeper.config.presets import ADAPTED
from turnkeeper.config.settings import ModelSettings
from turnkeeper.core.errors import ConfigError
from turnkeeper.models.keys import KeyPool
from turnkeeper.models.protocol import Model
from turnkeeper.models.remote import RemoteModel

_CONVERSATION = ("messages", "system", "tools")


def open_model(
    settings: ModelSettings, environment: Mapping[str, str], on_secret: Callable[[str], None] | None = None
) -> Model:
    """Check resolved settings, raising ConfigError. Nothing is started or contacted before the first request."""
    for name in _CONVERSATION:
        if name in settings.extra_body:
            raise ConfigError(f"extra_body cannot set {name!r}, which comes from the conversation. Remove it.")
    if settings.provider == "local":
        from turnkeeper.models.local import LocalModel  # deferred, since it imports tempfile, shutil and secrets

        return LocalModel(settings, environment)
    keys = KeyPool(settings, environment, on_secret)
    if settings.is_remote_agent:
        from turnkeeper.models.proxy import ProxyModel

        return ProxyModel(settings, environment, keys)
    if settings.provider in ADAPTED:
        if not importlib.util.find_spec("pydantic_ai"):
            message = f"The provider {settings.provider} needs Turnkeeper installed with the extra `providers`."
            raise ConfigError(message)
        from turnkeeper.models.adapter.model import AdaptedModel

        return AdaptedModel(settings, environment, keys)
    return RemoteModel(settings, environment, keys)
