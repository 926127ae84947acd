"""What the gateway says of itself: `/health`, `/metrics` and `/openapi.json`."""

from typing import Annotated, Any, Literal

from aiohttp import web
from msgspec import Meta, Struct

from turnkeeper.gateway.gateway import Check, Gateway
from turnkeeper.gateway.http.inputs import Input
from turnkeeper.gateway.http.routes import Sent, route


class Health(Struct, frozen=True):
    status: Literal["ok", "degraded", "down"]
    checks: dict[str, Check]


class Strictness(Input, frozen=True, forbid_unknown_fields=False):
    strict: Annotated[bool, Meta(description="Answer 503 when degraded too")] = False


class MonitoringRoutes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    @route("GET", "/health", {200: "It takes messages", 503: "It does not, or a task of its own has died"}, public=True)
    async def health(self, request: web.Request, query: Strictness) -> Sent[Health]:
        """The state of the store, the background tasks and the channels. Details need the key."""
        checks = self._gateway.health()
        states = {check.status for check in checks.values()}
        status: Literal["ok", "degraded", "down"] = (
            "down" if "down" in states else "degraded" if "degraded" in states else "ok"
        )
        mask, shown = self._gateway.engine.vault.scanner.mask, self._gateway.api.has_key(request)
        checks = {name: Check(check.status, mask(check.detail) if shown else "") for name, check in checks.items()}
        return Sent(
            200 if status == "ok" or (status == "degraded" and not query.strict) else 503, Health(status, checks)
        )

    @route("GET", "/metrics", media="text/plain")
    async def metrics(self) -> web.Response:
        """Metrics for Prometheus."""
        from turnkeeper.interfaces.rest.metrics import exposition

        return web.Response(
            body=await exposition(self._gateway), headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        )

    @route("GET", "/openapi.json")
    async def openapi(self) -> dict[str, Any]:
        """This API, as OpenAPI 3.1."""
        from turnkeeper.gateway.http.openapi import document

        return document(self._gateway.api.endpoints)
