import pytest
from msgspec.structs import replace

from tests.core.rehearsal import CRASH, EDIT, ENDPOINT, Rehearsal, busy, does, error, outcome, says, unless_summary
from turnkeeper.core import entries
from turnkeeper.core.budgets import Balance, Budget, Period
from turnkeeper.core.endings import Reason

DAILY = Budget("home", "", "day", 5, "UTC")


def test_the_step_limit_keeps_the_latest_draft_exactly_and_makes_no_call():
    play = Rehearsal(max_steps=4)
    ended = play.turn(EDIT, "First.", EDIT, "  Second.\n", "Unwanted.")
    assert outcome(ended) == ("step_limit", ("draft", "  Second.\n")) and len(play.requests) == 4
    play.turn("Yes.")
    assert play.sent[-2].text.startswith("  Second.\n")


def test_a_promise_never_replaces_a_draft():
    ended = Rehearsal(max_steps=3).turn(EDIT, "The report.", "Let me run the tests.")
    assert outcome(ended) == ("step_limit", ("draft", "The report."))


@pytest.mark.parametrize(
    ("summary", "answer"), [("So far.", ("summary", "So far.")), ("", None), (error("unavailable"), None)]
)
def test_without_a_draft_one_more_call_asks_for_a_summary(summary, answer):
    play = Rehearsal(max_steps=2)
    ended = play.turn(unless_summary(busy, summary))
    assert (outcome(ended), play.purposes) == (("step_limit", answer), ["step", "step", "summary"])
    assert "2 steps" in ended.notice


def test_a_failure_or_a_stop_after_a_draft_keeps_its_own_reason():
    assert outcome(Rehearsal().turn(EDIT, "Draft.", error("auth"))) == ("provider_auth", None)
    assert outcome(Rehearsal().turn(EDIT, "Draft.", "")) == ("empty_response", None)
    stopped = Rehearsal().turn(EDIT, "Draft.", lambda play: play.context.update(stop=Reason.USER_STOP))
    assert outcome(stopped) == ("user_stop", None)


def test_the_cost_cap_is_checked_before_each_call_and_keeps_the_draft():
    play = Rehearsal(max_cost_usd=2)
    ended = play.turn(EDIT, says("Draft.", cost=1), does("read", cost=1), "Unwanted.")
    assert (outcome(ended), len(play.requests)) == (("cost_limit", ("draft", "Draft.")), 3)


def test_the_daily_cap_counts_other_turns():
    play = Rehearsal(budgets=(DAILY,))
    play.context["balances"] = [Balance(DAILY, Period("1970-01-01", 0, 86_400, "1970-01-02"), 5)]
    ended = play.turn("Unwanted.")
    assert (ended.reason, play.requests) == ("cost_limit", []) and "$5 a day" in ended.notice


def test_no_summary_is_bought_past_a_cap():
    play = Rehearsal(max_steps=1, max_cost_usd=1)
    assert (outcome(play.turn(does("read", cost=1))), play.purposes) == (("step_limit", None), ["step"])


def test_a_cap_keeps_the_pieces_of_a_reply_that_was_being_continued():
    ended = Rehearsal(max_cost_usd=1).turn(says("Half", "length", cost=1))
    assert outcome(ended) == ("cost_limit", ("partial", "Half"))


def test_a_restart_does_not_refill_the_time():
    play = Rehearsal(max_seconds=10)
    slow = [does(("terminal", {"seconds": 6, "text": text})) for text in "ab"]
    assert (play.turn(slow[0], CRASH, slow[1], "Unwanted.").reason, len(play.requests)) == ("time_limit", 3)


def test_waiting_for_a_person_does_not_count():
    play = Rehearsal(max_seconds=10)
    play.context["can_ask"] = True
    asked = play.turn(does(("terminal", {"risk": "it deletes"}))).asked
    play.note(entries.Decided(3000, asked.call, "approved"))
    play.resume("decision", 3100)
    assert play.go_on("Done.").reason == "answered"


@pytest.mark.parametrize("cap", [{"max_cost_usd": 5}, {"budgets": (DAILY,)}])
def test_a_cap_ends_the_turn_when_a_reply_turns_out_to_have_no_price(cap):
    ended = Rehearsal(**cap).turn(does("read", cost=None), "Unwanted.")
    assert ended.reason == "cost_limit" and "input_price" in ended.notice
    assert Rehearsal().turn(does("read", cost=None), "Fine.").reason == "answered"


@pytest.mark.parametrize("provider", ["local", "ollama"])
def test_a_stored_reply_with_no_price_does_not_end_a_capped_turn_on_a_free_model(provider):
    play = Rehearsal(max_cost_usd=5, endpoints=(replace(ENDPOINT, provider=provider),))
    assert play.turn(does("read", cost=None), "Fine.").reason == "answered"
