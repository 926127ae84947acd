"""One-line descriptions of calls, results, rules and spending."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from turnkeeper.core.entries import Rule
from turnkeeper.core.replies import Usage
from turnkeeper.core.text import count, one_line, spelled_out
from turnkeeper.core.turns import Approval, Turn

_MAIN_ARGUMENTS = ("command", "pattern", "path", "question", "query", "url", "goal", "title", "name", "data", "prompt")
_ALLOWED = {
    "command": "run in {folder}: {value}",
    "unsandboxed": "run outside the sandbox, in {folder}: {value}",
    "host": "reach {value}",
    "read": "read {value}",
    "write": "write to {value}",
    "call": "call {value}",
}
_LONGEST_FOLDER = 80
_MARKS = {"pending": "☐", "in_progress": "▶", "completed": "☑", "cancelled": "☒"}


def call(name: str, arguments: Mapping[str, Any]) -> str:
    main = next((arguments[key] for key in _MAIN_ARGUMENTS if isinstance(arguments.get(key), str)), None)
    if isinstance(action := arguments.get("action"), str):
        name, arguments = f"{name} {action}", {key: value for key, value in arguments.items() if key != "action"}
    return one_line(f"{name} {main or (msgspec.json.encode(arguments).decode() if arguments else '')}", 120)


def result(text: str) -> str:
    """Shorten a tool's result. A command's result is JSON for the model, so show its exit status and last lines."""
    try:
        fields = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        fields = None
    match fields:
        case {"output": str(printed), "exit_code": int(status)}:
            end = one_line(printed.rstrip()[-1000:], 1000)
            end = end if len(end) <= 100 else f"…{end[-100:]}"
            return f"exit {status}: {end}" if end else f"exit {status}"
        case _:
            return one_line(text, 120)


def todo(items: Sequence[Mapping[str, str]]) -> list[str]:
    """A line for each item of a `todo.updated` event."""
    return [f"{_MARKS[item['status']]} {one_line(item['content'], 120)}" for item in items]


def rule(one: Rule | Approval, limit: int = 200) -> str:
    """Describe a rule in about `limit` characters. The model wrote its value, so invisible characters are escaped."""
    value, folder = _abridged(one.value, limit), _abridged(one.folder or "", _LONGEST_FOLDER)
    return _ALLOWED[one.kind].format(value=value, folder=folder)


def _abridged(text: str, limit: int) -> str:
    line, half = spelled_out(text).replace("\n", "\\n").replace("\t", "\\t"), limit // 2
    left_out = f" [… {len(line) - 2 * half:,} characters …] "
    return line if len(line) <= limit + len(left_out) else line[:half] + left_out + line[-half:]


def spending(turns: Sequence[Turn]) -> str:
    used = [turn.usage for turn in turns if turn.usage != Usage()]
    cached = sum(one.cache_read_tokens for one in used)
    costs = [one.cost_usd for one in used if one.cost_usd is not None]
    parts = [
        count(sum(turn.model_calls for turn in turns), "model call"),
        count(sum(turn.tool_calls for turn in turns), "tool call"),
        f"{sum(one.input_tokens for one in used):,} tokens in" + (f" ({cached:,} cached)" if cached else ""),
        f"{sum(one.output_tokens for one in used):,} out",
        f"{'at least ' if len(costs) < len(used) else ''}${sum(costs):.4f}" if costs else "cost unknown",
    ]
    return ", ".join(parts if used else parts[:2])
