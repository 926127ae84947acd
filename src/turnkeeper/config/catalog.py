"""Context windows, from the catalog that genai-prices ships.

A turn needs its window before its first request, and the catalog takes a fifth of a second to import. So each answer
is cached in the home, for as long as the same catalog is installed.
"""

import contextlib
import importlib.util
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from turnkeeper.config.settings.kinds import Positive
from turnkeeper.config.urls import host
from turnkeeper.system.files import replace_file

_CACHE_FILE = ".windows.json"
_MOST_CACHED = 200  # callers of the API may name any number of models
_CATALOG_NAMES = {"responses": "openai"}


class _Cache(Struct, frozen=True):
    catalog: str
    windows: dict[str, Positive | None]


def listed_window(home: Path, *, provider: str, name: str, base_url: str) -> int | None:
    file, catalog, key = home / _CACHE_FILE, _installed_catalog(), f"{provider} {host(base_url)} {name}"
    windows = _cached(file, catalog)
    if key not in windows:
        windows = dict(list(windows.items())[-_MOST_CACHED:])
        windows[key] = next(filter(None, _windows(_CATALOG_NAMES.get(provider, provider), name, base_url)), None)
        with contextlib.suppress(OSError, UnicodeError):  # a home that cannot be written only makes starts slower
            replace_file(file, msgspec.json.encode(_Cache(catalog, windows)).decode(), 0o600)
    return windows[key]


def _installed_catalog() -> str:
    """Return a stamp that changes with each installation. Reading the package's version would cost 40 ms."""
    spec = importlib.util.find_spec("genai_prices")
    assert spec and spec.origin, "genai-prices is a dependency"
    data = Path(spec.origin).with_name("data.py")
    status = (data if data.exists() else data.parent).stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _cached(file: Path, catalog: str) -> dict[str, int | None]:
    try:
        cache = msgspec.json.decode(file.read_bytes(), type=_Cache)
    except (OSError, ValueError):
        return {}
    return cache.windows if cache.catalog == catalog else {}


def _windows(provider: str, name: str, base_url: str) -> Iterator[int | None]:
    """Yield candidate windows, best first: from the host's own listing, then the maker's, then OpenRouter's."""
    from genai_prices.data_snapshot import get_snapshot

    catalog, bare = get_snapshot(), _bare(name)
    for model in (name, bare):
        for provider_id, url in ((None, base_url), (provider, None), (None, None)):
            with contextlib.suppress(LookupError):
                yield catalog.find_provider_model(model, None, provider_id, url)[1].context_window
    resold = (model for seller in catalog.providers if seller.id == "openrouter" for model in seller.models)
    yield from (model.context_window for model in resold if model.id.partition("/")[2] == bare)


def _bare(name: str) -> str:
    """The model behind `ft:MODEL:OWNER::ID`, or behind a gateway's `MAKER/MODEL:VARIANT`."""
    if name.startswith("ft:") or "/" in name:
        name = name.removeprefix("ft:").rpartition("/")[2].partition(":")[0]
    return name.lower()
