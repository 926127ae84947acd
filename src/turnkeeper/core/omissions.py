"""Messages with a note in place of what a provider refused. Roles and call ids stay, so the history is still valid."""

from msgspec.structs import replace

from turnkeeper.core.entries import Omission
from turnkeeper.core.messages import Assistant, Message, Result, User
from turnkeeper.core.text import count

_NO_TEXT = "[Left out: the provider refused a request that held this message.]"
_IMAGES = "The provider refused an image, so the model has not seen it. Send a smaller one, or use another model."
NOTICES = {
    Omission.NEW_IMAGES: _IMAGES,
    Omission.IMAGES: "The provider refused this conversation's images, so the model no longer sees them.",
    Omission.UNANSWERED: "The provider refused the messages just before this one, so the model no longer sees them.",
    Omission.HISTORY: "The provider refused the earlier conversation, so the model no longer sees it.",
}


def without_images(message: Message) -> Message:
    if not isinstance(message, User) or not message.images:
        return message
    note = f"[Left out: {count(len(message.images), 'image')}, which the provider refused. You cannot see any of it.]"
    return User(f"{message.text}\n{note}".lstrip(), sent=message.sent)


def without_text(message: Message) -> Message:
    match message:
        case User():
            return User(_NO_TEXT, sent=message.sent)
        case Assistant():
            return Assistant(_NO_TEXT, tuple(replace(call, arguments="{}") for call in message.calls))
        case Result():
            return replace(message, text=_NO_TEXT)


def without_reasoning(message: Message) -> Message:
    """Reasoning is signed for the exact messages ahead of it, so it goes whenever they change."""
    return replace(message, reasoning=None) if isinstance(message, Assistant) and message.reasoning else message
