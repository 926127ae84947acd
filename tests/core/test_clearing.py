from itertools import pairwise

from msgspec.structs import replace

from tests.core.rehearsal import ENDPOINT, Rehearsal, does, error, unless_summary
from turnkeeper.core.messages import Result
from turnkeeper.core.transcript import Transcript

SMALL = (replace(ENDPOINT, context_window=10_000),)


def reading(play, steps, tool="read"):
    def line(_):
        n = len(play.ran)
        return does((tool, {"text": f"page {n:03} ", "times": 450})) if n < steps else "Done."

    return unless_summary(line)


def whole(messages):
    return [len(one.text) > 4000 for one in messages if isinstance(one, Result)]


def test_old_results_are_cleared_and_nothing_is_summarised():
    play = Rehearsal(endpoints=SMALL)
    assert play.turn(reading(play, 20), text="The request.").reason == "answered"
    assert "compaction" not in play.purposes and play.sent[0].text == "The request."
    kept = whole(play.sent)
    assert len(kept) == 20 and kept == sorted(kept) and 2 <= sum(kept) < 8
    assert "cleared" in play.sent[2].text and "page 000" in play.sent[2].text
    requests = [messages for _, messages in play.requests]
    assert all(whole(messages)[-1] for messages in requests[1:])
    assert sum(later[: len(one)] != one for one, later in pairwise(requests)) <= 4

    refolded = Transcript()
    for entry in play.journal:
        refolded.apply(entry)
    assert refolded.messages == play.transcript.messages


def test_a_summary_follows_only_once_clearing_is_not_enough():
    play = Rehearsal(endpoints=SMALL)
    assert play.turn(reading(play, 80)).reason == "answered"
    before = play.requests[play.purposes.index("compaction") - 1][1]
    assert whole(before).count(False) > 20


def test_an_overflow_in_a_window_of_unknown_size_clears_first():
    play = Rehearsal()
    play.turn(reading(play, 8))
    assert play.turn(error("overflow"), "Fits.").reason == "answered"
    assert "compaction" not in play.purposes and whole(play.sent) == [False] * 6 + [True] * 2


def test_a_skill_is_not_cleared_and_nothing_is_with_compaction_off():
    play = Rehearsal(endpoints=SMALL)
    play.turn(reading(play, 1, "skill_view"))
    play.turn(reading(play, 12))
    assert whole(play.sent)[:2] == [True, False]
    play = Rehearsal(endpoints=SMALL, compaction=False)
    play.turn(reading(play, 12))
    assert all(whole(play.sent))
