"""Adds `web_extract`, and `web_search` if a search service is configured."""

from collections.abc import Iterable

from turnkeeper.app.feature import Feature
from turnkeeper.features.web.extract import web_extract
from turnkeeper.features.web.search import web_search
from turnkeeper.features.web.settings import WEB
from turnkeeper.runtime.engine import Engine
from turnkeeper.tools.protocol import Tool


class WebFeature(Feature):
    settings = (WEB,)

    def tools(self, engine: Engine) -> Iterable[Tool]:
        home, scanner = engine.home, engine.vault.scanner
        return filter(
            None, [web_extract(home, scanner, engine.builder.sandbox.listed.hosts), web_search(home, scanner)]
        )


FEATURE = WebFeature()
