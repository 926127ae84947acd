"""Adds the `browser_` tools, where Playwright and a Chromium are installed."""

from collections.abc import Iterable

from turnkeeper.app.feature import Feature
from turnkeeper.config.home import Home
from turnkeeper.features.browser.executable import find_chromium, warnings
from turnkeeper.features.browser.settings import BROWSER
from turnkeeper.runtime.engine import Engine
from turnkeeper.tools.protocol import Tool


class BrowserFeature(Feature):
    settings = (BROWSER,)

    def tools(self, engine: Engine) -> Iterable[Tool]:
        if (executable := find_chromium(engine.home)) is None:
            return ()
        from turnkeeper.features.browser.tools import BrowserTools

        browser = BrowserTools(executable, BROWSER.of(engine.home.settings), engine)
        engine.on_close.append(browser.close)
        return browser.tools()

    def check(self, home: Home) -> None:
        find_chromium(home)

    def warnings(self, home: Home) -> Iterable[str]:
        return warnings(home)


FEATURE = BrowserFeature()
