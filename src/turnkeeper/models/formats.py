"""Which wire format an endpoint speaks."""

import re

from turnkeeper.config.settings import ModelSettings
from turnkeeper.config.urls import is_openai
from turnkeeper.models.anthropic import Anthropic
from turnkeeper.models.chat_completions import ChatCompletions
from turnkeeper.models.quirks import Quirk
from turnkeeper.models.responses.options import chat_only_options
from turnkeeper.models.wire import Wire

_CHAT_ONLY_MODELS = re.compile(r"gpt-.*(audio|search-preview|search-api)")


def wire_for(settings: ModelSettings, origin: str, quirks: frozenset[Quirk] = frozenset()) -> Wire:
    """Raises ConfigError."""
    if settings.provider == "anthropic":
        return Anthropic(settings, origin, quirks)
    if _speaks_responses(settings):
        from turnkeeper.models.responses.format import Responses

        # One URL may serve both of OpenAI's formats, and neither can read the other's reasoning.
        return Responses(settings, f"{origin} in Responses", quirks)
    return ChatCompletions(settings, origin, quirks)


def _speaks_responses(settings: ModelSettings) -> bool:
    """OpenAI's current models take tools together with reasoning only in Responses."""
    if settings.provider == "openai" and is_openai(settings.base_url):
        return not chat_only_options(settings) and not _CHAT_ONLY_MODELS.match(settings.name)
    return settings.provider == "responses"
