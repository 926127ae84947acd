"""Which wire format an endpoint speaks."""

from turnkeeper.config.settings import ModelSettings
from turnkeeper.models.anthropic import Anthropic
from turnkeeper.models.chat_completions import ChatCompletions
from turnkeeper.models.wire import Wire


def wire_for(settings: ModelSettings, origin: str) -> Wire:
    return (Anthropic if settings.provider == "anthropic" else ChatCompletions)(settings, origin)
