"""The browser's tools. Their schemas go with every request, so they are short. The rest is imported on first use."""

import importlib
import re
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from turnkeeper.core.entries import Rule
from turnkeeper.core.text import one_line
from turnkeeper.features.browser import messages
from turnkeeper.features.browser.network import hosts_to_ask_for, page_url
from turnkeeper.features.browser.settings import BrowserSettings
from turnkeeper.features.web.leaks import refuse_secrets
from turnkeeper.runtime.engine import Engine
from turnkeeper.sandbox.hosts import opening
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.paths import to_read
from turnkeeper.tools.protocol import Context, Need, Output, Prepared, Tool, ToolError
from turnkeeper.tools.showing import quoted

if TYPE_CHECKING:
    from turnkeeper.features.browser.pool import BrowserPool

_MOST_UPLOADS = 20


class Navigate(Struct, frozen=True):
    url: str
    hosts: list[str] = []


class Snapshot(Struct, frozen=True):
    full: bool = False
    offset: Annotated[int, Meta(ge=0)] = 0


class Click(Struct, frozen=True):
    ref: str
    files: list[str] = []
    hosts: list[str] = []


class Type(Struct, frozen=True):
    ref: str
    text: str


class Scroll(Struct, frozen=True):
    direction: Literal["up", "down"]


class Back(Struct, frozen=True):
    pass


class Press(Struct, frozen=True):
    key: str


class Vision(Struct, frozen=True):
    question: str = ""


class BrowserTools:
    def __init__(self, executable: str, settings: BrowserSettings, engine: Engine) -> None:
        self._executable, self._settings, self._engine = executable, settings, engine
        self._sandbox, self._scanner = engine.builder.sandbox, engine.vault.scanner
        self._pool: BrowserPool | None = None

    def tools(self) -> list[Tool]:
        """Only the two that look are repeatable, so the others keep their order and never run twice."""
        return [
            define("browser_navigate", "Open a page in a real browser. Returns a snapshot.", Navigate, self._navigate),
            define("browser_snapshot", "Read the page. full adds URLs.", Snapshot, self._snapshot, repeatable=True),
            define("browser_click", "Click a ref, such as e5. files uploads.", Click, self._click),
            define("browser_type", "Fill a field, or choose a select's option.", Type, self._type),
            define("browser_scroll", "Scroll the page.", Scroll, self._scroll),
            define("browser_back", "Go back.", Back, self._back),
            define("browser_press", "Press a key, such as Enter.", Press, self._press),
            define("browser_vision", "See and save a screenshot.", Vision, self._vision, repeatable=True),
        ]

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()

    def _navigate(self, call: Navigate, context: Context) -> Prepared:
        refuse_secrets(call.url, "The URL", self._scanner)
        url = page_url(call.url)
        return self._widening(messages.Navigate(url), context, f"Open {quoted(url)}", [url, *call.hosts])

    def _click(self, call: Click, context: Context) -> Prepared:
        if len(call.files) > _MOST_UPLOADS:
            raise ToolError(f"files has more than {_MOST_UPLOADS} paths.")
        targets = [to_read(name, context, self._sandbox, is_one_file=True) for name in call.files]
        click = messages.Click(_number_of(call.ref), tuple(target.path for target in targets))
        shown = "\n".join([f"Click e{click.ref}", *(f"Upload {quoted(path)}" for path in click.files)])
        if not (call.files or call.hosts):
            return self._prepared(click, context, shown)
        return self._widening(click, context, shown, call.hosts, *(need for one in targets for need in one.needs))

    def _type(self, call: Type, context: Context) -> Prepared:
        refuse_secrets(call.text, "The text", self._scanner)
        typed = messages.Type(_number_of(call.ref), call.text)
        return self._prepared(typed, context, f"Type {quoted(call.text)} into e{typed.ref}")

    def _press(self, call: Press, context: Context) -> Prepared:
        refuse_secrets(call.key, "The key", self._scanner)
        return self._prepared(messages.Press(call.key), context, f"Press {quoted(call.key)}")

    def _scroll(self, call: Scroll, context: Context) -> Prepared:
        return self._prepared(messages.Scroll(call.direction), context)

    def _back(self, call: Back, context: Context) -> Prepared:
        return self._prepared(messages.Back(), context)

    def _snapshot(self, call: Snapshot, context: Context) -> Prepared:
        return self._prepared(messages.Snapshot(call.full, call.offset), context)

    def _vision(self, call: Vision, context: Context) -> Prepared:
        async def run() -> Output:
            seen = await self._run(messages.Screenshot(), context, [])
            if not (call.question and seen.images):
                return seen
            text = f"{seen.text}\nLook at it to answer: {one_line(call.question, 200)}"
            return Output(text, outside=True, images=seen.images)

        return Prepared(run)

    def _prepared(self, action: messages.Action, context: Context, shown: str = "") -> Prepared:
        show = (lambda: self._shown([shown], action, context)) if shown else None
        return Prepared(lambda: self._run(action, context, []), show=show)

    def _shown(self, lines: list[str], action: messages.Action, context: Context) -> str:
        """A ref means nothing to the person who is asked, so add its element and its page."""
        ref = action.ref if isinstance(action, messages.Click | messages.Type) else None
        is_on_a_page = not isinstance(action, messages.Navigate)
        return "\n".join([*lines, *(self._pool.named(ref, context) if self._pool and is_on_a_page else ())])

    def _widening(
        self, action: messages.Action, context: Context, shown: str, named: list[str], *others: Need
    ) -> Prepared:
        """Prepare a call that may reach past the sandbox. `named` holds hosts and URLs."""
        for text in named:
            refuse_secrets(text, "A host", self._scanner)
        hosts = hosts_to_ask_for(named, self._sandbox, context.space)
        needs = [Need(f"it reaches {host}", Rule("host", host), widens=True) for host in hosts]
        lines = [*(f"# {opening(host)}" for host in hosts), shown]
        # Under `approvals = "always"`, the call is asked about even if its hosts have been approved.
        itself = Need(None, Rule("call", f"browser {shown}"))
        return Prepared(
            lambda: self._run(action, context, hosts),
            (*needs, *others, itself),
            show=lambda: self._shown(lines, action, context),
        )

    async def _run(self, action: messages.Action, context: Context, granted: list[str]) -> Output:
        if self._pool is None:
            await in_thread(importlib.import_module, "turnkeeper.features.browser.pool")
        from turnkeeper.features.browser.pool import BrowserPool

        self._pool = self._pool or BrowserPool(self._executable, self._settings, self._engine)
        hosts = {*granted, *(await context.network.hosts() if context.network else ())}
        return await self._pool.run(action, context, hosts)


def _number_of(ref: str) -> int:
    if not (found := re.fullmatch(r"\[?(?:ref=)?@?e([0-9]{1,15})\]?", ref.strip())):
        raise ToolError(f"{one_line(ref, 80)!r} is no ref. Take one from the snapshot, such as e5.")
    return int(found[1])
