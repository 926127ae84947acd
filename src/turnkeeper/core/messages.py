"""A conversation in no provider's format. A wire format converts it at the moment of the call."""

from typing import Any

from msgspec import Struct, field


class Record(Struct, frozen=True, omit_defaults=True):
    """An immutable value that may be stored. A field that is added later needs a default."""


class Call(Record, frozen=True):
    """A tool call that the model asked for."""

    id: str  # ours, never the provider's
    name: str
    arguments: str  # always a JSON object, so that it can be replayed
    error: str | None = field(default=None, name="fault")  # why the call is malformed, so that it never runs


class Reasoning(Record, frozen=True):
    """Thinking blocks and signatures, in the provider's own shape. Only `origin` gets them back."""

    origin: str
    data: dict[str, Any]


class User(Record, frozen=True, tag="user", tag_field="role"):
    text: str
    images: tuple[str, ...] = ()  # http(s) or data URLs
    sent: str = ""  # when, as a line for the model. It stays with the message, so that prompt caches hit


class Assistant(Record, frozen=True, tag="assistant", tag_field="role"):
    text: str
    calls: tuple[Call, ...] = ()
    reasoning: Reasoning | None = None


class Result(Record, frozen=True, tag="tool", tag_field="role"):
    call: str
    text: str
    failed: bool = False


Message = User | Assistant | Result


def dated(message: Message) -> Message:
    """The message as a provider gets it."""
    if isinstance(message, User) and message.sent:
        return User(f"{message.sent}\n{message.text}", message.images)
    return message
