"""`turnkeeper demo`: a real crash, in a home of its own that is thrown away."""

import asyncio
import contextlib
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from subprocess import DEVNULL
from typing import Annotated

import msgspec
import typer

from turnkeeper.app.wiring import load_home
from turnkeeper.commandline import output
from turnkeeper.commandline.opening import open_records
from turnkeeper.config.editing import write_model
from turnkeeper.config.home import Home
from turnkeeper.core.endings import Reason
from turnkeeper.core.text import count
from turnkeeper.interfaces.cli import timeline
from turnkeeper.store.filters import TurnFilter

_PROMPT = "Pay the invoice in invoice.txt."
_LEDGER = "ledger.txt"


def _step(text: str, tool: str, **arguments: str) -> dict[str, object]:
    return {"text": text, "calls": [{"name": tool, "arguments": arguments}], "seconds": 0.3}


_SCRIPT = [
    _step("I will read the invoice.", "read_file", path="invoice.txt"),
    _step("Paying it now.", "terminal", command=f"echo 'paid 42' >> {_LEDGER} && sleep 60"),
    _step("The payment's outcome is unknown, so I will check the ledger.", "read_file", path=_LEDGER),
    {"text": "Invoice 42 is paid. The ledger shows that it went through before the crash.", "seconds": 0.3},
]


async def command(console: Annotated[bool, typer.Option("--console", help="Show the web console.")] = False) -> None:
    if console:
        from turnkeeper.interfaces.cli.console_demo import show_the_console

        await show_the_console()
        return
    output.say("The model in this demo is a script, so it needs no key. The tools, the store and the crash are real.")
    with tempfile.TemporaryDirectory(prefix="turnkeeper-demo-") as folder:
        home, workspace = _prepare(Path(folder))
        ledger = workspace / _LEDGER
        output.say(f'\n1. A worker takes a turn: turnkeeper run "{_PROMPT}"\n')
        async with _worker(home, workspace, "run", _PROMPT) as worker:
            while worker.returncode is None and not ledger.read_text():  # noqa: ASYNC110 - a file has to be polled
                await asyncio.sleep(0.2)
        if not ledger.read_text():
            output.note("The worker ended before its command ran, so there is no crash to show.")
            raise typer.Exit(1)
        output.say(f"\n2. The payment is made, but its command has not returned. Worker {worker.pid} gets SIGKILL.")
        output.say("\n3. A new worker goes on from the journal: turnkeeper resume\n")
        async with _worker(home, workspace, "resume") as worker:
            await worker.wait()
        async with open_records(home) as records:
            (turn,) = await records.turns(TurnFilter(), 1)
            record = await records.record(turn.id)
        output.say(f"\n4. What was recorded: turnkeeper turns show {turn.id}\n\n{timeline.draw(record)}")
        payments = len(ledger.read_text().splitlines())
    if (payments, turn.reason) != (1, Reason.ANSWERED):
        output.note(f"\nThe demo went wrong, with {count(payments, 'payment')} in {_LEDGER}. Please report it.")
        raise typer.Exit(1)
    output.say(f"\n{_LEDGER} holds 1 payment: the command was not repeated. For a real model, run `turnkeeper setup`.")


def _prepare(folder: Path) -> tuple[Home, Path]:
    home, workspace, script = load_home(folder / "home"), folder / "workspace", folder / "script"
    script.write_bytes(msgspec.json.encode(_SCRIPT))
    write_model(home.path, provider="scripted", name="../script")  # relative to the workers' folder
    workspace.mkdir()
    (workspace / "invoice.txt").write_text("Invoice 42: 120 euros.\n")
    (workspace / _LEDGER).touch()
    return home, workspace


@contextlib.asynccontextmanager
async def _worker(home: Home, workspace: Path, *arguments: str) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run `turnkeeper` in a subprocess, which gets SIGKILL when the block ends."""
    environment = {**home.tool_environment, "TURNKEEPER_HOME": str(home.path)}
    argv = (sys.executable, "-m", "turnkeeper", *arguments)
    process = await asyncio.create_subprocess_exec(*argv, cwd=workspace, env=environment, stdin=DEVNULL)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
