"""Parsing Matrix events. Anybody in a room can send anything, so no field is trusted to have its type."""

import html
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from turnkeeper.core.entries import Sender
from turnkeeper.features.channels.adapters.protocol import Attachment, Incoming, Quote
from turnkeeper.features.channels.chats import with_slash
from turnkeeper.features.channels.notes import linked, note

Json = dict[str, Any]
Members = Mapping[str, str]  # display names, by user
_POLLS = ("m.poll.start", "org.matrix.msc3381.poll.start")
MESSAGE_TYPES = ("m.room.message", "m.sticker", *_POLLS, "m.beacon_info", "org.matrix.msc3672.beacon_info")
_FILES = ("m.image", "m.file", "m.audio", "m.video")
_VOICE_MARKS = ("m.voice", "org.matrix.msc3245.voice")
_FORWARD_MARKS = ("m.forwarded", "com.famedly.app.forwarded", "moe.sable.message.forward")  # no standard mark exists
_FALLBACK = re.compile(r"\A> (?:\* )?<(@[^>\n]*)> ?(.*\n(?:>.*\n)*)\n")  # older clients quote what they answer
_LINK = re.compile(r"""(?i)<a\s[^<>]{0,200}?href=["']([^"'<>]+)["'][^<>]*>((?:[^<]|<(?!/?a\b))*)</a>""")


def is_message(event: Json) -> bool:
    """Whether a person wrote the event. Edits, bots' notices, clients' requests and deleted messages do not count."""
    content = _object(event, "content")
    is_automatic = content.get("msgtype") in ("m.notice", "m.key.verification.request") or content.get("live") is False
    is_edit = _object(content, "m.relates_to").get("rel_type") == "m.replace"
    return event.get("type") in MESSAGE_TYPES and bool(content) and not (is_automatic or is_edit)


def is_a_join(event: Json) -> bool:
    return event.get("type") == "m.room.member" and _object(event, "content").get("membership") == "join"


def replied_to(event: Json) -> str:
    """Return the id of the event that this one replies to, or "" if there is none."""
    return _string(_object(_object(_object(event, "content"), "m.relates_to"), "m.in_reply_to"), "event_id")


def incoming(event: Json, quoted: Json | None, *, room: str, me: str, members: Members) -> Incoming:
    """`quoted` is the event that this one replies to, if it could be fetched."""
    content, user = event["content"], event["sender"]
    relation = _object(content, "m.relates_to")
    thread = _string(relation, "event_id") if relation.get("rel_type") == "m.thread" else ""
    is_direct, is_named = 0 < len(members) <= 2, me in str(content.get("m.mentions"))
    is_named = is_named or f"matrix.to/#/{me}" in _own_html(content)
    text, files = _text(event), _files(content)
    names = "|".join(map(re.escape, filter(None, (me, members.get(me)))))
    opening = rf"^@?(?:{names})(?:[,:] ?|\s+)" if is_named else rf"^(?:{names})[,:] ?"
    pill = rf"\[[^\[\]]*\]\(https://matrix\.to/#/{re.escape(me)}\)[,:]? ?"
    bare, mentions = re.subn(rf"{opening}|{pill}|{re.escape(me)} ?", "", text)
    found = Incoming(
        id=event["event_id"],
        sender=Sender(user, room, thread, "dm" if is_direct else "group", event["event_id"]),
        is_addressed=is_direct or is_named or bool(mentions) or (quoted or {}).get("sender") == me,
        speaker=members.get(user, ""),
        sent_at=event["origin_server_ts"] / 1000,
    )
    for mark in filter(content.__contains__, _FORWARD_MARKS):
        author = _string(_object(content, mark), "sender")
        return replace(found, forwards=(Quote(author=author, text=text, attachments=files),))
    # In a thread, each message "replies" to the one before, for clients that know no threads.
    if replied_to(event) and not (thread and relation.get("is_falling_back")):
        found = replace(found, replied_to=quote(quoted, me, members) if quoted else _fallback(content))
    album = "files" if any(not file.is_voice for file in files) else ""  # a client sends several as one event each
    return replace(found, text=with_slash(bare.strip()) or text, attachments=files, album=album)


def quote(event: Json, me: str, members: Members) -> Quote:
    author = _string(event, "sender")
    return Quote(
        author=f"{members.get(author, '')} {author}".strip(),
        text=_text(event),
        attachments=_files(_object(event, "content")),
        is_ours=author == me,
    )


def _fallback(content: Json) -> Quote:
    found = _FALLBACK.match(_string(content, "body"))
    return Quote(author=found[1], text=found[2].replace("\n> ", "\n").strip()) if found else Quote()


def _text(event: Json) -> str:
    content = _object(event, "content")
    body = _string(content, "body")
    body = _with_links(_FALLBACK.sub("", body) if replied_to(event) else body, content)
    if event.get("type") == "m.sticker":
        return note("A sticker", body)
    if event.get("type") in _POLLS:
        poll = _object(content, "m.poll") or _object(content, event["type"])
        answers = poll["answers"] if isinstance(poll.get("answers"), list) else []
        return note("A poll", *map(_extensible_text, [poll.get("question"), *answers]))
    if content.get("msgtype") in _FILES:
        return body if _string(content, "filename") not in ("", body) else ""  # otherwise the body is its name
    if content.get("msgtype") == "m.location":
        return note("A location", body, _string(content, "geo_uri"))
    return note("An action", body) if content.get("msgtype") == "m.emote" else body  # any kind has a body to show


def _extensible_text(part: object) -> str:
    match part:
        case {"m.text": [{"body": str(text)}, *_]} | {"org.matrix.msc1767.text": str(text)} | {"body": str(text)}:
            return text
        case _:
            return ""


def _own_html(content: Json) -> str:
    return _string(content, "formatted_body").rpartition("</mx-reply>")[2]


def _with_links(body: str, content: Json) -> str:
    """Add the URLs of linked words, which a client may leave out of the plain body."""
    done, rest = "", body
    for target, inner in _LINK.findall(_own_html(content)):
        url, words = html.unescape(target), html.unescape(re.sub("<[^<>]*>", "", inner))
        if url in body or url.startswith(("https://matrix.to/#/@", "https://matrix.to/#/%40")):  # a mention
            continue
        if words and words in rest:
            before, _, rest = rest.partition(words)
            done += before + linked(words, url)
        else:
            rest += f"\n{linked(words, url)}"
    return done + rest


def _files(content: Json) -> tuple[Attachment, ...]:
    if content.get("msgtype") not in _FILES:
        return ()
    name = _string(content, "filename") or _string(content, "body")
    is_audio, declared = content["msgtype"] == "m.audio", _string(_object(content, "info"), "mimetype")
    may_be_music = is_audio and content.keys().isdisjoint(_VOICE_MARKS)
    return (Attachment(_string(content, "url"), name, None, is_audio, may_be_music, declared),)


def _object(parent: Json, key: str) -> Json:
    return value if isinstance(value := parent.get(key), dict) else {}


def _string(parent: Json, key: str) -> str:
    return value if isinstance(value := parent.get(key), str) else ""
