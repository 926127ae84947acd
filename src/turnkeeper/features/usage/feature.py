"""Adds `turnkeeper usage` and `/v1/usage`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from turnkeeper.app.feature import Command, Feature

if TYPE_CHECKING:
    from turnkeeper.gateway.gateway import Gateway


class UsageFeature(Feature):
    commands = (Command("usage", f"{__package__}.command", "Show spending by user, job, model and day, and budgets."),)

    def routes(self, gateway: "Gateway") -> Iterable[object]:
        from turnkeeper.features.usage.routes import UsageRoutes

        return [UsageRoutes(gateway)]


FEATURE = UsageFeature()
