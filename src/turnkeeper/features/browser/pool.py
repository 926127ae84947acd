"""The open browsers: one for each session that needs one, at most `max_open`, and each closed when it is idle."""

import asyncio
import contextlib
import contextvars
import logging
import time
from collections.abc import Collection

from msgspec import Struct, field

from turnkeeper.config.users import Space
from turnkeeper.features.browser.browser import Browser
from turnkeeper.features.browser.messages import Action, Navigate
from turnkeeper.features.browser.settings import BrowserSettings
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.tools.protocol import Context, Output, ToolError

log = logging.getLogger(__name__)
_CHECK_EVERY = 0.5  # seconds
_NO_PAGE = (
    "No page is open, so nothing was done. The browser closes when it is idle or restarts, and earlier refs are then "
    "stale. Call browser_navigate."
)
_Key = tuple[str, Space]


class _Slot(Struct):
    """A session's place among the open browsers. It is given up when no call needs it and it has no browser."""

    browser: Browser | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    calls: int = 0  # that run, or wait for the lock
    used_at: float = 0
    is_wanted: asyncio.Event = field(default_factory=asyncio.Event)  # by another session, or for shutting down
    keeper: "asyncio.Task[None] | None" = None


class BrowserPool:
    def __init__(self, executable: str, settings: BrowserSettings, sandbox: Sandbox) -> None:
        self._executable, self._settings, self._sandbox = executable, settings, sandbox
        self._slots: dict[_Key, _Slot] = {}

    async def run(self, action: Action, context: Context, hosts: Collection[str]) -> Output:
        """Do the action in the session's browser. `hosts` are all that a person has approved for the session."""
        key = context.session, context.space
        if key not in self._slots and not isinstance(action, Navigate):
            raise ToolError(_NO_PAGE)
        slot = await self._slot(key)
        slot.calls += 1
        slot.is_wanted.clear()
        try:
            async with slot.lock:
                if slot.browser and not slot.browser.may_go_on(hosts):
                    await _close(slot)
                if slot.browser is None:
                    if not isinstance(action, Navigate):
                        raise ToolError(_NO_PAGE)
                    slot.browser = Browser(self._settings, self._sandbox, context)
                    await slot.browser.open(self._executable)
                return await slot.browser.do(action, context, hosts)
        finally:
            slot.calls, slot.used_at = slot.calls - 1, time.monotonic()

    async def close(self) -> None:
        for slot in self._slots.values():
            slot.is_wanted.set()
        await asyncio.gather(*(slot.keeper for slot in self._slots.values() if slot.keeper))

    async def _slot(self, key: _Key) -> _Slot:
        """Find or make the session's slot. If all are taken, the browser that has been idle longest makes way."""
        deadline = time.monotonic() + self._settings.timeout_seconds
        while key not in self._slots and len(self._slots) >= self._settings.max_open:
            if time.monotonic() > deadline:
                raise ToolError("Every browser is busy with another conversation, so nothing was done. Try again.")
            idle = [slot for slot in self._slots.values() if not slot.calls]
            if idle and not any(slot.is_wanted.is_set() for slot in idle):
                min(idle, key=lambda slot: (slot.browser is not None, slot.used_at)).is_wanted.set()
            await asyncio.wait(
                [slot.keeper for slot in self._slots.values() if slot.keeper],
                timeout=_CHECK_EVERY,
                return_when=asyncio.FIRST_COMPLETED,
            )
        if key not in self._slots:
            slot = self._slots[key] = _Slot()
            slot.keeper = asyncio.create_task(self._keep(key, slot), context=contextvars.Context())
        return self._slots[key]

    async def _keep(self, key: _Key, slot: _Slot) -> None:
        """Poll, since another process may delete the session or its user without telling this one."""
        while slot.browser or slot.calls:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(slot.is_wanted.wait(), _CHECK_EVERY)
            is_idle = time.monotonic() - slot.used_at >= self._settings.idle_seconds
            is_over = is_idle or not (slot.browser and slot.browser.is_open)
            if slot.is_wanted.is_set() or (is_over and not slot.calls):
                async with slot.lock:
                    await _close(slot)
        del self._slots[key]


async def _close(slot: _Slot) -> None:
    try:
        if slot.browser:
            await slot.browser.close()
    except OSError as error:
        log.warning("A browser's profile could not be saved: %s", error)
    slot.browser = None
