"""The gateway, its store, and what it does after a crash."""

from typing import Annotated

from msgspec import Meta

from turnkeeper.config.settings.kinds import Amount, Pause, Positive, Seconds, Secret, Table


class ServerSettings(Table, frozen=True):
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: Annotated[int, Meta(ge=0, le=65535)] = 8642
    """The port. 0 takes a free one."""
    api_key: Secret = ""
    """The operator's key. Default: `TURNKEEPER_API_KEY`, which the first start writes to `.env`."""
    max_running: Positive = 1000
    """Turns at once on this node. Others stay queued."""
    max_queued: Positive = 100
    """Messages that may wait in one session."""
    max_streams: Positive = 2000
    """Event streams and long polls that may be open at once."""
    drain_seconds: Pause = 10
    """How long running turns may go on after SIGTERM, before they are left for the next start."""
    allowed_hosts: tuple[str, ...] = ()
    """Names, besides loopback, that a request's `Host` may have: your reverse proxy's."""
    delivery_seconds: Seconds = 86_400
    """How long a delivery is tried before it is `dead`. Time switched off does not count."""


class RecoverySettings(Table, frozen=True):
    resume: bool = True
    """Resume a gateway's turns after a shutdown or crash. Otherwise they end as `shutdown` or `restart`."""
    max_crashes: Positive = 3
    """Crashes with no finished step between them, after which a turn ends as `crash_loop`."""
    expire_seconds: Seconds = 86_400
    """How long until a crashed turn is too old to resume, and ends as `expired`."""


class StoreSettings(Table, frozen=True):
    url: str = ""
    """A `postgresql://` URL, which every node of a cluster shares. Default: `state.db` in the home."""
    node_timeout_seconds: Seconds = 15
    """How long a node may be silent before its turns are taken over."""
    connections: Positive = 8
    """Connections to PostgreSQL for this process's transactions. It opens up to 8 more for other work."""
    keep_days: Amount | None = None
    """The gateway deletes turns this long after their ending, with their idempotency keys. Default: never."""


class WebhookSettings(Table, frozen=True):
    url: str
    """Where each ending is posted."""
    secret: Secret = ""
    """`whsec_` and a key in base64, to sign with as Standard Webhooks specifies. Default: unsigned."""
    retry_seconds: Seconds = 5.0
    """The first back-off."""
