"""What OpenRouter adds to the formats that it speaks."""

from typing import Any
from urllib.parse import urlsplit

from turnkeeper.config.settings import ModelSettings


def is_openrouter(settings: ModelSettings) -> bool:
    host = urlsplit(settings.base_url).hostname or ""
    return settings.provider == "openrouter" or f".{host}".endswith(".openrouter.ai")


def is_claude_through_openrouter(settings: ModelSettings) -> bool:
    return is_openrouter(settings) and any(word in settings.name.lower() for word in ("anthropic/", "claude"))


def reported_cost(cost: Any, details: Any, is_byok: Any) -> float | None:
    """Dollars, from the fields of `usage`. With the user's own upstream key (BYOK), `cost` is only OpenRouter's fee."""
    fee = _dollars(cost)
    if fee is None:
        return None
    upstream = _dollars(details.get("upstream_inference_cost")) if isinstance(details, dict) else None
    if is_byok is None:  # older replies lack the flag, and state an upstream cost of its own only for such a key
        is_byok = upstream not in (None, fee)
    if not is_byok:
        return fee
    return None if upstream is None else fee + upstream


def _dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 1e6 else None
