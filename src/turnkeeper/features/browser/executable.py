"""Finding Playwright and Chromium, without importing or running either."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

from turnkeeper.config.home import Home
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.text import one_line
from turnkeeper.features.browser.settings import BROWSER
from turnkeeper.sandbox.programs import trusted
from turnkeeper.sandbox.settings import expanded

_NAMES = (
    "chromium",
    "google-chrome",
    "google-chrome-stable",
    "chromium-browser",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)


def find_chromium(home: Home) -> str | None:
    """The browser's path, or None if its tools are not to be offered. Raises ConfigError for a wrong setting."""
    settings, search_path = BROWSER.of(home.settings), home.environment.get("PATH", os.defpath)
    if not settings.enabled or home.settings.tools.network is False:
        return None
    if not settings.executable:
        found = filter(None, (trusted(name, search_path) for name in _NAMES))
        return next((path for path in found if not _is_a_snap(path)), None) if find_spec("playwright") else None
    wrong = f'config.toml: [browser] executable is "{one_line(settings.executable)}"'
    name = expanded(settings.executable, home.environment)
    if "\0" in name or not (path := shutil.which(name, path=search_path)) or not path.startswith("/"):
        raise ConfigError(f"{wrong}, which is no program. Write Chromium's whole path, or its name on PATH.")
    if not find_spec("playwright"):
        raise ConfigError(f"{wrong}, but Playwright is missing. Install Turnkeeper with the extra `browser`.")
    return path


def _is_a_snap(path: str) -> bool:
    """A snap cannot use a hidden folder such as the home. On Ubuntu, `chromium-browser` only starts the snap."""
    return "/snap/" in path or (path.endswith("/chromium-browser") and Path("/snap/bin/chromium").exists())
