"""`web_extract`: the text of web pages, and images and documents on the web."""

import asyncio
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import Annotated, BinaryIO

from msgspec import Meta, Struct

from turnkeeper.config.home import Home
from turnkeeper.config.users import Space
from turnkeeper.core.entries import Rule
from turnkeeper.core.files import Picture
from turnkeeper.core.text import fair_share, one_line
from turnkeeper.features.web.leaks import refuse_secrets
from turnkeeper.features.web.settings import WEB
from turnkeeper.media import documents
from turnkeeper.media.errors import UnreadableError
from turnkeeper.media.messages import Format, Selection
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.sandbox import hosts
from turnkeeper.tools.arguments import define
from turnkeeper.tools.paging import check_offset, page_of, room_in
from turnkeeper.tools.protocol import Context, Need, Output, Prepared, Tool, ToolError
from turnkeeper.tools.showing import quoted

_NOTE_BYTES, _LEAST_SHARE = 80, 200
_ACCEPT = "text/html,application/xhtml+xml,text/*;q=0.9,*/*;q=0.8"
_Admits = Callable[[str, int], bool] | None  # by address and port; None is anywhere


class Extract(Struct, frozen=True):
    urls: Annotated[list[str], Meta(min_length=1, max_length=10)]
    offset: Annotated[int, Meta(ge=0, description="To read on")] = 0
    pages: Annotated[str | int, Meta(description='Such as "3-5"')] = ""
    as_images: Annotated[bool, Meta(description="To see PDF pages")] = False


class _Page(Struct, frozen=True):
    heading: str
    text: str = ""  # still to be cut to size
    excerpt: str = ""  # of a document, and already cut
    pictures: tuple[Picture, ...] = ()


def web_extract(home: Home, scanner: Scanner, listed: list[str]) -> Tool:
    """Build the tool. `listed` holds the hosts that the settings name as reachable."""

    def prepare(call: Extract, context: Context) -> Prepared:
        for url in call.urls:
            refuse_secrets(url, "A URL", scanner)
        urls = list(dict.fromkeys(map(_completed, call.urls)))
        network = None if home.settings.tools.network is True else context.network
        needs = tuple(_needs([url for url in urls if network and network.is_suspect(url)], listed))
        if context.space.is_confined:  # A member can approve this, so it must not open the host to anything else.
            needs = tuple(Need(need.why) for need in needs)
        lines = [f"# {hosts.opening(need.rule.value)}" for need in needs if need.rule]

        async def run() -> Output:
            allowed = [*listed, *(await context.network.hosts() if context.network else ())]
            admits = _admits(home, allowed, context.space)
            return await _extract(home, scanner, admits, urls, call, context.output_cap)

        return Prepared(run, needs, show=lambda: "\n".join([*dict.fromkeys(lines), *map(quoted, urls)]))

    description = "Read web pages as Markdown, or text, JSON, images and documents. Fewer URLs get more of each."
    return define("web_extract", description, Extract, prepare, repeatable=True)


def _needs(suspects: list[str], listed: list[str]) -> Iterator[Need]:
    for url in suspects:
        try:
            host, place = str(hosts.of_url(url)), str(hosts.of_url(url, with_port=True))
        except ValueError:
            raise ToolError(f"{one_line(url)!r} is not a valid http or https URL, so nothing was fetched.") from None
        if not hosts.covered(place, listed):
            yield Need(f"the model has read outside content, and made up a URL at {host}", Rule("host", host))


def _completed(url: str) -> str:
    url = url.strip()
    return url if re.match(r"[A-Za-z][A-Za-z0-9+.-]*:(?!\d)", url) else f"https://{url.removeprefix('//')}"


def _admits(home: Home, allowed: list[str], space: Space) -> _Admits:
    from turnkeeper.sandbox.routes import is_open_to_all

    def admits(address: str, port: int) -> bool:
        place = hosts.Host(address, port)
        is_public = is_open_to_all(place) if space.is_confined else hosts.is_public(address)
        return is_public or any(hosts.parse(one).covers(place) for one in allowed)

    return None if WEB.of(home.settings).allow_private and not space.is_confined else admits


async def _extract(home: Home, scanner: Scanner, admits: _Admits, urls: list[str], call: Extract, cap: int) -> Output:
    """Fetch the pages in parallel and fit them into `cap`. Pages that would get almost no room are not fetched."""
    room, most = room_in(cap), 1
    while most < len(urls) and sum(min(len(url), 500) + _NOTE_BYTES + _LEAST_SHARE for url in urls[: most + 1]) <= room:
        most += 1
    offset, images = call.offset, max(documents.MOST_IMAGES // most, 1)
    pages = await asyncio.gather(
        *(_page(home, scanner, admits, url, call, room // most, images) for url in urls[:most])
    )
    room -= sum(len(f"{page.heading}{page.excerpt}".encode()) + _NOTE_BYTES for page in pages)
    share = max(fair_share([len(page.text[offset:].encode()) for page in pages], room), _LEAST_SHARE // 2)
    bodies = [page_of(page.text, offset, share) if page.text else page.excerpt for page in pages]
    parts = [f"{page.heading}\n\n{body}" if body else page.heading for page, body in zip(pages, bodies, strict=True)]
    if most < len(urls):
        parts.append(f"[Only the first {most} of the {len(urls)} URLs were read. Ask for the others in another call.]")
    pictures = tuple(picture for page in pages for picture in page.pictures)
    return Output("\n\n".join(parts), failed=not any(bodies), outside=True, images=pictures)


async def _page(
    home: Home, scanner: Scanner, admits: _Admits, url: str, call: Extract, room: int, images: int
) -> _Page:
    """`room` and `images` are for a document, which is cut by its reader, before the other pages' sizes are known."""
    from turnkeeper.features.web.download import Reach, Spool, download
    from turnkeeper.features.web.reading import text_of

    settings, heading = WEB.of(home.settings), f"URL: {one_line(url, 500)}"

    reach = Reach(admits, home.environment)
    try:
        with tempfile.TemporaryFile() as file:
            async with asyncio.timeout(settings.timeout_seconds):
                spool = Spool(file, settings.max_document_bytes)
                page = await download("GET", url, reach, settings.max_bytes, spool, headers={"Accept": _ACCEPT})
                if page.status >= 300:
                    raise ToolError(f"The server answered with HTTP {page.status}.")
                moved = f"\nRead from: {one_line(page.url, 500)}" if page.url.rstrip("/") != url.rstrip("/") else ""
                if page.format:
                    return await _document(heading + moved, file, page.format, call, room, images, scanner)
                text = await text_of(page)
        if documents.given_pages(call.pages) or call.as_images:
            raise ToolError("It is not a document, so leave pages and as_images out.")
        check_offset(text, call.offset)
    except TimeoutError:
        return _Page(f"{heading}\nError: It was not read within {settings.timeout_seconds:g} seconds.")
    except UnreadableError as error:
        return _Page(f"{heading}\nError: It cannot be read: {error}.")
    except ToolError as error:
        return _Page(f"{heading}\nError: {error}")
    heading += moved
    if not page.is_whole:
        heading, text = f"{heading}\nOnly its first {settings.max_bytes:,} bytes were read.", f"{text}…"
    return _Page(heading, text)


async def _document(
    heading: str, file: BinaryIO, kind: Format, call: Extract, room: int, images: int, scanner: Scanner
) -> _Page:
    room -= len(heading.encode()) + _NOTE_BYTES
    asked = documents.given_pages(call.pages)
    selection = Selection(kind, room, images, asked, call.as_images, skipped_characters=call.offset)
    excerpt = await documents.read(file, selection, scanner)
    lines = [f"[{excerpt.summary}]", excerpt.text]
    if rest := excerpt.rest:
        pages = f'pages="{rest.pages}" and ' if rest.pages else ""
        lines.append(f"[There is more: use {pages}offset={rest.character}{' and as_images=true' * call.as_images}.]")
    return _Page(heading, excerpt="\n".join(filter(None, lines)), pictures=excerpt.pictures)
