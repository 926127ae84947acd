"""`/v1/approvals`."""

from typing import Annotated

from msgspec import Meta

from turnkeeper.core.turns import Approval
from turnkeeper.gateway.http.inputs import Page, Paging, numbered_page, numeric_cursor
from turnkeeper.gateway.http.routes import Routes, route


class ApprovalQuery(Paging, frozen=True):
    user: Annotated[str, Meta(description="A chat user, as ORIGIN:USER, or empty for the operator")] | None = None


class ApprovalRoutes(Routes):
    @route("GET", "/v1/approvals")
    async def list_approvals(self, query: ApprovalQuery) -> Page[Approval]:
        """List what has been approved for always, newest first."""
        found, rest = await self.service.approvals(query.limit, numeric_cursor(query.after), query.user)
        return numbered_page(found, rest)

    @route("DELETE", "/v1/approvals/{approval}", {204: "Revoked"})
    async def revoke_approval(self, approval: str) -> None:
        """Forget a remembered approval. The next call that it covered needs approval again."""
        await self.service.revoke(approval)
