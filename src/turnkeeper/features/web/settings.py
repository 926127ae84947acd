"""The web tools."""

from typing import Literal

from turnkeeper.config.settings.kinds import Positive, Seconds, Secret, Section, Table

SearchService = Literal["searxng", "brave", "tavily", "exa", "parallel", "firecrawl"]


class WebSettings(Table, frozen=True):
    allow_private: bool = False
    """Let an admin's `web_extract` reach private, loopback and link-local addresses, and go through a proxy."""
    timeout_seconds: Seconds = 30
    """The time limit for one page or search."""
    max_bytes: Positive = 5_000_000
    """How much of a page is read, after decompression."""
    max_document_bytes: Positive = 50_000_000
    """The largest image or [document](documents.md) that is downloaded. None above 100 MB is read."""
    search: SearchService | None = None
    """The service behind `web_search`. Default: SearXNG if there is a `search_url`, else the tool is not offered."""
    search_url: str = ""
    """The search service's URL. SearXNG requires it."""
    search_key: Secret = ""
    """The service's API key. SearXNG takes none, and a Firecrawl of your own may need none."""


WEB = Section("web", WebSettings, "The [web tools](web.md).")
