"""The scripted provider, speaking the Responses API. The `openai` SDK's types check what goes each way."""

import collections.abc
import functools
import json
import types
import typing

from openai.types import responses as sdk
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.support.provider import Provider, error, raw, sse

_EVENTS = {
    typing.get_args(event.model_fields["type"].annotation)[0]: event
    for event in typing.get_args(typing.get_args(sdk.ResponseStreamEvent)[0])
}
USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
    "output_tokens": 10,
    "output_tokens_details": {"reasoning_tokens": 4},
    "total_tokens": 110,
}


def thought(name, encrypted=True):
    item = {"type": "reasoning", "id": f"rs_{name}", "summary": []}
    return item | {"encrypted_content": f"sealed-{name}"} if encrypted else item


def message(name, text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": f"msg_{name}", "role": "assistant", "status": "completed", "content": content}
    return item | fields


def refusal(text):
    return message("no", "", content=[{"type": "refusal", "refusal": text}])


def function_call(name, arguments, tool="read_file"):
    return {
        "type": "function_call",
        "id": f"fc_{name}",
        "call_id": f"call_{name}",
        "name": tool,
        "arguments": arguments,
    }


def response(*items, status="completed", **fields):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "status": status}
    asked = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return head | asked | {"output": list(items), "usage": USAGE} | fields


def event(kind, **fields):
    data = {"type": kind if kind == "error" else f"response.{kind}", "sequence_number": 0, **fields}
    _EVENTS[data["type"]].model_validate(data)
    return sse(data)


def item_events(index, item):
    """The first opens the item, and the last has it whole."""
    place, deltas = {"output_index": index, "item_id": item["id"]}, []
    if item["type"] == "function_call":
        opened = item | {"arguments": ""}
        deltas = [event("function_call_arguments.delta", delta=half, **place) for half in _halves(item["arguments"])]
    elif item["type"] == "message":
        opened, (part,) = item | {"content": [], "status": "in_progress"}, item["content"]
        for half in _halves(part.get("text") or part.get("refusal", "")):
            deltas.append(event(f"{part['type']}.delta", delta=half, content_index=0, logprobs=[], **place))
    else:
        opened = item | {"encrypted_content": "seal"} if "encrypted_content" in item else item
    added, done = (
        event(f"output_item.{when}", output_index=index, item=state)
        for when, state in (("added", opened), ("done", item))
    )
    return [added, *deltas, done]


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def ending(*items, status="completed", **fields):
    return event(status, response=response(*items, status=status, **fields))


def streamed(*items, **fields):
    created = event("created", response=response(status="in_progress", usage=None))
    return raw(created, *map(item_events, range(len(items)), items), ending(*items, **fields))


class ResponsesProvider(Provider):
    """Its script is of Raw responses, or functions that give one."""

    def script(self, *responses):
        self._replies = list(responses)

    def respond_to(self, request):
        self.requests.append(request)
        if reason := next(_objections(request.body), None):
            self.objections.append(reason)
            return error(400, reason, type="invalid_request_error")
        reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        return reply(request) if callable(reply) else reply


def _objections(body):
    for name, value in body.items():
        if not _fits(value, _fields(ResponseCreateParamsStreaming).get(name, typing.Never)):
            yield f"the SDK has no such {name}: {json.dumps(value)[:500]}"
    items = body["input"]
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item["type"] == "reasoning" and not (item.get("encrypted_content") or item.get("content")):
            yield "nothing is stored, so a reasoning item needs its content"
        if item["type"] == "reasoning" and "id" not in following:
            yield "a reasoning item needs the item that followed it"
    if any("id" in item for item in items) and not any(item["type"] == "reasoning" for item in items):
        yield "an item with an id needs its reasoning"
    made, answered = (
        [one["call_id"] for one in items if one["type"] == f"function_call{end}"] for end in ("", "_output")
    )
    if sorted(made) != sorted(answered):
        yield "each call needs exactly one output"


@functools.cache
def _fields(table):
    return typing.get_type_hints(table, include_extras=True)


def _fits(value, hint):
    """Stricter than pydantic, which lets unknown keys pass and looks into an Iterable only when it is read."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Required, typing.Annotated):
        return _fits(value, inner[0])
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, one) for one in inner)
    if origin is typing.Literal:
        return value in inner
    if origin in (list, collections.abc.Iterable):
        return isinstance(value, list) and all(_fits(one, inner[0]) for one in value)
    if hasattr(hint, "__required_keys__"):
        return isinstance(value, dict) and _fits_table(value, _fields(hint))
    return hint is not typing.Never and isinstance(value, (int, float) if hint is float else origin or hint)


def _fits_table(value, fields):
    required = {name for name, hint in fields.items() if typing.get_origin(hint) is typing.Required}
    return required <= value.keys() <= fields.keys() and all(_fits(one, fields[name]) for name, one in value.items())
