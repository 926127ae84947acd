"""A sample of each event, for `hooks test`. They are built by the code that builds the real events."""

from turnkeeper.core import entries as facts
from turnkeeper.core.endings import Answer, Reason
from turnkeeper.core.messages import Assistant, Call, User
from turnkeeper.core.people import OWNER
from turnkeeper.core.policy import Endpoint
from turnkeeper.core.replies import ModelError, ModelErrorKind, Reply
from turnkeeper.core.turns import Turn
from turnkeeper.features.plugins.names import COMMAND
from turnkeeper.features.plugins.projector import HookProjector, Keys, of_system_event
from turnkeeper.store.system_events import SystemEvent

_MESSAGE = "This is a sample event."
_SHELL = Call("call_1", "terminal", '{"command": "echo sample"}')
_SUBTASK = Call("call_2", "delegate_task", '{"goal": "Look into it."}')
_JOURNAL: tuple[facts.Entry, ...] = (
    facts.Accepted(0, User(_MESSAGE)),
    facts.Started(0, first=True),
    facts.Requested(0, "sample-model", provider="openai", messages=1),
    facts.ModelFailed(1, ModelError(ModelErrorKind.RATE_LIMIT, "HTTP 429: slow down", 429)),
    facts.Replied(2, Reply(Assistant("", (_SHELL, _SUBTASK)))),
    facts.Asked(2, _SHELL.id, facts.Pending("p", "approval", "terminal", {}, "Allow terminal?\necho sample"), 60),
    facts.Decided(3, _SHELL.id, "approved"),
    facts.ToolFinished(4, _SHELL.id, facts.Outcome.OK, "sample"),
    facts.Delegated(4, _SUBTASK.id, "t_child", "s_child"),
    facts.ToolFinished(5, _SUBTASK.id, facts.Outcome.OK, "Nothing to find."),
    facts.Compacted(5, "A summary.", ()),
    facts.Ended(6, Reason.STEP_LIMIT, Answer("A sample answer.", "summary"), tail="tool", max_steps=1),
)
_TASK = {"task_id": "k_sample", "board": "default", "assignee": None, "run_id": "t_sample"}
_SYSTEM_EVENTS: dict[str, Keys] = {
    "session.reset": {"session": "sample", "origin": "cli", "user": ""},
    "gateway.startup": {"platforms": ["api"]},
    "task.claimed": _TASK,
    "task.completed": _TASK | {"summary": "Done."},
    "task.blocked": _TASK | {"reason": "It needs a password."},
}


def samples(command: str = "help") -> dict[str, Keys]:
    known: Keys = {"id": "t_sample", "session": "sample", "origin": "cli", "input": _MESSAGE, "trigger": "message"}
    known |= {"user": OWNER, "group": None}
    unused: Keys = dict.fromkeys(Turn.__struct_fields__, 0)
    turn = Turn(**unused | known)
    projector = HookProjector(lambda *_: Endpoint("sample-model", 1, 3, 1, 128_000, "openai", "https://example.org/v1"))
    events = [one for seq, entry in enumerate(_JOURNAL) for one in projector.read(seq, entry, turn)]
    for name, keys in _SYSTEM_EVENTS.items():
        events += of_system_event(SystemEvent("h_sample", name, keys))
    found = dict(reversed(events))
    found["post_llm_call"]["conversation_history"] = [{"role": "user", "content": _MESSAGE}]
    call, exchange = found["post_tool_call"], found["post_llm_call"]
    context = {key: exchange[key] for key in ("session_id", "task_id", "turn_id", "model", "platform", "user", "group")}
    review = {"coding": True, "attempt": 0, "final_response": "Done.", "changed_paths": ["app.py"]}
    typed = {"command": command, "raw_command": command, "args": "", "raw_args": ""}
    return found | {
        "pre_tool_call": context | {key: call[key] for key in ("tool_name", "args", "tool_call_id")},
        "transform_tool_result": context | call,
        "pre_llm_call": {key: value for key, value in exchange.items() if key != "assistant_response"},
        "transform_llm_output": context | {"response_text": "A sample answer."},
        "pre_verify": context | review,
        COMMAND + command: {"platform": "cli", "user_id": "", **typed},
    }
