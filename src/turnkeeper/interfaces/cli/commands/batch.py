"""`turnkeeper batch`."""

import asyncio
import contextlib
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from turnkeeper.commandline import flags, output
from turnkeeper.commandline.opening import open_service
from turnkeeper.commandline.signals import Signals
from turnkeeper.core.endings import Reason, Status
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import InvalidInputError, NotFoundError
from turnkeeper.core.transcript import Transcript
from turnkeeper.core.turns import Turn
from turnkeeper.interfaces.batch.prompts import PromptFile
from turnkeeper.interfaces.batch.running import Batch
from turnkeeper.interfaces.cli import foreground
from turnkeeper.models.plain import conversation
from turnkeeper.service.service import Service

_OUR_LINE = re.compile(rb'\{"id":"(t_\w+)"')


async def command(
    file: Annotated[Path, typer.Argument(help="JSON Lines or CSV, with a prompt in each line.")],
    out: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="One turn a line, in input order.")],
    trajectories: Annotated[Path | None, typer.Option(metavar="FILE", help="Also each turn's messages.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Turns at once.")] = 4,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Run again what did not complete.")] = False,
    encoding: flags.Encoding = None,
    max_steps: flags.MaxSteps = None,
    model: flags.Model = None,
    agent: flags.Agent = None,
    as_json: flags.Json = False,
) -> None:
    prompts, options = PromptFile(file, encoding), TurnOptions(model=model, max_steps=max_steps, agent=agent)
    if not (total := sum(1 for _ in prompts)):  # Counting also finds a bad line before anything runs.
        raise InvalidInputError(f"{file} has no prompts.")
    if trajectories and trajectories.resolve() == out.resolve():
        raise InvalidInputError("--output and --trajectories name the same file. Give each its own.")
    endings = Counter[Reason]()
    async with open_service("batch") as service:
        foreground.warn_if_unsandboxed(service, options)
        out, trajectories = output.reachable(out), trajectories and output.reachable(trajectories)
        batch = Batch(service, str(out.resolve()), service.engine.builder.choose(options), concurrency, retry_failed)
        with contextlib.ExitStack() as stack, Signals() as signals:
            paths = [await _rewritable(service, path) for path in (out, trajectories) if path]
            files = [stack.enter_context(path.open("wb")) for path in paths]
            writing = asyncio.create_task(_write(service, batch, prompts, total, files, endings))
            if await signals.during(writing):
                writing.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await writing
    _report(endings, total, as_json)
    is_clean = all(reason.status is Status.COMPLETED for reason in endings)
    raise typer.Exit(128 + signals.last if signals.last else 0 if is_clean else 1)


async def _rewritable(service: Service, path: Path) -> Path:
    """Return `path` if it is safe to overwrite, which means that it holds only turns that are in the store."""
    try:
        if path.is_file():  # noqa: ASYNC240 - nothing else is running yet
            with path.open("rb") as file:
                for line in filter(bytes.strip, file):
                    if found := _OUR_LINE.match(line):
                        await service.check_exists(found[1].decode())
                    elif not b'{"id":"t_'.startswith(line[:9]) or line.endswith(b"\n"):  # A kill can cut the last line.
                        raise NotFoundError
    except NotFoundError:
        raise InvalidInputError(f"{path} holds something else than turns of this store. Give another name.") from None
    return path


async def _write(
    service: Service, batch: Batch, prompts: PromptFile, total: int, files: Sequence[BinaryIO], endings: Counter[Reason]
) -> None:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        shown = bar.add_task("Turns", total=total)
        async with contextlib.aclosing(batch.turns(prompts)) as turns:
            async for turn in turns:
                assert turn.reason
                records = [turn, await _trajectory(service, turn)] if len(files) > 1 else [turn]
                for file, record in zip(files, records, strict=True):
                    file.write(msgspec.json.encode(record) + b"\n")
                    file.flush()
                endings[turn.reason] += 1
                bar.advance(shown)


async def _trajectory(service: Service, turn: Turn) -> dict[str, object]:
    transcript = Transcript()
    for entry in (await service.record(turn.id)).entries:
        transcript.apply(entry)
    return {"id": turn.id, "status": turn.status, "reason": turn.reason, "messages": conversation(transcript.messages)}


def _report(endings: Counter[Reason], total: int, as_json: bool) -> None:
    rows = [{"status": reason.status, "reason": reason, "turns": turns} for reason, turns in endings.most_common()]
    table = output.table([("STATUS", "REASON", "TURNS"), *(list(row.values()) for row in rows)])
    output.say_either(rows, table, as_json)
    if endings.total() < total:
        output.note(f"{total - endings.total()} lines are left. Run the same command to go on.")
