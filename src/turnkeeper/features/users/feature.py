"""Adds `turnkeeper users`, `turnkeeper keys`, and their routes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from turnkeeper.app.feature import Command, Feature
from turnkeeper.config.home import Home
from turnkeeper.runtime.engine import Engine

if TYPE_CHECKING:
    from turnkeeper.gateway.gateway import Gateway


class UsersFeature(Feature):
    commands = (
        Command("users", f"{__package__}.users_command", "List, approve and delete users."),
        Command("keys", f"{__package__}.keys_command", "Create, list and revoke users' API keys."),
    )

    def warnings(self, home: Home) -> Iterable[str]:
        from turnkeeper.features.users.linking import warnings

        return warnings(home)

    async def before_serving(self, engine: Engine) -> None:
        from turnkeeper.features.users.linking import merge_linked_accounts

        await merge_linked_accounts(engine)

    def routes(self, gateway: "Gateway") -> Iterable[object]:
        from turnkeeper.features.users.routes import UserRoutes

        return [UserRoutes(gateway)]


FEATURE = UsersFeature()
