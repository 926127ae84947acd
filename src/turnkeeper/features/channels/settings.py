"""Chat platforms, the transcription of their voice notes, and spoken replies."""

from typing import Annotated, Literal

from msgspec import Meta

from turnkeeper.config.settings.kinds import Amount, Seconds, Secret, Section, Table


class ChannelSettings(Table, frozen=True):
    token: Secret = ""
    """The bot's token."""
    base_url: str = ""
    """The URL of the platform's API, or for Matrix the homeserver. Default: the platform's public API."""
    allowed_users: tuple[int | str, ...] = ()
    """The ids of the accounts that may use the bot, besides those of [users](people.md). Nobody else is served."""
    pairing: bool = False
    """Give a stranger who writes a [pairing code](people.md#pairing), which an admin can approve."""
    busy: Literal["interrupt", "queue", "steer"] = "interrupt"
    """What a new message does while its sender's turn is still running."""
    home: int | str = ""
    """The chat, or `CHAT:THREAD`, that gets deliveries addressed only by the channel's name. `/sethome` sets it."""
    agent: str | None = None
    """The profile that answers on this channel."""
    preview_seconds: Annotated[float, Meta(ge=0)] = 1.5
    """The pause between updates of a live preview, or longer if the platform needs it. 0 turns previews off."""
    max_file_mb: Amount = 20
    """The largest attachment that is accepted, in megabytes."""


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
    """An OpenAI-style API with `/audio/transcriptions` and `/audio/speech`. Default: OpenAI's, if `api_key` is set."""
    api_key: Secret = ""
    """The key for that API."""
    model: str = "whisper-1"
    """The transcription model of that API."""
    local: str = ""
    """Transcribe on this machine instead, with this faster-whisper model: a name such as `small`, or a folder."""
    language: str | None = None
    """The spoken language, such as `en`. Default: detected."""
    timeout_seconds: Seconds = 120
    """The time limit of one transcription."""
    speak: bool = False
    """Also answer a voice note with a [voice message](channels.md#spoken-replies)."""
    speech_model: str = "tts-1"
    """The text-to-speech model of that API."""
    speech_voice: str = "alloy"
    """The voice of that model."""
    speech_seconds: Seconds = 30
    """The time limit for making one spoken reply. The chat's next message may wait this long."""


CHANNELS = Section("channels", Channels, "[Chat platforms](channels.md).")
VOICE = Section(
    "voice", VoiceSettings, "How [voice notes](channels.md#voice-notes-and-files) are transcribed and answered."
)
