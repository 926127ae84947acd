"""A conversation of Hermes' as journals, whose history a strict provider accepts."""

import base64
import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from turnkeeper.config import zones
from turnkeeper.core.endings import Answer, Reason
from turnkeeper.core.entries import (
    Accepted,
    Compacted,
    Ended,
    Entry,
    Exposure,
    Outcome,
    Replied,
    ToolFinished,
    TurnOptions,
)
from turnkeeper.core.messages import Assistant, Call, User
from turnkeeper.core.preambles import introduced
from turnkeeper.core.replies import Reply
from turnkeeper.features.hermes.messages import Said
from turnkeeper.store.imported import PastTurn
from turnkeeper.store.keys import hashed

_NO_MESSAGE = "(Hermes recorded no message here.)"
_NO_RESULT = "Hermes recorded no result of this call."
_NO_ANSWER = "Hermes recorded no answer."
# The results of any other tool may have come from the network.
_LOCAL_TOOLS = (
    "read_file",
    "write_file",
    "patch",
    "search_files",
    "memory",
    "todo",
    "clarify",
    "skill_view",
    "cronjob",
)


def past_turns(name: str, messages: list[Said], options: TurnOptions, zone: str) -> Iterator[PastTurn]:
    """A turn's key comes from its words, because Hermes renumbers a session's messages when it rewrites them."""
    seen, has_read_outside = Counter[str](), False
    for message, rest in _exchanges(messages):
        seen[message.text] += 1
        key = hashed("hermes", name, message.text, seen[message.text])
        accepted = Accepted(message.at, User(message.text), options=options, zone=zones.as_of(zone, message.at))
        steps = list(_steps(key, rest))
        ending = _ending(steps, max(one.at for one in (message, *rest)))
        digest = hashed(len(steps), ending.answer)
        # Deleting a user has to find every summary of their words, and nothing says whose words a group's has.
        if message.summary and not options.group:
            kept = introduced(accepted.message, accepted.at, accepted.zone)
            steps.insert(0, Compacted(message.at, message.summary, (kept,), exposure=Exposure(has_read_outside)))
        has_read_outside |= any(isinstance(step, ToolFinished) and step.outside for step in steps)
        yield PastTurn(key, digest, accepted, tuple(steps), ending)


def _exchanges(messages: list[Said]) -> list[tuple[Said, list[Said]]]:
    exchanges: list[tuple[Said, list[Said]]] = []
    for said in messages:
        if said.role == "user":
            exchanges.append((said, []))
        elif exchanges:
            exchanges[-1][1].append(said)
        elif said.role == "assistant":
            exchanges.append((Said("user", _NO_MESSAGE, said.at), [said]))
    return exchanges


def _steps(key: str, messages: list[Said]) -> Iterator[Entry]:
    """Each call gets an id of ours and exactly one result. A result that answers no call is left out."""
    for number, (said, results) in enumerate(_replies(messages)):
        calls = tuple(
            Call(_call_id(key, number, place), _tool_name(call.name), _arguments(call.arguments))
            for place, call in enumerate(said.calls)
        )
        yield Replied(said.at, Reply(Assistant(said.text, calls)))
        for call, raw in zip(calls, said.calls, strict=True):
            if waiting := results.get(raw.id) or results.get(""):
                result, is_outside = waiting.pop(0), call.name not in _LOCAL_TOOLS
                yield ToolFinished(
                    result.at, call.id, Outcome.OK, result.text.strip() or "(no output)", outside=is_outside
                )
            else:
                yield ToolFinished(said.at, call.id, Outcome.UNKNOWN, _NO_RESULT)


def _replies(messages: list[Said]) -> list[tuple[Said, dict[str, list[Said]]]]:
    """Each reply with the results that follow it, by call. Replies with no call between them are joined."""
    replies: list[tuple[Said, dict[str, list[Said]]]] = []
    texts: list[str] = []
    for said in messages:
        if said.role == "assistant":
            texts += [said.text] * bool(said.text.strip())
            if said.calls:
                replies.append((replace(said, text="\n\n".join(texts)), {}))
                texts = []
        elif replies:
            replies[-1][1].setdefault(said.answers, []).append(said)
    return [*replies, (Said("assistant", "\n\n".join(texts), messages[-1].at), {})] if texts else replies


def _call_id(*place: object) -> str:
    """Nine letters and digits, which is the only shape that every provider takes."""
    return base64.b32encode(bytes.fromhex(hashed(*place))).decode()[:9]


def _tool_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def _arguments(written: Any) -> str:
    with contextlib.suppress(ValueError, RecursionError):
        parsed = msgspec.json.decode(written) if isinstance(written, str) else written
        if isinstance(parsed, dict):
            return msgspec.json.encode(parsed).decode()
    return "{}"


def _ending(steps: list[Entry], at: float) -> Ended:
    if steps and isinstance(last := steps[-1], Replied):
        return Ended(at, Reason.ANSWERED, Answer(last.reply.message.text, "final"), tail="assistant")
    return Ended(at, Reason.USER_STOP, notice=_NO_ANSWER, boundary=f"[{_NO_ANSWER}]", tail="tool" if steps else "user")
