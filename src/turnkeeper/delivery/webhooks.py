"""The targets `webhook:NAME`: each ending is posted as JSON, signed as Standard Webhooks specifies."""

import asyncio
import base64
import contextlib
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from urllib.parse import urlsplit

import aiohttp
import msgspec

from turnkeeper.config.settings.gateway import WebhookSettings
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Turn
from turnkeeper.delivery.transport import OutboundMessage, SendError
from turnkeeper.system.http import LazySession, failure, never_left, retry_after

_SECONDS = 30
_PERMANENT = (410, 413, 422)  # the receiver is gone, or will refuse this body however often it comes


class Webhooks:
    def __init__(
        self, settings: Mapping[str, WebhookSettings], environment: Mapping[str, str], link_to: Callable[[str], str]
    ) -> None:
        """`link_to` returns the URL of the file with an id."""
        self._settings, self._link_to = settings, link_to
        self._http = LazySession(environment, timeout=aiohttp.ClientTimeout(_SECONDS))

    def retry_seconds(self, address: str) -> float:
        return self._settings[address].retry_seconds

    def parts(self, outbound: OutboundMessage) -> Sequence[str]:
        if outbound.address not in self._settings:
            raise SendError(f"config.toml has no [webhooks.{outbound.address}]. Add it, then retry.", permanent=True)
        event: dict[str, object]
        if outbound.turn:
            event = {"type": "turn.ended", "timestamp": outbound.turn.ended_at, "data": self._with_links(outbound.turn)}
        else:
            event = {"type": "note", "timestamp": datetime.now(UTC).isoformat(), "data": {"text": outbound.text}}
        return [msgspec.json.encode(event).decode()]

    def _with_links(self, turn: Turn) -> object:
        """Each try signs its links anew, so a late delivery does not bring expired ones."""
        if not (turn.answer and turn.answer.files):
            return turn
        shown = msgspec.to_builtins(turn)
        for file in shown["answer"]["files"]:
            file["url"] = self._link_to(file["id"])
        return shown

    async def send(self, outbound: OutboundMessage, index: int, part: str, *, may_repeat: bool) -> None:
        webhook = self._settings[outbound.address]
        body, headers = part.encode(), _headers(outbound.id, part, webhook.secret)
        try:
            async with self._http().post(webhook.url, data=body, headers=headers, allow_redirects=False) as reply:
                status, pause = reply.status, retry_after(reply.headers)
                excerpt = await _excerpt(reply) if status >= 400 else ""
        except (aiohttp.ClientError, OSError) as error:
            cause = f"No answer from {urlsplit(webhook.url).hostname}: {failure(error)}."
            raise SendError(cause, in_doubt=not never_left(error)) from None
        if not 200 <= status < 300:
            note = "Redirects are not followed." if 300 <= status < 400 else excerpt
            cause = f"The receiver answered HTTP {status}. {note}".rstrip()
            raise SendError(cause, permanent=status in _PERMANENT, retry_after=pause)

    async def close(self) -> None:
        await self._http.close()


async def _excerpt(reply: aiohttp.ClientResponse) -> str:
    """Return the start of a refusal's body, which may say why. The status counts even if the body never comes."""
    with contextlib.suppress(aiohttp.ClientError, OSError):
        async with asyncio.timeout(1):
            return one_line((await reply.content.read(1000)).decode(errors="replace"))
    return ""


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
        except ValueError:
            advice = "Make one with: echo whsec_$(openssl rand -base64 32)"
            raise ConfigError(f"{where} secret must be whsec_ and then base64. {advice}") from None
