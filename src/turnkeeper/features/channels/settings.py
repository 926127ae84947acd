"""Chat platforms, and the transcription of their voice notes."""

from typing import Annotated, Literal

from msgspec import Meta

from turnkeeper.config.settings.kinds import Amount, Seconds, Secret, Section, Table


class ChannelSettings(Table, frozen=True):
    token: Secret = ""
    """The bot's token."""
    base_url: str = ""
    """Where the platform's API is. Default: its public one. For Matrix, the homeserver."""
    allowed_users: tuple[int | str, ...] = ()
    """The ids of those who are served. Nobody else is."""
    busy: Literal["interrupt", "queue", "steer"] = "interrupt"
    """What a message does while its sender's turn is running."""
    home: int | str = ""
    """The chat, or `CHAT:THREAD`, that the channel's bare name delivers to. `/sethome` writes it."""
    agent: str | None = None
    """The profile that answers."""
    preview_seconds: Annotated[float, Meta(ge=0)] = 1.5
    """The pause between updates of a live preview, or longer if the platform needs it. 0 turns previews off."""
    max_file_mb: Amount = 20
    """The largest attachment that is taken."""


class SlackSettings(ChannelSettings, frozen=True):
    app_token: Secret = ""
    """The app-level token for Socket Mode."""


class Channels(Table, frozen=True):
    telegram: ChannelSettings | None = None
    """[Telegram](telegram.md)."""
    discord: ChannelSettings | None = None
    """[Discord](discord.md)."""
    matrix: ChannelSettings | None = None
    """[Matrix](matrix.md)."""
    slack: SlackSettings | None = None
    """[Slack](slack.md)."""

    def configured(self) -> dict[str, ChannelSettings]:
        return {name: table for name in self.__struct_fields__ if (table := getattr(self, name))}


class VoiceSettings(Table, frozen=True):
    base_url: str = ""
    """An OpenAI-style API with `/audio/transcriptions`. Default: OpenAI's, if `api_key` is set."""
    api_key: Secret = ""
    """Its key."""
    model: str = "whisper-1"
    """Its model."""
    local: str = ""
    """Instead, transcribe here with faster-whisper: a model's name, such as `small`, or a folder."""
    language: str | None = None
    """The language that is spoken, as in `en`. Default: detected."""
    timeout_seconds: Seconds = 120
    """The longest that one transcription may take."""


CHANNELS = Section("channels", Channels, "[Chat platforms](channels.md).")
VOICE = Section("voice", VoiceSettings, "How [voice notes](channels.md#voice-notes-and-files) are transcribed.")
