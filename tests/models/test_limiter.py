import asyncio
import collections
import threading

import pytest

from tests.support.provider import Provider, chunk, error, held, never, raw, say, sse
from turnkeeper.core.messages import User
from turnkeeper.core.replies import ModelErrorKind, Reply
from turnkeeper.models.protocol import Request

SOON = {"retry-after-ms": "5"}


async def test_nobody_waits_before_a_limit_is_met(provider, connect):
    gate = threading.Event()
    provider.script(held(gate, say("Hi")))
    client = connect(paced=True)
    replies = asyncio.gather(*(client.ask() for _ in range(8)))
    await provider.asked(8)
    gate.set()
    assert all(isinstance(reply, Reply) for reply in await replies)


async def test_a_refusal_of_a_turn_that_is_alone_is_its_own_to_retry(provider, connect):
    provider.script(say("Hi"), error(429, headers=SOON))
    client = connect(paced=True)
    await client.ask()
    assert (await client.ask()).kind is ModelErrorKind.RATE_LIMIT and len(provider.requests) == 2


class Waiter:
    """A request in a task of its own. `is_waiting` is set by its first sign of life."""

    def __init__(self, client, text):
        self.is_waiting = asyncio.Event()
        self.task = asyncio.create_task(client.model.reply(Request("", [User(text)]), lambda _: self.is_waiting.set()))


@pytest.mark.parametrize("headers", [{"retry-after-ms": "200"}, {}], ids=["with Retry-After", "without"])
async def test_the_clients_of_an_endpoint_are_served_in_the_order_that_they_came(provider, connect, headers):
    gate = threading.Event()
    provider.script(held(gate, say("Hi")), error(429, headers=headers), say("Hi"))
    one, other = connect(paced=True), connect(paced=True, max_retries=0)
    running = Waiter(one, "running")
    await provider.asked(1)
    refused = Waiter(one, "0")
    await refused.is_waiting.wait()
    later = [Waiter(other, text) for text in "123"]
    replies = [await waiter.task for waiter in (refused, *later)]
    gate.set()
    assert all(isinstance(reply, Reply) for reply in (*replies, await running.task))
    assert [request.prompt for request in provider.requests] == ["running", "0", "0", "1", "2", "3"]


async def test_a_wait_gives_signs_of_life_ends_when_cancelled_and_spares_other_models(provider, connect):
    provider.script(error(429, headers={"Retry-After": "200"}), say("Hi"))
    client = connect(paced=True)
    await client.ask()
    waiter = Waiter(client, "waits")
    await waiter.is_waiting.wait()
    assert isinstance(await connect(paced=True, name="other").ask(), Reply)
    waiter.task.cancel()
    await asyncio.wait([waiter.task])
    assert [request.body["model"] for request in provider.requests] == ["m", "other"]


async def test_a_turn_with_no_retries_does_not_wait_behind_a_line_that_has_stopped(provider, connect):
    provider.script(error(429, headers={"Retry-After": "200"}))
    client = connect(paced=True, max_retries=0)
    failures = [await client.ask(), await client.ask()]
    assert [failure.kind for failure in failures] == [ModelErrorKind.RATE_LIMIT] * 2 and len(provider.requests) == 1


async def test_one_limited_key_does_not_hold_up_the_pool(provider, connect):
    provider.script(lambda request: error(429, headers={"Retry-After": "200"}) if request.key == "one" else say("Hi"))
    client = connect(paced=True, api_key=("one", "two"))
    assert (await client.ask()).kind is ModelErrorKind.RATE_LIMIT and isinstance(await client.ask(), Reply)


async def test_a_request_is_not_sent_again_unseen_after_it_has_shown_text(provider, connect):
    provider.script(never())
    client = connect(paced=True)
    running = Waiter(client, "running")
    await provider.asked(1)
    provider.script(raw(chunk(content="Half"), is_shown := threading.Event(), sse({"error": {"code": 429}})))
    failure = await client.model.reply(Request("", [User("Hi")]), lambda _: is_shown.set())
    assert failure.kind is ModelErrorKind.RATE_LIMIT and len(provider.requests) == 2
    running.task.cancel()


async def test_a_request_that_is_refused_while_others_pass_leaves_the_line(provider, connect):
    provider.script(lambda request: error(429, headers=SOON) if request.prompt == "odd" else say("Hi"))
    client = connect(paced=True)
    odd, *others = await asyncio.gather(*(client.ask(User(text)) for text in ("odd", *"abcdef")))
    assert odd.kind is ModelErrorKind.RATE_LIMIT and all(isinstance(reply, Reply) for reply in others)


async def test_waiting_in_a_line_that_moves_uses_no_retries(site, provider):
    gate = threading.Event()
    provider.script(held(gate, say("Hi")), *[error(429, headers=SOON)] * 12, say("Hi"))
    site.configure(provider.config() + "max_retries = 0")
    client = await site.serve()
    first = await client.submit()
    await provider.asked(1)
    turns = await asyncio.gather(*(client.run() for _ in range(6)))
    gate.set()
    assert {turn["reason"] for turn in (*turns, await client.ended(first))} == {"answered"}


@pytest.mark.parametrize("has_fallback", [False, True])
async def test_an_endpoint_that_refuses_everybody_is_given_up(site, provider, has_fallback):
    provider.script(error(429, headers=SOON))
    with Provider() as fallback:
        site.configure(provider.config(), fallback.config(table="[[fallbacks]]") if has_fallback else "")
        client = await site.serve()
        turns = await asyncio.gather(*(client.run() for _ in range(6)))
    assert collections.Counter(turn["reason"] for turn in turns) == {
        "answered" if has_fallback else "provider_unavailable": 6
    }
