"""Every relative link in the manual leads to a file, and every #anchor to a heading."""

import collections
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [one.attrGet("href") or one.attrGet("src") for one in inline if one.type in ("link_open", "image")]


def anchors(page):
    """As GitHub makes them: no punctuation, and a number after a heading that is repeated."""
    parsed, seen = tokens(page), collections.Counter()
    for place, token in enumerate(parsed):
        if token.type == "heading_open":
            heading = "".join(child.content for child in parsed[place + 1].children)
            anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def resolves(page, link):
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    if url.fragment:
        return target.is_file() and unquote(url.fragment) in anchors(target)
    return target.exists()


def broken_links(page):
    return [link for link in links(page) if not resolves(page, link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# The `[a.b]` table\n\n## Twice\n\n## Twice\n\n```sh\n# comment\n```\n")
    good = ["other.md", "other.md#the-ab-table", "other.md#twice-1", "#here", "https://example.org/gone.md"]
    bad = ["gone.md", "other.md#comment", "other.md#twice-2", "#twice"]
    rows = "".join(f"| [text]({link}) |\n" for link in good + bad)
    page = tmp_path / "page.md"
    page.write_text(f"# Here\n\n| link |\n|---|\n{rows}\n`[code](no.md)` ![picture](gone.png)\n")
    assert broken_links(page) == [*bad, "gone.png"]
