import pytest

from tests.core.rehearsal import Rehearsal, does, error, outcome, says
from turnkeeper.core.messages import Assistant, Result, User


def test_a_cut_off_reply_is_continued_and_joined_as_one_step():
    play = Rehearsal(max_steps=1)
    ended = play.turn(says("One, ", "length"), says("two, ", "length"), "three.")
    assert outcome(ended) == ("answered", ("final", "One, two, three."))


def test_a_reply_that_stays_cut_off_is_a_partial_answer():
    assert outcome(Rehearsal().turn(says("a", "length"))) == ("output_truncated", ("partial", "aaaa"))


def test_an_empty_reply_is_asked_for_again_and_never_enters_history():
    play = Rehearsal()
    assert outcome(play.turn("", " \n", "Here.")) == ("answered", ("final", "Here."))
    assert play.sent == [User("The task.")]


@pytest.mark.parametrize(
    ("earlier", "kept"),
    [
        (does("read", text="I found 3 rows."), ("partial", "I found 3 rows.")),
        (does("read", text="Let me check."), None),
    ],
)
def test_empty_replies_keep_earlier_text_unless_it_only_promised_work(earlier, kept):
    play = Rehearsal()
    assert outcome(play.turn(earlier, "")) == ("empty_response", kept)
    assert len(play.requests) == 5


def test_a_refusal_is_an_error_and_never_an_answer():
    ended = Rehearsal().turn(says("I will not.", "refused"))
    assert (outcome(ended), ended.error.message) == (("model_refused", None), "I will not.")


@pytest.mark.parametrize(
    "text",
    [
        "[SILENT]",
        "[silent] All is well.",
        "Checked.\nno_reply",
        "NO REPLY\nChecked.",
        " Silent ",
        "**[SILENT]**",
        "No change. [SILENT]",
        "**[SILENT] Nothing is new.**",
        "**No change. [SILENT]**",
    ],
)
def test_a_marker_is_silence_only_where_silence_is_allowed(text):
    assert outcome(Rehearsal().turn(text, may_be_silent=True)) == ("silent", None)
    assert outcome(Rehearsal().turn(text)) == ("answered", ("final", text))


@pytest.mark.parametrize(
    "text",
    [
        "Found [SILENT] in the log.",
        "One\nSILENT\nTwo",
        "Silent films are back.",
        "It printed [SILENT]",
        "From Bob:\n* No reply",
        "1. The disk is full.\n2. [SILENT]",
        "1. The disk is full.\n2. Mail: nothing. [SILENT]",
        "The disk is full.\n**2. [SILENT]**",
        "* The disk is full.\n* [SILENT]",
        "**No reply**\n- Bob, about the invoice",
    ],
)
def test_a_marker_in_the_middle_is_ordinary_text(text):
    assert Rehearsal().turn(text, may_be_silent=True).reason == "answered"


def test_an_unfinished_turn_is_closed_so_that_the_next_message_stands_alone():
    play = Rehearsal()
    ended = play.turn(does("terminal"), error("auth"), text="Wipe it.")
    play.turn("Noon.", text="Time?")
    assert ended.tail == "tool"
    assert [type(message) for message in play.sent] == [User, Assistant, Result, Assistant, User]
    assert "unfinished" in play.sent[-2].text and play.sent[-1] == User("Time?")
