"""Making a browser context that holds a profile's site storage. Playwright restores either all of it or none."""

import json
from typing import Any, NamedTuple, cast

from playwright.async_api import Browser, BrowserContext, Error, StorageState


class _Part(NamedTuple):
    """An origin's `localStorage`, or one of its databases."""

    origin: str
    kind: str
    items: list[Any]


async def restore(browser: Browser, proxy: str, records: dict[str, str]) -> BrowserContext | None:
    """Leave out only the parts that cannot be restored, such as a database of `File`s. None if even that fails."""

    async def context_with(parts: list[_Part]) -> BrowserContext | None:
        try:
            return await browser.new_context(proxy={"server": proxy}, storage_state=_state_of(parts))
        except Error:
            return None

    async def sound_among(failed: list[_Part]) -> list[_Part]:
        """Search by halves, since each try takes a new context."""
        sound: list[_Part] = []
        for half in filter(None, (failed[: len(failed) // 2], failed[len(failed) // 2 :])):
            if context := await context_with(half):
                await context.close()
                sound += half
            elif len(half) > 1:
                sound += await sound_among(half)
        return sound

    parts = _parts_of(records)
    return await context_with(parts) or await context_with(await sound_among(parts))


def _parts_of(records: dict[str, str]) -> list[_Part]:
    parts: list[_Part] = []
    for key, value in records.items():
        (kind, _, origin), items = key.partition(" "), json.loads(value)
        groups = [[database] for database in items] if kind == "indexedDB" else [items]
        parts += [_Part(origin, kind, group) for group in groups]
    return parts


def _state_of(parts: list[_Part]) -> StorageState:
    origins: dict[str, dict[str, Any]] = {}
    for origin, kind, items in parts:
        origins.setdefault(origin, {"origin": origin, "localStorage": []}).setdefault(kind, []).extend(items)
    return cast(StorageState, {"cookies": [], "origins": list(origins.values())})
