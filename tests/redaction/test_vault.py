import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass
from typing import Any

import msgspec
import pytest

from tests.redaction.samples import AWKWARD, KEY, SHAPES, key_lines, noise, private_key
from turnkeeper.core.endings import Answer, Reason
from turnkeeper.core.entries import Asked, CallChecked, Compacted, Ended, Entry, Pending, Resumed
from turnkeeper.core.messages import Assistant, Call, Reasoning, User
from turnkeeper.redaction.scanner import MASK, Scanner
from turnkeeper.redaction.vault import Vault

MESSAGE, MASKED = User(f"Use {KEY}."), User(f"Use {MASK}.")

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


def entry_of(rng, make_text):
    arguments = rng.choice(ENCODERS)({"a": make_text(), "b": make_text(), "n": rng.choice([1, 120261234])})
    reasoning = Reasoning("origin", {make_text(): [make_text(), 20261234]})
    return Compacted(20261234.5, make_text(), (Assistant(make_text(), (Call("c", "tool", arguments),), reasoning),))


def test_any_entry_comes_back_exactly_and_stays_valid_on_the_way(vault):
    rng = random.Random(1)
    copied = vault.seal(KEY)[1:-1]
    for _ in range(1500):
        entry = entry_of(rng, lambda: scraps(rng, [copied]))
        sealed = vault.seal(entry)
        assert vault.open(sealed, Entry) == entry
        masked = vault.open(sealed, Entry, masked=True)
        assert msgspec.json.decode(sealed, type=Entry).at == masked.at == 20261234.5
        assert isinstance(msgspec.json.decode(masked.kept[0].calls[0].arguments), dict)
    assert vault.warning is None


def test_any_text_comes_back_exactly(vault):
    rng = random.Random(2)
    for _ in range(1000):
        text = scraps(rng, ["\\ud83d", '"'])
        assert vault.open(vault.seal(text), str) == text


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
        entry = entry_of(rng, plant)
        sealed, document = vault.seal(entry), msgspec.json.encode(entry).decode()
        shown = sealed + repr(vault.open(sealed, Entry, masked=True)) + vault.scanner.mask(document)
        assert all(secret in document for secret in planted)
        assert [secret for secret in planted if secret in shown] == []
        assert vault.open(sealed, Entry) == entry


@pytest.mark.parametrize(
    "arguments",
    [
        {"Authorization": f"Basic {noise(44)}"},
        {"headers": [["Authorization", f"Token {noise(44)}"]]},
        {"before": noise(44), "aws_secret_access_key": noise(44), "after": noise(44)},
        {"lines": private_key([noise(64), noise(44)]).splitlines()},
        {"login": {"user": "me", "password": noise(44)}},
    ],
    ids=["a header", "a pair", "a repeated value", "a key's lines", "configured JSON"],
)
def test_a_secret_that_is_known_only_by_its_neighbours_is_sealed_and_masked(key_file, arguments):
    vault = Vault(key_file, Scanner([f'{{"user":"me","password":"{noise(44)}"}}']))
    entry = Asked(1, "c", Pending("p", "approval", "tool", arguments, "May it?"), 2)
    sealed, stored_in_clear = vault.seal(entry), msgspec.json.encode(entry).decode()
    assert noise(44) not in sealed + repr(vault.open(stored_in_clear, Entry, masked=True))
    assert vault.open(sealed, Entry) == entry


@pytest.mark.parametrize("holder", [{KEY}, make_dataclass("Holder", ["text"])(KEY)], ids=["a set", "a dataclass"])
def test_a_secret_is_sealed_in_whatever_can_be_encoded(vault, holder):
    sealed = vault.seal({"details": holder})
    assert KEY not in sealed and vault.open(sealed, Any) == msgspec.to_builtins({"details": holder})


@pytest.mark.parametrize(
    ("word", "entry_with"),
    [
        ("assistant", lambda text: Compacted(1, text, (Assistant(text),))),
        ("answered", lambda text: Ended(1, Reason.ANSWERED, Answer(text, "final"))),
        ("arguments", lambda text: CallChecked(1, text, arguments="{}")),
        ("approval", lambda text: Asked(1, "c", Pending("p", "approval", "tool", {text: text}, ""), 2)),
    ],
    ids=["a tag", "an enum", "a field's name", "a literal"],
)
def test_a_password_that_spells_a_part_of_the_format_is_sealed_in_free_text_alone(key_file, word, entry_with):
    vault = Vault(key_file, Scanner([word]))
    sealed = vault.seal(entry_with(word))
    assert sealed.count(word) == 1 and vault.open(sealed, Entry) == entry_with(word)
    assert vault.open(sealed, Entry, masked=True) == entry_with(MASK)


def test_an_entry_whose_match_lies_in_no_free_text_is_stored_as_it_is(key_file):
    entry = Resumed(20261234, "shutdown")
    assert Vault(key_file, Scanner(["20261234", "shutdown"])).seal(entry) == msgspec.json.encode(entry).decode()


def test_a_field_name_that_an_earlier_release_sealed_opens(vault):
    class Plan(msgspec.Struct):
        timezone: str

    assert vault.open(f'{{"{vault.encrypt("timezone")}":"UTC"}}', Plan) == Plan("UTC")


def test_arguments_keep_their_shape_around_a_mask(vault):
    def call(key, password, pem):
        return Call("c", "tool", json.dumps({"command": f"echo\n{key} {password}", "content": f"{pem}\n"}))

    sealed = vault.seal(call(KEY, AWKWARD, private_key(key_lines())))
    assert vault.open(sealed, Call, masked=True) == call(MASK, MASK, MASK)


def test_a_token_copied_from_the_store_is_only_text(vault):
    copy = msgspec.json.decode(vault.seal(MESSAGE), type=User)
    assert [vault.open(vault.seal(copy), User, masked=masked) for masked in (False, True)] == [copy, copy]


def test_equal_values_are_equal_when_sealed(vault, key_file):
    assert vault.seal(MESSAGE) == Vault(key_file, Scanner([])).seal(MESSAGE) != msgspec.json.encode(MESSAGE).decode()


def test_masking_needs_no_key_and_covers_secrets_configured_later(vault, tmp_path):
    sealed = vault.seal([KEY, "correct horse"])
    later = Vault(tmp_path / "absent.key", Scanner(["correct horse"]))
    assert (later.open(sealed, list[str], masked=True), later.warning) == ([MASK, MASK], None)


def test_the_key_is_made_on_first_need_and_kept_private(vault, key_file):
    vault.open(vault.seal("[sealed:AAAA]"), str)
    assert not key_file.exists()
    vault.seal(MESSAGE)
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
    sealed = vault.seal(MESSAGE)
    key_file.write_bytes(f" {key_file.read_text().strip()} \r\n\r\n".encode(encoding))
    assert vault.open(sealed, User) == MESSAGE


@pytest.mark.parametrize("left", [None, "", "cut short", noise(64)], ids=["lost", "empty", "damaged", "replaced"])
def test_without_its_key_a_secret_is_a_mask_and_new_ones_are_sealed(vault, key_file, caplog, left):
    sealed, key = vault.seal(MESSAGE), key_file.read_text()
    if left is None:
        key_file.unlink()
    else:
        key_file.write_text(left)
    assert vault.open(sealed, User) == MASKED
    assert vault.open(vault.seal(MESSAGE), User) == MESSAGE
    assert vault.open(sealed, User) == MASKED
    assert caplog.messages == [vault.warning]
    assert str(key_file) in vault.warning
    assert left is None or left in [file.read_text() for file in key_file.parent.iterdir()]
    key_file.write_text(key)
    assert vault.open(sealed, User) == MESSAGE


@pytest.mark.parametrize(
    "spoil",
    [lambda file: file.mkdir(), lambda file: file.symlink_to("unmounted/key"), lambda file: file.parent.rmdir()],
    ids=["a folder", "a dead link", "no home"],
)
def test_where_no_key_can_be_had_secrets_are_masked(vault, key_file, caplog, spoil):
    sealed = vault.seal(MESSAGE)
    key_file.unlink()
    spoil(key_file)
    assert msgspec.json.decode(vault.seal(MESSAGE), type=User) == MASKED
    assert (vault.open(sealed, User), vault.fingerprint()) == (MASKED, "")
    assert caplog.messages == [vault.warning]


def test_a_lost_number_leaves_arguments_that_can_be_replayed(vault, key_file):
    call = Call("c", "tool", '{"pin": 20261234}')
    sealed = vault.seal(call)
    key_file.unlink()
    key_file.mkdir()
    for document in (sealed, vault.seal(call)):
        assert json.loads(vault.open(document, Call).arguments) == {"masked": f'{{"pin": {MASK}}}'}


@pytest.mark.parametrize("token", ["[sealed:A]", "[sealed:AAAA]", f"[sealed:{noise(64)}]"])
def test_a_damaged_token_is_a_mask(vault, token):
    vault.fingerprint()
    assert vault.open(f'"{token}"', str) == MASK


def test_cryptography_is_not_imported_for_text_without_secrets(key_file):
    script = """
import pathlib, sys
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.redaction.vault import Vault
vault = Vault(pathlib.Path(sys.argv[1]), Scanner(["correct horse"]))
vault.fingerprint()
for masked in (False, True):
    vault.open(vault.seal("[sealed: hello"), str, masked=masked)
print("cryptography" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script, key_file], text=True) == "False\n"
