"""The open browsers: one for each session that needs one, at most `max_open`, and each closed when it is idle."""

import asyncio
import contextlib
import contextvars
import logging
import time
from collections.abc import AsyncIterator, Collection

from msgspec import Struct, field

from turnkeeper.config.users import Space
from turnkeeper.features.browser.browser import Browser
from turnkeeper.features.browser.folder import SessionFolder
from turnkeeper.features.browser.messages import Action, Navigate, Reply, Snapshot
from turnkeeper.features.browser.naming import named
from turnkeeper.features.browser.resets import was_reset_since
from turnkeeper.features.browser.results import result_of
from turnkeeper.features.browser.settings import BrowserSettings
from turnkeeper.runtime.engine import Engine
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.protocol import Context, Output, ToolError

log = logging.getLogger(__name__)
_CHECK_EVERY = 0.5  # seconds
_NO_PAGE = (
    "No page is open, so nothing was done. The browser closes when it is idle or restarts, or the session is reset, "
    "and earlier refs are then stale. Call browser_navigate."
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
    def __init__(self, executable: str, settings: BrowserSettings, engine: Engine) -> None:
        self._executable, self._settings, self._engine = executable, settings, engine
        self._sandbox = engine.builder.sandbox
        self._slots: dict[_Key, _Slot] = {}

    async def run(self, action: Action, context: Context, hosts: Collection[str]) -> Output:
        """Do the action in the session's browser. `hosts` are all that a person has approved for the session."""
        key = context.session, context.space
        if key not in self._slots and not isinstance(action, Navigate):
            return await self._without_a_page(context)
        slot = await self._slot(key)
        slot.calls += 1
        slot.is_wanted.clear()
        try:
            async with slot.lock:
                if slot.browser and not await self._may_go_on(slot.browser, context, hosts):
                    await _close(slot)
                if slot.browser:
                    return await slot.browser.do(action, context, hosts, ())
                if not isinstance(action, Navigate):
                    return await self._without_a_page(context)
                slot.browser = Browser(self._settings, self._sandbox, self._engine.vault.scanner, context)
                await slot.browser.open(self._executable)
                async with self._last_notes(context) as notes:
                    return await slot.browser.do(action, context, hosts, notes)
        finally:
            slot.calls, slot.used_at = slot.calls - 1, time.monotonic()

    def named(self, ref: int | None, context: Context) -> list[str]:
        slot = self._slots.get((context.session, context.space))
        browser = slot.browser if slot else None
        return named(ref, browser.seen) if browser else []

    async def close(self) -> None:
        for slot in self._slots.values():
            slot.is_wanted.set()
        await asyncio.gather(*(slot.keeper for slot in self._slots.values() if slot.keeper))

    async def _may_go_on(self, browser: Browser, context: Context, hosts: Collection[str]) -> bool:
        return not await was_reset_since(self._engine, browser.last_call.turn, context) and browser.may_go_on(hosts)

    async def _without_a_page(self, context: Context) -> Output:
        async with self._last_notes(context) as notes:
            if notes:  # A site chose the names in them, so this cannot be a plain error.
                return result_of(Reply(error=_NO_PAGE), notes, Snapshot(), context.output_cap)
        raise ToolError(_NO_PAGE)

    @contextlib.asynccontextmanager
    async def _last_notes(self, context: Context) -> AsyncIterator[list[str]]:
        """The notes that the session's previous browser has left. They are kept for later if the block fails."""
        folder = SessionFolder(self._sandbox.home.browser_of(context.session, context.space))
        last = await in_thread(folder.last_notes)
        yield last.notes if last and not await was_reset_since(self._engine, last.turn, context) else []
        if last:
            await in_thread(folder.forget_last_notes)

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
