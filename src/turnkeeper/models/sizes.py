"""How large a request is, where no provider has counted it."""

from turnkeeper.core.messages import User
from turnkeeper.core.transcript import estimate
from turnkeeper.models.protocol import Request


def estimated_tokens(request: Request) -> int:
    return (len(request.system) + sum(map(len, request.tools))) // 4 + sum(map(estimate, request.messages))


def image_bytes(request: Request) -> int:
    return sum(len(url) for message in request.messages if isinstance(message, User) for url in message.images)
