"""The names of events, and how an ending is spelled in them."""

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Ended
from turnkeeper.core.replies import RemoteResult

FOLDER_EVENTS = (
    *("gateway:startup", "session:start", "session:end", "session:reset", "session:compress"),
    *("agent:start", "agent:step", "agent:end"),
)
COMMAND = "command:"
OBSERVERS = (
    *("post_tool_call", "post_llm_call", "pre_api_request", "post_api_request", "api_request_error"),
    *("on_session_start", "on_session_end", "on_session_reset", "on_session_finalize"),
    *("pre_approval_request", "post_approval_response", "subagent_start", "subagent_stop"),
    *("kanban_task_claimed", "kanban_task_completed", "kanban_task_blocked", "turn_failed"),
)
# The hook events that come from system events, and not from a turn's journal.
OUTSIDE_TURNS = (
    *("gateway:startup", "session:end", "session:reset", "on_session_reset", "on_session_finalize"),
    *("kanban_task_claimed", "kanban_task_completed", "kanban_task_blocked"),
)
GATES = ("pre_tool_call", "transform_tool_result", "pre_llm_call", "transform_llm_output", "pre_verify")

_EXIT_REASONS = {
    Reason.ANSWERED: "text_response(finish_reason=stop)",
    Reason.SILENT: "text_response(finish_reason=stop)",
    Reason.USER_STOP: "interrupted_by_user",
    Reason.SUPERSEDED: "interrupted_by_user",
    Reason.SESSION_RESET: "interrupted_by_user",
    Reason.CLIENT_DISCONNECTED: "gateway_sse_disconnect",
    Reason.SHUTDOWN: "gateway_shutdown",
    Reason.RESTART: "gateway_restart",
    Reason.PROVIDER_UNAVAILABLE: "all_retries_exhausted_no_response",
    Reason.STREAM_CUT: "partial_stream_recovery",
    Reason.EMPTY_RESPONSE: "empty_response_exhausted",
    Reason.INACTIVITY_TIMEOUT: "gateway_inactivity_timeout",
    Reason.SETUP_FAILED: "gateway_agent_runtime_resolution_failed",
    Reason.INTERNAL_ERROR: "gateway_unhandled_exception",
}


def usual_exit_reason(reason: Reason) -> str:
    return _EXIT_REASONS.get(reason, reason.value)


def exit_reason(ending: Ended, steps: int, remote_result: RemoteResult | None, is_proxied: bool) -> str:
    """Return the `turn_exit_reason` that hooks see. It never holds text from an exception or a user."""
    reason = ending.reason
    if remote_result and reason in (remote_result.reason, Reason.SILENT):
        return f"gateway_proxy_{remote_result.outcome}"
    if is_proxied and reason is Reason.PROVIDER_UNAVAILABLE:
        return "gateway_proxy_connection_error"
    if reason is Reason.STEP_LIMIT:
        return f"max_iterations_reached({steps}/{ending.max_steps})"
    if reason is Reason.EMPTY_RESPONSE and ending.answer:
        return "fallback_prior_turn_content"
    return usual_exit_reason(reason)


def matches(pattern: str, event: str) -> bool:
    """A pattern `prefix:*` matches every event with that prefix."""
    return pattern == event or (pattern.endswith(":*") and event.startswith(pattern[:-1]))
