import gzip
import itertools
import json
import re

import pytest

from tests.support.provider import KEY, calls, say
from turnkeeper.media.decoder.web_page import converted

OPEN = "allow_private = true\n"
PROSE = "The lock keeper opens the upper gates once the chamber has filled, and notes each boat in the ledger. " * 4
ARTICLE = f"""<!doctype html><html><head><title>Locks</title><script>track("visitor")</script></head><body>
<nav><a href="/shop">Visit our shop</a></nav>
<article><h1>How a lock works</h1><p>{PROSE}</p><p>See the <a href="tides">tide table</a> first.</p></article>
<footer>All rights reserved</footer></body></html>"""


def results(text):
    return re.split(r"(?m)^URL: ", text)[1:]


def test_a_page_becomes_markdown_without_its_furniture(use, website):
    website.put("/guide/locks", ARTICLE)
    text = use(OPEN, "web_extract", urls=[website.put("/old", status=302, Location="/guide/locks")])
    assert f"Read from: {website.url}/guide/locks\n\nTitle: Locks\n\n# How a lock works" in text
    assert f"[tide table]({website.url}/guide/tides)" in text
    assert not re.search("visitor|shop|rights", text)


def test_a_list_keeps_each_items_title_link_and_date(use, website):
    shapes = [
        "<article><h2>{link}</h2>{date}<p>{prose}</p></article>",
        '<div class="card"><h2>{link}</h2><p>{prose}</p><span>{date}</span></div>',
        "<ul><li>{link} {date}</li></ul>",
        "<table><tr><td><table><tr><td>{link}</td><td>{date}</td></tr></table></td></tr></table>",
        "<article><p>{prose}</p><aside>{link}</aside><footer>{date}</footer></article>",
    ]
    items = [
        {"link": f'<a href="/p/{n}">Post {n}</a>', "date": f"<time>2026-01-0{n}</time>", "prose": PROSE} for n in (1, 2)
    ]
    urls = [
        website.put(f"/{n}", f'<div class="navbar">Shop</div><form>{"".join(map(shape.format_map, items))}</form>')
        for n, shape in enumerate(shapes)
    ]
    pages = results(use(OPEN, "web_extract", urls=urls))
    for page, _ in zip(pages, shapes, strict=True):
        found = re.findall(r"\[Post \d\]\(\S+\)|2026-01-0\d|Shop", page)
        assert found == [one for n in (1, 2) for one in (f"[Post {n}]({website.url}/p/{n})", f"2026-01-0{n}")]


def test_what_is_hidden_or_a_menu_is_left_out_unless_the_page_has_nothing_else(use, website):
    pages = {
        "Seen 10^3^.": '<div>Banner</div><main>Seen <span hidden>no </span>10<sup>3</sup>.<p style="display: none">No',
        "Only a menu.": "<nav>Only a menu.</nav>",
        "Not yet shown.": '<div style="display:none">Not yet shown.</div>',
        "One\n\nTwo": '<div role="tabpanel">One</div><div role="tabpanel" hidden>Two</div>',
    }
    urls = [website.put(f"/{n}", page) for n, page in enumerate(pages.values())]
    assert [page.split("\n\n", 1)[1].strip() for page in results(use(OPEN, "web_extract", urls=urls))] == list(pages)


SHAPES = {
    "streamed": (
        '<nav>Shop</nav><main>A <!--$?--><template id="B:0"></template>0 <b>left</b><!--/$--></main>'
        '<div hidden id="S:0">B <template id="P:1"></template></div><div hidden id="S:1">C</div>',
        "A B C",
    ),
    "neighbours": ("<div><span>4.5</span><span>120 reviews</span> <b>H</b><i>i</i></div>", "4.5 120 reviews **H***i*"),
    "an icon between": ('<div><span>4.5</span><i class="star"></i><span>120</span></div>', "4.5 120"),
    "split prose": ("<p><span>March 202</span><span>5</span></p>", "March 2025"),
    "data": (
        '<table><tr><th>A<th>B<tr><td><img alt="Yes"><td><pre>c</pre></table>',
        "| A | B | | --- | --- | | Yes | `c` |",
    ),
    "a post's footer": (f"<div>{PROSE}<footer>By Ada</footer></div><footer>Rights</footer>", f"{PROSE} By Ada"),
    "a formula": ('<p>So <script type="math/tex">r^2</script></p>', "So `r^2`"),
    "without scripts": ("<div id=root></div><noscript><p>Post</p></noscript>", "Post"),
    "folded": (f'<p aria-controls="a">{PROSE}</p><p id="a" hidden>Yes.</p><p hidden>Sold out</p>', f"{PROSE}Yes."),
    "long and hidden": (f"<p>{PROSE * 2}</p><div style='display:none'>{PROSE}</div>", PROSE * 3),
    "no body": ("<!doctype html><meta charset=utf-8><title></title><article>Text</article>", "Text"),
    "an early end": ("<html><body>A</body></html><p>B</p>", "A B"),
    "an open menu": ("Site<nav><a href=/>Home</a><main>Text</main>", "Text"),
    "a wrapper": (f'Blog<div class="content sidebar">{PROSE}</div><div id="sidebar">Ads</div>', f"Blog {PROSE}"),
    "a small main part": (f"<main>Loading</main><div>{PROSE}</div>", f"Loading {PROSE}"),
    "a control character": ("<p>A<script></script> \x0c B</p>", "A B"),
    "the next page": ('<main>A<nav><a rel="next" href="http://a.invalid/2">2</a></nav>', "A [2](http://a.invalid/2)"),
    "a base": ('<base href="http://a.invalid/b/"><a href="c"><img alt="C" src="d"></a>', "[C](http://a.invalid/b/c)"),
    "a bad base": ('<base href="http://[a]/"><a href="c"><img alt="C\x01D"></a>', "[C D](http://site.invalid/c)"),
    "numbered code": ('<table><tr><td class="linenos"><pre>1</pre><td><pre>a\nb</pre></table>', "``` a b ```"),
    "a layout": ("<table><tr><td>A<td><table><tr><th>B<tr><td>1</table></table>", "A | B | | --- | | 1 |"),
}


@pytest.mark.parametrize(("page", "expected"), SHAPES.values(), ids=SHAPES)
def test_a_page_keeps_its_content_however_it_is_built(page, expected):
    assert converted(page, "http://site.invalid/").text.split() == expected.split()


@pytest.mark.parametrize("depth", [1500, 3000])
def test_a_page_that_is_nested_too_deeply_is_refused_and_not_cut(use, website, depth):
    assert "nested too deeply" in use(OPEN, "web_extract", urls=[website.put("/", f"Top.{'<div>' * depth}Lost.")])


def test_short_pages_text_and_json_are_read(use, website):
    pages = {
        "Hello there.": ("<p>Hello there.</p>", "text/html"),
        "Just words.": ("Just words.", "text/html"),
        "In XHTML.": ('<?xml version="1.0" encoding="utf-8"?><html><body>In XHTML.</body></html>', "text/html"),
        "Untyped.": ("<!DOCTYPE html><html><body><p>Untyped.</p></body></html>", None),
        "a <b>\n  c": ("a <b>\n  c", "text/plain"),
        '{"a": "<b>é"}': ('{"a": "<b>é"}', "application/ld+json"),
        "key = 1": ("key = 1", "application/octet-stream"),
    }
    urls = [website.put(f"/{n}", *page) for n, page in enumerate(pages.values())]
    assert [page.split("\n\n", 1)[1].strip() for page in results(use(OPEN, "web_extract", urls=urls))] == list(pages)


def test_charsets_are_taken_from_the_mark_the_header_the_page_or_a_guess(use, website):
    russian = "Смотритель шлюза открывает верхние ворота, когда камера наполнится водой, и записывает каждое судно."
    pages = [
        ("“café” €5", "cp1252", "text/html; charset=ISO-8859-1", ""),
        ("水門の番人", "shift_jis", "text/html", '<meta charset="Shift_JIS">'),
        ("naïve", "utf-16", "text/html; charset=utf-8", ""),
        ("naïve", "utf-8", "text/html; charset=nonsense", ""),
        ("naïve", "utf-8", "text/html; charset=zlib", ""),
        (russian, "cp1251", "text/html", ""),
    ]
    urls = [
        website.put(f"/{n}", f"<html><head>{meta}</head><body><p>{text}</p></body></html>".encode(charset), kind)
        for n, (text, charset, kind, meta) in enumerate(pages)
    ]
    read = [page.split("\n\n", 1)[1].strip() for page in results(use(OPEN, "web_extract", urls=urls))]
    assert read == [text for text, *_ in pages]


def test_each_page_that_fails_says_why_and_spoils_no_other(use, website):
    wanted = {
        website.url + "/missing": "HTTP 404",
        website.put("/a.pdf", b"%PDF-1.7", None): "it is damaged",
        website.put("/a.png", b"\x89PNG", "image/png"): "image/png",
        website.put("/app", "<html><body><script>go()</script></body></html>"): "JavaScript",
        website.put("/loop", status=302, Location="/loop"): "redirects too often",
        website.put("/away", status=302, Location="file:///notes.txt"): "redirects to something",
        website.put("/broken", b"not gzip", Content_Encoding="gzip"): "request failed",
        "file:///notes.txt": "not a valid http",
        "http://[::1": "not a valid http",
        website.put("/fine", "Fine.", "text/plain"): "Fine.",
    }
    for page, expected in zip(results(use(OPEN, "web_extract", urls=list(wanted))), wanted.values(), strict=True):
        assert expected in page


def test_only_so_much_is_read_of_a_page_that_never_ends_or_inflates(use, website):
    endless = website.put("/endless", itertools.repeat(b"a" * 4096), "text/plain")
    packed = website.put("/packed", gzip.compress(b"a" * 20_000_000, 1), "text/plain", Content_Encoding="gzip")
    pages = results(use(OPEN + "max_bytes = 1000", "web_extract", urls=[endless, packed]))
    read = [page.split("\n", 1)[1].strip() for page in pages]
    assert read == [f"Only its first 1,000 bytes were read.\n\n{'a' * 1000}…"] * 2


def test_a_page_that_trickles_is_given_up(use, website):
    def trickle():
        while not website.closed.wait(0.02):
            yield b"a"

    text = use(OPEN + "timeout_seconds = 0.2", "web_extract", urls=[website.put("/", trickle())])
    assert "not read within 0.2 seconds" in text


def test_long_pages_share_the_room_that_short_ones_leave(use, website):
    bodies = ("é" * 60_000, "Short.", "b" * 60_000)
    text = use(OPEN, "web_extract", urls=[website.put(f"/{n}", body, "text/plain") for n, body in enumerate(bodies)])
    first, short, last = results(text)
    assert len(text.encode()) <= 50_000
    assert first.count("é") > 12_000 and last.count("b") > 24_000 and "Short." in short
    assert text.count("characters follow") == 2


@pytest.mark.parametrize("spelled", [KEY, KEY.replace("p", "%70"), KEY.replace("p", "%2570"), KEY.replace("-", "\t-")])
def test_a_url_that_carries_a_configured_secret_is_not_fetched(use, website, spelled):
    assert "holds a configured secret" in use(OPEN, "web_extract", urls=[f"{website.url}/?k={spelled}"])
    assert not website.requests


def test_a_proxy_is_used_where_private_addresses_are_allowed(use, command, website):
    command.environment["HTTP_PROXY"] = website.url
    website.put("http://docs.invalid/", "By proxy.", "text/plain")
    assert "By proxy." in use(OPEN, "web_extract", urls=["http://docs.invalid/"])


def test_both_tools_take_little_of_the_prompt_and_need_no_approval(command, provider, website):
    website.put("/search", '{"results": []}')
    tables = f'[tools]\napprovals = "always"\nsandbox = "off"\n[web]\n{OPEN}search_url = "{website.url}"'
    command.configure(provider.config(), tables)
    provider.script(calls(("web_search", {"query": "q"}), ("web_extract", {"urls": [website.url]})), say("Done."))
    command.turn()
    schemas = [tool for tool in provider.requests[0].body["tools"] if tool["function"]["name"].startswith("web_")]
    assert len(schemas) == len(website.requests) == 2
    assert len(json.dumps(schemas)) <= 900
