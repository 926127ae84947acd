"""`web_search`, through the service that the settings name."""

import asyncio
import json
import re
from typing import Any

from msgspec import Struct

from turnkeeper.config.files import CONFIG_FILE, error_in
from turnkeeper.config.home import Home
from turnkeeper.core.text import one_line
from turnkeeper.features.web.leaks import refuse_secrets
from turnkeeper.features.web.settings import WEB, SearchService
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.tools.arguments import define
from turnkeeper.tools.paging import whole_items
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError

_URLS = {
    "brave": "https://api.search.brave.com/res/v1/web",
    "tavily": "https://api.tavily.com",
    "exa": "https://api.exa.ai",
    "parallel": "https://api.parallel.ai/v1",
    "firecrawl": "https://api.firecrawl.dev/v2",
}
_SNIPPET_FIELDS = ("content", "description", "highlights", "excerpts")
_MOST_RESULTS = 20  # more than this is refused by Brave and Tavily
_MOST_BYTES = 5_000_000


class Search(Struct, frozen=True):
    query: str
    limit: int = 5


class Service(Struct, frozen=True):
    name: SearchService
    url: str
    key: str


def web_search(home: Home, scanner: Scanner) -> Tool | None:
    """Build the tool, or return None if no service is configured. Raises ConfigError if its settings are wrong."""
    if (service := _service(home)) is None:
        return None

    def prepare(call: Search, context: Context) -> Prepared:
        if not call.query.strip():
            raise ToolError("The query is empty.")
        refuse_secrets(call.query, "The query", scanner)
        limit = min(max(call.limit, 1), _MOST_RESULTS)
        return Prepared(lambda: _search(home, service, Search(call.query.strip(), limit), context.output_cap))

    return define("web_search", "Search the web. Gives titles, URLs and snippets.", Search, prepare, repeatable=True)


def _service(home: Home) -> Service | None:
    settings = WEB.of(home.settings)
    name, url, key = settings.search or "searxng", settings.search_url.strip(), settings.search_key.strip()
    if not (settings.search or url or key):
        return None
    may_lack_a_key = name == "searxng" or (name == "firecrawl" and bool(url) and not key)
    url = url or _URLS.get(name, "")
    if name == "searxng" and key:
        problem = 'search_key is not for SearXNG. Name its service, as in search = "brave", or remove the key.'
    elif not may_lack_a_key and not re.fullmatch(r"[!-~]+", key):
        problem = f"search_key must be your key at {name}, on one line."
    elif not re.fullmatch(r"https?://[^\s?#]+", url):
        problem = "search_url must be an http or https URL with no query, such as http://localhost:8888."
    else:
        return Service(name, f"{url.rstrip('/').removesuffix('/search')}/search", key)
    raise error_in(home.path / CONFIG_FILE, f"[web] {problem}")


def _request(service: Service, call: Search) -> tuple[str, dict[str, Any]]:
    match service.name:
        case "searxng":
            return "GET", {"params": {"q": call.query, "format": "json"}}
        case "brave":
            headers = {"X-Subscription-Token": service.key, "Accept": "application/json"}
            params = {"q": call.query, "count": call.limit, "text_decorations": "false", "result_filter": "web"}
            return "GET", {"params": params, "headers": headers}
        case "tavily":
            headers = {"Authorization": f"Bearer {service.key}"}
            return "POST", {"json": {"query": call.query, "max_results": call.limit}, "headers": headers}
        case "exa":
            body = {"query": call.query, "numResults": call.limit, "contents": {"highlights": True}}
            return "POST", {"json": body, "headers": {"x-api-key": service.key}}
        case "parallel":
            body = {"search_queries": [call.query], "advanced_settings": {"max_results": call.limit}}
            return "POST", {"json": body, "headers": {"x-api-key": service.key}}
        case "firecrawl":
            headers = {"Authorization": f"Bearer {service.key}"} if service.key else {}
            return "POST", {"json": {"query": call.query, "limit": call.limit}, "headers": headers}


async def _search(home: Home, service: Service, call: Search, most_bytes: int) -> Output:
    from turnkeeper.features.web.download import Reach, download

    (method, options), seconds = _request(service, call), WEB.of(home.settings).timeout_seconds
    anywhere = Reach(None, home.environment)  # the user chose this address, not the model
    try:
        async with asyncio.timeout(seconds):  # a redirect is not followed, since it would leak the key
            answer = await download(method, service.url, anywhere, _MOST_BYTES, allow_redirects=False, **options)
    except TimeoutError:
        raise ToolError(f"The search service did not answer within {seconds:g} seconds.") from None
    if (answer.status, service.name) == (403, "searxng"):
        raise ToolError("SearXNG answered with HTTP 403. Its settings.yml must list json under search.formats.")
    if answer.status >= 300:
        said = one_line(answer.body.decode(errors="replace"), 300)
        raise ToolError(f"The search service answered with HTTP {answer.status}. {said}")
    hits = [hit for hit in _results(answer.body) if isinstance(hit, dict) and hit.get("url")][: call.limit]
    shown = [f"{number}. {_shown(hit)}" for number, hit in enumerate(hits, 1)]
    return Output(whole_items(shown, most_bytes, "results") or "Nothing was found.", outside=True)


def _results(body: bytes) -> list[Any]:
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):
        answer = None
    match answer:
        case {"results": [], "unresponsive_engines": [_, *_] as engines}:
            raise ToolError(f"Nothing was found, but these engines failed: {one_line(json.dumps(engines), 300)}")
        case {"results": list(results)} | {"web": {"results": list(results)}} | {"data": {"web": list(results)}}:
            return results
        case {"type": "search"} | {"success": True, "data": {}}:  # Brave and Firecrawl leave out an empty `web`.
            return []
        case _:
            raise ToolError("The search service gave no list of results. The user should check search_url in [web].")


def _shown(hit: dict[str, Any]) -> str:
    import html

    title, snippet = hit.get("title") or "", next(filter(None, map(hit.get, _SNIPPET_FIELDS)), "")
    snippet = " … ".join(map(str, snippet)) if isinstance(snippet, list) else snippet
    lines = (html.unescape(str(title)), str(hit["url"]), html.unescape(str(snippet)))
    return "\n".join(one_line(line, 800) for line in lines if line)
