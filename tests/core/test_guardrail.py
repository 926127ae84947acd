import pytest

from tests.core.rehearsal import Rehearsal, does
from turnkeeper.core.entries import Outcome, ToolFinished
from turnkeeper.core.messages import Call, Result
from turnkeeper.core.progress import Progress

FAILS = does(("terminal", {"fails": True}))


def warned(play):
    return ["Warning" in message.text for message in play.transcript.messages if isinstance(message, Result)]


@pytest.mark.parametrize("line", [FAILS, does("read")])
def test_the_same_call_coming_to_the_same_warns_at_two_and_halts_at_five(line):
    play = Rehearsal()
    assert play.turn(line).reason == "guardrail_halt"
    assert warned(play) == [False, True, True, True, False]


def test_one_tool_failing_alike_whatever_its_arguments_warns_at_three_and_halts_at_eight():
    play = Rehearsal()
    assert play.turn(lambda _: does(("terminal", {"fails": True, "n": len(play.requests)}))).reason == "guardrail_halt"
    assert (warned(play).index(True), len(play.requests)) == (2, 8)


def test_a_loop_of_several_calls_a_step_is_halted_too():
    play = Rehearsal()
    assert (play.turn(does(("read", {"n": 1}), ("read", {"n": 2}))).reason, len(play.requests)) == ("guardrail_halt", 5)


def test_the_order_of_arguments_hides_no_loop():
    lines = [does(("read", {"a": 1, "b": 2})), does(("read", {"b": 2, "a": 1}))] * 3
    assert Rehearsal().turn(*lines, "Unreached.").reason == "guardrail_halt"


@pytest.mark.parametrize(
    "lines",
    [
        [does("terminal")] * 3,
        [line for n in range(9) for line in (FAILS, does(("write", {"n": n})))],
        [does(("write", {"n": n}), ("terminal", {"fails": True})) for n in range(9)],
        [does(("terminal", {"command": "sleep 2; ./health", "seconds": 2, "fails": True}))] * 40,
        [does(("terminal", {"command": "sleep 1", "seconds": 1})), does("read")] * 30,
        [does(("terminal", {"command": "kubectl wait job/a", "seconds": 30, "fails": True}))] * 40,
        [does(("terminal", {"command": "./wait-for-db.sh", "seconds": 30, "fails": True}))] * 40,
        [does(("terminal", {"command": "gh pr checks --watch", "seconds": 30, "fails": True}))] * 40,
        [does(("read", {"operation": "wait", "seconds": 0.9}))] * 40,
        [does(("read", {"text": str(n)})) for n in range(9)],
        [does("read", ("read", {"n": n})) for n in range(9)],
    ],
)
def test_work_that_gets_somewhere_is_left_alone(lines):
    play = Rehearsal()
    assert play.turn(*lines, "Done.").reason == "answered" and not any(warned(play))


@pytest.mark.parametrize(
    ("cycle", "steps"),
    [
        ([does("terminal")], 10),
        ([does("read"), does(("read", {"n": 2}))], 10),
        ([does("write"), does("read"), FAILS], 30),
        ([does(("terminal", {"seconds": 30, "fails": True}))], 20),
        ([does(("terminal", {"seconds": 30}))], 20),
        ([does(("terminal", {"command": "sleep 0"}))], 10),
        ([does(("read", {"query": "apple watch price", "seconds": 0.6}))], 5),
        ([does(("read", {"url": "https://a.test/watch?v=1", "seconds": 0.6, "fails": True}))], 5),
        ([does(("terminal", {"command": "ng test --watch=false", "seconds": 0.6, "fails": True}))], 5),
        ([does(("terminal", {"command": "pytest test_watcher.py; grep await .", "seconds": 0.5, "fails": True}))], 5),
    ],
)
def test_a_loop_is_halted_though_its_calls_succeed_alternate_or_are_slow(cycle, steps):
    play = Rehearsal()
    assert (play.turn(*cycle * 40).reason, len(play.requests)) == ("guardrail_halt", steps)


def test_different_searches_that_fail_get_three_times_as_long():
    play = Rehearsal()
    ended = play.turn(lambda _: does(("read", {"fails": True, "text": "No results.", "query": len(play.requests)})))
    assert (ended.reason, len(play.requests)) == ("guardrail_halt", 24)


def test_nobody_is_halted_without_a_warning():
    assert Rehearsal().turn(does(*["read"] * 9), "Sorry.").reason == "answered"


def test_a_check_that_differs_only_in_its_timings_comes_to_the_same():
    progress = Progress()
    for n in range(3):
        result = ToolFinished(
            0, "c", Outcome.OK, f"Start at 10:00:1{n}. Ran 12 tests in 1{n}.5{n}s, with {n}9 ms of setup."
        )
        progress.add(Call("c", "terminal", "{}"), result, read_only=False, seconds=0)
        progress.close_step()
    assert progress.repeats == 3
