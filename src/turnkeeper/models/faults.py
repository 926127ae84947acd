"""The one classifier, for HTTP errors and for errors inside a 200."""

import json
import re
from typing import Any

from turnkeeper.core.replies import Fault, FaultKind

MOST_ERROR_BYTES = 65_536

_NO_CREDIT = re.compile(r"insufficient[_ ](quota|balance|credits?|funds)|credit balance|billing_(error|hard|not)")
# Gemini words a limit per minute exactly as OpenAI words an empty account, so a hint to come back soon is read first.
_SLOW_DOWN = re.compile(r"per[ _-]?(min|second)|\b[tr]pm\b|(retry|try again) in \d")
_SPENT = re.compile(r"spend(ing)?[ _](limit|cap)|(usage|key|monthly) limit|exceeded your current quota|out of credits")
_RATE = re.compile(r"rate[ _-]?limit|resource_exhausted|too many requests")
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|request_too_large|maximum (context|prompt) length"
    r"|(prompt|input)( is)? too long|reduce the length|input token count.*exceeds"
    r"|exceed[^.]{0,40}context (size|length|limit|window)|context (size|length|window)[^.]{0,20}exceeded"
    r"|exceeded model token limit|(greater|longer) than the [^.]{0,20}(context|model) length|range of input length"
)
_BAD_KEY = re.compile(
    r"authentication_error|permission_error|unauthenticated|(invalid|incorrect)[ _](x-)?api[ _-]key"
    r"|api[ _]key[ _](not valid|invalid|expired)|valid api key"
)
_MODERATED = re.compile(r"moderation|flagged")
_FILTERED = re.compile(r"content_filter|content_policy_violation")
_BAD_REQUEST = re.compile(r"invalid_(request|argument)|not_found|bad ?request")


class FaultError(Exception):
    """Carries a fault up to `reply`, which returns it. Its message is not yet masked or cut to a line."""

    def __init__(self, kind: FaultKind, message: str, status: int | None = None, retry_after: float | None = None):
        super().__init__(message)
        self.fault = Fault(kind, message, status, retry_after)


def classify(body: bytes, status: int | None = None, retry_after: float | None = None) -> FaultError:
    """`status` is None for an error inside a 200, which may state one of its own."""
    text = body[:MOST_ERROR_BYTES].decode(errors="replace")
    try:
        error = _innermost(json.loads(text))
        message = _message(error) or text
    except (ValueError, RecursionError):
        error, message = {}, text
    labels = [label for key in ("type", "code", "status", "param") if isinstance(label := error.get(key), str)]
    said = f"{message} ({', '.join(dict.fromkeys(labels))})" if labels else message
    status = status or _stated_status(error)
    kind = _kind(said.lower(), status)
    source = f"HTTP {status}" if status else "The provider reported an error"
    return FaultError(kind, f"{source}: {said}" if said.strip() else source, status, retry_after)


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
    """A validation error quotes the request, whose words must not be read as the provider's."""
    if isinstance(detail, list):
        return list(map(_without_echo, detail))
    return {key: value for key, value in detail.items() if key != "input"} if isinstance(detail, dict) else detail


def _stated_status(error: dict[str, Any]) -> int | None:
    for key in ("status_code", "status", "code"):
        if re.fullmatch(r"[45][0-9][0-9]", str(error.get(key))):
            return int(error[key])
    return None


def _kind(said: str, status: int | None) -> FaultKind:
    if status == 402 or _NO_CREDIT.search(said):
        return FaultKind.QUOTA
    if status != 401 and _SLOW_DOWN.search(said):
        return FaultKind.RATE_LIMIT
    if _SPENT.search(said):
        return FaultKind.QUOTA
    if status == 429 or (status != 401 and _RATE.search(said)):
        return FaultKind.RATE_LIMIT
    if status == 413 or _OVERFLOW.search(said):
        return FaultKind.OVERFLOW
    if status and (status >= 500 or status in (408, 409, 425, 498, 499)):
        return FaultKind.UNAVAILABLE
    if status == 401 or (status == 403 and not _MODERATED.search(said)) or _BAD_KEY.search(said):
        return FaultKind.AUTH
    if _FILTERED.search(said):
        return FaultKind.FILTERED
    return FaultKind.REJECTED if status or _BAD_REQUEST.search(said) else FaultKind.UNAVAILABLE
