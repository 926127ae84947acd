"""What the strictest providers demand of a request's history."""

import itertools
import json

_CHAT_FIELDS = {
    "system": {"content"},
    "user": {"content"},
    "tool": {"content", "tool_call_id"},
    "assistant": {"content", "tool_calls", "reasoning", "reasoning_content", "reasoning_details", "extra_content"},
}
_BLOCK_FIELDS = {
    "text": {"text", "cache_control"},
    "image": {"source", "cache_control"},
    "tool_use": {"id", "name", "input", "cache_control"},
    "tool_result": {"tool_use_id", "content", "is_error", "cache_control"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
}


def objection(body, anthropic):
    """The first reason to refuse this request, or None."""
    messages = body["messages"]
    roles = [message["role"] for message in messages if message["role"] != "system"]
    if roles[:1] != ["user"]:
        return "the history must start with a user message"
    if any(one == other != "tool" for one, other in itertools.pairwise(roles)):
        return "roles must alternate"
    return next(_anthropic(body) if anthropic else _chat(messages), None)


def _chat(messages):
    exchanges = []
    for message in messages:
        if unknown := message.keys() - {"role"} - _CHAT_FIELDS[message["role"]]:
            yield f"unknown fields {unknown}"
        content, made = message["content"] or "", message.get("tool_calls", [])
        if not made and isinstance(content, str) and not content.strip():
            yield f"an empty {message['role']} message"
        if not all(isinstance(json.loads(one["function"]["arguments"]), dict) for one in made):
            yield "arguments must be the JSON of an object"
        if message["role"] != "user" and any(part["type"] != "text" for part in content if isinstance(part, dict)):
            yield "only a user's message may hold an image"
        if message["role"] == "tool":
            exchanges[-1][1].append(message["tool_call_id"])
        else:
            exchanges.append(([one["id"] for one in made], []))
    if messages[-1]["role"] == "assistant":
        yield "the history must not end on an assistant message"
    yield from _pairing(exchanges)


def _anthropic(body):
    exchanges = [([], [])]
    for message in body["messages"]:
        blocks = message["content"]
        for one in blocks:
            if unknown := one.keys() - {"type"} - _BLOCK_FIELDS[one["type"]]:
                yield f"unknown fields {unknown}"
        inner = [part for one in blocks if isinstance(one.get("content"), list) for part in one["content"]]
        texts = [one.get("text", one.get("content", "x")) for one in (*blocks, *inner)]
        if not blocks or any(not (text.strip() if isinstance(text, str) else text) for text in texts):
            yield "an empty message or block"
        results = [one for one in blocks if one["type"] == "tool_result"]
        if blocks[: len(results)] != results:
            yield "results must come first in their message"
        exchanges[-1][1].extend(one["tool_use_id"] for one in results)
        exchanges.append(([one["id"] for one in blocks if one["type"] == "tool_use"], []))
    if any(made for made, _ in exchanges) and not body.get("tools"):
        yield "a history with tool calls needs tools"
    if json.dumps(body).count('"cache_control":') > 4:
        yield "more than 4 cache breakpoints"
    yield from _pairing(exchanges)


def _pairing(exchanges):
    ids = [one for made, _ in exchanges for one in made]
    if len(set(ids)) < len(ids) or not all(ids):
        yield "call ids must be present and unique"
    if any(sorted(made) != sorted(answered) for made, answered in exchanges):
        yield "each call needs exactly one result, right after it"
