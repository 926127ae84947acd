"""Stops, shutdowns, crashes and restores."""

from turnkeeper.core.actions import Action, End, Given, Release
from turnkeeper.core.endings import Reason
from turnkeeper.core.state import State
from turnkeeper.core.text import count


def stop(turn: State, given: Given) -> Action | None:
    return End(given.stop) if given.stop else None


def refusal(turn: State, given: Given) -> Action | None:
    return End(Reason.REFUSED, error=turn.accepted.refusal) if turn.accepted.refusal else None


def crash(turn: State, given: Given) -> Action | None:
    if turn.crashes and not given.resumable:
        return End(Reason.RESTART)
    if turn.crashes >= given.policy.max_crashes:
        return End(Reason.CRASH_LOOP, limit=count(turn.crashes, "crash", "crashes"))
    return None


def expiry(turn: State, given: Given) -> Action | None:
    return End(Reason.EXPIRED) if turn.abandoned_for > given.policy.expire_seconds else None


def restore(turn: State, given: Given) -> Action | None:
    """Here each effect of a restored turn needs approval. A remote agent that has not met the turn would not ask."""
    is_for_a_remote = given.policy.endpoint(turn.endpoint).provider == "proxy"
    return End(Reason.EFFECT_UNKNOWN) if turn.restored and is_for_a_remote and not turn.model_calls else None


def shutdown(turn: State, given: Given) -> Action | None:
    if given.leaving is None:
        return None
    return Release() if given.resumable else End(given.leaving)
