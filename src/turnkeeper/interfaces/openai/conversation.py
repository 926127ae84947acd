"""A caller's messages, as a turn's instructions, history and message. Chat completions and Responses share this."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.files import Attachment
from turnkeeper.core.messages import Assistant, Message, User
from turnkeeper.core.text import one_line
from turnkeeper.core.transcript import join
from turnkeeper.runtime.intake import Intake, check_count

_OPENING = User("(The conversation begins.)")  # Some front ends begin with the assistant's greeting.
_INSTRUCTING = ("system", "developer")
_LINKS = ("https://", "http://")


class FilePart(Struct, frozen=True):
    file_id: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None


class Part(FilePart, frozen=True):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    image_url: str | dict[str, Any] | None = None
    file: FilePart | None = None


class Item(Struct, frozen=True):
    """A message. An item without a role, such as a Responses function call, is ignored."""

    role: str | None = None
    content: str | list[Part] | None = None


class _Content(Struct, frozen=True):
    text: str
    links: tuple[str, ...] = ()  # to images, which the provider fetches
    files: tuple[FilePart, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.text.strip() or self.links or self.files)


async def conversation(
    items: Sequence[Item], instructions: str | None, intake: Intake, ids: Sequence[str], *, is_history_kept: bool
) -> tuple[str, tuple[Message, ...], User]:
    """Return the instructions, the history and the new message. Roles are made to alternate, for strict providers.

    `ids` are more files for the last message. With `is_history_kept` the session has the history already, so
    only the last message counts.
    """
    last = next((item for item in reversed(items) if item.role not in _INSTRUCTING), None)
    if last is None or last.role != "user" or _content(last).is_empty:
        raise InvalidInputError("The last message must be the user's, and not empty. The agent runs its own tools.")
    system_texts, said = _said(items, last, ids, is_history_kept)
    messages: list[Message] = []
    for item, content in said:
        if item.role == "assistant" and content.text.strip():
            _add(messages, Assistant(content.text))
        elif item.role != "assistant" and not content.is_empty:
            files = [await _taken(one, intake) for one in content.files]
            _add(messages, User(content.text, content.links, files=tuple(files)))
    *earlier, message = await intake.introduced(messages)
    assert isinstance(message, User)
    return "\n\n".join(filter(None, (instructions, *system_texts))), tuple(earlier), message


def _said(
    items: Sequence[Item], last: Item, ids: Sequence[str], is_history_kept: bool
) -> tuple[list[str], list[tuple[Item, _Content]]]:
    """Only a user's message can hold files, so those of a system or assistant message go with the next one."""
    system_texts, said, carried = list[str](), list[tuple[Item, _Content]](), _Content("")
    count = 0
    for item in sorted((item for item in items if item.role is not None), key=lambda item: item is last):
        content = _content(item)
        if item.role not in (*_INSTRUCTING, "user", "assistant", "tool", "function"):
            raise InvalidInputError(f'"{one_line(item.role or "", 40)}" is no role. Use system, user or assistant.')
        if is_history_kept and item is not last and item.role not in _INSTRUCTING:
            continue
        own = (*content.files, *map(FilePart, ids if item is last else ()))
        carried = _Content(content.text, (*carried.links, *content.links), (*carried.files, *own))
        check_count(count := count + len(own) + len(content.links))
        if item.role in _INSTRUCTING:
            system_texts.append(content.text)
        elif item.role == "assistant":
            said.append((item, _Content(content.text)))
        else:
            said.append((item, carried))
            carried = _Content("")
    return system_texts, said


async def _taken(part: FilePart, intake: Intake) -> Attachment:
    if part.file_data is not None:
        return await intake.take_encoded(part.file_data, part.filename or "")
    return await intake.take_stored(part.file_id or "")


def _add(messages: list[Message], message: User | Assistant) -> None:
    last = messages[-1] if messages else None
    if isinstance(last, User) and isinstance(message, User):
        messages[-1] = join([last, message])
    elif isinstance(last, Assistant) and isinstance(message, Assistant):
        messages[-1] = Assistant(f"{last.text}\n\n{message.text}")
    else:
        messages += [_OPENING, message] if last is None and isinstance(message, Assistant) else [message]


def _content(item: Item) -> _Content:
    if not isinstance(item.content, list):
        return _Content(item.content or "")
    texts, links, files = list[str](), list[str](), list[FilePart]()
    for part in item.content:
        if part.type in ("text", "input_text", "output_text", "refusal"):
            texts.append(part.text or part.refusal or "")
        elif part.type in ("image_url", "input_image"):
            if isinstance(image := _image(part), str):
                links.append(image)
            else:
                files.append(image)
        elif part.type in ("file", "input_file"):
            if (file := part.file or part).file_url:
                texts.append(f"[The user attached the file at {one_line(file.file_url, 4000)}]")
            elif (file.file_id is None) == (file.file_data is None):
                raise InvalidInputError("A file needs either a file_id or file_data.")
            else:
                files.append(file)
        else:
            kind = one_line(part.type, 40)
            raise InvalidInputError(f'Content of the type "{kind}" is not taken. Send text, images or files.')
    return _Content("\n".join(texts), tuple(links), tuple(files))


def _image(part: Part) -> str | FilePart:
    url = part.image_url.get("url") if isinstance(part.image_url, dict) else part.image_url
    if isinstance(url, str) and url.startswith(_LINKS):
        return url
    if isinstance(url, str) and url.startswith("data:image/"):
        return FilePart(file_data=url)
    if url is None and part.file_id:
        return FilePart(part.file_id)
    raise InvalidInputError("An image needs a file_id, or an image_url that is an http(s) URL or a data:image/ URL.")
