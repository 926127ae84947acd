"""Parsing Slack's messages and button presses."""

import html
import re
from typing import Any

from msgspec.structs import replace

from turnkeeper.core.entries import Sender
from turnkeeper.features.channels.adapters.protocol import Attachment, Incoming, Quote
from turnkeeper.features.channels.chats import with_slash
from turnkeeper.features.channels.notes import linked, note

Json = dict[str, Any]
_WRITTEN_BY_USERS = (None, "file_share", "thread_broadcast", "reply_broadcast", "me_message", "message_share")
_SERVICE = re.compile(
    r"(channel|group|bot|app|assistant|huddle|sh_room|reminder|ekm|joiner|tabbed|document|file|message)_\w+"
    r"|(un)?pinned_item|tombstone|slackbot_response"
)
_SHORTEST_PART = 3000  # Slack cuts a long text into messages of about 4,000 characters
_SHARED = ("is_share", "is_msg_unfurl", "is_reply_unfurl")
_INLINE = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")


def as_first_sent(message: Json) -> Json:
    """Remove the thread_ts that Slack adds to a top-level message once somebody has replied to it."""
    return message | {"thread_ts": ""} if message.get("thread_ts") == message.get("ts") else message


def _sender_of(event: Json) -> Sender:
    chat, thread, message = event["channel"], event.get("thread_ts") or "", event.get("ts", "")
    return Sender(event["user"], chat, thread, chat_type="dm" if chat.startswith("D") else "group", message=message)


def press(payload: Json) -> Incoming:
    message, action = as_first_sent(payload.get("message", {})), payload["actions"][0]
    sender = _sender_of(message | {"user": payload["user"]["id"], "channel": payload["channel"]["id"]})
    return Incoming(f"press {sender.chat} {action['action_ts']}", sender, pressed=action.get("value", ""))


def name_in(profile: Json) -> str:
    return str(profile.get("display_name") or profile.get("real_name") or profile.get("name") or "")


def incoming(event: Json, me: str) -> Incoming | None:
    """None for the bot's own messages, and for service messages."""
    kind = event.get("subtype")
    is_ours_or_hidden = event.get("user", me) == me or event.get("hidden")
    if is_ours_or_hidden or (kind not in _WRITTEN_BY_USERS and _SERVICE.fullmatch(kind)):
        return None
    sender = _sender_of(event)
    text, mentions = re.subn(rf"<@{me}(?:\|[^>]*)?>[,:]? ?", "", _marked_up(event))
    found = Incoming(
        id=f"{sender.chat} {event['ts']}",  # `message` and `app_mention` both come for one mention, and share its ts
        sender=sender,
        is_addressed=sender.chat_type == "dm" or bool(mentions) or event.get("parent_user_id") == me,
        speaker=name_in(event.get("user_profile") or {}),
        sent_at=float(event["ts"]),
    )
    if kind not in _WRITTEN_BY_USERS:  # its text may be Slack's own, so it is not taken for the sender's
        return found
    try:
        return _with_content(found, event, _plain(text).strip(), if_bare=f"@{me}" if mentions else "")
    except (TypeError, AttributeError):  # attachments have no documented shape, and one must not hold up the rest
        return found


def _with_content(found: Incoming, event: Json, text: str, *, if_bare: str) -> Incoming:
    files = _files(event)
    attached = event.get("attachments") or []
    forwards = tuple(_shared(one) for one in attached if any(map(one.get, _SHARED)))
    # Beside text, an attachment with a URL is only Slack's preview of a link in it.
    others = [one for one in attached if not any(map(one.get, _SHARED)) and not (text and one.get("from_url"))]
    own = note("An action", text) if event.get("subtype") == "me_message" else with_slash(text)
    text = "\n".join(filter(None, (own, *map(_attached, others))))
    text = text or ("" if files or forwards else if_bare)
    joint = "\n" if len(event.get("text") or "") >= _SHORTEST_PART else None
    return replace(found, text=text, attachments=files, forwards=forwards, joint=joint)


def quote(message: Json, me: str) -> Quote:
    attached = message.get("attachments") or []
    name = name_in(message.get("user_profile") or message.get("bot_profile") or {}) or message.get("username")
    return Quote(
        author=name or message.get("user", ""),
        text="\n".join(filter(None, (_plain(_marked_up(message)), *map(_attached, attached)))),
        attachments=tuple(file for part in (message, *attached) for file in _files(part)),
        is_ours=message.get("user") == me,
    )


def _shared(share: Json) -> Quote:
    author = share.get("author_name") or share.get("author_subname") or share.get("author_id")
    place = share.get("channel_name") and f"in #{share['channel_name']}"
    return Quote(author=" ".join(filter(None, (author, place))), text=_attached(share), attachments=_files(share))


def _attached(attachment: Json) -> str:
    title, url = attachment.get("title"), attachment.get("title_link")
    fields = [f"{field.get('title', '')}: {field.get('value', '')}" for field in attachment.get("fields") or ()]
    body = _marked_up(attachment) or _words([one.get("message") for one in attachment.get("message_blocks") or ()])
    lines = (attachment.get("pretext"), f"<{url}|{title}>" if title and url else title, body, *fields)
    return _plain("\n".join(filter(None, lines)) or attachment.get("fallback") or "")


def _marked_up(message: Json) -> str:
    """Return `text` and the blocks that it omits. It repeats rich text in full, but at most summarises other blocks."""
    text = message.get("text") or ""
    blocks = [_words(one) for one in message.get("blocks") or () if not (text and one.get("type") == "rich_text")]
    return "\n".join(filter(None, (text, *(block for block in blocks if block != text))))


def _words(node: object, joint: str = "\n") -> str:
    """Render blocks in Slack's text markup. They are read by their fields, so a new type of block keeps its text."""
    match node:
        case list():
            return joint.join(filter(None, map(_words, node)))
        case {"type": "mrkdwn", "text": str(text)}:
            return text
        case {"type": "link", "url": str(url), **link}:
            return f"<{html.escape(url, False)}|{html.escape(str(link.get('text') or url), False)}>"
        case {"user_id": str(user)}:
            return f"<@{user}>"
        case {"type": "emoji", "name": str(name)}:
            return f":{name}:"
        case {"text": str(text)} | {"alt_text": str(text)}:
            return html.escape(text, False)
        case {"rows": list(rows)}:
            return "\n".join(" | ".join(map(_words, row)) for row in rows)
        case dict():
            elements = _words(node.get("elements"), "" if node.get("type") in _INLINE else "\n")
            return "\n".join(filter(None, (*(_words(node.get(key)) for key in ("text", "fields", "blocks")), elements)))
        case _:
            return ""


def _plain(text: str) -> str:
    def unwrapped(link: re.Match[str]) -> str:
        target, _, words = link[1].partition("|")
        return linked(words, target)

    return html.unescape(re.sub("<([^<>]*)>", unwrapped, text))


def _files(message: Json) -> tuple[Attachment, ...]:
    return tuple(
        Attachment(
            reference=file.get("url_private_download") or file.get("url_private") or "",
            name=file.get("name") or "",
            size=file.get("size"),
            is_voice=file.get("subtype") == "slack_audio",
            media_type=file.get("mimetype") or "",
        )
        for file in message.get("files") or ()
    )
