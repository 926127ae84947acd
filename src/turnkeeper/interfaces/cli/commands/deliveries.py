"""`turnkeeper deliveries`."""

from enum import StrEnum
from typing import Annotated

import typer

from turnkeeper.commandline import flags, output, wording
from turnkeeper.commandline.opening import open_records
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Outgoing

command = typer.Typer()
Status = StrEnum("Status", ["pending", "sending", "sent", "dead", "discarded"])


@command.command("list")
async def list_deliveries(
    status: Annotated[Status | None, typer.Option("--status", metavar="STATUS", help="Such as dead.")] = None,
    user: flags.User = None,
    limit: flags.Limit = None,
    as_json: flags.Json = False,
) -> None:
    """List deliveries, newest first."""
    async with open_records(user=user) as records:
        found, _ = await records.deliveries(status and status.value, flags.how_many(limit, as_json))
    header = ("DELIVERY", "QUEUED", "TARGET", "SESSION", "TURN", "STATUS", "TRIES", "ERROR")
    flags.say_list(found, header, _row, as_json)


def _row(one: Outgoing) -> tuple[object, ...]:
    queued = wording.local_time(one.created_at)
    session, error = one_line(one.session or "", 30), one_line(one.error or "", 80)
    return one.id, queued, one.target, session, one.turn or one.kind, one.status, one.attempts, error


@command.command()
async def retry(
    delivery: Annotated[list[str] | None, typer.Argument(metavar="[DELIVERY]...", help="The deliveries' ids.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every one that is dead or pending.")] = False,
    target: Annotated[str | None, typer.Option("--target", help="All those of this target or channel.")] = None,
    as_json: flags.Json = False,
) -> None:
    """Have the gateway try dead, pending or discarded deliveries now."""
    if bool(delivery) == (everything or target is not None):
        raise InvalidInputError("Give the deliveries' ids, or else --all or --target.")
    async with open_records() as records:
        due = await (records.retry(list(dict.fromkeys(delivery))) if delivery else records.retry_all(target))
    text = f"{_named(due)} due. The gateway sends now, or when it starts." if due else "No delivery is dead or pending."
    output.say_either(due[0] if delivery and len(delivery) == 1 else due, text, as_json)


@command.command()
async def discard(
    delivery: Annotated[list[str], typer.Argument(metavar="DELIVERY...", help="The deliveries' ids.")],
    as_json: flags.Json = False,
) -> None:
    """Give deliveries up, so that those behind them go out."""
    async with open_records() as records:
        discarded = await records.discard(list(dict.fromkeys(delivery)))
    output.say_either(discarded[0] if len(delivery) == 1 else discarded, f"{_named(discarded)} discarded.", as_json)


def _named(some: list[Outgoing]) -> str:
    return f"Delivery {some[0].id} is" if len(some) == 1 else f"{len(some)} deliveries are"
