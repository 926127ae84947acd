"""`turnkeeper hooks`."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

import typer
from msgspec import Struct

from turnkeeper.app.wiring import FEATURES, load_home, new_engine
from turnkeeper.commandline import flags, output
from turnkeeper.config.home import Home
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.core.text import clean, one_line
from turnkeeper.features.plugins.loading import load
from turnkeeper.features.plugins.modules import cause
from turnkeeper.features.plugins.names import COMMAND
from turnkeeper.features.plugins.registry import Registry, Source
from turnkeeper.features.plugins.samples import samples
from turnkeeper.redaction.scanner import Scanner

command = typer.Typer()


class Trial(Struct, frozen=True):
    kind: str
    name: str
    event: str
    ok: bool
    outcome: str


@contextlib.contextmanager
def _loaded(home: Home) -> Iterator[Registry]:
    with output.results_only():
        yield load(home, new_engine(home, names=[name for name in FEATURES if name != "plugins"]).builder.tools)


@command.command("list")
def list_hooks(as_json: flags.Json = False) -> None:
    """Show what loaded, and why something did not."""
    with _loaded(load_home()) as registry:
        flags.say_list(registry.sources, ("KIND", "NAME", "STATUS", "ADDS"), _row, as_json)
        for source in () if as_json else registry.sources:
            for problem in source.problems:
                output.say(f"{source.name}: {problem}")


def _row(source: Source) -> tuple[str, ...]:
    adds = [*source.events, *(f"tool {name}" for name in source.tools), *(f"/{name}" for name in source.commands)]
    return source.kind, source.name, source.status, ", ".join(adds + [f"skill {name}" for name in source.skills])


@command.command("test")
async def fire_sample(
    event: Annotated[str, typer.Argument(help="Such as agent:end, turn_failed or command:new.")] = "agent:end",
    as_json: flags.Json = False,
) -> None:
    """Fire a sample event at whatever listens for it. Nothing is stored."""
    known = samples(event.removeprefix(COMMAND) if event.startswith(COMMAND) else "help")
    if event not in known:
        advice = did_you_mean(event, known) or f"The events are {', '.join(sorted(known))}."
        raise InvalidInputError(f'There is no event named "{event}". {advice}')
    home, trials = load_home(), []
    with _loaded(home) as registry:
        for callback in registry.listening(event):
            value = await registry.call(callback, event, known[event])
            is_ok = not isinstance(value, Exception)
            outcome = f"returned {value!r}" if is_ok else cause(value, home.path)
            outcome = one_line(Scanner(home.secrets).mask(clean(outcome)), 400)
            trials.append(Trial(callback.source.kind, callback.source.name, event, is_ok, outcome))
        if trials or as_json:
            flags.say_list(trials, ("KIND", "NAME", "OUTCOME"), lambda one: (one.kind, one.name, one.outcome), as_json)
        else:
            output.note(f"Nothing listens for {event}. `turnkeeper hooks list` shows what loaded.")
    raise typer.Exit(0 if all(trial.ok for trial in trials) else 1)
