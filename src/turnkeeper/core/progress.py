"""Whether a turn's tool calls are getting anywhere."""

import re
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from turnkeeper.core.entries import Outcome, ToolFinished
from turnkeeper.core.messages import Call

_LONGEST_CYCLE = 4  # steps
_WAITING = r"(?<![a-z])(?:sleep|wait|watch|poll)(?![a-z?]|=false)"
_WAITING_ANYWHERE = r"^(?:wait|poll)$|(?<![a-z_])sleep(?:\s+[\d$.-]|\()|[?&]wait="
# These differ from one run of a check to the next, though nothing has changed.
_TIMINGS = re.compile(r"\d(?<!\d\d)(?:\d{0,5}(?:\.\d+ ?(?:s|secs?|seconds)|(?:\.\d+)? ?ms)\b|\d:\d\d:\d\d)")
_PAUSE = 0.4  # seconds that a call which says that it waits must take
_SLOW = 1.0

# How many times the usual limit a loop may run to, where it could be work after all.
_EFFECT_LEEWAY = 2  # the same click, or the same line appended
_SLOW_LEEWAY = 4  # a check that may do its own waiting
VARIED_FAILURES_LEEWAY = 3  # a search among names, of which most are wrong


class _Call(NamedTuple):
    identity: int  # of the call and its result
    leeway: int


class Progress(Struct):
    repeats: int = 0  # times in a row that the latest step, or cycle of steps, has come to the same
    leeway: int = 1  # of that loop
    failures: int = 0  # calls in a row of one tool that failed
    same_failures: int = 0  # the latest of those that failed in the same words, and were no searches
    warned: bool = False  # since these counts were last low
    judged: bool = True  # the last step's results have got their warning, or gone to the model without one
    _failure: tuple[str, str] = ("", "")  # the tool and the words
    _step: list[_Call] = field(default_factory=list)
    _has_waited: bool = False  # in this step
    _steps: list[frozenset[int]] = field(default_factory=list)  # the latest ones
    _leeways: list[int] = field(default_factory=list)
    _matches: list[int] = field(default_factory=lambda: [0] * _LONGEST_CYCLE)  # steps in a row, by a cycle's length

    def add(self, call: Call, result: ToolFinished, *, read_only: bool, seconds: float) -> None:
        failed = result.outcome is not Outcome.OK
        goes_on = failed and call.name == self._failure[0]
        self.failures = failed + self.failures * goes_on
        self.same_failures = failed + self.same_failures * (
            goes_on and not read_only and result.text == self._failure[1]
        )
        self._failure = (call.name, result.text) if failed else ("", "")
        arguments = msgspec.json.decode(call.arguments)
        leeway = _SLOW_LEEWAY if seconds >= _SLOW else 1 if failed or read_only else _EFFECT_LEEWAY
        identity = (call.name, msgspec.json.encode(arguments, order="sorted"), failed, _TIMINGS.sub("", result.text))
        self._step.append(_Call(hash(identity), leeway))
        self._has_waited |= seconds >= _PAUSE and _says_that_it_waits(call.name, arguments)

    def close_step(self) -> None:
        if self._has_waited:  # polling is left to the limits on steps and time
            self._steps, self._leeways, self.failures, self.same_failures = [], [], 0, 0
        step = frozenset(call.identity for call in self._step)
        self._matches = [
            matches + 1 if self._steps[-length:][:1] == [step] and len(self._steps) >= length else 0
            for length, matches in enumerate(self._matches, 1)
        ]
        self._steps = [*self._steps, step][-_LONGEST_CYCLE:]
        self._leeways = [*self._leeways, max(call.leeway for call in self._step)][-_LONGEST_CYCLE:]
        length, matches = max(enumerate(self._matches, 1), key=lambda cycle: cycle[1] // cycle[0])
        self.repeats, self.leeway = 1 + matches // length, max(self._leeways[-length:])
        self._step, self._has_waited, self.judged = [], False, False
        self.warned &= self.repeats > 1 or self.failures > 1


def _says_that_it_waits(tool: str, arguments: dict[str, Any]) -> bool:
    """By a name, an action or a command. A search for "apple watch" does not."""
    texts = {name: value.lower() for name, value in arguments.items() if isinstance(value, str)}
    names = " ".join((tool, *arguments, texts.get("action", ""), texts.get("command", ""))).lower()
    return bool(re.search(_WAITING, names)) or any(re.search(_WAITING_ANYWHERE, text) for text in texts.values())
