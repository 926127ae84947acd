"""The targets `webhook:NAME`: each ending is posted as JSON, signed as Standard Webhooks specifies."""

import asyncio
import base64
import binascii
import contextlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from urllib.parse import urlsplit

import aiohttp
import msgspec

from turnkeeper.config.settings.gateway import WebhookSettings
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.text import one_line
from turnkeeper.delivery.transport import OutboundMessage, SendError
from turnkeeper.system.http import LazySession, failure, never_left, retry_after

_SECONDS = 30
_NEVER = (410, 413, 422)  # the receiver is gone, or will refuse this body however often it comes


class Webhooks:
    def __init__(self, settings: Mapping[str, WebhookSettings], environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._http = LazySession(environment, timeout=aiohttp.ClientTimeout(_SECONDS))

    def retry_seconds(self, address: str) -> float:
        return self._settings[address].retry_seconds

    def parts(self, outbound: OutboundMessage) -> Sequence[str]:
        if outbound.address not in self._settings:
            raise SendError(f"config.toml has no [webhooks.{outbound.address}]. Add it, then retry.", permanent=True)
        event: dict[str, object]
        if outbound.turn:
            event = {"type": "turn.ended", "timestamp": outbound.turn.ended_at, "data": outbound.turn}
        else:
            event = {"type": "note", "timestamp": datetime.now(UTC).isoformat(), "data": {"text": outbound.text}}
        return [msgspec.json.encode(event).decode()]

    async def send(self, outbound: OutboundMessage, index: int, part: str, *, may_repeat: bool) -> None:
        webhook = self._settings[outbound.address]
        headers = _headers(outbound.id, part, webhook.secret)
        try:
            async with self._http().post(
                webhook.url, data=part.encode(), headers=headers, allow_redirects=False
            ) as reply:
                status, pause = reply.status, retry_after(reply.headers)
                said = b"" if status < 400 else await _beginning(reply)
        except (aiohttp.ClientError, OSError) as error:
            cause = f"No answer from {urlsplit(webhook.url).hostname}: {failure(error)}."
            raise SendError(cause, in_doubt=not never_left(error)) from None
        if not 200 <= status < 300:
            note = (
                " Redirects are not followed." if 300 <= status < 400 else f" {one_line(said.decode(errors='replace'))}"
            )
            raise SendError(
                f"The receiver answered HTTP {status}.{note.rstrip()}", permanent=status in _NEVER, retry_after=pause
            )

    async def close(self) -> None:
        await self._http.close()


async def _beginning(reply: aiohttp.ClientResponse) -> bytes:
    """Of a refusal's body, which may say why. The status counts even if that never comes."""
    with contextlib.suppress(aiohttp.ClientError, OSError):
        async with asyncio.timeout(1):
            return await reply.content.read(1000)
    return b""


def _headers(delivery: str, body: str, secret: str) -> dict[str, str]:
    now = datetime.now(UTC)
    headers = {"Content-Type": "application/json", "User-Agent": "turnkeeper"}
    headers |= {"webhook-id": delivery, "webhook-timestamp": str(int(now.timestamp()))}
    if secret:
        from standardwebhooks import Webhook

        headers["webhook-signature"] = Webhook(secret).sign(delivery, now, body)
    return headers


def check(settings: Mapping[str, WebhookSettings]) -> None:
    for name, webhook in settings.items():
        _check(name, webhook)


def _check(name: str, webhook: WebhookSettings) -> None:
    where = f"config.toml: [webhooks.{name}]"
    try:
        parts = urlsplit(webhook.url)
        is_url = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url:
        raise ConfigError(f"{where} url must be an http or https URL.")
    key = webhook.secret.removeprefix("whsec_").rstrip("=")
    try:
        base64.b64decode(key + "=" * (-len(key) % 4), validate=True)
    except (binascii.Error, ValueError):
        advice = "Make one with: echo whsec_$(openssl rand -base64 32)"
        raise ConfigError(f"{where} secret must be whsec_ and then base64. {advice}") from None
