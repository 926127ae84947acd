"""`/v1/deliveries`."""

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.turns import DeliveryStatus, Outgoing
from turnkeeper.gateway.http.inputs import Input, Page, UserPaging, numbered_page, numeric_cursor
from turnkeeper.gateway.http.routes import Routes, route
from turnkeeper.service.service import Service


class DeliveryQuery(UserPaging, frozen=True):
    status: DeliveryStatus | None = None


class Retries(Input, frozen=True):
    """With neither field, every delivery that is dead or pending."""

    ids: tuple[str, ...] | None = None
    target: str | None = None


class DeliveryRoutes(Routes):
    @route("GET", "/v1/deliveries")
    async def list_deliveries(self, service: Service, query: DeliveryQuery) -> Page[Outgoing]:
        """List deliveries, newest first."""
        found, rest = await service.acting_for(query.user).deliveries(
            query.status, query.limit, numeric_cursor(query.after)
        )
        return numbered_page(found, rest)

    @route("POST", "/v1/deliveries/retry", {200: "They are due now", 404: "No such delivery", 409: "One has been sent"})
    async def retry_deliveries(self, service: Service, body: Retries) -> Page[Outgoing]:
        """Try many deliveries now."""
        if body.ids is not None and body.target is not None:
            raise InvalidInputError("Give ids or a target, not both.")
        due = await (service.retry_all(body.target) if body.ids is None else service.retry(body.ids))
        return Page(due, None)

    @route("POST", "/v1/deliveries/{delivery}/retry", {200: "It is due now", 409: "It has been sent"})
    async def retry_delivery(self, service: Service, delivery: str) -> Outgoing:
        """Try a dead, pending or discarded delivery now."""
        return (await service.retry([delivery]))[0]

    @route("POST", "/v1/deliveries/{delivery}/discard", {200: "It is given up", 409: "It has been sent"})
    async def discard_delivery(self, service: Service, delivery: str) -> Outgoing:
        """Give a delivery up, so that those behind it go out."""
        return (await service.discard([delivery]))[0]
