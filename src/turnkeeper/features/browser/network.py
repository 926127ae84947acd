"""Which URLs the browser opens, and which hosts a call has to ask for."""

import re
from collections.abc import Iterable

from turnkeeper.config.users import Space
from turnkeeper.core.text import one_line
from turnkeeper.sandbox import hosts
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.tools.protocol import ToolError


def page_url(text: str) -> str:
    """Complete a URL that has no scheme. Raises ToolError unless it is an http or https URL."""
    url = text.strip()
    has_scheme = re.match(r"[A-Za-z][A-Za-z0-9+.-]*:(?!\d+(?:[/?#]|$))", url)
    try:
        if not has_scheme:
            url = url.removeprefix("//")
            url = f"{'http' if hosts.of_url(f'http://{url}').is_loopback else 'https'}://{url}"
        # Chromium reads a backslash as a slash and drops tabs, so it could find another host than the one approved.
        if re.match(r"(?i)https?://[^\\\s/?#]+(?:[/?#]|\Z)", url) and "*" not in hosts.of_url(url).name:
            return url
    except ValueError:
        pass
    raise ToolError(f"{one_line(text)!r} is not a valid http or https URL. The browser opens nothing else.")


def hosts_to_ask_for(named: Iterable[str], sandbox: Sandbox, space: Space) -> list[str]:
    """Of these hosts and URLs, the hosts that the settings do not allow. Raises ToolError."""
    wanted = [host for host, place in map(_parsed, named) if not hosts.covered(str(place), sandbox.listed.hosts)]
    if sandbox.settings.network is True:
        wanted = list(filter(_is_private, wanted)) if space.is_confined else []
    return list(dict.fromkeys(map(str, wanted)))


def _parsed(text: str) -> tuple[hosts.Host, hosts.Host]:
    """The host to ask for, and the same with the port that would be used."""
    try:
        if re.match(r"\w+://", text):
            return hosts.parse(str(hosts.of_url(text))), hosts.of_url(text, with_port=True)
        return hosts.parse(text), hosts.parse(text)
    except ValueError as error:
        raise ToolError(f"{one_line(text)!r} names no host. {error}") from None


def _is_private(host: hosts.Host) -> bool:
    from turnkeeper.sandbox.routes import is_open_to_all

    return host.is_loopback or (host.address is not None and not is_open_to_all(host))
