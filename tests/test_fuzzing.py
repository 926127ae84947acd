"""Whatever our parsers are given, each has a sound result or its own error. FUZZ_EXAMPLES sets how many are tried."""

import contextlib
import itertools
import json
import os
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.features.channels.splitting import split, utf16_length
from turnkeeper.features.cron.schedules import first_firing, next_firing, parse
from turnkeeper.models.calls import CallFragments
from turnkeeper.models.chat_completions import ChunkReader
from turnkeeper.models.errors import ModelCallError
from turnkeeper.models.sse import Framer
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.redaction.vault import Vault

fuzzed = settings(
    derandomize=True, database=None, deadline=None, max_examples=int(os.environ.get("FUZZ_EXAMPLES", 150))
)
cuts = st.lists(st.integers(0, 300), max_size=6).map(sorted)


def made_of(*pieces, noise=st.text(max_size=4), most=30):  # noqa: B008
    return st.lists(st.sampled_from(pieces) | noise, max_size=most).map(pieces[0][:0].join)


def in_pieces(data, places):
    return [piece for start, end in itertools.pairwise([0, *places, None]) if (piece := data[start:end])]


@fuzzed
@given(
    made_of(
        b"data:", b"data: ", b"event:", b"error", b":", b"\n", b"\n\n", b"\r", b"\r\n", noise=st.binary(max_size=3)
    ),
    cuts,
)
def test_sse_frames_alike_however_it_is_cut(data, places):
    framer = Framer()
    assert [event for piece in in_pieces(data, places) for event in framer.feed(piece)] == Framer().feed(data)


scalars = (
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "a", "{}", '{"a":', "stop", "\ud83d", "<think>"])
)
KEYS = [
    "content",
    "tool_calls",
    "function",
    "name",
    "arguments",
    "index",
    "id",
    "reasoning",
    "reasoning_details",
    "type",
    "text",
]
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
)


@fuzzed
@given(st.lists(st.dictionaries(st.sampled_from(KEYS), values, max_size=3), max_size=4), scalars, cuts)
def test_any_chunks_give_a_reply_that_can_be_stored_or_a_fault(deltas, finish, places):
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": finish}]
    data = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices).encode()
    reader = ChunkReader("origin")
    with contextlib.suppress(ModelCallError):
        for piece in in_pieces(data, places):
            reader.feed(piece)
        reader.end()
        message = reader.reply().message
        assert b"\0" not in message.text.encode()
        assert all(isinstance(json.loads(call.arguments.encode()), dict) for call in message.calls)


@fuzzed
@given(
    st.lists(st.tuples(st.dictionaries(st.text(max_size=5), st.text(max_size=9) | st.integers()), cuts), max_size=4),
    st.booleans(),
    st.booleans(),
)
def test_calls_are_put_together_from_any_fragments(calls, has_index, repeats_name):
    fragments = CallFragments()
    for place, (arguments, places) in enumerate(calls):
        for part, piece in enumerate(in_pieces(json.dumps(arguments), places)):
            name = "tool" if repeats_name or not part else None
            fragments.add(place if has_index else None, None if part else f"id{place}", name, piece, None)
    whole = [json.loads(json.dumps(arguments).replace("\\u0000", "\\ufffd")) for arguments, _ in calls]
    assert [json.loads(call.close(cut_off=False).arguments) for call in fragments.calls] == whole


WORDS = [
    "every ",
    "day ",
    "mon",
    " at ",
    "in ",
    "am",
    "pm",
    "m",
    "h",
    "@daily",
    "2026-03-29",
    "T",
    "+01:00",
    "9999-12-31",
]
fields = made_of(*"*/,-#L0159", "31", "mon", "feb", noise=st.nothing(), most=4)


@fuzzed
@given(
    made_of(*WORDS, *"*/,-:. 012359", most=10) | st.lists(fields, min_size=5, max_size=5).map(" ".join),
    st.integers(0, 2**32),
)
def test_any_text_is_a_schedule_that_moves_forward_or_is_refused(text, now):
    with contextlib.suppress(InvalidInputError):
        schedule = parse(text, ZoneInfo("Australia/Lord_Howe"))
        if (first := first_firing(schedule, now)) is not None:
            assert now < first < (next_firing(schedule, first, first) or float("inf"))


@fuzzed
@given(made_of("```", "```py\n", "~~~", "\n", "\n\n", " ", "- ", "😀", "x" * 40, most=60), st.integers(120, 300))
@example("```" + "x" * 120, 120)
def test_any_text_is_split_into_parts_that_fit_and_lose_nothing(text, limit):
    parts = split(text, limit, utf16_length)
    assert all(utf16_length(part) <= limit for part in parts)
    assert "".join(parts).count("😀") >= text.count("😀") and "".join(parts).count("x") >= text.count("x")


CONFIGURED = 'pass"word\\-0123456789'
SHAPED = "ghp_" + "aB3dE5gH7jK9" * 3


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    return Vault(tmp_path_factory.mktemp("vault") / "secret.key", Scanner([CONFIGURED]))


@fuzzed
@given(
    made_of(
        CONFIGURED,
        f" {SHAPED} ",
        "Bearer ",
        "sk-",
        "a1B2c3D4e5F6g7H8",
        "https://u:",
        "@h",
        "\\",
        '"',
        "\n",
        "[sealed:",
        "]",
        "-----BEGIN PRIVATE KEY-----\n",
    )
)
def test_any_text_is_sealed_without_its_secrets_and_opens_as_it_was(vault, text):
    sealed = vault.seal(text)
    assert vault.open(sealed, str) == text
    for shown in (json.loads(sealed), vault.open(sealed, str, masked=True), vault.scanner.mask(text)):
        assert CONFIGURED not in shown and SHAPED not in shown
