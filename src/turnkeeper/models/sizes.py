"""How large a request is, where no provider has counted it."""

from turnkeeper.core.transcript import estimate
from turnkeeper.models.images import urls_of
from turnkeeper.models.protocol import Request


def estimated_tokens(request: Request) -> int:
    """Estimate the request's tokens. The total is kept in the memo, so only new messages are measured."""
    memo = {} if request.memo is None else request.memo
    done, tokens = memo.get(estimated_tokens, (0, 0))
    tokens += sum(map(estimate, request.messages[done:]))
    memo[estimated_tokens] = len(request.messages), tokens
    return (len(request.system) + sum(map(len, request.tools))) // 4 + int(tokens)


def image_bytes(request: Request) -> int:
    return sum(len(url) for message in request.messages for url in urls_of(message))
