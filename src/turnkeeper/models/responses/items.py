"""Messages as input items.

A reply's `Reasoning` holds the outline of its output, in order, as `{"items": [...]}`. A reasoning item is there whole.
A message has the `length` of its text, and a call has our id for it as `call`, so neither is stored twice.
Commentary ahead of a final answer is not part of the reply's text, so it has its own `text`.
"""

from typing import Any

from turnkeeper.core.messages import Assistant, Call, Message, Result, User
from turnkeeper.models.calls import sendable_name
from turnkeeper.models.images import urls_of
from turnkeeper.models.wire import BLANK

Item = dict[str, Any]

BETWEEN_MESSAGES = "\n\n"  # joins the texts when one reply has several messages


def input_items(message: Message, origin: str | None) -> list[Item]:
    match message:
        case User():
            return [{"type": "message", "role": "user", "content": _content(message)}]
        case Assistant():
            if message.reasoning and message.reasoning.origin == origin:
                return _as_it_came(message, message.reasoning.data["items"]) or _plain(message)
            return _plain(message)
        case Result():
            return [{"type": "function_call_output", "call_id": message.call, "output": _content(message)}]


def _content(message: User | Result) -> str | list[Item]:
    has_text = bool(message.text.strip())
    if not message.images:
        return message.text if has_text else BLANK
    parts: list[Item] = [{"type": "input_text", "text": message.text}] if has_text else []
    return parts + [{"type": "input_image", "image_url": url, "detail": "auto"} for url in urls_of(message)]


def _plain(message: Assistant) -> list[Item]:
    """No item has an id, because the provider refuses an id that comes without its reasoning item."""
    said = [_message(message.text, {})] if message.text.strip() else []
    return [*said, *(_call(call, {}) for call in message.calls)] or [_message(BLANK, {})]


def _as_it_came(message: Assistant, outline: list[Item]) -> list[Item]:
    """Rebuild the original items from the outline. Return [] if the message's text or calls no longer match it."""
    lengths = [entry["length"] for entry in outline if "length" in entry]
    if len(lengths) == 1 and message.text.strip():
        lengths = [len(message.text)]
    texts = _split(message.text, lengths)
    called = [entry["call"] for entry in outline if entry["type"] == "function_call"]
    has_its_text = all(texts) and BETWEEN_MESSAGES.join(texts).strip() == message.text.strip()
    if not has_its_text or called != [call.id for call in message.calls]:
        return []
    items, unsaid, uncalled = [], iter(texts), iter(message.calls)
    for entry in outline:
        match entry["type"]:
            case "message":
                items.append(_message(entry.get("text") or next(unsaid), entry))
            case "function_call":
                items.append(_call(next(uncalled), entry))
            case _:
                items.append(entry)
    return items


def _split(text: str, lengths: list[int]) -> list[str]:
    texts, start = [], 0
    for length in lengths:
        texts.append(text[start : start + length])
        start += length + len(BETWEEN_MESSAGES)
    return texts


def _message(text: str, entry: Item) -> Item:
    item: Item = {"type": "message", "role": "assistant", "content": text}
    if "id" in entry:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item |= {"id": entry["id"], "status": "completed", "content": content}
    return item | {"phase": entry["phase"]} if "phase" in entry else item


def _call(call: Call, entry: Item) -> Item:
    item = {"type": "function_call", "call_id": call.id, "name": sendable_name(call), "arguments": call.arguments}
    return item | {"id": entry["id"]} if "id" in entry else item
