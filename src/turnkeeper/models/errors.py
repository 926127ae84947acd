"""Classifies a provider's errors, whether they come as an HTTP status or inside a 200 response."""

import json
import re
from collections.abc import Mapping
from typing import Any

from turnkeeper.core.replies import ModelError, ModelErrorKind
from turnkeeper.models.token_limits import limits_output, outgrown_allowance, stated_allowance, stated_window

MOST_ERROR_BYTES = 65_536
_MOST_READ = 8192  # characters of a message that are searched for its meaning

# These patterns are compiled on first use, which keeps 5 ms out of every start.
_NO_CREDIT = r"insufficient[_ ](quota|balance|credits?|funds)|credit balance|billing_(error|hard|not)"
# Gemini words a limit per minute exactly as OpenAI words an empty account, so a hint to come back soon is read first.
_SLOW_DOWN = r"per[ _-]?(min|second)|\b[tr]pm\b|(retry|try again) in \d"
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = r"(\d{1,9}(?:\.\d+)?) ?(ms|mil|s|m|h)[a-z]*"
_WAIT = rf"""(?:(?:retry|try again) (?:in|after) |"retrydelay": ?")((?:{_SPAN} ?)+)"""
_SPENT = r"spend(ing)?[ _](limit|cap)|(usage|key|monthly) limit|exceeded your current quota|out of credits"
_RATE = r"rate[ _-]?limit|resource_exhausted|too many requests"
_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|request_too_large|maximum (context|prompt) length"
    r"|(prompt|input)( is)? too long|reduce the length|input token count.*exceeds"
    r"|exceed[^.]{0,40}context (size|length|limit|window)|context (size|length|window)[^.]{0,20}exceeded"
    r"|exceeded model token limit|(greater|longer) than the [^.]{0,20}(context|model) length|range of input length"
    r"|tokens exceed the configured limit|tokens_limit_reached|`max_new_tokens` must be <=|prompt token count.*exceeds"
    r"|(context( window| length| size)?|prompt( length)?|input (tokens?|length)) (exceeds|is too large)"
    r"|context[^.]{0,12}overflow|loaded with (a )?context length|too many (input|prompt) tokens"
)
_BAD_KEY = (
    r"authentication_error|permission_error|unauthenticated|(invalid|incorrect)[ _](x-)?api[ _-]key"
    r"|api[ _]key[ _](not valid|invalid|expired)|valid api key"
)
_FILTERED = (
    r"content[_ ]?(filter(ed|ing)?|polic(y|ies)|management policy|moderation|exists risk|violates)"
    r"|policy_?violation|(bio|cyber)_policy|data_?inspection_?failed|inappropriate content|moderation_blocked"
    r"|(input|prompt|content|request|message)s? (was|were|is|has been) flagged|requires moderation"
    r"|safety (system|filter|reasons|check)|prohibited[_ ](content|use)|block_?reason|prompt (was |is )?blocked"
    r"|invalid.prompt.*(usage polic|safety|violat)|guardrail_intervened|considered high risk|敏感内容"
)
_SENSITIVE = r"new_sensitive|sensitive_words_detected|sensitivecontentdetected"  # these come as a 500 too
_IMAGE = r"(?<![\w/.-])(images?|vision|multi-?modal)(?![\w/-])|(?<![a-z])image_[a-z]|_image\b|mmproj"
_UNUSABLE = (
    r"(?<!contact )(?<!our )support(?! team|[@.][a-z])|invalid|too.?(large|small|big|many)|exceed|missing data|only"
    r"|at most|(?<!in)format|dimension|corrupt|truncated"
    r"|(failed|unable|could ?not|cannot|can't).{0,4}(to.)?(load|process|decode|download|fetch|identify|parse|read)"
    r"|not an? |parse_error|empty_image|not_found"
)
_MALFORMED_CALL = (
    r"tool_use_failed|output_parse_failed|malformed_(function_call|tool_use|model_output)|unexpected_tool_call"
    r"|tool call validation failed|failed to call a function|error parsing tool call|failed to parse tool call"
    r"|invalid sequence as part of tooluse"
)
_STALE_REASONING = (
    r"(invalid|corrupt(ed)?) \W?(thought.?)?signature\W? (in|for|of) .{0,12}thinking|bound to a different conv"
    r"|(invalid|corrupt(ed)?) thought.?signature|thought.?signature (is )?(not valid|invalid|expired)"
    r"|invalid \W?data\W? in \W?redacted_thinking|thinking\W? blocks? .{0,60}cannot be modified"
    r"|invalid_encrypted_content|encrypted.content.*could not be (verified|decrypted)|could not decrypt the provided"
    r"|item with id 'rs_\w*' not found|provided without its required (following|'reasoning') item"
)
_BAD_REQUEST = r"invalid_(request|argument|prompt)|not_found|bad ?request|data_residency_mismatch"


class ModelCallError(Exception):
    """Carries a ModelError up to `reply`, which returns it. The message is not yet redacted or cut to one line."""

    def __init__(self, kind: ModelErrorKind, message: str, **details: Any) -> None:
        super().__init__(message)
        self.error = ModelError(kind, message, **details)


def protocol_error(message: str) -> ModelCallError:
    return ModelCallError(ModelErrorKind.PROTOCOL, message)


def reject_malformed_call(reason: str) -> None:
    """Raise ModelCallError if a finish reason says that the provider could not accept the model's tool call."""
    if re.search(_MALFORMED_CALL, reason.lower()):
        message = f"The model wrote a tool call that is not valid ({reason})."
        raise ModelCallError(ModelErrorKind.MALFORMED_CALL, message)


def classify(
    body: bytes, status: int | None = None, retry_after: float | None = None, headers: Mapping[str, str] | None = None
) -> ModelCallError:
    """Classify an error's body. `status` is None inside a 200 response, where the body may state a status itself."""
    text = body[:MOST_ERROR_BYTES].decode(errors="replace")
    try:
        error = _innermost(json.loads(text))
        message = _message(error) or text
    except (ValueError, RecursionError):
        error, message = {}, text
    labels = [label for key in ("type", "code", "status", "param") if isinstance(label := error.get(key), str)]
    said = f"{message} ({', '.join(dict.fromkeys(labels))})" if labels else message
    status = status or _stated_status(error)
    words = said[:_MOST_READ].lower()
    kind, window = _kind(words, status), None
    if kind is ModelErrorKind.OVERFLOW:
        retry_after, window = None, stated_window(words)
    elif kind is ModelErrorKind.RATE_LIMIT:
        window = stated_allowance(words, headers or {})
        retry_after = _stated_wait(f"{words} {text[:_MOST_READ].lower()}") if retry_after is None else retry_after
    source = f"HTTP {status}" if status else "The provider reported an error"
    summary = f"{source}: {said}" if said.strip() else source
    return ModelCallError(kind, summary, status=status, retry_after=retry_after, window=window)


def _stated_wait(said: str) -> float | None:
    """Read the seconds to wait from the message. An error in a stream has no Retry-After, and Gemini sends none."""
    wait = re.search(_WAIT, said)
    return wait and sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, wait[1]))


def _innermost(value: Any) -> dict[str, Any]:
    match value:
        case [first, *_]:
            return _innermost(first)
        case {"error": dict() | list() as inner} if inner:
            return _innermost(inner)
        case dict():
            return value
        case _:
            return {"message": value}


def _message(error: dict[str, Any]) -> str:
    parts = [error.get("error"), error.get("message"), _without_echo(error.get("detail"))]
    if isinstance(metadata := error.get("metadata"), dict):
        parts.append(metadata.get("raw"))  # OpenRouter keeps the upstream provider's words here
    return ": ".join(part if isinstance(part, str) else json.dumps(part) for part in parts if part)


def _without_echo(detail: Any) -> Any:
    """Remove the request that a validation error quotes, so that its words are not read as the provider's."""
    if isinstance(detail, list):
        return list(map(_without_echo, detail))
    return {key: value for key, value in detail.items() if key != "input"} if isinstance(detail, dict) else detail


def _stated_status(error: dict[str, Any]) -> int | None:
    stated = (str(error.get(key)) for key in ("status_code", "status", "code"))
    return next((int(one) for one in stated if re.fullmatch(r"[45][0-9][0-9]", one)), None)


def _kind(said: str, status: int | None) -> ModelErrorKind:
    if re.search(_MALFORMED_CALL, said):  # checked first, because this error may quote anything that the model wrote
        return ModelErrorKind.MALFORMED_CALL
    if kind := _account_problem(said, status) or _content_problem(said, status):
        return kind
    if status and (status >= 500 or status in (408, 409, 425, 498, 499)):
        return ModelErrorKind.UNAVAILABLE
    if status in (401, 403) or re.search(_BAD_KEY, said):
        return ModelErrorKind.AUTH
    return ModelErrorKind.REJECTED if status or re.search(_BAD_REQUEST, said) else ModelErrorKind.UNAVAILABLE


def _account_problem(said: str, status: int | None) -> ModelErrorKind | None:
    if status == 402 or re.search(_NO_CREDIT, said):
        return ModelErrorKind.QUOTA
    if outgrown_allowance(said):
        return ModelErrorKind.REJECTED if limits_output(said) else ModelErrorKind.OVERFLOW
    if status != 401 and re.search(_SLOW_DOWN, said):
        return ModelErrorKind.RATE_LIMIT
    if re.search(_SPENT, said):
        return ModelErrorKind.QUOTA
    return ModelErrorKind.RATE_LIMIT if status == 429 or (status != 401 and re.search(_RATE, said)) else None


def _content_problem(said: str, status: int | None) -> ModelErrorKind | None:
    if status == 401:
        return None
    if re.search(_SENSITIVE, said) or ((status or 0) < 500 and re.search(_FILTERED, said)):
        return ModelErrorKind.FILTERED
    if re.search(_STALE_REASONING, said):
        return ModelErrorKind.STALE_REASONING
    is_too_long = re.search(_OVERFLOW, said) is not None
    is_of_an_image = re.search(_IMAGE, said) and re.search(_UNUSABLE, said)
    # An overflow may count the images among its tokens, and a 503 is an outage whatever it names.
    is_of_tokens = is_too_long and "token" in said
    if is_of_an_image and not is_of_tokens and (status or 0) <= 500 and not re.search(_BAD_KEY, said):
        return ModelErrorKind.REJECTED
    return ModelErrorKind.OVERFLOW if status == 413 or is_too_long else None
