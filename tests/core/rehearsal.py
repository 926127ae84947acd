"""Turns played through the core alone, with no I/O.

A line is what the model does next: a text, a Reply, a Fault, or `does(...)` for tool calls. The last line repeats.
A call's arguments say what comes of it: `fails`, `text`, `times`, `changed`, `risk`, `question`, `seconds`, `crash`.
The tool `read` is repeatable.
"""

import itertools
import json

from msgspec.structs import replace

from turnkeeper.core import actions, entries
from turnkeeper.core.closing import closing
from turnkeeper.core.decide import decide
from turnkeeper.core.entries import Outcome, Purpose
from turnkeeper.core.messages import Assistant, Call, Result, User
from turnkeeper.core.policy import Endpoint, Guardrail, Policy
from turnkeeper.core.replies import Finish, ModelError, ModelErrorKind, Reply, Usage
from turnkeeper.core.state import fold
from turnkeeper.core.transcript import Transcript

ENDPOINT = Endpoint("m", keys=1, max_retries=3, retry_seconds=1, context_window=100_000)
POLICY = Policy(
    endpoints=(ENDPOINT,), fixed_tokens=0, repeatable=frozenset({"read"}),
    tools=frozenset({"read", "write", "terminal", "memory"}), bookkeeping=frozenset({"memory"}),
    shells=frozenset({"terminal"}),
    max_steps=90, max_seconds=3600, max_cost_usd=None, budgets=(),
    verify_nudges=2, review_nudges=0, acknowledgement_nudges=2, repeats=Guardrail(2, 5), failures=Guardrail(3, 8),
    injects_context=False, rewrites_answer=False, continuations=3, empty_retries=3, compaction=True,
    approvals="risky", approval_seconds=3600, max_crashes=3, expire_seconds=86_400,
)  # fmt: skip
CRASH = object()  # as a line: the process dies during this request
_ids = itertools.count()


def does(*calls, text="", cost=0):
    """Each call is a tool's name, or a name and its arguments."""
    calls = [(one, {}) if isinstance(one, str) else one for one in calls]
    return Reply(Assistant(text, tuple(Call("", n, json.dumps(a)) for n, a in calls)), usage=Usage(cost_usd=cost))


def says(text, finish="done", cost=0):
    return Reply(Assistant(text), Finish(finish), Usage(cost_usd=cost))


def error(kind, retry_after=None):
    return ModelError(ModelErrorKind(kind), f"A fault: {kind}.", retry_after=retry_after)


EDIT = does(("write", {"changed": ["/w/app.py"]}))


class Rehearsal:
    """One session. `requests` holds each request's action and messages, and `ran` each batch of tools."""

    def __init__(self, **policy):
        self.policy, self.transcript, self.now = replace(POLICY, **policy), Transcript(), 0.0
        self.requests, self.ran, self.journal = [], [], []
        self.context = {"can_ask": False}
        self.reviews = iter(())

    def turn(self, *lines, text="The task.", images=(), **accepted):
        """Its Ended, or the action by which it left."""
        self.journal = [entries.Accepted(self.now, User(text, images), **accepted)]
        self.transcript.apply(self.journal[0])
        self.state = fold(self.journal)
        self.note(entries.Started(self.now, first=not self.transcript.messages))
        return self.go_on(*lines)

    def go_on(self, *lines):
        lines = itertools.chain(lines, itertools.repeat(lines[-1]))
        for _ in range(2000):
            action = decide(self.state, actions.DecisionContext(self.policy, self.transcript, self.now, **self.context))
            if isinstance(action, actions.End):
                self.note(*closing(self.state, action, self.now))
                return self.journal[-1]
            if isinstance(action, actions.Exit):
                self.note(*([action.asked] if isinstance(action, actions.Suspend) else []))
                return action
            self._perform(action, lines)
        raise AssertionError("the turn never ends")

    def note(self, *facts):
        for fact in facts:
            self.journal.append(fact)
            self.state.apply(fact)
            self.transcript.apply(fact)

    def resume(self, after, seconds=0):
        self.now += seconds
        self.note(entries.Resumed(self.now, after))
        self.state = fold(self.journal)

    @property
    def sent(self):
        """The messages of the latest request."""
        return self.requests[-1][1]

    @property
    def purposes(self):
        return [action.purpose.value for action, _ in self.requests]

    def _perform(self, action, lines):
        match action:
            case actions.Append():
                self.note(action.entry)
            case actions.Wait():
                self.now = action.until
            case actions.CallModel():
                self._ask(action, next(lines))
            case actions.CheckCall(call):
                wishes = json.loads(call.arguments)
                known = {name: wishes[name] for name in ("risk", "question", "subtask", "escalated") if name in wishes}
                self.note(entries.CallChecked(self.now, call.id, call.name == "read", **known))
            case actions.RunTools():
                self._run(action.calls)
            case actions.Review():
                why = next(self.reviews, None)
                self.note(entries.Nudged(self.now, entries.Nudge.REVIEW, why) if why else entries.Reviewed(self.now))

    def _ask(self, action, line):
        self.requests.append((action, list(self.transcript.to_send)))
        check(self.transcript.to_send)
        self.note(entries.Requested(self.now, "m", action.endpoint, action.purpose, action.kept))
        line = line(self) if callable(line) else line
        if line is CRASH:
            self.resume("crash")
        elif isinstance(line, ModelError):
            self.note(entries.ModelFailed(self.now, line))
        elif line is not None:
            reply = says(line) if isinstance(line, str) else line
            calls = tuple(replace(call, id=f"c{next(_ids)}") for call in reply.message.calls)
            self.note(entries.Replied(self.now, replace(reply, message=replace(reply.message, calls=calls))))

    def _run(self, calls):
        self.ran.append(calls)
        self.note(*(entries.ToolStarted(self.now, call.id) for call in calls))
        for call in reversed(calls):  # they finish in any order
            wishes = json.loads(call.arguments)
            self.now += wishes.get("seconds", 0)
            if wishes.get("crash") and sum(call in batch for batch in self.ran) == 1:
                self.resume("crash")
                return
            outcome = Outcome.FAILED if wishes.get("fails") else Outcome.OK
            verified = call.name == "terminal" and outcome is Outcome.OK
            text, changed = wishes.get("text", "Done.") * wishes.get("times", 1), tuple(wishes.get("changed", ()))
            self.note(entries.ToolFinished(self.now, call.id, outcome, text, changed, verified))


def check(messages):
    """What a strict provider demands of a request."""
    assert isinstance(messages[0], User) and not isinstance(messages[-1], Assistant)
    awaited, seen, before = [], set(), None
    for message in messages:
        if isinstance(message, Result):
            assert awaited and message.call == awaited.pop(0) and message.text
        else:
            assert not awaited and type(message) is not type(before)
            awaited = [call.id for call in getattr(message, "calls", ())]
            assert (message.text.strip() or awaited) and seen.isdisjoint(awaited)
            seen.update(awaited)
        before = message
    assert not awaited


def outcome(ended):
    return ended.reason.value, ended.answer and (ended.answer.kind, ended.answer.text)


def unless_summary(line, summary="So far."):
    return lambda play: (
        summary if play.requests[-1][0].purpose is not Purpose.STEP else line(play) if callable(line) else line
    )


def busy(play):
    """Work that is never the same twice."""
    return does(("terminal", {"text": f"Line {len(play.requests)}."}))
