import pytest

from tests.features.channels.fakes.discord import FakeDiscord
from tests.features.channels.fakes.matrix import FakeMatrix
from tests.features.channels.fakes.slack import FakeSlack
from tests.features.channels.fakes.telegram import FakeTelegram
from turnkeeper.features.channels import bursts

FAKES = {fake.name: fake for fake in (FakeTelegram, FakeDiscord, FakeSlack, FakeMatrix)}


@pytest.fixture(params=FAKES)
async def platform(request, site, monkeypatch):
    monkeypatch.setattr(bursts, "FORWARD_SECONDS", 0.01)
    async with FAKES[request.param]() as fake:
        site.configure(fake.config())
        yield fake
        await site.close()
