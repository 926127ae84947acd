"""The one retry layer: back off, then the next key, then the next fallback."""

from collections.abc import Sequence
from zlib import crc32

from turnkeeper.core.actions import Action, CallModel, End, Given, Wait
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Faulted
from turnkeeper.core.policy import Endpoint
from turnkeeper.core.replies import KEY_FAULTS, PASSING_FAULTS, FaultKind
from turnkeeper.core.state import State

_LONGEST_BACK_OFF = 60
LONGEST_RETRY_AFTER = 300  # a provider that asks for more is as good as down
_MOST_ADAPTATIONS = 6
_MALFORMED = "The provider kept rejecting the model's own tool calls as malformed. Try again, or choose another model."
REASONS = {
    FaultKind.AUTH: Reason.PROVIDER_AUTH,
    FaultKind.QUOTA: Reason.PROVIDER_QUOTA,
    FaultKind.REJECTED: Reason.PROVIDER_REJECTED,
    FaultKind.FILTERED: Reason.MODEL_REFUSED,
    FaultKind.ADAPTED: Reason.PROVIDER_REJECTED,
    FaultKind.STALE_REASONING: Reason.PROVIDER_REJECTED,
    FaultKind.MALFORMED_CALL: Reason.PROVIDER_REJECTED,
    FaultKind.RATE_LIMIT: Reason.PROVIDER_UNAVAILABLE,
    FaultKind.UNAVAILABLE: Reason.PROVIDER_UNAVAILABLE,
    FaultKind.CUT: Reason.PROVIDER_UNAVAILABLE,
    FaultKind.PROTOCOL: Reason.PROTOCOL_ERROR,
    FaultKind.OVERFLOW: Reason.CONTEXT_OVERFLOW,
}


def retry(turn: State, given: Given) -> Action | None:
    if not turn.faults:
        return None
    endpoints = given.policy.endpoints
    due = next_try(turn.faults, given.policy.endpoint(turn.endpoint), turn.refused_keys)
    if due is not None:
        return Wait(due) if given.now < due else None
    if turn.endpoint + 1 < len(endpoints) and not turn.handovers:  # or two agents might both do it
        return CallModel(turn.endpoint + 1)
    fault = turn.faults[-1].fault
    tries = [one.fault.kind for one in turn.faults if one.fault.kind in PASSING_FAULTS]
    always_cut = fault.kind is FaultKind.CUT and set(tries) == {FaultKind.CUT}
    if fault.kind is FaultKind.MALFORMED_CALL:
        return End(REASONS[fault.kind], error=fault.message, notice=_MALFORMED)
    return End(Reason.STREAM_CUT if always_cut else REASONS[fault.kind], error=fault.message)


def next_try(faults: Sequence[Faulted], endpoint: Endpoint, refused_keys: int) -> float | None:
    """When to ask this endpoint again, or None to give it up."""
    last = faults[-1]
    kinds = [one.fault.kind for one in faults]
    if last.fault.kind in KEY_FAULTS:
        return last.at if refused_keys < endpoint.keys else None
    if last.fault.kind is FaultKind.ADAPTED:
        return last.at if kinds.count(FaultKind.ADAPTED) <= _MOST_ADAPTATIONS else None
    if last.fault.kind is FaultKind.MALFORMED_CALL:  # the provider is well, so there is nothing to wait for
        return last.at if kinds.count(FaultKind.MALFORMED_CALL) <= endpoint.max_retries else None
    tries = sum(kind in PASSING_FAULTS for kind in kinds)
    asked_for = last.fault.retry_after or 0
    if last.fault.kind not in PASSING_FAULTS or tries > endpoint.max_retries or asked_for > LONGEST_RETRY_AFTER:
        return None
    back_off: float = min(endpoint.retry_seconds * 2 ** min(tries - 1, 30), _LONGEST_BACK_OFF)
    jitter = crc32(repr(last.at).encode()) / 2**32  # from the journal, so that the same state gives the same action
    return last.at + max(asked_for, back_off * (0.75 + jitter / 2))
