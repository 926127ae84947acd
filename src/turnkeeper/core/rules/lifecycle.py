"""Stops, shutdowns, crashes and restores."""

from turnkeeper.core.actions import Action, DecisionContext, End, Release
from turnkeeper.core.endings import Reason
from turnkeeper.core.state import State
from turnkeeper.core.text import count


def stop(turn: State, context: DecisionContext) -> Action | None:
    return End(context.stop) if context.stop else None


def refusal(turn: State, context: DecisionContext) -> Action | None:
    return End(Reason.REFUSED, error=turn.accepted.refusal) if turn.accepted.refusal else None


def crash(turn: State, context: DecisionContext) -> Action | None:
    if turn.crashes and not context.resumable:
        return End(Reason.RESTART)
    if turn.crashes >= context.policy.max_crashes:
        return End(Reason.CRASH_LOOP, limit=count(turn.crashes, "crash", "crashes"))
    return None


def expiry(turn: State, context: DecisionContext) -> Action | None:
    return End(Reason.EXPIRED) if turn.abandoned_for > context.policy.expire_seconds else None


def shutdown(turn: State, context: DecisionContext) -> Action | None:
    if context.leaving is None:
        return None
    return Release() if context.resumable else End(context.leaving)
