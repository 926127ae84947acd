"""The `/v1/usage` route. The handler's docstring and types go into the OpenAPI document."""

from datetime import date
from typing import Annotated

from msgspec import Meta

from turnkeeper.features.usage.report import DEFAULT_DAYS, UsageReport, report
from turnkeeper.gateway.http.inputs import ForUser
from turnkeeper.gateway.http.routes import Routes, route
from turnkeeper.service.service import Service


class UsageQuery(ForUser, frozen=True):
    by: Annotated[str, Meta(description="Any of user, job, model and day, with commas. Default: all")] | None = None
    since: Annotated[date, Meta(description=f"The first day. Default: {DEFAULT_DAYS} days in all")] | None = None
    until: Annotated[date, Meta(description="The last day. Default: today")] | None = None


class UsageRoutes(Routes):
    @route("GET", "/v1/usage")
    async def get_usage(self, service: Service, query: UsageQuery) -> UsageReport:
        """Show spending by user, job, model and day, and the budgets. A member sees only their own."""
        by = () if query.by is None else query.by.split(",")
        return await report(service.acting_for(query.user), by, query.since, query.until)
