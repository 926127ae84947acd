"""A turn that a remote agent runs ends as it ended there."""

from msgspec.structs import replace

from turnkeeper.core.actions import Action, End, Given, Note
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Relayed
from turnkeeper.core.replies import Relay
from turnkeeper.core.rules.replies import answered
from turnkeeper.core.state import State

_NO_ADDRESS = Relay("not_configured", Reason.SETUP_FAILED, error='The provider "proxy" needs a base_url.')


def relayed(turn: State, given: Given) -> Action | None:
    if relay := turn.relay:
        if relay.reason is Reason.ANSWERED and relay.answer:
            end = answered(turn, relay.answer.text)
            return replace(end, notice=relay.notice) if end.answer else end
        return End(relay.reason, relay.answer, relay.error, limit="the remote agent", notice=relay.notice)
    endpoint = given.policy.endpoint(turn.endpoint)
    if endpoint.provider == "proxy" and not endpoint.base_url:
        return Note(Relayed(given.now, _NO_ADDRESS))
    return None
