"""A model's endpoint, and how requests are sent to it."""

from typing import Annotated, Any

from msgspec import field

from turnkeeper.config.settings import kinds
from turnkeeper.config.settings.kinds import Count, Dollars, NamedValues, Pause, Positive, Seconds, Secret, Table
from turnkeeper.core.entries import REMOTE_AGENT


class ModelSettings(Table, frozen=True):
    provider: str = "openai"
    """One of the [providers](#providers). Use `openai` for any OpenAI-compatible endpoint."""
    name: str = ""
    """The model's name. Default: the provider's."""
    base_url: str = ""
    """The API's URL. It may have a query, such as `?api-version=`. Default: the provider's."""
    api_key: Secret | tuple[Secret, ...] = ()
    """A key, or a pool of keys that are tried in order. Default: the provider's variable."""
    api_key_command: str = ""
    """A shell command that prints a key, for keys that expire."""
    context_window: Positive = kinds.Unchosen(128_000)
    """In tokens. History is compacted as it nears this size. Default: [the model's](models.md#the-context-window)."""
    max_output_tokens: Positive | None = None
    """The most tokens in one reply."""
    max_retries: Count = 3
    """How many times a failed request is retried on this endpoint."""
    retry_seconds: Pause = 1.0
    """The delay before the first retry. Later retries back off from it."""
    first_byte_seconds: Seconds = 300
    """How long a reply may take to begin."""
    idle_seconds: Seconds = 120
    """How long a reply that has begun may go without progress."""
    input_price: Dollars | None = None
    """Dollars per million input tokens. Default: looked up offline."""
    output_price: Dollars | None = None
    """Dollars per million output tokens. Default: looked up offline."""
    headers: NamedValues = field(default_factory=dict)
    """HTTP headers added to each request."""
    extra_body: Annotated[dict[str, Any], kinds.Secrecy.BY_NAME] = field(default_factory=dict)
    """Fields added to each request's body, such as `temperature`."""
    server_args: tuple[str, ...] = ()
    """Extra arguments for `llama-server`, with the provider `local`."""

    @property
    def is_remote_agent(self) -> bool:
        return self.provider == REMOTE_AGENT
