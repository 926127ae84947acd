"""The browser."""

from turnkeeper.config.settings.kinds import Positive, Seconds, Section, Table


class BrowserSettings(Table, frozen=True):
    enabled: bool = True
    """Offer the browser's tools, if the extra `browser` and a Chromium are installed."""
    executable: str = ""
    """The path or name of Chromium or Chrome. Default: the first that is found on `PATH`."""
    timeout_seconds: Seconds = 45
    """The time limit of one call. A browser that exceeds it is closed."""
    idle_seconds: Seconds = 600
    """How long a session's browser stays open after its last call."""
    max_open: Positive = 4
    """How many sessions have a browser open at once, in one process."""
    max_file_bytes: Positive = 100_000_000
    """The size limit of a download or an upload."""


BROWSER = Section("browser", BrowserSettings, "The [browser](browser.md).")
