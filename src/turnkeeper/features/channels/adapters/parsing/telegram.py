"""Parsing Telegram's updates from raw JSON, since the library rejects or hides kinds that are newer than it."""

import contextlib
import logging
import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec.structs import replace

from turnkeeper.core.entries import Sender
from turnkeeper.features.channels.adapters.protocol import Attachment, Incoming, Quote
from turnkeeper.features.channels.notes import linked, note
from turnkeeper.features.channels.splitting import utf16_length

log = logging.getLogger(__name__)
Json = dict[str, Any]
LIMIT = 4096
GENERAL_TOPIC = "1"  # Telegram rejects a send that names this topic
_SHORTEST_PART = 2000  # Telegram Desktop cuts a long text at the best break in the second half of the limit
_MALFORMED = (TypeError, KeyError, ValueError, AttributeError)
_FILES = ("document", "audio", "video", "video_note", "animation")
_SERVICE = re.compile(
    r"(new|left|delete)_chat_\w+|migrate_\w+|video_chat_\w+|suggested_post_(?!info)\w+|(unique_)?gift\w*|\w+_payment"
    r"|pinned_message|connected_website|passport_data|web_app_data|chat_background_set|checklist_tasks_done"
    r"|\w+_(created|closed|reopened|edited|hidden|unhidden|changed|added|removed|deleted|joined|left|shared|allowed"
    r"|triggered|completed)"
)


def read_update(update: Json, me: Json) -> Incoming | None:
    """Return the update's message or button press. A malformed message is returned without its content."""
    try:
        if query := update.get("callback_query"):
            sender = _sender_of(query["from"], query["message"])
            return Incoming(f"press {query['id']}", sender, pressed=query.get("data", ""))
        if "from" in update.get("message", {}):
            return _incoming(update["message"], me)
    except _MALFORMED as error:
        log.warning("Telegram's update %s cannot be read: %r", update["update_id"], error)
        with contextlib.suppress(*_MALFORMED):
            return _envelope(update["message"], me)
    return None


def _sender_of(user: Json, message: Json) -> Sender:
    chat = message["chat"]
    # A plain reply has a thread id too.
    topic = str(message.get("message_thread_id", "")) if message.get("is_topic_message") else ""
    thread = "" if topic == GENERAL_TOPIC else topic
    group: Literal["group", "forum"] = "forum" if chat.get("is_forum") else "group"
    kind: Literal["dm", "group", "forum"] = "dm" if chat["type"] == "private" else group
    return Sender(str(user["id"]), str(chat["id"]), thread, chat_type=kind, message=str(message["message_id"]))


def _envelope(message: Json, me: Json) -> Incoming:
    """Return who sent the message and where, with none of its content."""
    sender = _sender_of(message["from"], message)
    return Incoming(
        id=f"{me['id']} {sender.chat} {sender.message}",
        sender=sender,
        is_addressed=sender.chat_type == "dm",
        speaker=_name(message["from"]),
        sent_at=message.get("date"),
        album=str(message.get("media_group_id", "")),
    )


def _incoming(message: Json, me: Json) -> Incoming | None:
    """None for a service message, or a command to another bot."""
    text, files, name = _text(message), tuple(_attachments(message)), re.escape(me.get("username", ""))
    if not (text or files) and any(map(_SERVICE.fullmatch, message)):
        return None
    bare, mentions = re.subn(rf"(?i)(?<![\w/])@{name}\b[,:]? ?|(?<=\w)@{name}\b(?!\.\w)", "", text)
    found, quoted = _envelope(message, me), _replied_to(message, me)
    is_addressed = found.is_addressed or bool(mentions) or _links_to_bot(message, me) or bool(quoted and quoted.is_ours)
    found = replace(found, is_addressed=is_addressed, replied_to=quoted)
    if (origin := _forwarded_from(message)) is not None:
        return replace(found, forwards=(Quote(author=origin, text=text, attachments=files),))
    if re.match(rf"(?i)/\w+@(?!{name}\b)", text):
        return None
    length = utf16_length(message.get("text", ""))
    joint = "" if length >= LIMIT else "\n" if length >= _SHORTEST_PART else None
    return replace(found, text=bare.strip() or ("" if files else text), attachments=files, joint=joint)


def _entities(message: Json) -> list[Json]:
    return message.get("entities") or message.get("caption_entities") or []


def _links_to_bot(message: Json, me: Json) -> bool:
    """Whether the message mentions the bot through linked words, instead of its @name."""
    return any(entity.get("user", {}).get("id") == me["id"] for entity in _entities(message))


def _replied_to(message: Json, me: Json) -> Quote | None:
    excerpt = _with_links(message.get("quote", {}).get("text", ""), _entities(message.get("quote", {})))
    if elsewhere := message.get("external_reply"):  # for a message in another chat, only an excerpt and media come
        author = _origin(elsewhere.get("origin", {}))
        return Quote(author=author, text=_text(elsewhere), attachments=tuple(_attachments(elsewhere)), excerpt=excerpt)
    if story := message.get("reply_to_story"):
        return Quote(author=_name(story.get("chat", {})), text=_text({"story": story}))
    quoted = message.get("reply_to_message")
    if not quoted or "forum_topic_created" in quoted:  # each message of a topic "replies" to the topic's creation
        return Quote(excerpt=excerpt) if excerpt else None
    origin = _forwarded_from(quoted)
    return Quote(
        author=_name(quoted.get("sender_chat") or quoted.get("from", {})) if origin is None else origin,
        text=_text(quoted),
        attachments=tuple(_attachments(quoted)),
        excerpt=excerpt,
        is_ours=quoted.get("from", {}).get("id") == me["id"],
    )


def _forwarded_from(message: Json) -> str | None:
    if "forward_origin" in message:
        return _origin(message["forward_origin"])
    if any(key.startswith("forward_") for key in message):  # from a Bot API server before version 7
        who = message.get("forward_from") or message.get("forward_from_chat") or {}
        return _name(who) or str(message.get("forward_sender_name", ""))
    return None


def _origin(origin: Json) -> str:
    who = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
    names = (_name(who), origin.get("sender_user_name"), origin.get("author_signature"))
    return ", ".join(filter(None, names))


def _name(who: Json) -> str:
    name = who.get("title") or " ".join(filter(None, (who.get("first_name"), who.get("last_name"))))
    return f"{name} @{who['username']}".strip() if who.get("username") else name


def _text(message: Json) -> str:
    written = _with_links(message.get("text") or message.get("caption") or "", _entities(message))
    return "\n".join(filter(None, (written, _blocks(message.get("rich_message", {})), _described(message))))


def _with_links(text: str, entities: list[Json]) -> str:
    units = text.encode("utf-16-le", "surrogatepass")  # Telegram's offsets count UTF-16 units
    for link in sorted((one for one in entities if one.get("url")), key=lambda one: -one["offset"]):
        start, end = 2 * link["offset"], 2 * (link["offset"] + link["length"])
        words = linked(units[start:end].decode("utf-16-le", "replace"), link["url"])
        units = units[:start] + words.encode("utf-16-le", "surrogatepass") + units[end:]
    return units.decode("utf-16-le", "replace")


def _described(message: Json) -> str:
    match message:
        case {"venue": dict(venue)}:
            return note("A place", venue.get("title"), venue.get("address"), *_coordinates(venue.get("location", {})))
        case {"location": dict(location)}:
            return note("A location", *_coordinates(location))
        case {"contact": dict(contact)}:
            return note("A contact", _name(contact), contact.get("phone_number"))
        case {"sticker": dict(sticker)}:
            return note("A sticker", sticker.get("emoji"))
        case {"dice": dict(dice)}:
            return note("A throw of dice", dice.get("emoji"), dice.get("value"))
        case {"poll": dict(poll)}:
            return note("A poll", poll.get("question"), *(one.get("text") for one in poll.get("options", ())))
        case {"checklist": dict(tasks)}:
            return note("A checklist", tasks.get("title"), *(one.get("text") for one in tasks.get("tasks", ())))
        case {"game": dict(offer)} | {"invoice": dict(offer)}:
            return note("A game" if "game" in message else "An invoice", offer.get("title"), offer.get("description"))
        case {"story": dict(story)}:
            return note("A story, which bots cannot open", _name(story.get("chat", {})))
        case _:
            return ""


def _coordinates(location: Json) -> tuple[object, object]:
    return location.get("latitude"), location.get("longitude")


def _blocks(block: Json) -> str:
    """A rich message as Markdown. Blocks are read by their fields, so a new type keeps its text."""
    inner = [_blocks(child) for child in (*block.get("blocks", ()), *block.get("items", ()))]
    rows = [" | ".join(map(_spans, row)) for row in block.get("cells", ())]
    parts = (_spans(block.get("summary")), _spans(block), *inner, *rows, _described(block))
    text = "\n".join(filter(None, (*parts, _spans(block.get("caption")), _spans(block.get("credit")))))
    match block:
        case {"type": "heading"}:
            return f"# {text}"
        case {"type": "pre"}:
            return f"```{block.get('language', '')}\n{text}\n```"
        case {"type": "blockquote" | "expandable_blockquote" | "pullquote"}:
            return "> " + text.replace("\n", "\n> ")
        case {"label": mark}:
            box = "[x] " if block.get("is_checked") else "[ ] " if block.get("has_checkbox") else ""
            return f"{mark} {box}" + text.replace("\n", "\n  ")
        case _:
            return text


def _spans(span: object) -> str:
    match span:
        case str():
            return span
        case list():
            return "".join(map(_spans, span))
        case dict():
            words = _spans(span.get("text") or span.get("expression") or span.get("alternative_text"))
            target = span.get("url") or span.get("email_address") or span.get("phone_number")
            return linked(words, target) if target else words
        case _:
            return ""


def _attachments(message: Json) -> Iterator[Attachment]:
    if voice := message.get("voice") or message.get("voice_note"):
        yield Attachment(voice["file_id"], "voice.ogg", voice.get("file_size"), is_voice=True)
    for photo in (message.get("photo") or message.get("live_photo", {}).get("photo") or [])[-1:]:  # the largest size
        yield Attachment(photo["file_id"], "photo.jpg", photo.get("file_size"))
    for kind in [kind for kind in _FILES if kind in message][:1]:  # an animation comes as a document too
        file = message[kind]
        name = file.get("file_name") or ("" if kind in ("document", "audio") else f"{kind}.mp4")
        yield Attachment(file["file_id"], name, file.get("file_size"), media_type=file.get("mime_type") or "")
    for block in (*message.get("rich_message", message).get("blocks", ()), *message.get("items", ())):
        yield from _attachments(block)
