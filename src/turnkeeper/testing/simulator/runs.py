"""Many schedules, one after another."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from turnkeeper.config.home import Home
from turnkeeper.config.settings import Settings, ToolSettings
from turnkeeper.testing.simulator.schedule import simulate
from turnkeeper.testing.simulator.store import Disk
from turnkeeper.testing.simulator.world import World


class _Bugs(logging.Handler):
    """An exception that the runtime logs and survives is a breach too."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.found: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self.found.append(self.format(record))


def worlds(seeds: Iterable[int]) -> Iterator[tuple[int, World]]:
    bugs, log = _Bugs(), logging.getLogger("turnkeeper")
    level = log.level
    log.setLevel(logging.ERROR)
    log.addHandler(bugs)
    try:
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "workspace").mkdir()
            home = Home(Path(folder), Settings(tools=ToolSettings(sandbox="off")), {}, {}, frozenset())
            disk = Disk(Path(folder))
            for seed in seeds:
                try:
                    world = simulate(seed, home, disk)
                except Exception as error:
                    error.add_note(_replay(seed))
                    raise
                world.breaches, bugs.found = world.breaches + bugs.found, []
                yield seed, world
    finally:
        log.removeHandler(bugs)
        log.setLevel(level)


def report(seed: int, world: World) -> str:
    return "\n".join([f"Seed {seed} breaks the promise:", *world.breaches[:5], _replay(seed)])


def tally(seeds: range, *, trace: bool) -> tuple[int, Counter[str]]:
    """Print each breach. Returns how many schedules had one, and the faults and endings that were seen."""
    failures, seen = 0, Counter[str]()
    for seed, world in worlds(seeds):
        seen += world.faults
        if trace:
            print(*world.trace, sep="\n")
        if world.breaches:
            failures += 1
            print(report(seed, world), flush=True)
    return failures, seen


def _replay(seed: int) -> str:
    return f"Replay it: python -m turnkeeper.testing.simulator --first {seed} --schedules 1 --trace"
