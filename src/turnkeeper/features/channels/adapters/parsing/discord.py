"""Parsing Discord's messages and button presses."""

import re
from collections.abc import Iterator

import discord

from turnkeeper.core.entries import Sender
from turnkeeper.features.channels.adapters.protocol import Attachment, Incoming, Quote
from turnkeeper.features.channels.chats import with_slash
from turnkeeper.features.channels.notes import linked, note

_Content = discord.Message | discord.MessageSnapshot


def is_service(message: discord.Message) -> bool:
    """Whether Discord itself wrote the message. The library's `is_system` misses two such types."""
    unwritten = (discord.MessageType.thread_starter_message, discord.MessageType.poll_result)
    return message.is_system() or message.type in unwritten


def sender_of(user: int, channel: object, message: int) -> Sender:
    if isinstance(channel, discord.Thread):
        return Sender(str(user), str(channel.parent_id), str(channel.id), "group", str(message))
    assert isinstance(channel, discord.abc.Snowflake)
    is_direct = isinstance(channel, discord.DMChannel)
    return Sender(str(user), str(channel.id), "", "dm" if is_direct else "group", str(message))


def press(interaction: discord.Interaction) -> Incoming | None:
    if interaction.type is not discord.InteractionType.component or not (interaction.channel and interaction.data):
        return None
    sender = sender_of(interaction.user.id, interaction.channel, interaction.id)
    return Incoming(str(interaction.id), sender, pressed=str(interaction.data.get("custom_id")))


def incoming(
    message: discord.Message, sender: Sender, *, me: discord.ClientUser, role: int | None, origin: str
) -> Incoming:
    """`role` is the bot's own, which Discord offers under the bot's name. `origin` is where a forward is from."""
    text, mentions = re.subn(rf"<@(?:!?{me.id}|&{role})>[,:]? ?", "", message.content)
    # Beside text, an embed is only Discord's preview of a link in it.
    embeds = [embed for embed in message.embeds if embed.type == "rich" or not text.strip()]
    parts = (with_slash(text.strip()), *_described(message), *(note("An embed", *_embedded(one)) for one in embeds))
    text, files = "\n".join(filter(None, (*parts, *_displayed(message)))), _attachments(message)
    forwards = tuple(_quoted(snapshot, origin) for snapshot in message.message_snapshots)
    replied_to = None if forwards else _replied_to(message, me.id)
    return Incoming(
        id=str(message.id),
        sender=sender,
        text=text or (f"@{me.name}" if mentions and not (files or forwards) else ""),
        is_addressed=sender.chat_type == "dm" or bool(mentions) or bool(replied_to and replied_to.is_ours),
        attachments=files,
        speaker=message.author.display_name,
        sent_at=message.created_at.timestamp(),
        replied_to=replied_to,
        forwards=forwards,
    )


def quote(message: discord.Message, me: int) -> Quote:
    contents: list[_Content] = [message, *message.message_snapshots]
    parts = [_quoted(content, "") for content in contents]
    return Quote(
        author="somebody whose message was forwarded" if message.message_snapshots else message.author.display_name,
        text="\n".join(part.text for part in parts if part.text),
        attachments=tuple(file for part in parts for file in part.attachments),
        is_ours=message.author.id == me,
    )


def _replied_to(message: discord.Message, me: int) -> Quote | None:
    quoted = message.reference.resolved if message.reference else None
    if isinstance(quoted, discord.Message):
        return quote(quoted, me)
    return Quote() if message.type is discord.MessageType.reply else None


def _quoted(content: _Content, author: str) -> Quote:
    embedded = [line for embed in content.embeds for line in _embedded(embed)]
    lines = (content.content, *_described(content), *embedded, *_displayed(content))
    return Quote(author=author, text="\n".join(filter(None, lines)), attachments=_attachments(content))


def _attachments(content: _Content) -> tuple[Attachment, ...]:
    return tuple(Attachment(one.url, one.filename, one.size, content.flags.voice) for one in content.attachments)


def _described(content: _Content) -> Iterator[str]:
    for sticker in content.stickers:
        yield note("A sticker", sticker.name)
    if isinstance(content, discord.Message) and content.poll:
        yield note("A poll", content.poll.question, *(answer.text for answer in content.poll.answers))


def _embedded(embed: discord.Embed) -> list[str]:
    title = linked(embed.title or "", embed.url) if embed.url else embed.title
    fields = [f"{field.name}: {field.value}" for field in embed.fields]
    return list(filter(None, (embed.author.name, title, embed.description, *fields, embed.footer.text)))


def _displayed(part: object) -> Iterator[str]:
    """The text of components. The library leaves the attribute unset on a message that came without any."""
    if isinstance(part, discord.TextDisplay):
        yield part.content
    for child in getattr(part, "components", None) or getattr(part, "children", ()):
        yield from _displayed(child)
