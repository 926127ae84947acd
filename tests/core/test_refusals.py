"""What a provider refuses once does not fail the session's later messages."""

import pytest
from msgspec.structs import replace

from tests.core.rehearsal import ENDPOINT, Rehearsal, does, error, outcome, says, unless_summary
from turnkeeper.core.messages import Assistant, Reasoning, User
from turnkeeper.core.replies import ModelError, ModelErrorKind, Reply

ANSWERED = ("answered", ("final", "Fine."))


def images(play):
    return [image for message in play.sent if isinstance(message, User) for image in message.images]


def told(play):
    return " ".join(message.text + str(getattr(message, "calls", "")) for message in play.sent)


def refusing(word, refusal, otherwise="Fine."):
    return lambda play: refusal if word in told(play) or word in images(play) else otherwise


@pytest.mark.parametrize("kind", ["rejected", "filtered", "overflow"])
def test_a_refused_image_gives_way_to_a_note_and_the_person_is_told(kind):
    play, provider = Rehearsal(compaction=False), refusing("tall", error(kind))
    play.turn(provider, images=("good",))
    ended = play.turn(provider, images=("tall",))
    assert outcome(ended) == ANSWERED and "refused an image" in ended.notice and "1 image" in play.sent[-1].text
    asked = len(play.requests)
    assert play.turn(provider, images=("new",)).notice is None
    assert (images(play), len(play.requests)) == (["good", "new"], asked + 1)


def test_a_model_that_takes_no_images_goes_on_without_the_earlier_ones():
    play = Rehearsal()
    play.turn("A cat.", images=("cat",))
    ended = play.turn(lambda play: error("rejected") if images(play) else "Fine.", images=("dog",))
    assert outcome(ended) == ANSWERED and "images" in ended.notice and "A cat." in told(play)


def test_where_there_are_too_many_images_the_old_ones_go():
    play = Rehearsal()
    for image in "abc":
        play.turn(lambda play: error("rejected") if len(images(play)) > 2 else "Fine.", images=(image,))
    assert images(play) == ["c"]


def test_a_model_that_refuses_for_what_it_once_took_is_asked_without_that_turn():
    play, provider = Rehearsal(), refusing("heist", says("No.", "refused"))
    play.turn("Hello.", text="I am Ada.")
    assert play.turn(does("write"), provider, text="Plan the heist.").reason == "model_refused"
    assert outcome(play.turn(provider)) == ANSWERED and "I am Ada." in told(play) and "succeeded" in told(play)


def test_a_summary_outlasts_the_refusal_of_the_message_that_it_was_joined_to():
    play = Rehearsal(endpoints=(replace(ENDPOINT, context_window=2000),))
    play.turn("long " * 500)
    play.turn(unless_summary(error("filtered"), "They met in Oslo."), text="heist " * 700)
    play.turn("Fine.")
    assert "Oslo" in told(play) and "heist" not in told(play)


def test_images_stay_if_they_were_not_the_cause():
    play = Rehearsal()
    ended = play.turn(error("rejected"), images=("cat",))
    assert (ended.reason, len(play.requests)) == ("provider_rejected", 2) and "image" not in ended.notice
    play.turn("A cat.")
    assert images(play) == ["cat"]


def test_a_fallback_that_takes_the_image_comes_first_and_one_that_is_down_does_not_hide_the_cause():
    def provider(fallback):
        return lambda play: fallback if play.requests[-1][0].endpoint else refusing("cat", error("rejected"))(play)

    play = Rehearsal(endpoints=(ENDPOINT, ENDPOINT))
    assert play.turn(provider("A kitten."), images=("cat",)).notice is None and images(play) == ["cat"]
    assert outcome(play.turn(provider(error("auth")))) == ANSWERED


@pytest.mark.parametrize("refusal", [error("filtered"), says("", "refused")])
def test_filtered_text_is_left_out_and_the_rest_stays(refusal):
    play, provider = Rehearsal(), refusing("heist", refusal)
    play.turn("Hello, Ada.", text="I am Ada.")
    assert play.turn(provider, text="Plan the heist.").reason == "model_refused"
    assert outcome(play.turn(provider, text="And the weather?")) == ANSWERED
    assert "I am Ada." in told(play) and "Hello, Ada." in told(play)


def test_a_filtered_result_is_left_out():
    play = Rehearsal()
    ended = play.turn(does(("read", {"text": "ho", "times": 2})), refusing("hoho", error("filtered")), text="Read it.")
    assert ended.reason == "model_refused"
    assert outcome(play.turn(refusing("hoho", error("filtered")))) == ANSWERED and "Read it." in told(play)


def test_an_answer_that_the_filter_refuses_to_read_back_is_left_out():
    play = Rehearsal()
    play.turn("A heist.", text="Name a film's plot.")
    ended = play.turn(refusing("heist", error("filtered")))
    assert outcome(ended) == ANSWERED and ended.notice and "film" in told(play)


@pytest.mark.parametrize(("kind", "first"), [("filtered", "Fine."), ("rejected", error("rejected"))])
def test_older_text_is_left_out_once_two_turns_have_failed_alike(kind, first):
    play, provider = Rehearsal(), refusing("heist", error(kind))
    play.turn(first, text="Plan the heist.")
    if kind == "filtered":
        assert play.turn(provider).reason == "model_refused"
    ended = play.turn(provider)
    assert outcome(ended) == ANSWERED and "no longer sees" in ended.notice


def test_the_history_stays_if_the_new_message_is_what_is_refused():
    play, provider = Rehearsal(), refusing("heist", error("filtered"))
    play.turn("Hello.", text="I am Ada.")
    assert [play.turn(provider, text="The heist!").reason for _ in range(3)] == ["model_refused"] * 3
    assert play.turn(provider).notice is None and "I am Ada." in told(play)


def thinks(text):
    return Reply(Assistant(text, reasoning=Reasoning("m", {"signature": "s"})))


def has_reasoning(play):
    return any(getattr(message, "reasoning", None) for message in play.sent)


def test_stale_reasoning_is_dropped_once_and_new_reasoning_is_kept():
    play = Rehearsal()
    play.turn(thinks("One."))
    assert play.turn(lambda play: error("stale_reasoning") if has_reasoning(play) else thinks("Two.")).answer
    play.turn("Three.")
    assert [bool(message.reasoning) for message in play.sent if isinstance(message, Assistant)] == [False, True]
    assert play.turn(error("stale_reasoning")).reason == "provider_rejected"


def test_a_compaction_drops_the_reasoning_of_what_it_keeps():
    play = Rehearsal()
    play.turn("long " * 2000), play.turn(thinks("Short."))
    play.turn(unless_summary("Fine."), compact=True)
    assert "Short." in told(play) and not has_reasoning(play)


def size(play):
    return sum(len(message.text) for message in play.sent) // 4


def test_a_window_that_the_provider_states_holds_for_the_session():
    def provider(play):
        return ModelError(ModelErrorKind.OVERFLOW, "Limit 3000", window=3000) if size(play) > 3000 else "Fine."

    play = Rehearsal()
    assert {outcome(play.turn(unless_summary(provider), text="word " * 900)) for _ in range(10)} == {ANSWERED}
    steps = [sent for action, sent in play.requests if action.purpose == "step"]
    assert len(steps) == 11  # one was refused, and the later ones were compacted in time


@pytest.mark.parametrize("known", [8000, 100_000])
def test_a_large_result_is_cut_and_not_summarised_before_the_model_reads_it(known):
    play = Rehearsal(endpoints=(replace(ENDPOINT, context_window=known),), fixed_tokens=2000)
    play.turn("old " * 2500)

    def provider(play):
        is_step = play.requests[-1][0].purpose == "step"
        return "So far." if not is_step else error("overflow") if size(play) > 6000 else "Fine."

    assert outcome(play.turn(does(("read", {"text": "A line. ", "times": 6000})), provider)) == ANSWERED
    assert play.sent[-1].text.startswith("A line. ") and "left out" in play.sent[-1].text
