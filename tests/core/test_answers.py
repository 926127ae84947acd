"""What becomes of text that is not a plain last reply."""

import random

import pytest

from tests.core.rehearsal import EDIT, Rehearsal, does, error, outcome, says, unless_summary
from turnkeeper.core import entries
from turnkeeper.core.endings import Reason
from turnkeeper.core.printed_calls import may_become_printed_call

RECIPE = (
    "Soak the beans overnight, and throw that water away. Simmer them for ninety minutes with a bay leaf, and salt "
    "them only at the end. They keep for four days in their own broth, or for three months in the freezer."
)
OFFER = "Let me know if you would like me to add anything else!"
HOST = "The disk of {} is {}% full, which is {}. Its last backup ended without errors, and was copied off site."
REPORT = "The parser took each date as UTC, which moved late orders to the next day. " * 3


@pytest.mark.parametrize(
    ("tool", "text", "last"),
    [
        ("read", RECIPE, "Done."),
        ("read", RECIPE, REPORT),
        ("read", f"{RECIPE} Let me note that down.", "Noted."),
        ("write", "- two onions\n- a tin of tomatoes\n- a bunch of parsley\n- 500 g of white beans, dried", "Written."),
        ("memory", "Canberra.", "I saved that."),
        ("memory", "Running three times a week is enough. Let's meet on Tuesday.", "I saved that."),
        ("write", "You owe 412 euros. I'll note that down.", "Saved."),
        ("write", "Bob is the one to ask.", "I saved that."),
        ("terminal", "Вы должны поставщику 412 евро.", "Записал."),
        ("write", f"{RECIPE} Let me save it.", REPORT),
        ("write", "It comes to 1,842 a month.", f"I've saved that to notes.txt for you. {OFFER}"),
        ("memory", "Canberra.", "[Saved to memory]"),
        ("memory", HOST.format("db1", 97, "critical"), HOST.format("web1", 12, "fine")),
        ("memory", "Soak them for twelve hours.", "I saved that."),
        ("read", "豆は一晩水に浸けてから、九十分ほど弱火で煮てください。塩は最後に入れます。", "以上です。"),
    ],
)
def test_text_of_substance_beside_a_call_is_part_of_the_answer_and_in_the_history_once(tool, text, last):
    play = Rehearsal()
    assert outcome(play.turn(does(tool, text=text), last)) == ("answered", ("final", f"{text}\n\n{last}"))
    assert [message.text for message in play.transcript.messages[1:]] == [text, "Done.", last]


@pytest.mark.parametrize(
    ("tool", "text", "last"),
    [
        ("read", "Let me look at the file.", "Done."),
        ("read", "Ich sehe mir zuerst die Datei an.", "Fertig."),
        ("read", "The fixture has no time zone, so that must be it.", "Fixed."),
        ("read", "I'll read the settings first, and then I will go through each of the three services in turn.", "Ok."),
        ("write", "The tests failed because the fixture has no zone, which I will fix right away.", "Fixed."),
        ("write", "That makes 12. Next I'll halve it.", "It is 6."),
        ("write", '{"rows": 3}', "Done."),
        ("terminal", "Step 2 of 3.", "Done."),
        ("write", "Now the tests.", "Done."),
        ("read", RECIPE, '{"beans": 500}'),
        ("memory", "Got it. I'll remember that for next time.", "Saved."),
        ("memory", "Saving that to my notes now.", "Saved."),
        ("read", f"{RECIPE} Now let me check the oven.", REPORT),
        ("memory", HOST.format("db1", 97, "fine"), HOST.format("db1", 79, "fine")),
        ("memory", HOST.format("db1", 12.5, "fine"), HOST.format("db1", 13.75, "fine")),
        (
            "terminal",
            "It is about 90% full.",
            "It is 41% full, and the logs are written to /var/log/app, where they take 12 GB of it.",
        ),
        ("read", RECIPE, f"Here it is again. {RECIPE}"),
    ],
)
def test_narration_and_what_is_said_again_are_not(tool, text, last):
    assert outcome(Rehearsal().turn(does(tool, text=text), last)) == ("answered", ("final", last))


def test_a_note_to_memory_after_the_last_write_loses_no_answer():
    ended = Rehearsal().turn(does("write", text="It comes to 412."), does("memory"), "I saved that.")
    assert ended.answer.text == "It comes to 412.\n\nI saved that."


@pytest.mark.parametrize("line", [does("memory", text=RECIPE), says(RECIPE, "length")])
def test_a_provider_that_then_fails_loses_none_of_it(line):
    assert outcome(Rehearsal().turn(line, error("quota"))) == ("provider_quota", ("partial", RECIPE))
    assert outcome(Rehearsal().turn(does("read", text="Let me look."), error("quota"))) == ("provider_quota", None)


def test_a_limit_keeps_that_text_too():
    ended = Rehearsal(max_steps=1).turn(unless_summary(does("read", text=RECIPE)))
    assert outcome(ended) == ("step_limit", ("summary", f"{RECIPE}\n\nSo far."))
    ended = Rehearsal(max_cost_usd=1).turn(does("read", text=RECIPE, cost=1))
    assert outcome(ended) == ("cost_limit", ("partial", RECIPE))


def test_a_stop_keeps_all_that_was_written_of_the_answer():
    def stop(play):
        play.note(entries.Interrupted(play.now, "two, thr"))
        play.context.update(stop=Reason.USER_STOP)

    ended = Rehearsal().turn(does("read", text=RECIPE), says("One, ", "length"), stop)
    assert outcome(ended) == ("user_stop", ("partial", f"{RECIPE}\n\nOne, two, thr"))


PRINTED = [
    '<tool_call>\n{"name": "terminal", "arguments": {"command": "ls"}}\n</tool_call>',
    'I will list them.\n<tool_call>{"name": "terminal", "arguments": {"command": "echo `date`"}}',
    '<tool_call>{"name": "list_files", "arguments": {}}</tool_call>',
    "<function=terminal>\n<parameter=command>ls</parameter>\n</function>",
    '<function_calls>\n<invoke name="terminal">\n<parameter name="command">ls</parameter>\n</invoke>',
    '[TOOL_CALLS]terminal[ARGS]{"command": "ls"}',
    '<|python_tag|>{"name": "terminal", "parameters": {"command": "ls"}}',
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>terminal<｜tool▁sep｜>{"command": "ls"}',
    'commentary to=functions.terminal json{"command": "ls"}',
    '{"name": "terminal", "arguments": {"command": "ls"}}',
    '[{"type": "function", "function": {"name": "terminal", "arguments": "{}"}}]',
    'Looking now.\n{"name": "read", "parameters": {"path": "a"}}',
    '```json\n{"name": "terminal", "arguments": {"command": "ls"}}\n```',
    'I will list the folder:\n\n```json\n{"name": "terminal", "arguments": {"command": "ls"}}\n```',
    '```tool_code\nprint(default_api.terminal(command="ls"))\n```',
    '[terminal(command="ls")]',
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>terminal\n```json\n{"command": "ls"}\n```',
    '<tool_call>\n```json\n{"name": "terminal", "arguments": {"command": "ls"}}\n```\n</tool_call>',
    'Ich schaue nach.\n```json\n{"name": "terminal", "arguments": {"command": "ls"}}\n```\nMoment.',
    'I will run it: {"name": "terminal", "arguments": {"command": "ls"}} Let me know.',
    '<tools>{"name": "terminal", "arguments": {}}</tools>',
    "<terminal><command>ls</command></terminal>",
    'Thought: look.\nAction: terminal\nAction Input: {"command": "ls"}',
    'terminal("ls")',
    'Let me look up that information.\n{"name": "terminal", "arguments": {"command": "ls"}}',
    'I will format the file.\n{"name": "terminal", "arguments": {"command": "black ."}}',
    'I will list it.\n\nterminal(command="ls")',
    'functions.terminal:0{"command": "ls"}',
    'terminal\n{"command": "ls"}',
    'terminal {"command": "ls"}',
]


@pytest.mark.parametrize("text", PRINTED)
def test_a_call_printed_as_text_is_sent_back_and_is_never_an_answer(text):
    play = Rehearsal()
    assert outcome(play.turn(text, does("terminal"), "One file.")) == ("answered", ("final", "One file."))
    assert "real tool call" in play.requests[1][1][-1].text
    assert outcome(Rehearsal().turn(text)) == ("protocol_error", None)
    assert outcome(Rehearsal(max_steps=1).turn(text)) == ("step_limit", None)


def test_a_stream_can_tell_from_its_first_characters():
    assert all(may_become_printed_call(text[:n]) for text in (PRINTED[0], PRINTED[9]) for n in range(len(text)))
    assert not any(map(may_become_printed_call, ("The", '{"rows', "<p>", "[1]")))


@pytest.mark.parametrize(
    "text",
    [
        'Qwen writes a call as `<tool_call>{"name": "terminal"}</tool_call>`, which the server parses.',
        'It looks like this:\n```\n<tool_call>{"name": "terminal", "arguments": {}}</tool_call>\n```\nThen it runs.',
        'An example request:\n```json\n{"name": "terminal", "arguments": {"command": "ls"}}\n```',
        "The <tool_call> tag opens a call.",
        '{"name": "Ada", "arguments": ["for", "against"]}',
        '{"name": "terminal", "parameters": {"type": "object"}}',
        "It printed <function main at 0x7f>, so you left out the (brackets) and did not read the result.",
        "open(path='a')",
        'The format is:\n{"name": "terminal", "arguments": {"command": "ls"}}',
        'You can list it so:\nterminal(command="ls")',
        "The <tool_call> tag is kept in memory (the KV cache) like any other token.",
        "<tool_call> is the tag that Qwen uses (Hermes too).",
        'For instance:\n\n    <tool_call>{"name": "terminal", "arguments": {}}</tool_call>\n\nThat is all.',
        '```python\nwrite(target="os.getcwd")\n```',
    ],
)
def test_text_about_calls_is_an_answer(text):
    assert outcome(Rehearsal().turn(text)) == ("answered", ("final", text))


def test_an_agent_without_tools_may_print_what_it_likes():
    assert Rehearsal(tools=frozenset()).turn(PRINTED[0]).reason == "answered"


LINES = ["We must check the table again.", "No, the table is wrong.", "So we look at the other table."]


@pytest.mark.parametrize(
    ("loop", "longest"),
    [
        ("It may be the bus. " * 400, 60),
        ("的" * 3000, 40),
        ("ha" * 2000 + "h", 40),
        (f"{RECIPE}\n\n" * 30 + RECIPE[:50], 300),
        (" ".join(random.Random(1).choices(LINES, k=300)), 300),
    ],
    ids=["phrase", "character", "syllable", "paragraph", "shuffle"],
)
def test_a_reply_that_is_stuck_is_not_continued_and_its_loop_is_cut(loop, longest):
    play = Rehearsal()
    ended = play.turn(says(f"It leaves at nine. {loop}", "length"))
    assert (ended.reason, len(play.requests)) == ("output_truncated", 1) and "repeating" in ended.notice
    assert ended.answer.text.startswith("It leaves at nine. ") and len(ended.answer.text) < longest
    assert len(play.transcript.messages[-1].text) < longest + 200


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"Row {n} has been checked and is fine.\n" for n in range(400)),
        "".join(f'{{\n  "id": {n},\n  "note": "Nothing to say about this one."\n}},\n' for n in range(300)),
        "Title\n" + "-" * 120,
        "A matrix:\n" + "[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],\n" * 30,
    ],
    ids=["rows", "records", "rule", "zeros"],
)
def test_a_long_regular_reply_is_continued(text):
    assert outcome(Rehearsal().turn(says(text, "length"), "End.")) == ("answered", ("final", f"{text}End."))


def test_a_loop_beside_a_call_is_cut_and_a_finished_reply_never_is():
    assert len(Rehearsal().turn(does("write", text="It may be so. " * 3000), "Done.").answer.text) < 50
    assert outcome(Rehearsal().turn(lines := "I must not be late. " * 1000)) == ("answered", ("final", lines))


def test_a_draft_has_that_text_ahead_of_it():
    ended = Rehearsal(max_steps=3).turn(does("memory", text=RECIPE), EDIT, "I saved that.")
    assert outcome(ended) == ("step_limit", ("draft", f"{RECIPE}\n\nI saved that."))


def test_a_printed_call_does_not_replace_the_draft():
    ended = Rehearsal(max_steps=3).turn(EDIT, "The report.", PRINTED[0])
    assert outcome(ended) == ("step_limit", ("draft", "The report."))
