"""Images as a request holds them."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from turnkeeper.core.messages import Message, Result, User, images_of

_FROM_TOOLS = "[These images are part of the tool results above, in order. They are not from the user.]"


def urls_of(message: Message) -> list[str]:
    urls = [image for image in images_of(message) if isinstance(image, str)]
    assert len(urls) == len(images_of(message)), "stored images become data URLs before a request is made"
    return urls


def moved_out_of_results(messages: Sequence[Message]) -> Iterator[Message]:
    """For a format in which only a user's message holds images: a step's images follow its last result."""
    moved: list[str] = []
    for message in messages:
        if isinstance(message, Result):
            moved += urls_of(message)
            yield replace(message, images=())
            continue
        if moved and isinstance(message, User):  # Strict servers refuse two of the user's messages in a row.
            note = f"[The first {len(moved)} of these images are part of the tool results above.]"
            message = replace(message, text=f"{note}\n{message.text}", images=(*moved, *message.images))
        elif moved:
            yield User(_FROM_TOOLS, tuple(moved))
        moved = []
        yield message
    if moved:
        yield User(_FROM_TOOLS, tuple(moved))
