"""What a reply cost: by the configured prices, by the provider's own report, or by the catalog of genai-prices."""

import asyncio
import contextlib
import functools
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from turnkeeper.config.settings import ModelSettings
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.policy import OWN_HARDWARE
from turnkeeper.core.replies import Reply, Usage
from turnkeeper.core.text import one_line
from turnkeeper.core.transcript import estimate
from turnkeeper.models.openrouter import is_openrouter
from turnkeeper.models.protocol import Request
from turnkeeper.models.sizes import estimated_tokens
from turnkeeper.system.threads import in_thread

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_NEED_NO_PRICE = (*OWN_HARDWARE, "scripted", "proxy")  # a remote agent reports its own cost


def require_prices(endpoints: Iterable[ModelSettings]) -> None:
    """Raise ConfigError if an endpoint's price is unknown, so that a spending cap could not count its replies."""
    for position, settings in enumerate(endpoints):
        if settings.provider in _NEED_NO_PRICE or is_openrouter(settings) or _is_configured(settings):
            continue
        if _cost(settings, _look_up(settings.provider, settings.name, settings.base_url), Usage()) is None:
            table = f"[[fallbacks]] #{position}" if position else "[model]"
            raise ConfigError(
                f'The price of the model "{one_line(settings.name, 80)}" is unknown, so max_cost_usd, '
                f"daily_cost_usd and monthly_cost_usd cannot hold. Name the model in {table} with its input_price and "
                "output_price (0 if it is free), or remove the cap."
            )


class Prices:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._is_configured = _is_configured(settings)
        self._wants_catalog = not self._is_configured and settings.provider not in _NEED_NO_PRICE
        self._trusts_reports = not self._is_configured and is_openrouter(settings)
        self._listing: asyncio.Future[ModelInfo | None] | None = None

    def prepare(self) -> None:
        """Start to load the catalog, which takes about as long as a quick model takes to reply."""
        if not self._trusts_reports:
            self._load()

    async def priced(self, reply: Reply, request: Request) -> Reply:
        """The reply with its cost. On the way in, `usage.cost_usd` is what the provider reported, if anything."""
        usage, reported = reply.usage, reply.usage.cost_usd
        if reported is not None and self._trusts_reports:
            return reply
        is_counted = bool(usage.input_tokens or usage.output_tokens)
        if is_counted and (cost := await self.of(usage)) is not None:
            return replace(reply, usage=replace(usage, cost_usd=cost))
        if reported is not None:
            return reply
        guess = await self.of(Usage(estimated_tokens(request), estimate(reply.message))) if not is_counted else None
        is_free = self._settings.provider in OWN_HARDWARE or (reply.is_empty and not is_counted)
        return replace(reply, estimated_usd=0.0 if guess is None and is_free else guess)

    def close(self) -> None:
        if self._listing is not None and not self._listing.done():
            self._listing = None  # the future belongs to an event loop that may be about to end

    async def of(self, usage: Usage) -> float | None:
        if not usage.input_tokens and not usage.output_tokens:
            return None
        self._load()
        model = None if self._listing is None else await asyncio.shield(self._listing)
        return _cost(self._settings, model, usage)

    def _load(self) -> None:
        if self._wants_catalog and self._listing is None:
            self._listing = in_thread(_look_up, self._settings.provider, self._settings.name, self._settings.base_url)


def _is_configured(settings: ModelSettings) -> bool:
    return settings.input_price is not None and settings.output_price is not None


def _cost(settings: ModelSettings, model: "ModelInfo | None", usage: Usage) -> float | None:
    """Return the cost in dollars. The library's own sum uses Decimal, which takes as much CPU as reading the reply."""
    listed = model.get_prices(datetime.now(UTC)) if model else None

    def rate(configured: float | None, name: str) -> float | None:
        return _tier(getattr(listed, name, None), usage.input_tokens) if configured is None else configured

    fresh, output = rate(settings.input_price, "input_mtok"), rate(settings.output_price, "output_mtok")
    if fresh is None or output is None:
        return None
    millionths = usage.input_tokens * fresh + usage.output_tokens * output
    for tokens, name in ((usage.cache_read_tokens, "cache_read_mtok"), (usage.cache_write_tokens, "cache_write_mtok")):
        if tokens and (cached := rate(settings.input_price, name)) is not None:
            millionths += min(tokens, usage.input_tokens) * (cached - fresh)
    return max(millionths, 0) / 1e6


def _tier(price: Any, input_tokens: int) -> float | None:
    """Return the price that applies. A long prompt moves all the tokens of its request to a more expensive tier."""
    if hasattr(price, "tiers"):
        price = next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base)
    return None if price is None else float(price)


@functools.lru_cache(maxsize=64)
def _look_up(provider: str, name: str, base_url: str) -> "ModelInfo | None":
    import genai_prices

    nothing, name = genai_prices.Usage(), name.removeprefix("models/")
    with contextlib.suppress(LookupError):
        return genai_prices.calc_price(nothing, name, provider_api_url=base_url).model
    provider_id = "openai" if provider == "responses" else provider
    with contextlib.suppress(LookupError):
        return genai_prices.calc_price(nothing, name, provider_id=provider_id).model
    return None
