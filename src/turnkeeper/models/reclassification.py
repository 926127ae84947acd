"""Corrects the kind of an error where that depends on the request's size or its images."""

from time import monotonic

from msgspec.structs import replace

from turnkeeper.core.replies import ModelError, ModelErrorKind, Usage
from turnkeeper.core.transcript import estimate
from turnkeeper.models.protocol import Request
from turnkeeper.models.sizes import estimated_tokens, image_bytes

_UNFETCHABLE = "cannot make GET request"  # llama.cpp's 500 for an image at a URL that it cannot reach
_CACHE_SECONDS = 300
_NEARLY_ALL = 0.9  # of an allowance; the size of a request is only an estimate


def note_served(request: Request, usage: Usage) -> None:
    if request.memo is not None:
        request.memo[note_served] = len(request.messages), usage, monotonic()


def reclassified(error: ModelError, request: Request) -> ModelError:
    # Waiting does not help a request that is larger than all the tokens of a minute.
    allowance = error.window if error.kind is ModelErrorKind.RATE_LIMIT else None
    if allowance and _counted(error, request) > allowance * _NEARLY_ALL:
        return replace(error, kind=ModelErrorKind.OVERFLOW, retry_after=None)
    is_too_large = error.kind is ModelErrorKind.OVERFLOW and error.status == 413
    if is_too_large and "token" not in error.message.lower() and image_bytes(request) > 4 * estimated_tokens(request):
        return replace(error, kind=ModelErrorKind.REJECTED)  # a summary of the text would not help
    if error.kind is ModelErrorKind.UNAVAILABLE and _UNFETCHABLE in error.message and image_bytes(request):
        return replace(error, kind=ModelErrorKind.REJECTED)
    return error


def _counted(error: ModelError, request: Request) -> int:
    """Estimate how many of the request's tokens count toward the provider's rate limit."""
    whole = estimated_tokens(request)
    if request.memo is None or note_served not in request.memo:
        return whole
    length, usage, at = request.memo[note_served]
    added = sum(map(estimate, request.messages[length:]))
    is_cached = (usage.cache_read_tokens or usage.cache_write_tokens) and monotonic() - at < _CACHE_SECONDS
    if is_cached and "input tokens per minute" in error.message:  # Anthropic does not count what it reads from cache
        return added
    return max(whole, int(usage.input_tokens) + added)
