"""What OpenRouter adds to the formats that it speaks."""

from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from turnkeeper.config.settings import ModelSettings


def is_openrouter(settings: ModelSettings) -> bool:
    host = urlsplit(settings.base_url).hostname or ""
    return settings.provider == "openrouter" or f".{host}".endswith(".openrouter.ai")


def is_claude_through_openrouter(settings: ModelSettings) -> bool:
    return is_openrouter(settings) and any(word in settings.name.lower() for word in ("anthropic/", "claude"))


class CostReport(Struct, gc=False):
    """The fields that OpenRouter adds to `usage` in every format."""

    cost: Any = None
    cost_details: Any = None
    is_byok: Any = None

    def dollars(self) -> float | None:
        """The whole cost. With the user's own upstream key (BYOK), `cost` is only OpenRouter's fee."""
        if (fee := _dollars(self.cost)) is None:
            return None
        details = self.cost_details
        upstream = _dollars(details.get("upstream_inference_cost")) if isinstance(details, dict) else None
        # Older replies lack the flag. They state a different upstream cost only for BYOK.
        is_byok = upstream not in (None, fee) if self.is_byok is None else self.is_byok
        if not is_byok:
            return fee
        return None if upstream is None else fee + upstream


def _dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 1e6 else None
