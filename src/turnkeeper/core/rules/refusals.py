"""A request that is refused because of something in the history would be refused in every later turn too.

Providers word such refusals in too many ways to parse, so the request is retried without each suspect part in turn.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from turnkeeper.core.actions import Action, Append, DecisionContext, End
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Omission, Omitted
from turnkeeper.core.replies import ModelErrorKind
from turnkeeper.core.rules import clearing, compaction, files, retries
from turnkeeper.core.rules.budgets import kept_answer
from turnkeeper.core.state import State


def recover(turn: State, context: DecisionContext) -> Action | None:
    """Retry, or shorten the history. If those give up, try again without the part that may have been refused."""
    action = retries.retry(turn, context) or files.drop_images(turn, context)
    action = (
        action or compaction.trim(turn, context) or clearing.clear(turn, context) or compaction.compact(turn, context)
    )
    if not isinstance(action, End):
        return action
    if omission := turn.refused and omit(turn, context, *turn.refused):
        return omission
    # What the model has already written is not lost because the provider then failed.
    is_kept = action.reason is not Reason.MODEL_REFUSED and not turn.draft
    return replace(action, answer=kept_answer(turn, context)) if is_kept else action


def omit(turn: State, context: DecisionContext, endpoint: int, kind: ModelErrorKind) -> Append | None:
    """Return the next omission to try, or None if none is left."""
    if not context.policy.endpoint(endpoint).is_remote_agent:  # a remote agent keeps a history of its own
        for what in _suspects(kind, context.transcript.last_reason):
            if what not in turn.tried_without and context.transcript.without(what):
                return Append(Omitted(context.now, what, endpoint))
    return None


def _suspects(kind: ModelErrorKind, last_reason: Reason | None) -> Iterator[Omission]:
    """Omitting text costs the model its context, so most text is suspected only after two turns fail alike."""
    yield from (Omission.OLD_IMAGES, Omission.NEW_IMAGES, Omission.IMAGES)
    if kind is ModelErrorKind.FILTERED or (kind is ModelErrorKind.REJECTED and last_reason is Reason.PROVIDER_REJECTED):
        yield Omission.UNANSWERED
    if kind is ModelErrorKind.FILTERED and last_reason is Reason.MODEL_REFUSED:
        yield Omission.HISTORY
