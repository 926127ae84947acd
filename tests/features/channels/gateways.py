"""A gateway that is connected to a fake platform."""

from tests.support.gateway import until
from turnkeeper.testing import ScriptedModel


def echo(request):
    """The sender's own words, which come after the runtime's notes."""
    return f"Echo {request.messages[-1].text.splitlines()[-1]}"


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
