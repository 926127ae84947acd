"""A gateway that is connected to a fake platform."""

import re

from tests.support.gateway import until
from turnkeeper.testing import ScriptedModel


def own_words(request):
    """They come after the runtime's notes, and before those on where a picture or a recording is saved."""
    lines = request.messages[-1].text.splitlines()
    return [line for line in lines if not re.match(r"\[The user.*(an image|a voice note), saved as", line)][-1]


def echo(request):
    return f"Echo {own_words(request)}"


async def has_status(client, name, status):
    async def look():
        check = (await client.request("GET", "/health"))[1]["checks"][name]
        return client.gateway.leads and check["status"] == status and "Connecting" not in check["detail"] and check

    return await until(look)


async def latest_turn(client):
    return (await until(lambda: client.listed("/v1/turns")))[0]


async def connected(site, platform, *lines):
    client = await site.serve(ScriptedModel(*lines) if lines else None)
    await has_status(client, platform.name, "ok")
    return client
