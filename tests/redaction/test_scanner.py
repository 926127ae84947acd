import base64
import json
import random
from urllib.parse import quote, quote_plus

import pytest

from tests.redaction.samples import AWKWARD, KEY, SHAPES, key_lines, noise, private_key
from turnkeeper.core.text import clip, one_line
from turnkeeper.redaction.scanner import MASK, Scanner

mask = Scanner([]).mask


@pytest.mark.parametrize(("before", "start", "rest", "after"), SHAPES, ids=[shape[0] + shape[1] for shape in SHAPES])
def test_a_secret_is_known_by_its_shape_at_any_depth_of_escaping(before, start, rest, after):
    for lead in ("", "KEY=", "line\n", "\t", "密钥", "\x1b[31m", "?key%3D", "'"):
        text, expected = (f"{lead}{before}{secret}{after}\n" for secret in (start + noise(*rest), MASK))
        for _ in range(3):
            assert mask(text) == expected
            text, expected = json.dumps(text), json.dumps(expected)


@pytest.mark.parametrize(
    "text",
    [
        "MAX_TOKENS=100",
        'header = f"Bearer {key}"',
        'curl -H "Authorization: Bearer $OPENAI_API_KEY"',
        "Authorization: Bearer YOUR_ACCESS_TOKEN_HERE",
        "Bearer authentication, or a bearer token/credential. Bearer accessTokenFromServer",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "postgres://user:${PASSWORD}@host postgres://user:$PASSWORD@host postgres://user:$(cat p)@host",
        "db://{user}:{password}@host db://%s:%s@host db://u:%(password)s@host db://u:<password>@host db://u:***@host",
        "http://localhost:8080/users/@me http://localhost:8080?to=a@b.org ssh://git@host:22/repo http://[::1]:80,a@b",
        json.dumps("http://localhost:8080\nme@example.org"),
        "sk-learn-style-names-are-long sk-proj-your-api-key-goes-here xoxb-your-bot-token-here",
        "task-9f86d081884c7d659a2feaa0c55ad015 disk-550e8400-e29b-41d4-a716-446655440000",
        "hf_hub_download_with_retries hf_gpt2_4bit_quantized_model npm_package_optionalDependencies",
        "commit 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b 1700000000:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
        "telegram:123456789:550e8400-e29b-41d4-a716-446655440000 t_0194a1b2c3d4e5f6a7b8c",
        "app.py:12345:AbstractSingletonProxyFactoryBeanTest keyJsonSerializerFactory.instance.serialize",
        'if line == "-----BEGIN PRIVATE KEY-----" or line == "-----END PRIVATE KEY-----":',
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
        private_key(key_lines()).replace("PRIVATE", "PUBLIC"),
        f"data:image/png;base64,{base64.b64encode(random.Random(1).randbytes(300_000)).decode()}/AIza{noise(40)}",
    ],
    ids=lambda text: text[:40],
)
def test_what_only_looks_like_a_secret_is_untouched(text):
    assert mask(text) == text


@pytest.mark.parametrize(("kind", "line_end"), [("", "\n"), ("OPENSSH ", "\r\n"), ("EC ", "\n    "), ("RSA ", "\\n")])
def test_a_private_key_is_one_mask(kind, line_end):
    assert mask(f"a\n{private_key(key_lines(), kind, line_end)}\nb") == f"a\n{MASK}\nb"


@pytest.mark.parametrize("line_end", ["\nid_rsa:7:", '\\n" +\n  "', "\n> "])
@pytest.mark.parametrize("length", [None, 250])
def test_a_private_key_is_masked_when_quoted_numbered_or_cut_short(line_end, length):
    text = private_key(key_lines(), line_end=line_end)[:length]
    assert [line for line in key_lines() if line in text]
    assert [line for line in key_lines() if line in mask(text)] == []


def test_the_model_sees_shaped_secrets_but_no_configured_ones():
    scanner = Scanner(["correct horse"])
    assert scanner.mask_configured(f"{KEY} correct horse") == f"{KEY} {MASK}"
    scanner.add(f"{KEY}\n")
    assert scanner.mask_configured(f"{KEY} correct horse") == f"{MASK} {MASK}"


def test_a_value_too_short_to_tell_from_a_word_is_not_masked():
    assert Scanner(["", " ", "none"]).mask("none of it") == "none of it"


@pytest.mark.parametrize(
    "spell",
    [
        json.dumps,
        lambda text: json.dumps(text, ensure_ascii=False).replace("/", "\\/"),
        lambda text: json.dumps(json.dumps(json.dumps(text), ensure_ascii=False)),
        repr,
        quote,
        quote_plus,
        lambda text: quote(text, safe=""),
    ],
)
def test_a_configured_secret_is_masked_however_it_is_escaped(spell):
    masked = Scanner([AWKWARD]).mask_configured(spell(f"a-{AWKWARD}-b"))
    assert masked.strip("\\\"'") == f"a-{MASK}-b"


def test_each_line_of_a_configured_private_key_is_masked_alone():
    lines = key_lines()
    assert Scanner([private_key(lines)]).mask_configured(f"key.pem:3:{lines[1]}") == f"key.pem:3:{MASK}"


def test_overlapping_secrets_leave_nothing_of_either():
    assert Scanner(["abcdefgh12", "gh12345678", "cdefgh123"]).mask("<abcdefgh12345678>") == f"<{MASK}>"


@pytest.mark.parametrize("kept", [6, 20, 39])
def test_both_halves_of_a_secret_that_is_cut_are_masked(kept):
    secret = noise(40)
    scanner = Scanner([secret])
    cut = clip(f"<{secret} {secret}>", 2 * kept + 2)
    expected = f"<{MASK}\n[… {81 - 2 * kept} characters left out …]\n{MASK}>"
    assert scanner.mask_configured(cut) == expected
    assert json.loads(scanner.mask_configured(json.dumps(cut, ensure_ascii=False))) == expected
    assert scanner.mask(one_line(f"{secret}!", kept + 1)) == f"{MASK}…"


def test_the_start_of_a_secret_is_ordinary_text_away_from_a_cut():
    text = "postgres is slow… postgresql… on postgres"
    assert Scanner(["postgres-42-postgres"]).mask(text) == text


def test_values_are_masked_at_any_depth_keys_too():
    value = {"a": [1, None, (KEY, {KEY: True})], 2: 1.5}
    assert Scanner([]).mask_values(value) == {"a": [1, None, (MASK, {MASK: True})], 2: 1.5}
    assert value["a"][2][0] == KEY


def test_a_mask_is_noticed_and_is_not_masked_again():
    masked = mask(f"postgres://app:{noise(12)}@db Bearer {noise(30)}")
    assert MASK in masked and mask(masked) == masked
