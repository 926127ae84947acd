"""`turnkeeper turns`."""

from typing import Annotated

import typer

from turnkeeper.commandline import flags, output, wording
from turnkeeper.commandline.opening import open_records, open_service
from turnkeeper.core.endings import Reason, Status
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Turn
from turnkeeper.interfaces.cli import timeline
from turnkeeper.store.filters import TurnFilter

command = typer.Typer()
TurnId = Annotated[str, typer.Argument(help="The turn's id.")]
_STOP_SECONDS = 5


@command.command("list")
async def list_turns(
    session: Annotated[str | None, typer.Option(metavar="NAME", help="Only this session's.")] = None,
    status: Annotated[Status | None, typer.Option("--status", metavar="STATUS", help="Such as failed.")] = None,
    reason: Annotated[Reason | None, typer.Option("--reason", metavar="REASON", help="Such as step_limit.")] = None,
    origin: Annotated[str | None, typer.Option("--origin", metavar="ORIGIN", help="Such as cli.")] = None,
    user: flags.User = None,
    limit: flags.Limit = None,
    as_json: flags.Json = False,
) -> None:
    """List turns, newest first."""
    wanted = TurnFilter(session, status and status.value, reason and reason.value, origin)
    async with open_records(user=user) as records:
        turns = await records.turns(wanted, flags.how_many(limit, as_json))
    flags.say_list(turns, ("TURN", "ACCEPTED", "SESSION", "STATUS", "MESSAGE"), _row, as_json)


def _row(turn: Turn) -> tuple[str, ...]:
    return (
        turn.id,
        wording.local_time(turn.created_at),
        wording.session(turn.user, turn.session),
        wording.state(turn),
        one_line(turn.input, 40),
    )


@command.command()
async def show(turn: TurnId, as_json: flags.Json = False) -> None:
    """Draw a turn's timeline."""
    async with open_records() as records:
        if as_json:
            output.say_json(await records.turn(turn))
        else:
            output.say(timeline.draw(await records.record(turn)))


@command.command()
async def stop(turn: TurnId, as_json: flags.Json = False) -> None:
    """Stop a turn, in whichever process it runs."""
    async with open_service() as service:
        await service.stop(turn)
        stopped = await service.wait(turn, _STOP_SECONDS)
    not_yet = "the stop is recorded, but its process has not acted on it yet"
    output.say_either(stopped, f"Turn {turn}: {wording.state(stopped) if stopped.reason else not_yet}.", as_json)
