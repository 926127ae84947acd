import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from tests.redaction.samples import AWKWARD, KEY, SHAPES, key_lines, noise, private_key
from turnkeeper.redaction.scanner import MASK, Scanner
from turnkeeper.redaction.vault import Vault

DOCUMENT = json.dumps({"text": f"Use {KEY}."})
MASKED = json.dumps({"text": f"Use {MASK}."})

# Each begins or ends like the rest of an escape, a number or the document's own structure.
CONFIGURED = [
    AWKWARD,
    "nabcdefgh",
    "00e9abcdefgh",
    "abcdefgh\\",
    '"abcdefgh"',
    "abcdefg\\u00",
    "20261234",
    'abcdefg","',
]
SCRAPS = [
    *'\\"\n\t é😀…\0:@/[]xnu',
    "\\\\",
    "\\n",
    "\\u00",
    "abcdefgh",
    "abcdefg",
    "[sealed:",
    "AAAA]",
    "Bearer ",
    "://",
]
SCRAPS += ["-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----", noise(50), KEY, MASK, *CONFIGURED]
ENCODERS = [json.dumps, lambda value: msgspec.json.encode(value).decode()]


@pytest.fixture
def key_file(tmp_path):
    return tmp_path / "secret.key"


@pytest.fixture
def vault(key_file):
    return Vault(key_file, Scanner(CONFIGURED))


def scraps(rng, more=()):
    return "".join(rng.choices([*SCRAPS, *more], k=rng.randrange(7)))


def document_of(rng, make_text):
    arguments = rng.choice(ENCODERS)({"a": make_text(), "b": make_text(), "n": rng.choice([1, 120261234])})
    return rng.choice(ENCODERS)({"a": make_text(), "b": make_text(), "at": 20261234.5, "arguments": arguments})


def test_any_document_comes_back_exactly_and_stays_valid_on_the_way(vault):
    rng = random.Random(1)
    copied = vault.seal(json.dumps(KEY))[1:-1]
    for _ in range(1500):
        document = document_of(rng, lambda: scraps(rng, [copied]))
        sealed = vault.seal(document)
        assert vault.open(sealed) == document
        assert msgspec.json.decode(sealed)["at"] == 20261234.5
        masked = msgspec.json.decode(vault.masked(sealed))
        assert list(masked) == ["a", "b", "at", "arguments"]
        assert isinstance(msgspec.json.decode(masked["arguments"]), dict)
    assert vault.warning is None


def test_even_text_that_is_not_json_comes_back_exactly(vault):
    rng = random.Random(2)
    for _ in range(1000):
        text = scraps(rng, ["\ud83d", '"'])
        assert vault.open(vault.seal(text)) == text


def test_no_planted_secret_survives(vault):
    rng = random.Random(3)
    planted = []

    def plant():
        before, start, rest, after = rng.choice(SHAPES)
        secret, lines = noise(*rest, rng), key_lines(rng)
        text, telling = rng.choice(
            [(before + start + secret + after, secret)] * 6 + [(private_key(lines), lines[2]), (AWKWARD, AWKWARD[-9:])]
        )
        planted.append(telling)
        return scraps(rng) + rng.choice(" \n\t\"'") + text + rng.choice(" \n\"'") + scraps(rng)

    for _ in range(500):
        planted.clear()
        document = document_of(rng, plant)
        sealed = vault.seal(document)
        shown = sealed + vault.masked(sealed) + vault.scanner.mask(document)
        assert all(secret in document for secret in planted)
        assert [secret for secret in planted if secret in shown] == []
        assert vault.open(sealed) == document


def test_arguments_keep_their_shape_around_a_mask(vault):
    def call(key, password, pem):
        return json.dumps({"arguments": json.dumps({"command": f"echo\n{key} {password}", "content": f"{pem}\n"})})

    sealed = vault.seal(call(KEY, AWKWARD, private_key(key_lines())))
    assert vault.masked(sealed) == call(MASK, MASK, MASK)


def test_a_token_copied_from_the_store_is_only_text(vault):
    copy = json.dumps({"text": json.loads(vault.seal(DOCUMENT))["text"]})
    assert (vault.open(vault.seal(copy)), vault.masked(vault.seal(copy))) == (copy, copy)


def test_equal_documents_are_equal_when_sealed(vault, key_file):
    assert vault.seal(DOCUMENT) == Vault(key_file, Scanner([])).seal(DOCUMENT) != DOCUMENT


def test_masking_needs_no_key_and_covers_secrets_configured_later(vault, tmp_path):
    sealed = vault.seal(json.dumps([KEY, "correct horse"]))
    later = Vault(tmp_path / "absent.key", Scanner(["correct horse"]))
    assert (json.loads(later.masked(sealed)), later.warning) == ([MASK, MASK], None)


def test_the_key_is_made_on_first_need_and_kept_private(vault, key_file):
    vault.open(vault.seal('{"text": "[sealed:AAAA]"}'))
    assert not key_file.exists()
    vault.seal(DOCUMENT)
    assert [(file, file.stat().st_mode & 0o777) for file in key_file.parent.iterdir()] == [(key_file, 0o600)]
    assert vault.scanner.mask_configured(key_file.read_text()) == f"{MASK}\n"


def test_vaults_that_race_agree_on_one_key(tmp_path):
    start = threading.Barrier(8)

    def fingerprint(file):
        start.wait()
        return Vault(file, Scanner([])).fingerprint()

    with ThreadPoolExecutor(8) as pool:
        rounds = [set(pool.map(fingerprint, [tmp_path / f"{number}.key"] * 8)) for number in range(5)]
    assert [len(found) for found in rounds] == [1] * 5
    assert len(set.union(*rounds)) == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_that_an_editor_saved_is_the_same_key(vault, key_file, encoding):
    sealed = vault.seal(DOCUMENT)
    key_file.write_bytes(f" {key_file.read_text().strip()} \r\n\r\n".encode(encoding))
    assert vault.open(sealed) == DOCUMENT


@pytest.mark.parametrize("left", [None, "", "cut short", noise(64)], ids=["lost", "empty", "damaged", "replaced"])
def test_without_its_key_a_secret_is_a_mask_and_new_ones_are_sealed(vault, key_file, caplog, left):
    sealed, key = vault.seal(DOCUMENT), key_file.read_text()
    if left is None:
        key_file.unlink()
    else:
        key_file.write_text(left)
    assert vault.open(sealed) == MASKED
    assert vault.open(vault.seal(DOCUMENT)) == DOCUMENT
    assert vault.open(sealed) == MASKED
    assert caplog.messages == [vault.warning]
    assert str(key_file) in vault.warning
    assert left is None or left in [file.read_text() for file in key_file.parent.iterdir()]
    key_file.write_text(key)
    assert vault.open(sealed) == DOCUMENT


@pytest.mark.parametrize(
    "spoil",
    [lambda file: file.mkdir(), lambda file: file.symlink_to("unmounted/key"), lambda file: file.parent.rmdir()],
    ids=["a folder", "a dead link", "no home"],
)
def test_where_no_key_can_be_had_secrets_are_masked(vault, key_file, caplog, spoil):
    sealed = vault.seal(DOCUMENT)
    key_file.unlink()
    spoil(key_file)
    assert (vault.seal(DOCUMENT), vault.open(sealed), vault.fingerprint()) == (MASKED, MASKED, "")
    assert caplog.messages == [vault.warning]


def test_a_lost_number_leaves_arguments_that_can_be_replayed(vault, key_file):
    sealed = vault.seal(json.dumps({"arguments": '{"pin": 20261234}'}))
    key_file.unlink()
    assert json.loads(json.loads(vault.open(sealed))["arguments"]) == {"masked": f'{{"pin": {MASK}}}'}


@pytest.mark.parametrize("token", ["[sealed:A]", "[sealed:AAAA]", f"[sealed:{noise(64)}]"])
def test_a_damaged_token_is_a_mask(vault, token):
    vault.fingerprint()
    assert vault.open(f'"{token}"') == f'"{MASK}"'


def test_cryptography_is_not_imported_for_text_without_secrets(key_file):
    script = """
import pathlib, sys
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.redaction.vault import Vault
vault = Vault(pathlib.Path(sys.argv[1]), Scanner(["correct horse"]))
vault.fingerprint()
vault.masked(vault.open(vault.seal('"[sealed: hello"')))
print("cryptography" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script, key_file], text=True) == "False\n"
