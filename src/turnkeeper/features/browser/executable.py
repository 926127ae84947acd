"""Finding Playwright and Chromium, without importing or running either."""

import os
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

from turnkeeper.config.home import Home
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.text import one_line
from turnkeeper.features.browser.settings import BROWSER
from turnkeeper.sandbox.programs import trusted
from turnkeeper.sandbox.settings import expanded

OLDEST_PLAYWRIGHT = (1, 66)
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
    if not _is_wanted(home):
        return None
    if not settings.executable:
        return _on_the_path(search_path) if find_spec("playwright") and not _too_old() else None
    wrong = f'config.toml: [browser] executable is "{one_line(settings.executable)}"'
    name = expanded(settings.executable, home.environment)
    if "\0" in name or not (path := shutil.which(name, path=search_path)) or not path.startswith("/"):
        raise ConfigError(f"{wrong}, which is no program. Write Chromium's whole path, or its name on PATH.")
    if not find_spec("playwright"):
        raise ConfigError(f"{wrong}, but Playwright is missing. Install Turnkeeper with the extra `browser`.")
    if why := _too_old():
        raise ConfigError(f"{wrong}, but {why}")
    return path


def warnings(home: Home) -> list[str]:
    """Somebody who has both Playwright and a Chromium expects the tools."""
    why = _is_wanted(home) and _on_the_path(home.environment.get("PATH", os.defpath)) and _too_old()
    return [f"The browser's tools are not offered, because {why}"] if why else []


def _is_wanted(home: Home) -> bool:
    return BROWSER.of(home.settings).enabled and home.settings.tools.network is not False


def _on_the_path(search_path: str) -> str | None:
    found = filter(None, (trusted(name, search_path) for name in _NAMES))
    return next((path for path in found if not _is_a_snap(path)), None)


def _too_old() -> str | None:
    """Says why, if Playwright is too old. The version is in a folder's name; `importlib.metadata` is slow to import."""
    if not ((spec := find_spec("playwright")) and spec.origin):
        return None
    names = " ".join(path.name for path in Path(spec.origin).parents[1].glob("playwright-*.dist-info"))
    versions = [(int(major), int(minor)) for major, minor in re.findall(r"playwright-(\d+)\.(\d+)", names)]
    if not versions or max(versions) >= OLDEST_PLAYWRIGHT:
        return None
    found, needed = ("{}.{}".format(*version) for version in (max(versions), OLDEST_PLAYWRIGHT))
    return f"Playwright {found} is older than {needed}. Install Turnkeeper with the extra `browser`."


def _is_a_snap(path: str) -> bool:
    """A snap cannot use a hidden folder such as the home. On Ubuntu, `chromium-browser` only starts the snap."""
    return "/snap/" in path or (path.endswith("/chromium-browser") and Path("/snap/bin/chromium").exists())
