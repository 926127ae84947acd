"""`demo --console`: a scripted model, and a day of real turns on it."""

import asyncio
import random
import re
import time
from collections.abc import Callable

from msgspec.structs import replace

from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.messages import Assistant, User
from turnkeeper.core.replies import ModelError, Reply, Usage
from turnkeeper.features.board.board import Board
from turnkeeper.features.board.queries import Card
from turnkeeper.features.cron.jobs import Jobs
from turnkeeper.features.cron.queries import Plan
from turnkeeper.models.protocol import Request
from turnkeeper.models.scripted import Line, ScriptedModel, call, fail
from turnkeeper.service.service import Service
from turnkeeper.store.submission import Submission

FILES = {"orders.csv": "region,orders\nnorth,412\nsouth,377\n", "build.log": "FAILED test_totals: 788 != 789\n"}
_REPORT = "Orders are **up 6%** this week.\n\n| region | orders |\n|---|---|\n| north | 412 |\n| south | 377 |"
_FIX = "The total left out the last row. I fixed `totals.py`:\n\n```python\nprint(412 + 377)\n```"
_SCRIPTS: dict[str, list[Line]] = {
    "Summarise this week's orders.": [call("read_file", path="orders.csv"), _REPORT],
    "Which files changed today?": [call("terminal", command="ls"), "Two: `orders.csv` and `build.log`."],
    "Why is the build red?": [
        call("read_file", path="build.log"),
        call("write_file", path="totals.py", content="print(412 + 377)\n"),
        "It is fixed.",
        call("terminal", command="cat totals.py"),
        _FIX,
    ],
    "Check every link in the docs.": [
        *(call("terminal", command=f"echo page {n}") for n in range(2)),
        "2 of 40 pages are checked.",
    ],
    "Translate the release notes.": [fail("unavailable", "HTTP 529: overloaded")],
    "Clear the old exports.": [call("terminal", command="rm -rf exports"), "That is dealt with."],
    "Renew the certificate": [
        call("kanban_block", reason="The registrar asks for a one-time code."),
        "I got as far as the login.",
    ],
}
_MENU = "\n".join(f"- {one}" for one in list(_SCRIPTS)[:-1])
_OTHERWISE = f"This model is a script, so it knows only these:\n\n{_MENU}"


class Director(ScriptedModel):
    """Picks its lines by the message, and makes up the tokens and their price."""

    def __init__(self) -> None:
        super().__init__("")
        self.seconds_a_word = 0.0
        self._chance = random.Random(1)
        self._is_busy = False

    async def reply(self, request: Request, on_text: Callable[[str], None]) -> Reply | ModelError:
        messages = request.messages
        asked = max(n for n, one in enumerate(messages) if isinstance(one, User) and not one.text.startswith("["))
        lines = next((lines for cue, lines in _SCRIPTS.items() if cue in messages[asked].text), [_OTHERWISE])
        step = sum(isinstance(one, Assistant) for one in messages[asked:])
        self._is_busy = lines[-1] is _FIX and step == 1 and not self._is_busy
        line = fail("rate_limit", "HTTP 429: slow down") if self._is_busy else lines[min(step, len(lines) - 1)]
        await asyncio.sleep(self._chance.uniform(0.02, 0.15))
        outcome = await ScriptedModel(line).reply(request, lambda _: None)
        if isinstance(outcome, ModelError):
            return outcome
        for word in re.findall(r"\S+\s*", outcome.message.text):
            await asyncio.sleep(self.seconds_a_word)
            on_text(word)
        tokens = self._chance.randrange(1500, 6000)
        return replace(outcome, usage=Usage(tokens, 90, cost_usd=tokens * 3e-6))


class SetBackClock:
    """Runs `behind` seconds late, so that turns run within a few seconds appear spread over a day."""

    behind = 0.0

    def now(self) -> float:
        return time.time() - self.behind

    monotonic = now

    async def sleep_until(self, instant: float) -> None:
        await asyncio.sleep(instant - self.now())


async def fill(service: Service, clock: SetBackClock, model: Director) -> None:
    chance, cues = random.Random(2), list(_SCRIPTS)

    async def run(text: str, session: str | None = None, deliver: tuple[str, ...] = ()) -> None:
        options = TurnOptions(max_steps=2 if "every link" in text else None)
        submission = Submission(text=text, session=session, options=options, deliver=deliver, can_ask=True)
        await service.wait((await service.submit(submission)).turn)

    for hours in range(23, 0, -1):
        clock.behind = hours * 3600
        await asyncio.gather(*map(run, chance.choices(cues[:5], (20, 10, 0, 1, 2), k=chance.randrange(3, 11))))
    clock.behind = 0
    jobs, board = Jobs(service), Board(service)
    report = await jobs.add(Plan("Morning orders", cues[0], "every weekday at 9am", "", ("webhook:ops",)))
    await jobs.add(Plan("Link check", cues[3], "@weekly", ""), paused_for="It was paused on request.")
    first = await board.add(Card("Renew the certificate"))
    await board.add(Card("Restart the proxy", cues[1]), [first.id])
    await board.add(Card("Weekly figures", cues[0]))
    await asyncio.gather(service.wait((await jobs.run(report.id)).id), run(cues[5], "cleanup"))
    for cue in (cues[4], cues[0], cues[2]):
        await run(cue, "ops")
    model.seconds_a_word = 0.04
