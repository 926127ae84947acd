"""Whatever the model, the provider, the tools and the user do, in whatever order."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.core.rehearsal import CRASH, ENDPOINT, Rehearsal, check, does, error, says
from turnkeeper.core import actions, entries
from turnkeeper.core.endings import Reason, Status
from turnkeeper.core.messages import User
from turnkeeper.core.replies import Finish, ModelErrorKind
from turnkeeper.core.state import fold

texts = st.sampled_from(["", " ", "An answer.", "Let me check the logs.", "[SILENT]", "long " * 400])
wishes = st.sampled_from(
    [
        *({}, {"fails": True}, {"crash": True}, {"risk": "it deletes"}, {"question": "Which?"}),
        *({"changed": ["a.py"]}, {"seconds": 30}, {"text": "long " * 400}),
    ]
)
calls = st.lists(st.tuples(st.sampled_from(["read", "write", "terminal"]), wishes), min_size=1, max_size=3)
lines = st.one_of(
    st.builds(says, texts, st.sampled_from(Finish), st.sampled_from([None, 0, 1])),
    st.builds(says, texts),
    st.builds(
        lambda asked, text, finish: replace(does(*asked, text=text), finish=finish),
        calls,
        texts,
        st.sampled_from(Finish),
    ),
    st.builds(lambda asked: does(*asked), calls),
    st.builds(error, st.sampled_from(ModelErrorKind)),
    st.just(CRASH),
    st.just(lambda play: play.context.update(stop=Reason.USER_STOP)),
    st.just(
        lambda play: play.note(entries.Steered(play.now, "t", User("A steer."))) if not play.state.compaction else None
    ),
)
policies = st.fixed_dictionaries(
    {
        "max_steps": st.integers(1, 8),
        "max_seconds": st.sampled_from([50, 3600]),
        "max_cost_usd": st.sampled_from([None, 2]),
        "review_nudges": st.sampled_from([0, 3]),
        "endpoints": st.lists(
            st.sampled_from([ENDPOINT, replace(ENDPOINT, keys=2, context_window=1500)]), min_size=1, max_size=2
        ).map(tuple),
    }
)
verdicts = st.sampled_from(["approved", "denied", "expired"])


def played(play, script, can_ask, verdict):
    play.context, play.reviews, remaining = {"can_ask": can_ask}, iter(["Again.", None, "Again."]), iter(script)

    def line(_):
        cue = next(remaining, "The end.")
        return cue(play) if callable(cue) else cue

    left = play.turn(line, images=("data:,",) * (len(script) % 2), may_be_silent=not can_ask)
    while isinstance(left, actions.Suspend):
        is_answer = verdict == "approved" and left.asked.pending.kind == "question"
        play.note(entries.Decided(play.now, left.asked.call, "answered" if is_answer else verdict, "This one."))
        play.resume("decision")
        left = play.go_on(line)
    return left


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(policies, st.lists(st.lists(lines, max_size=14), min_size=1, max_size=3), st.booleans(), verdicts)
def test_every_turn_has_one_ending_and_leaves_a_history_that_a_provider_takes(policy, scripts, can_ask, verdict):
    play = Rehearsal(**policy)  # it checks each request as it is made
    for script in scripts:
        ended = played(play, script, can_ask, verdict)
        assert [entry for entry in play.journal if isinstance(entry, entries.Ended)] == [ended]
        assert fold(play.journal) == play.state and not play.state.open_calls
        assert (ended.notice is None) == (
            ended.reason.status is Status.COMPLETED and not (play.state.omitted or play.state.unknown_tools)
        )
        assert (ended.error is not None) == (ended.reason.status is Status.FAILED)
        if ended.answer is not None:
            assert ended.answer.text.strip()
            assert ended.answer.text.split("\n\n")[-1] in "".join(one.text for one in play.transcript.messages)
        check([*play.transcript.messages, User("The next message.")])
    effects = [call.id for batch in play.ran for call in batch if call.name != "read"]
    assert len(effects) == len(set(effects))
    for (action, before), (_, after) in zip(play.requests, play.requests[1:], strict=False):
        assert action.purpose == "compaction" or after[: len(before)] == before or is_cut_down(before, after)


def is_cut_down(before, after):
    """They differ only in what was refused, or did not fit."""
    pairs = [pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]]
    return pairs and all("left out" in (old.text + new.text).lower() for old, new in pairs)
