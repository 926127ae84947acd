import genai_prices
import pytest

from tests.support.provider import DONE, chunk, message_end, message_start, raw, say, sse
from turnkeeper.core.messages import User
from turnkeeper.core.replies import Usage

UNPRICED = {"input_price": None, "output_price": None}


def counted(**fields):
    return raw(chunk("stop", content="Hi"), sse({"choices": [], **fields}), DONE)


async def test_chat_usage_is_read_and_priced_as_configured(outcome):
    details = {"prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens_details": {"reasoning_tokens": 5}}
    reply = await outcome(counted(usage={"prompt_tokens": 100, "completion_tokens": 20, **details}))
    assert reply.usage == Usage(100, 20, 60, 0, 5, 140 / 1e6)


async def test_anthropic_input_includes_the_cache(outcome):
    start = message_start(input_tokens=10, cache_read_input_tokens=70, cache_creation_input_tokens=20, output_tokens=1)
    reply = await outcome(raw(start, message_end("end_turn", output_tokens=30, input_tokens=None)), "anthropic")
    assert reply.usage == Usage(100, 30, 70, 20, 0, 160 / 1e6)


@pytest.mark.parametrize(
    "fields",
    [
        {"x_groq": {"usage": {"prompt_tokens": 7, "completion_tokens": 3}}},
        {"usage": {"prompt_tokens": 7, "completion_tokens": 1, "total_tokens": 10}},
        {"usage": {"prompt_tokens": "7", "completion_tokens": 3.0, "total_tokens": 1e30}},
    ],
)
async def test_usage_is_found_where_providers_put_it(outcome, fields):
    usage = (await outcome(counted(**fields))).usage
    assert (usage.input_tokens, usage.output_tokens) == (7, 3)


@pytest.mark.parametrize("fresh", [1000, 300_000], ids=["short", "in the dearer tier"])
async def test_a_listed_model_costs_what_the_catalog_says(outcome, fresh):
    start = message_start(input_tokens=fresh, cache_read_input_tokens=700, cache_creation_input_tokens=200)
    response = raw(start, message_end("end_turn", output_tokens=30))
    reply = await outcome(response, "anthropic", name="claude-sonnet-4-5", **UNPRICED)
    usage = genai_prices.Usage(
        input_tokens=fresh + 900, cache_read_tokens=700, cache_write_tokens=200, output_tokens=30
    )
    listed = genai_prices.calc_price(usage, "claude-sonnet-4-5", provider_id="anthropic").total_price
    assert reply.usage.cost_usd == pytest.approx(float(listed))


async def test_an_unknown_cost_is_none(outcome):
    unknown = await outcome(say("Hi"), name="home-made", **UNPRICED)
    own_hardware = await outcome(say("Hi"), "ollama", name="gpt-4o", **UNPRICED)
    half_priced = await outcome(say("Hi"), name="home-made", output_price=None)
    uncounted = await outcome(counted())
    assert [one.usage.cost_usd for one in (unknown, own_hardware, half_priced, uncounted)] == [None] * 4


async def test_a_prompt_that_was_silently_cut_warns_once_a_session(provider, connect):
    provider.script(say("Hi", tokens=(4096, 1)))
    client, memo = connect(), {}
    fits = await client.ask(User("word " * 4000, images=("data:image/png;base64," + "A" * 90_000,)))
    first, second = [await client.ask(User("word " * 20_000), memo=memo) for _ in range(2)]
    assert (fits.warning, second.warning) == (None, None) and "4,096" in first.warning
