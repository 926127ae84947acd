"""`/v1/deliveries`."""

from typing import Literal

from turnkeeper.core.turns import Outgoing
from turnkeeper.store import outbox
from turnkeeper.surfaces.gateway import Gateway
from turnkeeper.surfaces.http.inputs import Page, Paging, numbered_page, numeric_cursor
from turnkeeper.surfaces.http.routes import route


class DeliveryQuery(Paging, frozen=True):
    status: Literal["pending", "sending", "sent", "dead"] | None = None


class DeliveryRoutes:
    def __init__(self, gateway: Gateway) -> None:
        self._store, self._clock = gateway.engine.store, gateway.engine.clock

    @route("GET", "/v1/deliveries")
    async def list_deliveries(self, query: DeliveryQuery) -> Page[Outgoing]:
        """List deliveries, newest first."""
        found, rest = await self._store.read(outbox.listed, query.status, query.limit, numeric_cursor(query.after))
        return numbered_page(found, rest)

    @route("POST", "/v1/deliveries/{delivery}/retry", {200: "It is due now", 409: "It has been sent"})
    async def retry_delivery(self, delivery: str) -> Outgoing:
        """Try a dead or pending delivery now."""
        return await self._store.write(outbox.retry, delivery, self._clock.now())
