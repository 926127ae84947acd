"""Serving the console, signing it in, and rendering its Markdown."""

from pathlib import Path
from typing import Annotated, Any

from aiohttp import web
from msgspec import Meta, Struct

from turnkeeper.core.errors import NotAllowedError, NotFoundError
from turnkeeper.core.turns import instant
from turnkeeper.gateway import tickets
from turnkeeper.gateway.address import sign_in_link
from turnkeeper.gateway.http.errors import ApiError, json_response
from turnkeeper.gateway.http.inputs import Input
from turnkeeper.gateway.http.routes import Routes, route
from turnkeeper.system.threads import in_thread

_STATIC = Path(__file__).parent / "static"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class Texts(Input, frozen=True):
    texts: Annotated[list[str], Meta(max_length=200)]


class Trees(Struct, frozen=True):
    trees: list[list[Any]]


class Ticket(Struct, frozen=True):
    ticket: str
    expires_at: str


class ConsoleRoutes(Routes):
    async def link(self) -> str:
        return sign_in_link(self.gateway.local_url, (await tickets.issue(self.gateway))[0])

    @route("POST", "/v1/console/tickets", {201: "The ticket"})
    async def create_ticket(self, request: web.Request) -> Ticket:
        """Make a ticket that signs one browser in to the console, at `/#ticket=TICKET` on any node."""
        if not self.gateway.api.has_the_operator_key(request):  # A ticket yields that key, which cannot be revoked.
            raise NotAllowedError("Only the operator key can make a ticket. Enter your own key on the sign-in page.")
        ticket, expires_at = await tickets.issue(self.gateway)
        return Ticket(ticket, instant(expires_at))

    @route("GET", "/", public=True, listed=False)
    async def page(self) -> web.Response:
        return await self.file("index.html")

    @route("GET", "/console/{name}", public=True, listed=False)
    async def file(self, name: str) -> web.Response:
        if (path := next((path for path in _STATIC.iterdir() if path.name == name), None)) is None:
            raise NotFoundError("The console has no such file.")
        return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8", headers=_HEADERS)

    @route("POST", "/console/key", public=True, listed=False)
    async def redeem_ticket(self, request: web.Request) -> web.Response:
        if not await tickets.redeem(self.gateway, request.headers.get("Authorization", "").removeprefix("Bearer ")):
            message = "That link has been used, or is too old. Run `turnkeeper console` for a new one."
            raise ApiError(401, "unauthorized", message)
        return json_response({"key": self.gateway.api.keyring.owners_key}, headers={"Cache-Control": "no-store"})

    @route("POST", "/v1/markdown", for_members=True)
    async def parse_markdown(self, body: Texts) -> Trees:
        """Parse Markdown into nodes: each a text, or [tag, attributes, children]. There is no raw HTML and no image."""
        from turnkeeper.features.channels.adapters.markup import as_tree

        return Trees(await in_thread(lambda: [as_tree(text) for text in body.texts]))
