import email.utils
import json
import time

import pytest

from tests.support.provider import DONE, KEY, Provider, chunk, error, message_start, raw, say, sse
from turnkeeper.core.messages import User
from turnkeeper.core.replies import ModelErrorKind

ERRORS = [
    (401, {"message": "Who are you?"}, "auth"),
    (403, {"message": "Forbidden"}, "auth"),
    (400, {"message": "API key not valid.", "status": "INVALID_ARGUMENT"}, "auth"),
    (403, {"message": "Your input was flagged by moderation"}, "filtered"),
    (402, {"message": "Pay first"}, "quota"),
    (429, {"message": "No.", "code": "insufficient_quota"}, "quota"),
    (429, {"message": "The workspace has hit its spend limit", "type": "rate_limit_error"}, "quota"),
    (400, {"message": "Your credit balance is too low"}, "quota"),
    (429, {"message": "You exceeded your current quota. Please retry in 12s."}, "rate_limit"),
    (429, {"message": "Slow down, or upgrade under settings/billing"}, "rate_limit"),
    (413, {"message": "Too large: 6000 tokens per minute. Reduce the length."}, "rate_limit"),
    (400, {"message": "No.", "code": "context_length_exceeded"}, "overflow"),
    (400, {"message": "The maximum context length is 8192"}, "overflow"),
    (400, {"message": "prompt is too long: 9 > 8"}, "overflow"),
    (400, {"message": "No.", "type": "exceed_context_size_error"}, "overflow"),
    (400, {"message": "Input is too long for this model"}, "overflow"),
    (400, {"message": "Please reduce the length of the messages"}, "overflow"),
    (400, {"message": "input length and `max_tokens` exceed context limit"}, "overflow"),
    (400, {"message": "Upstream failed", "metadata": {"raw": "prompt is too long"}}, "overflow"),
    (400, {"message": "Your request exceeded model token limit: 9"}, "overflow"),
    (400, {"message": "The number of tokens to keep is greater than the context length"}, "overflow"),
    (400, {"message": "The prompt (length 9) is longer than the maximum model length of 8"}, "overflow"),
    (400, {"message": "Range of input length should be [1, 8]"}, "overflow"),
    (400, {"message": "invalid params, context window exceeds limit (2013)"}, "overflow"),
    (400, {"message": "Prompt exceeds max length"}, "overflow"),
    (400, {"message": "The model is loaded with context length of only 8192 tokens"}, "overflow"),
    (413, {}, "overflow"),
    (400, {"message": "No.", "code": "content_filter"}, "filtered"),
    (401, {"message": "This key is being made. Try again in 5 minutes."}, "auth"),
    (422, {"detail": [{"msg": "Field required", "input": "How many frames per second?"}]}, "rejected"),
    (404, {"message": "No model 429-503-401", "code": "1500"}, "rejected"),
    (400, {"message": "Bad call", "failed_generation": "rate limit: prompt is too long"}, "rejected"),
    (400, {"message": "The prompt triggered our content management policy"}, "filtered"),
    (400, {"message": "Your prompt was flagged under our usage policy", "code": "invalid_prompt"}, "filtered"),
    (400, {"message": "Not a valid request", "code": "invalid_prompt"}, "rejected"),
    (403, {"message": "m requires moderation on Hosting. Reasons: violence"}, "filtered"),
    (400, {"message": "No.", "code": "data_inspection_failed"}, "filtered"),
    (400, {"message": "Content Exists Risk"}, "filtered"),
    (400, {"message": "Output blocked by content filtering policy"}, "filtered"),
    (400, {"message": "Blocked: PROHIBITED_CONTENT"}, "filtered"),
    (400, {"message": "This image is not allowed", "code": "image_content_policy_violation"}, "filtered"),
    (500, {"message": "input new_sensitive (1026)"}, "filtered"),
    (503, {"message": "The content filter is down"}, "unavailable"),
    (403, {"message": "Your account has been flagged"}, "auth"),
    (500, {"message": "image input is not supported - hint: provide the mmproj"}, "rejected"),
    (500, {"message": "this model is missing data required for image input"}, "rejected"),
    (500, {"message": "Failed to load image or audio file"}, "rejected"),
    (500, {"message": "m is not a multimodal model"}, "rejected"),
    (404, {"message": "No endpoints found that support image input"}, "rejected"),
    (413, {"message": "The image is too large", "code": "request_too_large"}, "rejected"),
    (400, {"message": "The prompt is too long: text and images exceed 9000 tokens"}, "overflow"),
    (500, {"message": "The runner of llama3.2-vision could not load its weights"}, "unavailable"),
    (503, {"message": "The image service is unable to process requests"}, "unavailable"),
    (400, {"message": "Invalid `signature` in `thinking` block"}, "stale_reasoning"),
    (400, {"message": "Invalid `data` in `redacted_thinking` block"}, "stale_reasoning"),
    (400, {"message": "`thinking` blocks in the latest assistant message cannot be modified"}, "stale_reasoning"),
    (400, {"message": "Corrupted thought signature."}, "stale_reasoning"),
    (400, {"message": "Upstream", "metadata": {"raw": "Thought signature is not valid"}}, "stale_reasoning"),
    (400, {"message": "The encrypted content for item rs_1 could not be verified"}, "stale_reasoning"),
    (404, {"message": "Item with id 'rs_1' not found."}, "stale_reasoning"),
    (403, {"message": "Invalid signature in the request"}, "auth"),
    (400, {"message": "The block is bound to a different conversation"}, "stale_reasoning"),
    (403, {"message": "This key is bound to a different project"}, "auth"),
    (500, {"message": "We failed while reading your image. For more information, contact support"}, "unavailable"),
    (400, {"message": "Bad arguments for get_rate_limit", "code": "tool_use_failed"}, "malformed_call"),
    (500, {"message": "error parsing tool call: raw='{'"}, "malformed_call"),
    (408, {"message": "Timed out"}, "unavailable"),
    (500, {"message": "Failed at line 401"}, "unavailable"),
    (529, {"message": "Busy", "type": "overloaded_error"}, "unavailable"),
]


@pytest.mark.parametrize(("status", "fields", "expected"), ERRORS)
async def test_an_error_means_the_same_as_a_status_and_inside_a_200(outcome, status, fields, expected):
    plain = await outcome(raw(json.dumps({"error": fields}).encode(), status=status))
    inside = await outcome(raw(chunk("stop", content="Hi"), sse({"error": {"status_code": status, **fields}}), DONE))
    assert (plain.kind, plain.status) == (inside.kind, inside.status) == (expected, status)


@pytest.mark.parametrize(
    "body",
    [
        b'[{"error": {"message": "prompt is too long"}}]',
        b'{"error": "prompt is too long"}',
        b'{"object": "error", "message": {"detail": ["prompt is too long"]}}',
        b'"prompt is too long"',
    ],
)
async def test_any_shape_of_error_is_read_wherever_it_comes(outcome, body):
    for response in raw(body, status=400), raw(body), raw(b"data: " + body + b"\n\n"):
        assert (await outcome(response)).kind is ModelErrorKind.OVERFLOW


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (b"event: error\ndata: It broke\n\n", "unavailable"),
        (b"event: error\n\n", "unavailable"),
        (b'error: {"code": 400, "message": "No"}\n\n', "rejected"),
        (sse({"type": "error", "error": {"type": "overloaded_error"}}), "unavailable"),
        (sse({"type": "error", "error": {"type": "rate_limit_error"}}), "rate_limit"),
        (sse({"type": "error", "error": {"type": "authentication_error"}}), "auth"),
        (sse({"type": "error", "error": {"type": "invalid_request_error"}}), "rejected"),
        (sse({"type": "error", "code": "image_too_small", "message": "No."}), "rejected"),
        (sse({"type": "error", "code": "failed_to_download_image", "message": "No."}), "rejected"),
        (sse({"type": "error", "code": "invalid_base64_image", "message": "No."}), "rejected"),
        (sse({"type": "error", "code": "bio_policy", "message": "No."}), "filtered"),
    ],
)
async def test_an_error_event_needs_no_status(outcome, kind, event, expected):
    assert (await outcome(raw(message_start(), event), kind)).kind == expected


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "7", "retry-after-ms": "1500"}, 1.5),
        ({"Retry-After": "-3"}, 0),
        ({"Retry-After": "nan"}, None),
        ({"Retry-After": "soon"}, None),
        ({}, None),
    ],
)
async def test_retry_after_is_passed_on(outcome, headers, seconds):
    assert (await outcome(error(429, headers=headers))).retry_after == seconds


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [
        ({"message": "Rate limit reached. Please try again in 6m2.5s."}, 362.5),
        ({"message": "Too many requests. Retry after 400 seconds."}, 400),
        ({"message": "Too many requests. Try again in 400000ms."}, 400),
        ({"status": "RESOURCE_EXHAUSTED", "details": [{"retryDelay": "400s"}]}, 400),
    ],
)
async def test_a_wait_that_only_the_error_states_counts_as_retry_after(outcome, fields, seconds):
    assert (await outcome(raw(sse({"error": fields})))).retry_after == seconds


async def test_a_models_name_in_a_refusal_says_nothing_of_its_reasoning(provider, connect):
    provider.script(raw(chunk(reasoning_content="Hmm."), chunk(content="Hi."), chunk("stop"), DONE))
    client = connect()
    history = User("Hi."), (await client.ask()).message, User("More.")
    for name in ("kimi-k2-thinking", "grok-4-fast-reasoning", "claude:thinking"):
        provider.script(error(400, f"Model {name} does not support that input"))
        assert (await client.ask(*history)).kind == "rejected" and b"Hmm." in provider.requests[-1].data


async def test_retry_after_may_be_a_date(outcome):
    date = email.utils.formatdate(time.time() + 1000, usegmt=True)
    assert 900 < (await outcome(error(503, headers={"Retry-After": date}))).retry_after <= 1000


async def test_a_message_is_one_short_line_without_secrets(outcome):
    said = f"Bad {KEY}\x1b[2J\n\ud800 for https://me:hunter2@host, team-token-1. " + f"{KEY}" * 500
    failure = await outcome(error(401, said), headers={"X-Team": "team-token-1"})
    assert (
        failure.message.startswith("HTTP 401: Bad ***")
        and failure.message.isprintable()
        and len(failure.message) <= 500
    )
    assert not any(secret in failure.message for secret in (KEY[:8], "hunter2", "team-token"))


async def test_a_redirect_is_not_followed(outcome):
    with Provider() as elsewhere:
        failure = await outcome(raw(status=307, headers={"Location": elsewhere.url + "/chat/completions"}))
    assert (failure.kind, elsewhere.requests) == (ModelErrorKind.REJECTED, [])


async def test_cookies_are_not_kept(provider, connect):
    provider.script(error(500, headers={"Set-Cookie": "id=1"}))
    client = connect(base_url=provider.url.replace("127.0.0.1", "localhost"))
    await client.ask()
    await client.ask()
    assert "Cookie" not in provider.requests[1].headers


async def test_a_proxy_serves_other_hosts_and_never_loopback(provider, connect):
    provider.script(say("Direct."))
    with Provider() as proxy:
        proxy.script(say("By proxy."))
        environment = {"HTTP_PROXY": proxy.url.removesuffix("/v1").replace("http://", "me:hunter2@")}
        far = await connect(environment=environment, base_url="http://models.invalid/v1").ask()
        near = await connect(environment=environment).ask()
    assert (far.message.text, near.message.text) == ("By proxy.", "Direct.")
    assert [request.path for request in proxy.requests] == ["http://models.invalid/v1/chat/completions"]


@pytest.mark.parametrize("address", ["http://me:hunter2@{}", "http://me:hun/ter2@{}", "socks5://me:hunter2@{}"])
async def test_a_proxy_that_fails_is_a_fault_without_its_password(provider, connect, address):
    environment = {"https_proxy": address.format(provider.url.split("/")[2])}  # it serves no CONNECT
    failure = await connect(environment=environment, base_url="https://models.invalid/v1", first_byte_seconds=0.3).ask()
    assert failure.kind is ModelErrorKind.UNAVAILABLE and "ter2" not in failure.message
