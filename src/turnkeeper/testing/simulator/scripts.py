"""Schedules in which messages have scripts, as the runs of a job do."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Outcome, Script, ToolFinished
from turnkeeper.core.turns import TurnRecord
from turnkeeper.store.submission import Submission
from turnkeeper.testing.simulator.world import Process, World
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool


def has_scripts(world: World) -> bool:
    return world.seed % 16 == 15


def with_a_script(world: World, message: Submission) -> Submission:
    script = Script(world.chance.choice(("report", "report", "fail")), is_alone=world.chance.random() < 0.6)
    return replace(message, script=script, busy="queue", can_ask=False)


def tool(process: Process) -> Tool:
    def prepare(arguments: dict[str, Any], context: Context) -> Prepared:
        async def run() -> Output:
            world, restores = process.world, process.world.faults["restore"]
            await process.point("before a script")
            world.effects[f"script of {context.turn}"] += world.faults["restore"] == restores
            await world.linger(0.02)
            await process.point("after a script")
            if has_failed := arguments["command"] == "fail":
                world.causes.add((context.turn, Reason.SCRIPT_FAILED))
            world.printed[context.turn] = f"Printed in {context.turn}."
            return Output(world.printed[context.turn], failed=has_failed)

        return Prepared(run, ())

    return Tool("script", "", {}, prepare)


def problems(world: World, record: TurnRecord, script: Script) -> Iterator[str]:
    turn, results = record.turn, (entry for entry in record.entries if isinstance(entry, ToolFinished))
    results = (result for result in results if result.outcome is not Outcome.SKIPPED)
    has_succeeded = (result := next(results, None)) is not None and result.outcome is Outcome.OK
    if turn.model_calls and (script.is_alone or not has_succeeded):
        yield "asked a model, though its script was to answer or had not succeeded"
    if script.is_alone and turn.answer and turn.answer.text != world.printed.get(turn.id):
        yield "has an answer that its script never printed"
