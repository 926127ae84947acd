"""Warns a model that is in a tool loop without progress, and halts the turn if the loop continues."""

from turnkeeper.core.actions import Action, Append, DecisionContext, End
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Nudge, Nudged
from turnkeeper.core.progress import VARIED_FAILURES_LEEWAY
from turnkeeper.core.rules.budgets import kept_answer
from turnkeeper.core.state import State

_REPEATS = "calls in a row that came to the same"
_FAILURES = "failed calls in a row"
_WARNING = (
    "[Warning: {what}, without progress. Try another way, or tell the user what is in the way. "
    "If you are waiting for something, sleep between the checks.]"
)


def guardrail(turn: State, context: DecisionContext) -> Action | None:
    progress, repeats, failures = turn.progress, context.policy.repeats, context.policy.failures
    if progress.judged:
        return None
    failures_leeway = max(progress.leeway, 1 if progress.same_failures >= failures.halt else VARIED_FAILURES_LEEWAY)
    signs = (
        (progress.repeats, repeats.warn * progress.leeway, repeats.halt * progress.leeway, _REPEATS),
        (progress.failures, failures.warn, failures.halt * failures_leeway, _FAILURES),
    )
    for times, _, halt, what in signs:
        if times >= halt and progress.warned:
            return End(Reason.GUARDRAIL_HALT, kept_answer(turn, context), limit=f"{times} {what},")
    for times, warn, halt, what in signs:
        if times >= min(warn, halt):
            return Append(Nudged(context.now, Nudge.GUARDRAIL, _WARNING.format(what=f"{times} {what}")))
    return None
