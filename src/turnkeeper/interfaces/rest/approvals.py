"""`/v1/approvals`."""

from turnkeeper.core.turns import Approval
from turnkeeper.gateway.http.inputs import Page, UserPaging, numbered_page, numeric_cursor
from turnkeeper.gateway.http.routes import Routes, route
from turnkeeper.service.service import Service


class ApprovalRoutes(Routes):
    @route("GET", "/v1/approvals")
    async def list_approvals(self, service: Service, query: UserPaging) -> Page[Approval]:
        """List what has been approved for always, newest first."""
        found, rest = await service.acting_for(query.user).approvals(query.limit, numeric_cursor(query.after))
        return numbered_page(found, rest)

    @route("DELETE", "/v1/approvals/{approval}", {204: "Revoked"})
    async def revoke_approval(self, service: Service, approval: str) -> None:
        """Forget a remembered approval. The next call that it covered needs approval again."""
        await service.revoke(approval)
