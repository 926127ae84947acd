"""The console's sign-in tickets. They are stored, so that a link works at any node of a cluster, and only once."""

import hmac
import secrets

from turnkeeper.gateway.gateway import Gateway
from turnkeeper.store.protocol import Db

_SECONDS = 900


async def issue(gateway: Gateway) -> tuple[str, float]:
    """Returns a new ticket, and when it expires."""
    ticket, now = secrets.token_urlsafe(24), gateway.engine.clock.now()
    digest, expires_at = _digest(gateway, ticket), now + _SECONDS

    async def add(db: Db) -> None:
        await db.run("DELETE FROM tickets WHERE expires_at <= $now", now=now)
        await db.run("INSERT INTO tickets (digest, expires_at) VALUES ($digest, $at)", digest=digest, at=expires_at)

    await gateway.engine.store.write(add)
    return ticket, expires_at


async def redeem(gateway: Gateway, ticket: str) -> bool:
    """Anybody can ask, so a wrong ticket costs only a read."""
    store, digest, now = gateway.engine.store, _digest(gateway, ticket), gateway.engine.clock.now()
    query = "SELECT 1 FROM tickets WHERE digest = $digest AND expires_at > $now"
    if not await store.read(lambda db: db.run(query, digest=digest, now=now)):
        return False
    return bool(await store.write(lambda db: db.count_changed("DELETE FROM tickets WHERE digest = $it", it=digest)))


def _digest(gateway: Gateway, ticket: str) -> str:
    """The digest is keyed, so a change of the API key voids the tickets that were made under the old one."""
    return hmac.digest(gateway.api.keyring.owners_key.encode(), ticket.encode(errors="replace"), "sha256").hex()
