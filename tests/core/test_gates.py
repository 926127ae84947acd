import pytest

from tests.core.rehearsal import EDIT, Rehearsal, does, outcome
from turnkeeper.core import wording
from turnkeeper.core.messages import User


def test_a_reply_after_a_change_of_code_is_held_until_a_command_succeeds():
    play = Rehearsal()
    assert outcome(play.turn(EDIT, "Premature.", does("terminal"), "Checked.")) == ("answered", ("final", "Checked."))


def test_a_failed_command_verifies_nothing_and_one_change_is_asked_about_once():
    play = Rehearsal()
    ended = play.turn(EDIT, does(("terminal", {"fails": True})), "Trust me.")
    assert outcome(ended) == ("answered", ("final", "Trust me."))
    assert len(play.requests) == 4


def test_verification_is_asked_for_again_after_a_further_change_up_to_its_bound():
    play = Rehearsal()
    assert outcome(play.turn(EDIT, "One.", EDIT, "Two.", EDIT, "Three.", "Four.")) == ("answered", ("final", "Three."))


def test_a_promise_to_verify_does_not_take_the_drafts_place():
    play = Rehearsal()
    assert outcome(play.turn(EDIT, "The report.", "Let me run the tests.")) == ("answered", ("final", "The report."))
    assert "did nothing" in play.sent[-1].text


@pytest.mark.parametrize(
    ("path", "is_code"),
    [
        ("a/main.go", True),
        ("Makefile", True),
        ("x.PY", True),
        ("notes.MD", False),
        ("v1.2/LICENSE", False),
        ("d.csv", False),
    ],
)
def test_only_code_needs_verifying(path, is_code):
    play = Rehearsal()
    play.turn(does(("write", {"changed": [path]})), "Done.")
    assert len(play.requests) == (3 if is_code else 2)


def test_plugins_review_after_verification_and_after_any_change():
    play = Rehearsal(review_nudges=3)
    play.reviews = iter(["Again."] * 9)
    ended = play.turn(does(("write", {"changed": ["a.md"]})), "1", "2", "3", "4")
    assert outcome(ended) == ("answered", ("final", "4"))
    assert play.sent[-1] == User("Again.")
    assert outcome(play.turn("Nothing changed.")) == ("answered", ("final", "Nothing changed."))


def test_a_promise_is_nudged_twice_and_then_stands():
    play = Rehearsal()
    assert outcome(play.turn("Let me check the logs first")) == ("answered", ("final", "Let me check the logs first"))
    assert len(play.requests) == 3


def test_a_promise_is_not_nudged_without_tools_or_after_one_was_called():
    for play, lines in ((Rehearsal(tools=frozenset()), ()), (Rehearsal(), (does("read"),))):
        play.turn(*lines, "I'll look into it.")
        assert len(play.requests) == len(lines) + 1


@pytest.mark.parametrize(
    "text",
    [
        "Let me check the logs first",
        "Sure! I’ll read config.toml now.",
        "OK, let's take a look:",
        "I will start by inspecting the repo…",
    ],
)
def test_these_only_promise_work(text):
    assert wording.is_acknowledgement(text)
    assert all(wording.may_become_acknowledgement(text[:length]) for length in range(len(text)))


@pytest.mark.parametrize(
    "text",
    [
        "Let me know if you need more.",
        "Let me check: the answer is 42.",
        "I'll check again tomorrow.",
        "I will run it if you confirm.",
        "Let me see, it is Paris.",
        "Let me look. There are 3 files.",
        "Shall I check the logs?",
        "I'll remember that.",
        "Sure.",
        "42",
    ],
)
def test_these_are_real_answers(text):
    assert not wording.is_acknowledgement(text)
