"""What this adds to every engine."""

from turnkeeper.features.web.extract import web_extract
from turnkeeper.features.web.search import web_search
from turnkeeper.runtime.engine import Engine


def install(engine: Engine) -> None:
    home, scanner = engine.home, engine.vault.scanner
    tools = (web_extract(home, scanner, engine.builder.sandbox.listed.hosts), web_search(home, scanner))
    engine.builder.tools |= {tool.name: tool for tool in tools if tool}
