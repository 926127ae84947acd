"""The gateway, its store, and what it does after a crash."""

from typing import Annotated

from msgspec import Meta

from turnkeeper.config.settings.kinds import Amount, Pause, Positive, Seconds, Secret, Table


class ServerSettings(Table, frozen=True):
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: Annotated[int, Meta(ge=0, le=65535)] = 8642
    """The port to listen on. 0 picks a free port."""
    api_key: Secret = ""
    """The operator's key. Default: `TURNKEEPER_API_KEY`, which the first start writes to `.env`."""
    max_running: Positive = 1000
    """How many turns may run at once on this node. The rest stay queued."""
    max_queued: Positive = 100
    """How many messages may wait in one session."""
    max_streams: Positive = 2000
    """How many event streams and long polls may be open at once."""
    drain_seconds: Pause = 10
    """How long running turns may continue after SIGTERM, before they are left for the next start."""
    allowed_hosts: tuple[str, ...] = ()
    """The names, besides loopback, that are accepted in a request's `Host` header, such as your reverse proxy's."""
    public_url: str = ""
    """The gateway's address as others reach it, for [links to files](files.md#links). Default: where it listens."""
    delivery_seconds: Seconds = 86_400
    """How long a delivery is retried before it becomes `dead`. Downtime does not count."""


class RecoverySettings(Table, frozen=True):
    resume: bool = True
    """Resume a gateway's turns after a shutdown or crash. Otherwise they end as `shutdown` or `restart`."""
    max_crashes: Positive = 3
    """A turn ends as `crash_loop` after this many crashes with no finished step between them."""
    expire_seconds: Seconds = 86_400
    """How long a crashed turn can still be resumed. After that it ends as `expired`."""


class StoreSettings(Table, frozen=True):
    url: str = ""
    """A `postgresql://` URL, which every node of a cluster shares. Default: `state.db` in the home."""
    blobs_url: str = ""
    """An S3-compatible [bucket for files](storage.md). Default: the home, or else PostgreSQL."""
    max_file_mb: Amount = 200
    """The largest [file](files.md) that is taken in or sent, in megabytes."""
    node_timeout_seconds: Seconds = 15
    """How long a node may be silent before its turns are taken over."""
    connections: Positive = 8
    """How many PostgreSQL connections each process uses for transactions. It opens up to 8 more for other work."""
    keep_days: Amount | None = None
    """The gateway deletes turns, with their keys and files, and uploads, after this many days. Default: never."""


class WebhookSettings(Table, frozen=True):
    url: str
    """The URL that each turn's ending is posted to."""
    secret: Secret = ""
    """The signing key, as Standard Webhooks specifies: `whsec_` and then base64. Default: unsigned."""
    retry_seconds: Seconds = 5.0
    """The delay before the first retry. Later retries back off from it."""
