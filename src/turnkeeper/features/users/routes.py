"""The `/v1/users` and `/v1/keys` routes. Each handler's docstring and types go into the OpenAPI document."""

import asyncio
import functools
from typing import Annotated

from msgspec import Meta

from turnkeeper.features.channels.accounts import allowed_accounts
from turnkeeper.gateway.http.inputs import Input, Page, UserPaging, numbered_page, numeric_cursor
from turnkeeper.gateway.http.routes import Routes, route
from turnkeeper.service.people import Erased, People, User
from turnkeeper.service.service import Service
from turnkeeper.store.api_keys import ApiKey, NewKey
from turnkeeper.store.pairings import Pairing
from turnkeeper.system.threads import in_thread


class KeyRequest(Input, frozen=True):
    user: str


class PairingApproval(Input, frozen=True):
    user: Annotated[str, Meta(description="Default: the account becomes a member of its own")] | None = None


class UserRoutes(Routes):
    @functools.cached_property
    def _allowed(self) -> dict[str, str]:
        return allowed_accounts(self.gateway.engine.home)

    @route("GET", "/v1/me")
    async def get_me(self, service: Service) -> User:
        """The user whose key this is."""
        return await People.of(service).me(self._allowed)

    @route("GET", "/v1/users")
    async def list_users(self, service: Service) -> Page[User]:
        """List all users, by name. For admins."""
        return Page(await People.of(service).users(self._allowed), None)

    @route("DELETE", "/v1/users/{user}", {200: "Erased", 409: "A turn has not stopped yet"})
    async def delete_user(self, service: Service, user: str) -> Erased:
        """Erase all of a user's data, and take the user out of this node's config.toml. For admins."""
        from turnkeeper.features.users.removal import remove_from_settings

        async def delete() -> Erased:
            erased = await People.of(service).delete(user, service.engine.feature_rows(), self._allowed)
            await in_thread(remove_from_settings, service.engine.home.path, erased.user)
            return erased

        return await asyncio.shield(delete())  # A caller who leaves must not leave half of a user behind.

    @route("GET", "/v1/pairings")
    async def list_pairings(self, service: Service) -> Page[Pairing]:
        """List the pairing codes that wait for approval, oldest first. For admins."""
        return Page(await People.of(service).pairings(), None)

    @route("POST", "/v1/pairings/{code}/approve")
    async def approve_pairing(self, service: Service, code: str, body: PairingApproval) -> User:
        """Serve the chat account that was given this code. For admins."""
        return await People.of(service).approve(code, body.user)

    @route("DELETE", "/v1/accounts/{account}", {204: "It is no longer served"})
    async def unpair_account(self, service: Service, account: str) -> None:
        """Stop serving a chat account that was paired. For admins."""
        await People.of(service).unpair(account, self._allowed)

    @route("POST", "/v1/keys", {201: "The key, which is shown only this once"})
    async def create_key(self, service: Service, body: KeyRequest) -> NewKey:
        """Make an API key for a user. For admins."""
        return await People.of(service).create_key(body.user, self._allowed)

    @route("GET", "/v1/keys")
    async def list_keys(self, service: Service, query: UserPaging) -> Page[ApiKey]:
        """List keys, newest first."""
        return numbered_page(
            *await People.of(service.acting_for(query.user)).keys(query.limit, numeric_cursor(query.after))
        )

    @route("DELETE", "/v1/keys/{key}", {204: "No node takes it any more"})
    async def revoke_key(self, service: Service, key: str) -> None:
        """Revoke a key, by its id."""
        await People.of(service).revoke_key(key)
