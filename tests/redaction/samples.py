"""Invented secrets, put together here so that no scanner of repositories takes them for real ones."""

import base64
import random
import string
import textwrap

ALPHANUMERIC = string.ascii_letters + string.digits
URL_SAFE = ALPHANUMERIC + "-_"


def noise(length, alphabet=ALPHANUMERIC, rng=None):
    return "".join((rng or random.Random(length)).choices(alphabet, k=length))


def key_lines(rng=None):
    return textwrap.wrap(base64.b64encode((rng or random.Random(0)).randbytes(230)).decode(), 64)


def private_key(lines, kind="RSA ", line_end="\n"):
    return line_end.join([f"-----BEGIN {kind}PRIVATE KEY-----", *lines, f"-----END {kind}PRIVATE KEY-----"])


# What stays visible before it, the secret's fixed start, its random rest, and what stays visible after it.
SHAPES = [
    ("", "sk-", (48, ALPHANUMERIC), ""),
    ("", "sk-proj-", (120, URL_SAFE), ""),
    ("", "sk-ant-api03-", (95, URL_SAFE), ""),
    ("", "sk-or-v1-", (64, "0123456789abcdef"), ""),
    ("", "gsk_", (52, ALPHANUMERIC), ""),
    ("", "xai-", (80, ALPHANUMERIC), ""),
    ("", "nvapi-", (64, URL_SAFE), ""),
    ("", "hf_", (34, string.ascii_letters), ""),
    ("", "AIza", (35, URL_SAFE), ""),
    ("", "ya29.", (90, ALPHANUMERIC), ""),
    ("", "AKIA", (16, string.ascii_uppercase + "234567"), ""),
    ("aws_secret_access_key = ", "", (40, ALPHANUMERIC + "+/"), ""),
    ("", "ghp_", (36, ALPHANUMERIC), ""),
    ("", "github_pat_", (82, ALPHANUMERIC + "_"), ""),
    ("", "glpat-", (20, URL_SAFE), ""),
    ("", "npm_", (36, ALPHANUMERIC), ""),
    ("", "sk_live_", (24, ALPHANUMERIC), ""),
    ("", "whsec_", (32, ALPHANUMERIC + "+/"), ""),
    ("", "xoxb-" + "1029384756-1029384756102-", (24, ALPHANUMERIC), ""),
    ("", "xapp-1-", (64, ALPHANUMERIC), ""),
    ("", "syt_", (40, ALPHANUMERIC), ""),
    ("7301945528:", "AA", (33, URL_SAFE), ""),
    ("https://api.telegram.org/bot7301945528:", "AA", (33, URL_SAFE), "/getMe"),
    ("https://api.telegram.org/file/bot7301945528%3A", "AA", (33, URL_SAFE), "/voice.oga"),
    (f"M{noise(25)}.", "Gh3kQz.", (38, URL_SAFE), ""),
    ("https://hooks.slack.com/services/T01AB/B02CD/", "", (24, ALPHANUMERIC), ""),
    ("https://discord.com/api/webhooks/102938475610293847/", "", (68, URL_SAFE), "?wait=true"),
    ("", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiI0MiJ9.", (43, URL_SAFE), ""),
    ("Authorization: Bearer ", "", (32, URL_SAFE), ""),
    ("authorization: bearer ", "", (32, "0123456789abcdef"), ""),
    ('{"Authorization": "Basic ', "", (28, ALPHANUMERIC), '"}'),
    ("postgres://app:", "", (14, ALPHANUMERIC), "@db:5432/app"),
    ("redis://:", "p@s#é", (14, ALPHANUMERIC), "@cache"),
]

KEY = "sk-proj-" + noise(48)
AWKWARD = 'n0 "quote" \\ /é😀&' + noise(9)
