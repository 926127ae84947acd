"""A caller's messages, as a turn's instructions, history and message. Chat completions and Responses share this."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.messages import Assistant, Message, User
from turnkeeper.core.text import one_line
from turnkeeper.core.transcript import join

_OPENING = User("(The conversation begins.)")  # Some front ends begin with the assistant's greeting.
_IMAGE_URLS = ("https://", "http://", "data:image/")


class Part(Struct, frozen=True):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    image_url: str | dict[str, Any] | None = None


class Item(Struct, frozen=True):
    """A message. An item without a role, such as a Responses function call, is ignored."""

    role: str | None = None
    content: str | list[Part] | None = None


def conversation(items: Sequence[Item], instructions: str | None) -> tuple[str, tuple[Message, ...], User]:
    """Return the instructions, the history and the new message. Roles are made to alternate, for strict providers."""
    system_texts = [instructions or ""]
    messages: list[Message] = []
    for item in filter(lambda item: item.role is not None, items):
        content = _content(item)
        if item.role in ("system", "developer"):
            system_texts.append(content.text)
        elif item.role not in ("user", "assistant", "tool", "function"):
            raise InvalidInputError(f'"{one_line(item.role or "", 40)}" is no role. Use system, user or assistant.')
        elif content.text.strip() or (content.images and item.role == "user"):
            _add(messages, Assistant(content.text) if item.role == "assistant" else content)
    last = next((item for item in reversed(items) if item.role not in ("system", "developer")), None)
    if last is None or last.role != "user" or not (_content(last).text.strip() or _content(last).images):
        raise InvalidInputError("The last message must be the user's, and not empty. The agent runs its own tools.")
    *earlier, message = messages
    assert isinstance(message, User)
    return "\n\n".join(filter(None, system_texts)), tuple(earlier), message


def latest(items: Sequence[Item]) -> User:
    return _content(next(item for item in reversed(items) if item.role == "user"))


def _add(messages: list[Message], message: User | Assistant) -> None:
    last = messages[-1] if messages else None
    if isinstance(last, User) and isinstance(message, User):
        messages[-1] = join([last, message])
    elif isinstance(last, Assistant) and isinstance(message, Assistant):
        messages[-1] = Assistant(f"{last.text}\n\n{message.text}")
    else:
        messages += [_OPENING, message] if last is None and isinstance(message, Assistant) else [message]


def _content(item: Item) -> User:
    if not isinstance(item.content, list):
        return User(item.content or "")
    texts, images = [], []
    for part in item.content:
        if part.type in ("text", "input_text", "output_text", "refusal"):
            texts.append(part.text or part.refusal or "")
        elif part.type in ("image_url", "input_image"):
            url = part.image_url.get("url") if isinstance(part.image_url, dict) else part.image_url
            if not (isinstance(url, str) and url.startswith(_IMAGE_URLS)):
                raise InvalidInputError("An image needs an image_url that is an http(s) URL or a data:image/ URL.")
            images.append(url)
        else:
            kind = one_line(part.type, 40)
            raise InvalidInputError(f'Content of the type "{kind}" is not taken. Send text or images.')
    return User("\n".join(texts), tuple(images))
