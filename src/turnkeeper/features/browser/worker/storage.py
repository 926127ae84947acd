"""Turning a profile's records into a browser's cookies and site storage, and back."""

import asyncio
import contextlib
import json
from typing import Any, Self, cast

from playwright.async_api import Browser, BrowserContext, Error, Page

from turnkeeper.features.browser.messages import COOKIE, Changes, changed, changes_between, cookies_in
from turnkeeper.features.browser.worker.restoring import restore

_KINDS = ("localStorage", "indexedDB")
_LONGEST = 1_000_000  # characters in one record. More than that is a site's cache, and not a login
_READ_SECONDS = 10
_LOCAL_STORAGE = "[location.origin, Object.keys(localStorage).map(name => ({name, value: localStorage.getItem(name)}))]"


class Storage:
    """Reports only what has changed, so that it does not undo what other sessions have stored meanwhile."""

    def __init__(self, context: BrowserContext, known: dict[str, str]) -> None:
        self.context, self._known = context, known

    @classmethod
    async def restored(cls, browser: Browser, proxy: str, records: dict[str, str]) -> Self:
        stored = {key: value for key, value in records.items() if not key.startswith(COOKIE)}
        context = await restore(browser, proxy, stored)
        # If nothing could be restored, none of it counts as known, or the next save would delete it all.
        storage = cls(context, stored) if context else cls(await browser.new_context(proxy={"server": proxy}), {})
        await storage.apply({**cookies_in(records)})
        return storage

    async def apply(self, cookies: Changes) -> None:
        if not cookies:
            return
        for key in (key for key, value in cookies.items() if value is None):
            name, domain, path, _ = json.loads(key.removeprefix(COOKIE))
            await self.context.clear_cookies(name=name, domain=domain, path=path)
        added = [json.loads(value) for value in cookies.values() if value]
        try:
            await self.context.add_cookies(added)
        except Error:  # One cookie that Chromium refuses fails them all.
            for cookie in added:
                with contextlib.suppress(Error):
                    await self.context.add_cookies([cookie])
        as_kept = await self._cookies()
        self._known = changed(self._known, {key: as_kept.get(key, value) for key, value in cookies.items()})

    async def local_storage(self, page: Page) -> Changes:
        """The record of the page's own origin, which is quick to read."""
        with contextlib.suppress(Error, TypeError, ValueError, KeyError):  # The page may have none, or have faked it.
            origin, items = await page.evaluate(_LOCAL_STORAGE)
            if page.url.startswith(f"{origin}/"):
                return {f"localStorage {origin}": _record(items)}
        return {}

    async def changes(self, local: Changes) -> Changes:
        gone: Changes = dict.fromkeys(cookies_in(self._known))
        return self._changes_to(changed(self._known, {**gone, **await self._cookies(), **local}))

    async def last_changes(self) -> Changes:
        """Read every origin, with its IndexedDB. That is too slow to do after each action."""
        try:
            state = await asyncio.wait_for(self.context.storage_state(indexed_db=True), _READ_SECONDS)
        except (Error, TimeoutError):  # The stored records then stay as they are.
            return await self.changes({})
        origins = cast(list[dict[str, Any]], state["origins"])
        stored = {f"{kind} {one['origin']}": _record(one.get(kind, [])) for one in origins for kind in _KINDS}
        return self._changes_to(changed(await self._cookies(), stored))

    def _changes_to(self, records: dict[str, str]) -> Changes:
        changes, self._known = changes_between(self._known, records), records
        return changes

    async def _cookies(self) -> dict[str, str]:
        names = ("name", "domain", "path", "partitionKey")
        cookies = await self.context.cookies()
        return {COOKIE + json.dumps([one.get(name) for name in names]): json.dumps(one) for one in cookies}


def _record(items: list[dict[str, Any]]) -> str | None:
    text = json.dumps(sorted(items, key=lambda item: item["name"]), sort_keys=True)
    return text if items and len(text) <= _LONGEST else None
