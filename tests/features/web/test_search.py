import json
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.provider import KEY, say

SEARCH_KEY = "search-key-0123456789"
QUERY = "tea & cake #1 100% é"


def keyed(service, website):
    return f'search = "{service}"\nsearch_url = "{website.url}"\nsearch_key = "{SEARCH_KEY}"'


def asked(website):
    (request,) = website.requests
    return {name: value for name, (value,) in parse_qs(urlsplit(request.path).query).items()}


def test_searxng_needs_only_its_address_which_may_be_private(use, website):
    hits = [{"title": "No address"}, *({"title": f"T{n}", "url": f"http://h/{n}", "content": None} for n in range(9))]
    url = website.put("/search", json.dumps({"results": hits}))
    assert use(f'search_url = "{url}"', "web_search", query=QUERY, limit=2) == "1. T0\nhttp://h/0\n\n2. T1\nhttp://h/1"
    assert asked(website) == {"q": QUERY, "format": "json"}


def test_results_that_do_not_fit_a_small_window_are_left_out_whole(use, website):
    hits = [{"title": f"T{n}", "url": f"http://h/{n}", "content": "word " * 150 + "end"} for n in range(20)]
    url = website.put("/search", json.dumps({"results": hits}))
    text = use(f'search_url = "{url}"', "web_search", query=QUERY, limit=20, model="context_window = 8000")
    assert "end\n\n[The first " in text and text.endswith("of 20 results. The rest do not fit.]")


def test_brave_gets_its_key_and_no_more_results_than_it_allows(use, website):
    hit = {"title": "Tea &amp; cake", "url": "http://h/?a=1&copy=2", "description": "At\nfour."}
    website.put("/search", json.dumps({"type": "search", "web": {"results": [hit]}}))
    text = use(keyed("brave", website), "web_search", query=QUERY, limit=99)
    assert text == "1. Tea & cake\nhttp://h/?a=1&copy=2\nAt four."
    assert (asked(website)["q"], asked(website)["count"]) == (QUERY, "20")
    assert website.requests[0].headers["X-Subscription-Token"] == SEARCH_KEY


def test_tavily_gets_its_key_and_the_query_as_json(use, website):
    website.put("/search", json.dumps({"results": [{"title": "Tea", "url": "http://h/", "content": "At four."}]}))
    assert use(keyed("tavily", website), "web_search", query=QUERY) == "1. Tea\nhttp://h/\nAt four."
    assert json.loads(website.requests[0].body) == {"query": QUERY, "max_results": 5}
    assert website.requests[0].headers["Authorization"] == f"Bearer {SEARCH_KEY}"


TEA = {"title": "Tea", "url": "http://h/"}


@pytest.mark.parametrize(
    ("name", "answer", "asked", "header"),
    [
        ("exa", {"results": [TEA | {"highlights": ["At four."]}]}, {"query": QUERY, "numResults": 5}, "x-api-key"),
        ("parallel", {"results": [TEA | {"excerpts": ["At four."]}]}, {"search_queries": [QUERY]}, "x-api-key"),
        ("firecrawl", {"data": {"web": [TEA | {"description": "At four."}]}}, {"limit": 5}, "Authorization"),
    ],
)
def test_each_further_service_is_asked_in_its_own_form(use, website, name, answer, asked, header):
    website.put("/search", json.dumps(answer))
    assert use(keyed(name, website), "web_search", query=QUERY) == "1. Tea\nhttp://h/\nAt four."
    assert asked.items() <= json.loads(website.requests[0].body).items()
    assert website.requests[0].headers[header].endswith(SEARCH_KEY)


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (200, '{"results": []}', "Nothing was found."),
        (200, '{"results": [], "unresponsive_engines": [["one", "CAPTCHA"]]}', "these engines failed"),
        (200, "<html>", "check search_url"),
        (403, "", "search.formats"),
    ],
)
def test_no_results_are_told_apart_from_a_failure(use, website, status, body, said):
    website.put("/search", body, status=status)
    assert said in use(f'search_url = "{website.url}"', "web_search", query="q")


def test_the_key_follows_no_redirect_and_is_not_shown(use, website):
    website.put("/search", f"Moved, {SEARCH_KEY}", status=307, Location="/elsewhere")
    text = use(keyed("brave", website), "web_search", query="q")
    assert "HTTP 307" in text and SEARCH_KEY not in text
    assert len(website.requests) == 1


def test_a_query_that_carries_a_configured_secret_is_not_sent(use, website):
    assert "holds a configured secret" in use(keyed("brave", website), "web_search", query=f"what is {KEY}")
    assert not website.requests


def test_it_is_not_offered_without_a_service(command, provider):
    command.configure(provider.config())
    provider.script(say("Hello."))
    command.turn()
    names = [tool["function"]["name"] for tool in provider.requests[0].body["tools"]]
    assert "web_extract" in names and "web_search" not in names


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ('search = "brave"', "search_key must be"),
        ('search = "searxng"', "search_url must be"),
        ('search_url = "localhost:8888"', "search_url must be"),
        ('search_key = "abc"', "not for SearXNG"),
    ],
)
def test_half_a_service_is_a_configuration_error(command, provider, settings, complaint):
    command.configure(provider.config(), "[web]", settings)
    done = command("run", "Hello.")
    assert done.returncode == 2 and "config.toml: [web]" in done.stderr and complaint in done.stderr
