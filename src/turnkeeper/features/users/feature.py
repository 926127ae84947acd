"""Adds `turnkeeper users`, `turnkeeper keys`, and their routes."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from turnkeeper.app.feature import Command, Feature
from turnkeeper.config.home import Home
from turnkeeper.core.people import OWNER

if TYPE_CHECKING:
    from turnkeeper.gateway.gateway import Gateway


class UsersFeature(Feature):
    commands = (
        Command("users", f"{__package__}.users_command", "List, pair, resume and delete users."),
        Command("keys", f"{__package__}.keys_command", "Create, list and revoke users' API keys."),
    )

    def warnings(self, home: Home) -> Iterable[str]:
        from turnkeeper.features.users.linking import warnings

        return warnings(home)

    async def before_serving(self, gateway: "Gateway") -> None:
        from turnkeeper.features.users.demotion import demote_deleted_admins
        from turnkeeper.features.users.linking import merge_linked_accounts
        from turnkeeper.store import deleted_users

        await merge_linked_accounts(engine := gateway.engine)
        if engine.home.users.admins != (OWNER,):
            count = await engine.store.read(deleted_users.count)
            gateway.node_tasks["admins"] = functools.partial(demote_deleted_admins, engine, count)

    def routes(self, gateway: "Gateway") -> Iterable[object]:
        from turnkeeper.features.users.routes import UserRoutes

        return [UserRoutes(gateway)]


FEATURE = UsersFeature()
