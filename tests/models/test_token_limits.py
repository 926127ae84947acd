"""Requests that can never fit: a window, the tokens of a minute, or the limit on output."""

import pytest

from tests.support.provider import DONE, chunk, error, message_end, message_start, raw, say, sse
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.messages import Assistant, User
from turnkeeper.core.replies import ModelErrorKind, Reply

PER_MINUTE = "This request would exceed the rate limit of 2,000 input tokens per minute."
LONG = User("word " * 2000)


@pytest.mark.parametrize(
    ("status", "said", "window"),
    [
        (413, "Too large on tokens per minute (TPM): Limit 8000, Requested 9494. Try again in 1s.", 8000),
        (429, "Too large on tokens per min (TPM): Limit 30,000, Requested 31,500.", 30_000),
        (429, "On tokens_usage_based per min: Limit: 8000 / min. Requested: 9494.", 8000),
        (429, "Request too large: Limit 8000, Requested 9494.", 8000),
        (429, "On tokens per day (TPD): Limit 9000, Used 10, Requested ~9100.", 9000),
        (400, "This model's maximum context length is 8192 tokens. You sent 9000.", 8192),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        (400, "request (2100 tokens) exceeds the available context size (2048 tokens)", 2048),
        (400, "The input token count (40000) exceeds the maximum number of tokens allowed (32768).", 32_768),
        (400, "Please reduce the length. Current length is 9000 while limit is 8192", 8192),
        (400, "Input tokens exceed the configured limit of 272000 tokens.", 272_000),
        (400, "Prompt has 40000 tokens, too large for model with 32768 maximum context length", 32_768),
        (400, "Range of input length should be [1, 30720]", 30_720),
        (413, "Request body too large. Max size: 8000 tokens.", 8000),
        (413, "Request body too large. Max size: 4096 KB.", None),
    ],
)
async def test_an_overflow_carries_the_limit_that_it_states(outcome, status, said, window):
    failure = await outcome(error(status, said, {"Retry-After": "9"}), paced=True)
    assert (failure.kind, failure.window, failure.retry_after) == (ModelErrorKind.OVERFLOW, window, None)


@pytest.mark.parametrize(
    "said",
    [
        "On tokens per minute (TPM): Limit 8000, Used 7000, Requested 3000.",
        "On requests per min (RPM): Limit 0, Requested 1.",
        "On input-images per min: Limit 500, Requested 600.",
        PER_MINUTE,
    ],
)
async def test_a_request_that_can_fit_later_has_met_a_rate_limit(outcome, said):
    assert (await outcome(error(429, said), paced=True)).kind is ModelErrorKind.RATE_LIMIT


@pytest.mark.parametrize(
    "refusal",
    [
        error(429, PER_MINUTE),
        error(429, "You exceeded your current quota: input_token_count, limit: 2000. Please retry in 9s."),
        error(429, "Tokens per minute limit exceeded.", {"X-RateLimit-Limit-Tokens-Minute": "2000"}),
    ],
)
async def test_a_request_larger_than_the_stated_allowance_is_an_overflow(provider, connect, refusal):
    provider.script(refusal)
    failure = await connect(paced=True).ask(LONG)
    assert (failure.kind, failure.window) == (ModelErrorKind.OVERFLOW, 2000)


async def test_what_anthropic_has_cached_is_not_held_against_its_allowance(provider, connect):
    cached = raw(message_start(input_tokens=5, cache_creation_input_tokens=2500), message_end("end_turn"))
    provider.script(cached, error(429, PER_MINUTE))
    client, memo = connect("anthropic", paced=True), {}
    await client.ask(LONG, memo=memo)
    assert (await client.ask(LONG, Assistant("Yes."), User("More."), memo=memo)).kind is ModelErrorKind.RATE_LIMIT


async def test_a_body_that_is_too_large_with_images_is_no_overflow(provider, connect):
    provider.script(raw(b"<h1>Request Entity Too Large</h1>", status=413))
    client = connect(paced=True)
    failures = await client.ask(User("Look.", ("data:image/png;base64," + "A" * 90_000,))), await client.ask(LONG)
    assert [failure.kind for failure in failures] == [ModelErrorKind.REJECTED, ModelErrorKind.OVERFLOW]


async def test_an_image_that_the_server_cannot_fetch_is_no_outage(provider, connect):
    provider.script(error(500, "error: cannot make GET request"))
    client = connect(paced=True)
    failures = await client.ask(User("Look.", ("https://pictures.invalid/a.png",))), await client.ask()
    assert [failure.kind for failure in failures] == [ModelErrorKind.REJECTED, ModelErrorKind.UNAVAILABLE]


@pytest.mark.parametrize(
    ("status", "said", "settings", "sent"),
    [
        (413, "On tokens per minute (TPM): Limit 8000, Requested 32100.", {"max_output_tokens": 32_000}, 2000),
        (413, "On tokens per minute (TPM): Limit 8000, Requested 9100.", {"extra_body": {"max_tokens": 9000}}, 2000),
        (429, "On output tokens per minute (OTPM): Limit 1000, Requested 2048.", {}, 1000),
        (400, "max_tokens is too large. It supports at most 4000 completion tokens", {"max_output_tokens": 9000}, 4000),
        (400, "The valid range of max_tokens is [1, 8192]", {"max_output_tokens": 9000}, 8192),
    ],
)
async def test_an_output_limit_that_can_never_fit_is_lowered(provider, connect, status, said, settings, sent):
    provider.script(error(status, said), say("Hi"))
    client = connect(**settings)
    assert (await client.ask()).kind is ModelErrorKind.ADAPTED and (await client.ask()).message.text == "Hi"
    assert provider.requests[1].body["max_tokens"] == sent


async def test_the_window_leaves_room_for_the_output_only_where_the_provider_counts_it(outcome):
    counted = await outcome(error(413, "Tokens per minute: Limit 8000, Requested 9000"), max_output_tokens=1000)
    apart = await outcome(error(400, "prompt is too long: 9000 tokens > 8000 maximum"), max_output_tokens=7000)
    assert [(one.kind, one.window) for one in (counted, apart)] == [("overflow", 7000), ("overflow", 8000)]


@pytest.mark.parametrize(
    ("name", "budget", "sent"),
    [
        ("claude-sonnet-5-5", None, 64_000),
        ("claude-haiku-4-5-20251001", 20_000, 64_000),
        ("claude-opus-4-20250514", None, 16_384),
        ("claude-opus-4-6", 80_000, 96_384),
        ("m", 20_000, 36_384),
    ],
)
async def test_anthropics_output_limit_fits_the_model_and_its_thinking(provider, connect, name, budget, sent):
    extra = {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget else {}
    await connect("anthropic", name=name, extra_body=extra).ask()
    assert provider.requests[0].body["max_tokens"] == sent


async def test_an_output_limit_is_never_within_the_thinking_budget(provider, connect):
    extra = {"thinking": {"type": "enabled", "budget_tokens": 20_000}}
    with pytest.raises(ConfigError, match="budget_tokens"):
        connect("anthropic", extra_body=extra, max_output_tokens=20_000)
    provider.script(error(400, "max_tokens: 36384 > 8192, which is the maximum"))
    assert (await connect("anthropic", extra_body=extra).ask()).kind is ModelErrorKind.REJECTED


def counting(tokens, **fields):
    usage = {"prompt_tokens": tokens, "completion_tokens": 1}
    return raw(chunk("stop", content="Hi"), sse({"choices": [], "usage": usage, **fields}), DONE)


def words(count):
    return User("apple " * count)


SYSTEM = "rules " * 1500
TALK = (words(2000), Assistant("Yes."), words(300), Assistant("Yes."), words(400))


@pytest.mark.parametrize(
    ("messages", "counted", "window"),
    [((words(9000),), 4096, 4096), ((words(9000),), 2048, 2048), ((words(30_000),), 8191, 8192), (TALK, 2300, 4096)],
)
async def test_a_prompt_that_ollama_cut_is_an_overflow(provider, connect, messages, counted, window):
    provider.script(counting(counted))
    failure = await connect("ollama").ask(*messages, system=SYSTEM)
    assert (failure.kind, failure.window) == (
        ModelErrorKind.OVERFLOW,
        window,
    ) and "OLLAMA_CONTEXT_LENGTH" in failure.message


async def test_ollama_is_known_by_its_replies_and_is_asked_for_its_window(provider, connect):
    provider.pages["/api/ps"] = {"models": [{"name": "other", "context_length": 9}]}
    provider.pages["/api/ps"]["models"].append({"name": "m:latest", "context_length": 3000})
    provider.script(counting(2300, system_fingerprint="fp_ollama"))
    assert (await connect().ask(*TALK, system=SYSTEM)).window == 3000
    provider.pages["/api/ps"]["models"][1]["context_length"] = 32_768
    assert isinstance(await connect().ask(*TALK, system=SYSTEM), Reply)


async def test_a_first_count_that_is_a_little_low_is_judged_by_the_window(provider, connect):
    provider.script(counting(4000))
    assert isinstance(await connect("ollama").ask(*TALK, system=SYSTEM), Reply)
    provider.pages["/api/ps"] = {"models": [{"name": "m", "context_length": 4096}]}
    assert (await connect("ollama").ask(*TALK, system=SYSTEM)).kind is ModelErrorKind.OVERFLOW


async def test_a_small_cut_shows_in_a_count_that_stops_growing(provider, connect):
    provider.script(counting(4000), counting(4050))
    client, memo = connect("ollama"), {}
    assert isinstance(await client.ask(*TALK[:1], system=SYSTEM, memo=memo), Reply)
    assert (await client.ask(*TALK[:3], system=SYSTEM, memo=memo)).kind is ModelErrorKind.OVERFLOW


@pytest.mark.parametrize("counts", [(3600, 3950, 4400), (3600, 320, 420), (12, 12, 1200)], ids=str)
async def test_whole_counts_and_counts_without_the_cache_are_no_cut(provider, connect, counts):
    provider.script(*map(counting, counts))
    client, memo = connect("ollama"), {}
    for end in (1, 3, 5):
        assert isinstance(await client.ask(*TALK[:end], system=SYSTEM, memo=memo), Reply)


@pytest.mark.parametrize("kind", ["ollama", "groq"])
async def test_a_session_that_outgrows_its_endpoint_is_compacted_and_answered_whole(site, provider, kind):
    def endpoint(request):
        if (size := len(request.data) // 4) <= 4096:
            return say("Seen whole.", tokens=(size, 3))
        too_large = error(413, f"On tokens per minute (TPM): Limit 4096, Requested {size}.")
        return say("Seen in part.", tokens=(4096, 3)) if kind == "ollama" else too_large

    provider.script(endpoint)
    site.configure(provider.config(kind) + "context_window = 100000", "[agent]\ntools = ['read_file']")
    client = await site.serve()
    turns = [await client.run(words(600).text, session="s") for _ in range(7)]
    assert {turn["answer"]["text"] for turn in turns} == {"Seen whole."}
