"""Adds `turnkeeper users`, `turnkeeper keys`, and their routes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from turnkeeper.app.feature import Command, Feature

if TYPE_CHECKING:
    from turnkeeper.gateway.gateway import Gateway


class UsersFeature(Feature):
    commands = (
        Command("users", f"{__package__}.users_command", "List, approve and delete users."),
        Command("keys", f"{__package__}.keys_command", "Create, list and revoke users' API keys."),
    )

    def routes(self, gateway: "Gateway") -> Iterable[object]:
        from turnkeeper.features.users.routes import UserRoutes

        return [UserRoutes(gateway)]


FEATURE = UsersFeature()
