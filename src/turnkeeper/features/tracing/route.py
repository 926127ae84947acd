"""The exporter's library sends with `requests`, which is given the proxy and certificates of all other HTTP."""

from collections.abc import Mapping
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from yarl import URL

from turnkeeper.core.errors import ConfigError
from turnkeeper.system.http import proxy_for, tls_context


def session_for(url: str, environment: Mapping[str, str]) -> requests.Session:
    try:
        route = _Route(URL(url), environment)
    except OSError as error:
        raise ConfigError(f"{error.strerror}.") from None
    except ValueError:
        raise ConfigError("config.toml: [otel] endpoint must be a URL, such as http://localhost:4318.") from None
    session = requests.Session()
    session.mount("http://", route)
    session.mount("https://", route)
    return session


class _Route(HTTPAdapter):
    def __init__(self, url: URL, environment: Mapping[str, str]) -> None:
        self._proxies = {"all": proxy} if (proxy := proxy_for(url, environment)) else {}
        context = tls_context(environment) if url.scheme == "https" else None
        self._tls = {"ssl_context": context} if context else {}
        super().__init__()

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        return host, {**pool, **self._tls}

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        options["proxies"] = self._proxies
        return super().send(request, *args, **options)
