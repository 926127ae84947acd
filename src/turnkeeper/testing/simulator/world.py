"""What lies outside the processes, and so knows what really happened."""

import asyncio
import random
from collections import Counter, defaultdict
from collections.abc import Coroutine
from typing import Any, NamedTuple, TypeVar

from turnkeeper.core.endings import Reason
from turnkeeper.testing.simulator.loop import VirtualLoop

T = TypeVar("T")
_RATES = {
    "crash": 0.03,
    "pause": 0.03,
    "timeout": 0.6,
    "clock step": 0.8,
    "restore": 0.8,
    "power cut": 0.1,
    "poisoned delivery": 0.1,
}  # of a chance to strike; others have 0.3


class Arrival(NamedTuple):
    """A part of a delivery that reached its receiver."""

    turn: str
    delivery: str
    part: int
    is_marked: bool  # as a possible repeat
    reason: Reason | None
    restores: int  # of a backup, before it


class World:
    def __init__(self, seed: int, loop: VirtualLoop) -> None:
        self.chance, self.loop = random.Random(seed), loop
        self.trace: list[str] = []
        self.breaches: list[str] = []
        self.processes: list[Process] = []
        self.commits = 0
        self.is_calm = False
        # Each schedule has a climate of its own, so that some are nearly all crashes, and some have none.
        kinds = (
            *("crash", "pause", "store error", "provider fault", "send fault", "hung hook"),
            *("timeout", "clock step", "restore", "power cut", "poisoned delivery"),
        )
        self._rates = {kind: self.chance.choice((0, 0.1, 0.3, 1)) * _RATES.get(kind, 0.3) for kind in kinds}
        self.faults: Counter[str] = Counter()
        self.acknowledged: dict[str, set[str]] = defaultdict(set)  # the turns that each message was told it had
        self.causes: set[tuple[str, Reason]] = set()  # sessions or turns, each with a reason that it was given
        self.said: dict[str, list[str]] = defaultdict(list)  # by the model, in each turn
        self.effects: Counter[str] = Counter()
        self.in_doubt: set[str] = set()  # turns that may have had an effect which their journal does not show
        self.approved: set[str] = set()  # calls, since the latest restore
        self.ever_approved: set[str] = set()
        self.heard_always = False  # a person has tried to approve a call for always
        self.refused: set[str] = set()  # deliveries whose receiver has said that it never takes them
        self.poisoned: set[str] = set()  # deliveries that fail on every try, though their receiver does not say so
        self.arrivals: list[Arrival] = []
        self.told: dict[tuple[str, str], list[Reason | None]] = defaultdict(list)  # by hook and turn; None is a start

    def note(self, what: str) -> None:
        self.trace.append(f"{self.loop.time():8.4f} {what}")

    def is_struck_by(self, fault: str, odds: float = 1) -> bool:
        return not self.is_calm and self.chance.random() < self._rates[fault] * odds

    def strikes(self, fault: str, odds: float = 1) -> bool:
        """Like `is_struck_by`, and counted."""
        if struck := self.is_struck_by(fault, odds):
            self.faults[fault] += 1
        return struck

    async def linger(self, seconds: float) -> None:
        await asyncio.sleep(self.chance.random() * seconds)

    def current_process(self) -> "Process | None":
        task = asyncio.current_task(self.loop)
        return next((process for process in reversed(self.processes) if task in process.tasks), None)

    def new_task(self, _: asyncio.AbstractEventLoop, work: Any, **options: Any) -> "asyncio.Task[Any]":
        """A task belongs to the process of the one that makes it."""
        task, process = asyncio.Task(work, loop=self.loop, **options), self.current_process()
        return process.adopt(task) if process else task

    def alive(self) -> list["Process"]:
        """As far as the others can tell, oldest first."""
        return [process for process in self.processes if not (process.is_dead or process.is_given_up)]


class Process:
    """Whatever it does to the world passes `point` first, where it may crash or stand still."""

    def __init__(self, world: World) -> None:
        self.world, self.me = world, f"p{len(world.processes)}"
        self.is_dead = self.is_given_up = False
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self._thawed = asyncio.Event()
        self.has_checked = False  # a call that is in the journal, and that it is about to start
        world.processes.append(self)

    def run(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        return self.adopt(asyncio.Task(work, loop=self.world.loop))

    def adopt(self, task: "asyncio.Task[T]") -> "asyncio.Task[T]":
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        if self.is_dead:
            task.cancel()
        return task

    def kill(self) -> None:
        """Its tasks are cancelled only to be rid of them: from now on, nothing that they do reaches the world."""
        self.is_dead = True
        for task in self.tasks:
            task.cancel()

    def thaw(self) -> None:
        """One that stood still goes on for a moment, before it finds that it was taken for dead."""
        if self.is_given_up and not self._thawed.is_set():
            self._thawed.set()
            self.world.loop.call_later(0.1, self.kill)

    async def point(self, what: str) -> None:
        world = self.world
        # A pause is most dangerous where two processes both know of a call that may run, so it strikes there most.
        is_critical, self.has_checked = self.has_checked, False
        if not self.is_dead and world.strikes("crash"):
            world.note(f"{self.me} crashes {what}")
            self.kill()
        elif not self.is_dead and world.strikes("pause", 15 if is_critical else 1):
            world.note(f"{self.me} stands still {what}, and is taken for dead")
            self.is_given_up = True
            self._thawed.clear()
            world.loop.call_later(world.chance.random() * 0.6, self.thaw)
        if self.is_given_up and not self.is_dead:
            await self._thawed.wait()
        if self.is_dead:
            raise asyncio.CancelledError
