"""Replaces what was refused or has no room with a note. Roles and call ids are kept, so the history stays valid."""

from msgspec.structs import replace

from turnkeeper.core.entries import Omission
from turnkeeper.core.messages import Assistant, Message, Result, User, images_of
from turnkeeper.core.text import clip_bytes, count

_NO_TEXT = "[Left out: the provider refused a request that held this message.]"
_CLEARED = (
    "[This old result was cleared to save room, but for its ends. "
    "If you need it, read the file or page again; do not repeat a call that has an effect.]"
)
_ENDS = 320  # bytes
NOTICES = {
    Omission.OLD_IMAGES: "The provider refused so many images, so the model no longer sees the earlier ones.",
    Omission.NEW_IMAGES: "The provider refused an image, so the model has not seen it. "
    "It may be too large, the provider's filter may have stopped it, or the model may take no images.",
    Omission.IMAGES: "The provider refused this conversation's images, so the model no longer sees them.",
    Omission.UNANSWERED: "The provider refused the messages just before this one, so the model no longer sees them.",
    Omission.HISTORY: "The provider refused the earlier conversation, so the model no longer sees it.",
}


def without_images(message: Message) -> Message:
    return without_first_images(
        message, len(images_of(message)), "which the provider refused. You cannot see any of it"
    )


def without_first_images(message: Message, how_many: int, why: str) -> Message:
    if isinstance(message, Assistant) or not how_many:
        return message
    text = f"{message.text}\n[Left out: {count(how_many, 'image')}, {why}.]".lstrip()
    return replace(message, text=text, images=message.images[how_many:])


def without_text(message: Message) -> Message:
    match message:
        case User():
            return User(_NO_TEXT, sent=message.sent)
        case Assistant():
            return Assistant(_NO_TEXT, tuple(replace(call, arguments="{}") for call in message.calls))
        case Result():
            outcome = "did not succeed, or its outcome is unknown" if message.failed else "ran, and succeeded"
            return replace(message, text=f"{_NO_TEXT[:-1]} The call {outcome}.]", images=())


def cleared(result: Result) -> Result:
    """The ends often say how the call went, and where its whole output is kept."""
    return replace(result, text=f"{_CLEARED}\n{clip_bytes(result.text, _ENDS)}")


def without_input(message: Message) -> Message:
    """Keep the model's own messages, so that it still knows which calls it has made."""
    return message if isinstance(message, Assistant) else without_text(message)


def without_reasoning(message: Message) -> Message:
    """Reasoning is signed for the exact messages before it, so it must be dropped whenever they change."""
    return replace(message, reasoning=None) if isinstance(message, Assistant) and message.reasoning else message
