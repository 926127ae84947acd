import pytest
from msgspec.structs import replace

from tests.core.rehearsal import ENDPOINT, Rehearsal, does, error, outcome


def endpoints_tried(play):
    return [action.endpoint for action, _ in play.requests]


@pytest.mark.parametrize(
    ("kind", "reason", "tries"),
    [
        ("auth", "provider_auth", 1),
        ("quota", "provider_quota", 1),
        ("rejected", "provider_rejected", 1),
        ("protocol", "protocol_error", 1),
        ("rate_limit", "provider_unavailable", 4),
        ("unavailable", "provider_unavailable", 4),
        ("cut", "stream_cut", 4),
    ],
)
def test_each_fault_has_its_reason_and_its_tries(kind, reason, tries):
    play = Rehearsal()
    ended = play.turn(error(kind))
    assert (outcome(ended), len(play.requests), ended.error.retryable) == ((reason, None), tries, tries > 1)


def test_a_stream_is_cut_only_if_it_was_on_every_try():
    assert Rehearsal().turn(error("unavailable"), error("cut")).reason == "provider_unavailable"


def test_the_back_off_doubles_and_honours_retry_after():
    doubling, told = Rehearsal(), Rehearsal()
    doubling.turn(error("unavailable"))
    told.turn(error("rate_limit", retry_after=40), "Done.")
    assert 7 * 0.75 <= doubling.now <= 7 * 1.25 and told.now == 40


def test_keys_come_before_fallbacks():
    play = Rehearsal(endpoints=(replace(ENDPOINT, keys=2), ENDPOINT))
    assert play.turn(error("auth"), error("quota"), does("read"), "Done.").reason == "answered"
    assert endpoints_tried(play) == [0, 0, 1, 1]


def test_a_reply_gives_the_retries_back():
    play = Rehearsal()
    outage = [error("unavailable")] * 3
    assert play.turn(*outage, does("read"), *outage, "Done.").reason == "answered"
