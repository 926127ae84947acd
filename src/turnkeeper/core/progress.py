"""Detects tool loops, by counting repeated steps and consecutive failures."""

import re
from typing import Any

import msgspec
from msgspec import Struct, field

from turnkeeper.core.entries import Outcome, ToolFinished
from turnkeeper.core.messages import Call

_LONGEST_CYCLE = 4  # steps
_WAITING = r"(?<![a-z])(?:sleep|wait|watch|poll)(?![a-z?]|=false)"
_WAITING_ANYWHERE = r"^(?:wait|poll)$|(?<![a-z_])sleep(?:\s+[\d$.-]|\()|[?&]wait="
# Durations and times of day differ between runs of a check even when nothing has changed, so they are ignored.
_TIMINGS = re.compile(r"\d(?<!\d\d)(?:\d{0,5}(?:\.\d+ ?(?:s|secs?|seconds)|(?:\.\d+)? ?ms)\b|\d:\d\d:\d\d)")
_PAUSE = 0.4  # seconds that a call must take to count as waiting
_SLOW = 1.0

# A loop that could be real work gets its limit multiplied by one of these factors.
_EFFECT_LEEWAY = 2  # the same click, or the same line appended
_SLOW_LEEWAY = 4  # a check that may do its own waiting
VARIED_FAILURES_LEEWAY = 3  # trying many names, most of which are wrong


class Progress(Struct):
    repeats: int = 0  # how many times in a row the latest step, or cycle of steps, has had the same result
    leeway: int = 1  # the factor for that loop's limit
    failures: int = 0  # consecutive failed calls of one tool
    same_failures: int = 0  # how many of those, most recently, had the same error text and were not read-only
    warned: bool = False  # the model has been warned about the present loop
    judged: bool = True  # the guardrail has had its chance to warn about the latest step
    _failure: tuple[str, str] = ("", "")  # the tool and the error text of the latest failure
    _step: set[int] = field(default_factory=set)  # a hash of each call of this step, with its result
    _step_leeway: int = 1
    _has_waited: bool = False  # in this step
    _steps: list[frozenset[int]] = field(default_factory=list)  # the latest ones
    _leeways: list[int] = field(default_factory=list)
    _matches: list[int] = field(default_factory=lambda: [0] * _LONGEST_CYCLE)  # a streak for each cycle length

    def add(self, call: Call, result: ToolFinished, *, read_only: bool, seconds: float) -> None:
        failed = result.outcome is not Outcome.OK
        is_same_tool = failed and call.name == self._failure[0]
        is_same_error = is_same_tool and not read_only and result.text == self._failure[1]
        self.failures = failed + self.failures * is_same_tool
        self.same_failures = failed + self.same_failures * is_same_error
        self._failure = (call.name, result.text) if failed else ("", "")
        arguments = msgspec.json.decode(call.arguments)
        leeway = _SLOW_LEEWAY if seconds >= _SLOW else 1 if failed or read_only else _EFFECT_LEEWAY
        identity = (call.name, msgspec.json.encode(arguments, order="sorted"), failed, _TIMINGS.sub("", result.text))
        self._step.add(hash(identity))
        self._step_leeway = max(self._step_leeway, leeway)
        self._has_waited |= seconds >= _PAUSE and _is_waiting_call(call.name, arguments)

    def close_step(self) -> None:
        if self._has_waited:  # Polling is not a loop: the step and time limits bound it.
            self._steps, self._leeways, self.failures, self.same_failures = [], [], 0, 0
        step = frozenset(self._step)
        self._matches = [
            matches + 1 if self._steps[-length:][:1] == [step] and len(self._steps) >= length else 0
            for length, matches in enumerate(self._matches, 1)
        ]
        self._steps = [*self._steps, step][-_LONGEST_CYCLE:]
        self._leeways = [*self._leeways, self._step_leeway][-_LONGEST_CYCLE:]
        length, matches = max(enumerate(self._matches, 1), key=lambda cycle: cycle[1] // cycle[0])
        self.repeats, self.leeway = 1 + matches // length, max(self._leeways[-length:])
        self._step, self._step_leeway, self._has_waited, self.judged = set(), 1, False, False
        self.warned &= self.repeats > 1 or self.failures > 1


def _is_waiting_call(tool: str, arguments: dict[str, Any]) -> bool:
    """Whether the call's names, action or command suggest waiting. A search for "apple watch" does not."""
    texts = {name: value.lower() for name, value in arguments.items() if isinstance(value, str)}
    names = " ".join((tool, *arguments, texts.get("action", ""), texts.get("command", ""))).lower()
    return bool(re.search(_WAITING, names)) or any(re.search(_WAITING_ANYWHERE, text) for text in texts.values())
