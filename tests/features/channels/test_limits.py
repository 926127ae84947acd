"""Each platform's rate limit, and which of its refusals can never pass."""

import importlib
from types import SimpleNamespace

import pytest

from tests.features.channels.gateways import connected
from tests.support.stores import sqlite_only
from turnkeeper.delivery.transport import SendError
from turnkeeper.features.channels import pacing
from turnkeeper.features.channels.chats import Chat
from turnkeeper.features.channels.settings import SlackSettings

PAGE = "<h1>Not here</h1>"
# The status, the body, and whether it is permanent.
REFUSALS = {
    "telegram": [
        (400, {"description": "Bad Request: chat not found"}, True),
        (400, {"parameters": {"migrate_to_chat_id": -5}}, True),
        (413, PAGE, True),
        (403, PAGE, False),
        (429, PAGE, False),
        (502, PAGE, False),
    ],
    "discord": [
        (403, {"code": 50013}, True),
        (413, {"code": 40005}, True),
        (403, {"code": 40333}, False),
        (401, {"code": 0}, False),
    ],
    "slack": [
        (200, {"ok": False, "error": "is_archived"}, True),
        (413, PAGE, True),
        (200, {"ok": False, "error": "team_added_to_org"}, False),
        (200, {"ok": False, "error": "internal_error"}, False),
        (429, PAGE, False),
        (503, {"ok": False, "error": "unheard_of"}, False),
    ],
    "matrix": [
        (413, {"errcode": "M_TOO_LARGE", "error": ""}, True),
        (403, {"errcode": "M_FORBIDDEN", "error": ""}, True),
        (403, {"errcode": "M_RESOURCE_LIMIT_EXCEEDED", "error": ""}, False),
        (404, PAGE, False),
        (502, PAGE, False),
    ],
}


@sqlite_only
async def test_only_a_refusal_that_can_never_pass_is_permanent(site, platform):
    client = await connected(site, platform, "Unused.")
    sending = client.gateway.delivery_worker.transports[platform.name]
    chat = Chat(platform.sessions["dm"].partition(":")[2])
    for status, body, is_permanent in REFUSALS[platform.name]:
        platform.fault, platform.fault_on = (status, body), "Hello."
        with pytest.raises(SendError) as raised:
            await sending.platform.send(chat, "Hello.", key="k")
        assert raised.value.permanent == is_permanent, (status, body)


@pytest.mark.parametrize(
    ("name", "chats", "most"),
    [
        ("telegram", [Chat("-1", "2"), Chat("-1", "3")], 20),
        ("telegram", [Chat("1")], 61),
        ("discord", [Chat("1")], 60),
        ("slack", [Chat("C1"), Chat("C2")], 50),
        ("matrix", [Chat("!a"), Chat("!b")], 12),
    ],
)
def test_a_minute_of_previews_stays_under_the_platforms_limit(monkeypatch, name, chats, most):
    adapter = getattr(importlib.import_module(f"turnkeeper.features.channels.adapters.{name}"), name.title())
    previews = pacing.PacedPlatform(adapter(SlackSettings(token="1:t", base_url="http://127.0.0.1:1"), {}))
    claimed = 0
    for tenth in range(600):
        monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda tenth=tenth: tenth / 10))
        claimed += sum(map(previews.claim_preview, chats))
    assert most / 2 < claimed < most
