"""`turnkeeper approvals`."""

from typing import Annotated

import typer

from turnkeeper.commandline import flags, output, wording
from turnkeeper.commandline.opening import open_records
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Approval
from turnkeeper.views import phrases

command = typer.Typer()
ApprovalId = Annotated[str, typer.Argument(help="The approval's id.")]


@command.command("list")
async def list_approvals(user: flags.User = None, limit: flags.Limit = None, as_json: flags.Json = False) -> None:
    """List what anybody has approved for always, newest first."""
    async with open_records(user=user) as records:
        found, _ = await records.approvals(flags.how_many(limit, as_json))
    flags.say_list(found, ("APPROVAL", "GIVEN", "USER", "ALLOWS"), _row, as_json)


def _row(one: Approval) -> tuple[str, ...]:
    return one.id, wording.local_time(one.created_at), one_line(one.user), phrases.rule(one)


@command.command()
async def revoke(approval: ApprovalId, as_json: flags.Json = False) -> None:
    """Forget a remembered approval, in every process at once."""
    async with open_records() as records:
        revoked = await records.revoke(approval)
    output.say_either(revoked, f"Revoked the approval to {phrases.rule(revoked)}", as_json)
