"""A chat message as the inbox stores it."""

from turnkeeper.features.channels.adapters.protocol import Incoming


class StoredMessage(Incoming, frozen=True):
    follows: bool = False  # it is a further piece of its sender's previous message
    was_missed: bool = False  # it was caught up, so it may be much older than its receipt
    is_amid_talk: bool = False  # somebody else has just spoken in the chat, and not to the bot
