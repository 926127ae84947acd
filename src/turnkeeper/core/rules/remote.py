"""A turn that a remote agent runs ends as it ended there."""

from msgspec.structs import replace

from turnkeeper.core.actions import Action, Append, DecisionContext, End
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import RemoteEnded
from turnkeeper.core.replies import RemoteResult
from turnkeeper.core.rules.replies import answered
from turnkeeper.core.state import State

_NO_ADDRESS = RemoteResult("not_configured", Reason.SETUP_FAILED, error='The provider "proxy" needs a base_url.')


def remote_ended(turn: State, context: DecisionContext) -> Action | None:
    if remote_result := turn.remote_result:
        if remote_result.reason is Reason.ANSWERED and remote_result.answer:
            end = answered(turn, remote_result.answer.text)
            return replace(end, notice=remote_result.notice) if end.answer else end
        return End(
            remote_result.reason,
            remote_result.answer,
            remote_result.error,
            limit="the remote agent",
            notice=remote_result.notice,
        )
    endpoint = context.policy.endpoint(turn.endpoint)
    if endpoint.provider == "proxy" and not endpoint.base_url:
        return Append(RemoteEnded(context.now, _NO_ADDRESS))
    return None
