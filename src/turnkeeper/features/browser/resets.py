"""Finding out that a session has been reset. Another process may have done it, so only the store knows."""

from turnkeeper.core.errors import NotFoundError
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.tools.protocol import Context


async def was_reset_since(engine: Engine, turn: str, context: Context) -> bool:
    """`turn` is of the call's session. A reset stops the running turn, so later calls of that turn need no read."""
    if turn == context.turn:
        return False
    service = Service(engine, Principal(context.origin))
    try:
        return (await service.record(turn)).history != (await service.record(context.turn)).history
    except NotFoundError:  # The earlier turn has been deleted.
        return True
