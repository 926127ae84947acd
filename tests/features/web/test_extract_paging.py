import re

import pytest

from turnkeeper import Agent, Runtime
from turnkeeper.testing import ScriptedModel
from turnkeeper.tools.protocol import Context

CAP = 2000


@pytest.fixture
async def extract(site):
    site.configure("[web]\nallow_private = true\n")
    async with Runtime(Agent(ScriptedModel("Unused.")), home=site.home) as runtime:

        async def extract(**arguments):
            context = Context(site.workspace, "s", "t", "c", output_cap=CAP)
            output = await runtime._service.engine.builder.tools["web_extract"].prepare(arguments, context).run()
            assert len(output.text.encode()) <= CAP
            return output.text

        yield extract


async def test_a_long_page_can_be_read_to_its_end_with_little_room(extract, website):
    url = website.put("/", text := "".join(f"Tide {n}: 2 m. " for n in range(300)), "text/plain")
    read, offset = "", "0"
    while offset:
        page = await extract(urls=[url], offset=int(offset))
        body, offset = re.fullmatch(r"(?s)URL: \S+\n\n…?(.*?)(?:…\n\[.*offset=(\d+)\.\])?", page).groups()
        read += body
    assert read == text and "past the end" in await extract(urls=[url], offset=len(text))


async def test_urls_for_which_there_is_no_room_are_named_and_not_fetched(extract, website):
    text = await extract(urls=[website.put(f"/{n}", "x" * 5000, "text/plain") for n in range(10)])
    assert f"Only the first {len(website.requests)} of the 10 URLs" in text
