"""Bursts of requests against providers of several habits, in virtual time."""

import asyncio
import random
import selectors

import pytest

from turnkeeper.config.settings import ModelSettings
from turnkeeper.core.messages import Assistant, User
from turnkeeper.core.replies import Finish, ModelError, ModelErrorKind, Reply, Usage
from turnkeeper.models import limiter
from turnkeeper.models.protocol import Request


class Clock(selectors.DefaultSelector):
    """Where the event loop would sleep, time jumps ahead."""

    now = 0.0

    def select(self, timeout=None):
        self.now += timeout + 1e-7
        return []


class Endpoint:
    keys = 1

    def __init__(self, admits, retry_after):
        self.admits, self.retry_after, self.requests = admits, retry_after, 0

    async def reply(self, request, on_text):
        self.requests += 1
        is_admitted = self.admits()
        await asyncio.sleep(0.08 + self.requests * 7 % 5 / 100)  # replies overtake each other
        if is_admitted:
            return Reply(Assistant("Hi"), Finish.DONE, Usage())
        return ModelError(ModelErrorKind.RATE_LIMIT, "Slow down.", 429, self.retry_after)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(limiter, "monotonic", lambda: clock.now)
    return clock


def burst(clock, endpoint, size):
    """How many were served. Each has the default of three retries."""
    model = limiter.Limiters().paced(endpoint, ModelSettings("openai", "m"))

    async def turn(number):
        await asyncio.sleep(number / 200)
        for _ in range(4):
            if isinstance(await model.reply(Request("", [User("Hi")]), lambda _: None), Reply):
                return True
            await asyncio.sleep(1)
        return False

    async def turns():
        async with asyncio.timeout(600):
            return sum(await asyncio.gather(*map(turn, range(size))))

    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    try:
        return loop.run_until_complete(turns())
    finally:
        loop.close()


@pytest.mark.parametrize("retry_after", [1, None])
def test_a_real_limit_is_kept_to_with_few_refusals(clock, retry_after):
    tokens, filled_at = 20.0, 0.0

    def admits():
        nonlocal tokens, filled_at
        tokens, filled_at = min(20, tokens + (clock.now - filled_at) * 20), clock.now
        tokens -= (is_admitted := tokens >= 1)
        return is_admitted

    endpoint = Endpoint(admits, retry_after)
    assert burst(clock, endpoint, 300) == 300
    assert clock.now < 20 and endpoint.requests < 450


@pytest.mark.parametrize("retry_after", [1, None])
def test_refusals_at_random_do_not_slow_the_line_to_a_crawl(clock, retry_after):
    dice = random.Random(1)
    assert burst(clock, Endpoint(lambda: dice.random() > 0.2, retry_after), 300) == 300
    assert clock.now < 20


def test_slow_refusals_of_everybody_do_not_pass_for_a_line_that_moves(clock):
    assert burst(clock, Endpoint(lambda: False, 0.005), 50) == 0
    assert clock.now < 30
