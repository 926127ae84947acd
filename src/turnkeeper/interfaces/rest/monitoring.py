"""`/health`, `/metrics` and `/openapi.json`."""

from typing import Annotated, Any

from aiohttp import web
from msgspec import Meta, Struct

from turnkeeper.core.errors import NotAllowedError, StoreError
from turnkeeper.gateway.gateway import Check, CheckStatus
from turnkeeper.gateway.http.inputs import Input
from turnkeeper.gateway.http.routes import Routes, Sent, route


class Health(Struct, frozen=True):
    status: CheckStatus
    checks: dict[str, Check]


class Strictness(Input, frozen=True, forbid_unknown_fields=False):
    strict: Annotated[bool, Meta(description="Answer 503 when degraded too")] = False


class MonitoringRoutes(Routes):
    @route("GET", "/health", {200: "It takes messages", 503: "It does not, or a task of its own has died"}, public=True)
    async def health(self, request: web.Request, query: Strictness) -> Sent[Health]:
        """The state of the store, the background tasks and the channels. Details need an admin's key."""
        checks = self.gateway.health()
        states = {check.status for check in checks.values()}
        status: CheckStatus = "down" if "down" in states else "degraded" if "degraded" in states else "ok"
        mask, shown = self.gateway.engine.vault.scanner.mask, await self._is_an_admins(request)
        checks = {name: Check(check.status, mask(check.detail) if shown else "") for name, check in checks.items()}
        is_healthy = status == "ok" or (status == "degraded" and not query.strict)
        return Sent(200 if is_healthy else 503, Health(status, checks))

    async def _is_an_admins(self, request: web.Request) -> bool:
        try:
            service = await self.gateway.api.service_for(request)
        except (StoreError, NotAllowedError):  # The key cannot be checked or is suspended, and needs no answer here.
            return False
        return service is not None and service.principal.is_admin

    @route("GET", "/metrics", media="text/plain")
    async def metrics(self) -> web.Response:
        """Metrics for Prometheus."""
        from turnkeeper.interfaces.rest.metrics import exposition

        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await exposition(self.gateway), headers=headers)

    @route("GET", "/openapi.json", for_members=True)
    async def openapi(self) -> dict[str, Any]:
        """This API, as OpenAPI 3.1."""
        from turnkeeper.gateway.http.openapi import document

        return document(self.gateway.api.endpoints)
