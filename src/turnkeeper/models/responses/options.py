"""`extra_body` for the Responses API, though it may have been written for chat completions."""

from typing import Any

from turnkeeper.config.settings import ModelSettings
from turnkeeper.config.urls import is_openai
from turnkeeper.core.errors import ConfigError

# Options of chat completions that have no equivalent in OpenAI's Responses.
_CHAT_ONLY = (
    *("seed", "stop", "n", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "prediction"),
    *("audio", "modalities", "web_search_options", "functions", "function_call"),
)
_HISTORY = ("input", "previous_response_id", "conversation", "context_management")
_MOVED = {
    "reasoning_effort": "reasoning.effort",
    "verbosity": "text.verbosity",
    "response_format": "text.format",
    "max_completion_tokens": "max_output_tokens",
    "max_tokens": "max_output_tokens",
}


def chat_only_options(settings: ModelSettings) -> list[str]:
    return [name for name in _CHAT_ONLY if name in settings.extra_body]


def translated_options(settings: ModelSettings) -> dict[str, Any]:
    """Translate `extra_body`. Unknown options are passed on for the provider to judge. Raises ConfigError."""
    _check(settings)
    options = {name: value for name, value in settings.extra_body.items() if name not in _MOVED}
    for name, place in _MOVED.items():
        if name in settings.extra_body:
            value = settings.extra_body[name]
            _move(options, name, place, _flattened(value) if name == "response_format" else value)
    if "tool_choice" in options:
        options["tool_choice"] = _flattened(options["tool_choice"])
    if isinstance(streaming := options.get("stream_options"), dict):  # usage always comes, and asking is refused
        options["stream_options"] = {name: value for name, value in streaming.items() if name != "include_usage"}
    return options


def _check(settings: ModelSettings) -> None:
    for name in _HISTORY:
        if name in settings.extra_body:
            raise ConfigError(f"extra_body cannot set {name!r}: Turnkeeper keeps the history itself. Remove it.")
    if is_openai(settings.base_url) and (names := chat_only_options(settings)):
        raise ConfigError(
            f"extra_body sets {names[0]!r}, which OpenAI's Responses API does not have. "
            'Remove it, or write provider = "openai", which then uses chat completions.'
        )
    if not isinstance(settings.extra_body.get("include", []), list):
        raise ConfigError('In extra_body, include must be a list, such as ["message.output_text.logprobs"].')


def _move(options: dict[str, Any], name: str, place: str, value: Any) -> None:
    table, _, key = place.rpartition(".")
    target = options
    if table:
        if not isinstance(written := options.get(table, {}), dict):
            raise ConfigError(f"In extra_body, {table} must be a table, such as {{ {key} = ... }}.")
        target = options[table] = dict(written)
    if target.setdefault(key, value) != value:
        raise ConfigError(f"extra_body sets {place} twice, once as {name}, and the values differ. Remove one.")


def _flattened(value: Any) -> Any:
    """Chat completions nest a value's details under the name of its type. Responses has them beside the type."""
    match value:
        case {"type": str(kind)} if isinstance(details := value.get(kind), dict):
            value = {"type": kind} | details
            if isinstance(value.get("tools"), list):
                value["tools"] = list(map(_flattened, value["tools"]))
    return value
