import itertools
import re

import pytest

from tests.media.samples import image, pdf, text
from turnkeeper import Agent, Runtime
from turnkeeper.testing import ScriptedModel
from turnkeeper.tools.protocol import Context


@pytest.fixture
async def extract(site):
    site.configure("[web]\nallow_private = true\nmax_bytes = 100\nmax_document_bytes = 100_000\n")
    async with Runtime(Agent(ScriptedModel("Unused.")), home=site.home) as runtime:

        async def extract(*urls, cap=2000, **arguments):
            context = Context(site.workspace, "s", "t", "c", output_cap=cap)
            tool = runtime._service.engine.builder.tools["web_extract"]
            output = await tool.prepare({"urls": list(urls), **arguments}, context).run()
            assert len(output.text.encode()) <= cap and output.outside
            return output

        yield extract


async def test_images_and_documents_are_known_by_content_and_share_a_result_with_pages(extract, website):
    output = await extract(
        website.put("/a", image(), "application/octet-stream"),
        website.put("/b", pdf(text(*["Tides"] * 110), text(*["Locks"] * 110)), "text/html"),
        website.put("/c.ipynb", "Not a notebook.", "text/plain"),
        pages=0,
    )
    assert [picture.data for picture in output.images] == [image()] and not output.failed
    assert "[PNG image, 40 x 20 pixels]" in output.text and "[PDF, 2 pages]\n[Page 1]\nTides" in output.text
    assert output.text.endswith("Not a notebook.")


async def test_a_document_can_be_read_to_its_end(extract, website):
    words = [f"w{n:03}" for n in range(200)]
    url = website.put("/a.pdf", pdf(text(*words[:100]), text(*words[100:])), "application/pdf")
    seen, arguments = [], {}
    while arguments is not None:
        page = (await extract(url, cap=800, **arguments)).text
        seen += re.findall(r"w\d+", page)
        arguments = dict(re.findall(r'(\w+)="?([\d-]+)', page)) if "There is more" in page else None
    assert seen == words


async def test_a_document_that_is_too_large_or_cut_short_is_refused(extract, website):
    data = pdf(text("Tides"))
    output = await extract(
        website.put("/endless", itertools.chain([data], itertools.repeat(bytes(4096))), "application/pdf"),
        website.put("/cut", data[:-100], "application/pdf"),
        website.put("/page", "Words.", "text/plain"),
        pages="1",
    )
    assert output.failed and "Tides" not in output.text
    assert re.search("(?s)larger than 100 KB.*its end is missing.*leave pages", output.text)
