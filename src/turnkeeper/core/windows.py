"""How much fits into a model's context window."""

from turnkeeper.core.policy import Policy
from turnkeeper.core.transcript import Transcript

LEAST_RESULT_BYTES = 2000
_NEAR = 0.8  # the history is shortened at this share of the window
_RESULTS = 0.4  # the share of the room for messages that one step's results may take


def window(policy: Policy, endpoint: int, transcript: Transcript) -> int:
    """The window in tokens: the configured size, or a smaller one that the provider has reported."""
    model = policy.endpoint(endpoint)
    return min(model.context_window, transcript.stated_window(model.model) or model.context_window)


def is_nearly_full(policy: Policy, endpoint: int, transcript: Transcript) -> bool:
    return transcript.tokens(policy.fixed_tokens) > window(policy, endpoint, transcript) * _NEAR


def room(policy: Policy, endpoint: int, transcript: Transcript) -> int:
    """The tokens that the system prompt and the tools leave for messages."""
    return window(policy, endpoint, transcript) - policy.fixed_tokens - len(transcript.background) // 4


def result_cap(policy: Policy, endpoint: int, transcript: Transcript, calls: int) -> int:
    """The most bytes that each result may have, in a step with this many calls."""
    return max(int(room(policy, endpoint, transcript) * _RESULTS * 4) // max(calls, 1), LEAST_RESULT_BYTES)
