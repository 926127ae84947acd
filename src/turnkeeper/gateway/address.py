"""Where a browser or a command on this machine finds the home's gateway."""

import contextlib
from collections.abc import Iterator

from turnkeeper.config.home import Home
from turnkeeper.system.files import replace_file

KEY_VARIABLE = "TURNKEEPER_API_KEY"
_ADDRESS_FILE = "gateway.url"
_ANY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def known_key(home: Home) -> str:
    """The API key. Unless the operator chose one, it is empty until a gateway's first start."""
    return home.settings.server.api_key.strip() or home.environment.get(KEY_VARIABLE, "").strip()


def local_url(host: str, port: int) -> str:
    host = _ANY_ADDRESS.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def sign_in_link(url: str, ticket: str) -> str:
    """A browser never sends what follows the #, so the ticket reaches no proxy's log."""
    return f"{url}/#ticket={ticket}"


def gateway_url(home: Home) -> str | None:
    """The gateway's URL, or None if the configured port is 0 and no gateway has published the port that it took."""
    server = home.settings.server
    if server.port:
        return local_url(server.host, server.port)
    try:
        return (home.path / _ADDRESS_FILE).read_text().strip()
    except FileNotFoundError:
        return None


@contextlib.contextmanager
def published(home: Home, url: str) -> Iterator[None]:
    """If the configured port is 0, keep the real URL in a file for `gateway_url` until the block ends."""
    if home.settings.server.port:
        yield
        return
    with contextlib.suppress(OSError):  # A full disk must not stop the gateway, and `--url` still finds it.
        replace_file(home.path / _ADDRESS_FILE, f"{url}\n", 0o600)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if gateway_url(home) == url:
                (home.path / _ADDRESS_FILE).unlink()
