import genai_prices
import pytest

from tests.support.provider import DONE, chunk, message_end, message_start, raw, say, sse
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError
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


@pytest.mark.parametrize(
    ("reported", "cost"),
    [
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0}, 0),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost": -1}, None),
        ({"cost": {"total": 1}}, None),
    ],
)
async def test_openrouter_reports_the_cost(outcome, reported, cost):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cache_write_tokens": 90}}
    reply = await outcome(counted(usage=usage | reported), "openrouter", name="home-made", **UNPRICED)
    assert reply.usage == Usage(100, 20, 0, 90, 0, cost)


async def test_a_reported_cost_yields_to_configured_prices_and_elsewhere_to_the_catalog(outcome):
    response = counted(usage={"prompt_tokens": 10**6, "cost": 77})
    replies = [
        await outcome(response, "openrouter", name="openai/gpt-4o", **UNPRICED),
        await outcome(response, "openrouter"),
        await outcome(response, name="gpt-4o", **UNPRICED),
        await outcome(response, name="home-made", **UNPRICED),
    ]
    assert [reply.usage.cost_usd for reply in replies] == [77, 1, 2.5, 77]


async def test_a_cap_has_something_to_count_where_the_cost_is_not_reported(provider, connect):
    provider.script(counted())
    clients = connect(), connect("ollama", **UNPRICED), connect(name="home-made", **UNPRICED)
    priced, free, unknown = [await client.ask(User("word " * 800)) for client in clients]
    assert (priced.charge, free.charge, unknown.charge) == (pytest.approx(1000 / 1e6, rel=0.1), 0, None)


def table(provider, kind, name, head="[model]"):
    return f'{head}\nprovider = "{kind}"\nname = "{name}"\nbase_url = "{provider.url}"\napi_key = "k"\n'


@pytest.mark.parametrize(
    "cap",
    [
        "[agent]\nmax_cost_usd = 1",
        "[agent]\ndaily_cost_usd = 1",
        "[agents.thrifty]\nmax_cost_usd = 1",
    ],
)
async def test_a_cap_refuses_a_model_or_a_fallback_of_unknown_price(site, provider, cap):
    site.configure(table(provider, "openai", "gpt-4o"), table(provider, "openai", "home-made", "[[fallbacks]]"), cap)
    with pytest.raises(ConfigError, match=r"home-made.*fallbacks.*input_price"):
        await site.serve()


async def test_a_turns_own_cap_needs_a_price_unless_the_model_is_free_or_reports_its_cost(site, provider, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "k")
    site.configure(provider.config())
    client = await site.serve()
    check = client.gateway.engine.builder.check
    with pytest.raises(ConfigError, match="input_price"):
        check(TurnOptions(model="other", max_cost_usd=1))
    for model in None, "ollama:other", "openrouter:other":
        check(TurnOptions(model=model, max_cost_usd=1))
