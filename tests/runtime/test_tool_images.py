"""Images that tools return reach the model in every wire format, and stay in nobody's memory."""

import asyncio
import base64
import json
import threading

import PIL.Image
import pytest

from tests.support import provider as wire
from tests.support import responses
from tests.support.blobs import data_url, images_in, png, stored
from tests.support.stores import sqlite_only
from turnkeeper import tool
from turnkeeper.testing import ScriptedModel, call

ENCODED = base64.b64encode(png()).decode()


@tool(repeatable=True)
def camera() -> bytes:
    """Take a picture."""
    return png()


async def test_a_functions_images_are_shown_and_go_with_their_session(site):
    @tool
    def album() -> dict:
        """Show the pictures."""
        return {"title": "Two", "pictures": [PIL.Image.new("CMYK", (4, 4)), png(), png()[:30]]}

    client = await site.serve(model := ScriptedModel(call("album"), "Seen."), tools=[album])
    await client.run(session="s")
    text, note = model.requests[1].messages[-1].text.splitlines()
    assert json.loads(text) == {"title": "Two", "pictures": ["[Image 1]", "[Image 2]", "[Image 3]"]}
    assert note.startswith("[Image 3 cannot be shown") and images_in(model.requests[1])[1:] == [data_url(png())]
    assert len(await stored(site)) == 2
    await client.request("DELETE", "/v1/sessions/s")
    assert await stored(site) == []


@sqlite_only
@pytest.mark.parametrize("kind", ["openai", "anthropic"])
async def test_each_request_extends_the_last_also_when_a_steer_follows_an_image(site, provider, kind):
    site.configure(provider.config(kind))
    gate = threading.Event()
    both = wire.calls(("camera", {}), ("search_files", {"pattern": "x"}))
    provider.script(wire.held(gate, both), wire.call("camera"), wire.say("Seen."))
    client = await site.serve(tools=[camera])
    turn = await client.submit(session="s")
    await asyncio.to_thread(provider.wait_for, 1)
    await client.submit("Closer.", session="s", busy="steer")
    gate.set()
    await client.ended(turn)
    await client.run(session="s")
    assert [request.data.decode().count(ENCODED) for request in provider.requests] == [0, 1, 2, 2]
    if kind == "anthropic":
        assert provider.requests[1].results[0][1]["source"]["data"] == ENCODED
    else:
        before, after = (request.messages for request in provider.requests[2:])
        assert after[: len(before)] == before


@sqlite_only
async def test_responses_has_the_image_in_the_calls_output(site):
    with responses.ResponsesProvider() as provider:
        site.configure(f'[model]\nprovider = "responses"\nname = "m"\nbase_url = "{provider.url}"\napi_key = "k"')
        asked = responses.function_call("a", "{}", tool="camera")
        provider.script(responses.streamed(asked), responses.streamed(responses.message("b", "Seen.")))
        await (await site.serve(tools=[camera])).run()
    assert provider.requests[1].body["input"][-1]["output"][1]["image_url"] == data_url(png())


@sqlite_only
async def test_a_model_that_takes_no_images_still_answers(site, provider):
    site.configure(provider.config())
    refusal = wire.error(400, "This model does not support image input.")
    provider.script(wire.call("camera"), lambda request: refusal if b"image_url" in request.data else wire.say("No."))
    turn = await (await site.serve(tools=[camera])).run()
    assert turn["reason"] == "answered" and "refused an image" in turn["notice"]


@sqlite_only
async def test_an_ended_session_keeps_no_image_in_memory(site, provider):
    site.configure(provider.config())
    provider.script(wire.call("camera"), wire.say("Seen."))
    await (client := await site.serve(tools=[camera])).run()
    await client.gateway.engine.pool.workers.idle()
    cached = repr(vars(client.gateway.engine.shared.transcripts))
    assert '"role":"user"' in cached and ENCODED not in cached
