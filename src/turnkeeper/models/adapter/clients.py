"""Each provider's client. Creating a client blocks, and so does importing its SDK."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic_ai.models import Model
from yarl import URL

from turnkeeper.config.settings import ModelSettings
from turnkeeper.system.http import httpx_options, proxy_for

if TYPE_CHECKING:
    from httpx2 import AsyncClient

_CONNECT_SECONDS = 30
_GOOGLE_SECONDS = 1200  # its SDK sends this as the deadline of the whole reply
_VERTEX = "https://aiplatform.googleapis.com"


def client(settings: ModelSettings, key: str, environment: Mapping[str, str]) -> tuple[Model, "AsyncClient | None"]:
    """The model, and connections for the caller to close. Without a key, the cloud's usual credentials are used."""
    if settings.provider == "bedrock":
        return _bedrock(settings, key, environment), None
    import httpx2
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    url, timeout = settings.base_url or None, httpx2.Timeout(_GOOGLE_SECONDS, connect=_CONNECT_SECONDS)
    http = httpx2.AsyncClient(timeout=timeout, **httpx_options(url or _VERTEX, environment))
    if settings.provider == "vertex":
        place = {name: environment.get(f"GOOGLE_CLOUD_{name.upper()}") for name in ("project", "location")}
        options: dict[str, Any] = {"api_key": key} if key else place
        return GoogleModel(settings.name, provider=GoogleCloudProvider(base_url=url, http_client=http, **options)), http
    provider = GoogleProvider(api_key=key or "none", base_url=url, http_client=http)
    return GoogleModel(settings.name, provider=provider), http


def _bedrock(settings: ModelSettings, key: str, environment: Mapping[str, str]) -> Model:
    from botocore.httpsession import URLLib3Session  # type: ignore[import-untyped]
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    variable = environment.get
    names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    options = {name: variable(name.upper()) for name in names} | {"profile_name": variable("AWS_PROFILE")}
    options |= {"api_key": key or variable("AWS_BEARER_TOKEN_BEDROCK"), "base_url": settings.base_url or None}
    options["region_name"] = variable("AWS_REGION") or variable("AWS_DEFAULT_REGION")
    bedrock = BedrockProvider(**options)
    events, url = bedrock.client.meta.events, URL(bedrock.client.meta.endpoint_url)
    events.register_first("needs-retry.bedrock-runtime", lambda **_: False)
    proxy, certificates = proxy_for(url, environment), variable("AWS_CA_BUNDLE") or variable("SSL_CERT_FILE")
    if certificates or any(name.lower().endswith("_proxy") for name in environment):  # botocore has other rules
        route = URLLib3Session(
            verify=certificates or variable("REQUESTS_CA_BUNDLE") or True,
            proxies={url.scheme: proxy} if proxy else {},
            timeout=(_CONNECT_SECONDS, max(settings.first_byte_seconds, settings.idle_seconds)),
        )
        events.register("before-send.bedrock-runtime", lambda request, **_: route.send(request))
    return BedrockConverseModel(settings.name, provider=bedrock)
