import io
import re
import signal
import threading

import pytest
from rich.console import Console

from tests.support.command import UNGUARDED
from tests.support.provider import DONE, call, calls, chunk, never, raw, say
from turnkeeper.interfaces.cli.chat.markdown import Stream, rendered

DOCUMENT = "# Plan\n\nOne\ntwo\n\n1. a\n\n   more\n2. b\n\n```\nx\n\ny\n```\n\n| k |\n|---|\n| v |\n\nEnd."


def styled(text):
    return rendered(Console(file=io.StringIO(), force_terminal=True, width=100), text)


@pytest.mark.parametrize("size", [1, 3, 7])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_stream_is_parted_only_between_blocks(size, line_end):
    text, stream = DOCUMENT.replace("\n", line_end), Stream()
    final = [stream.add(text[start : start + size]) for start in range(0, len(text), size)]
    blocks = [block.replace("\r", "").strip() for block in final if block]
    assert blocks == ["# Plan", "One\ntwo", "1. a\n\n   more\n2. b", "```\nx\n\ny\n```"]
    assert "".join(final) + stream.rest == text


@pytest.mark.parametrize(
    "text", ["<thead>", "[red]x[/red] :smile:", "[1]: http://a/b", "one\ntwo", "2*3*4 or a**b**c in __init__.py"]
)
def test_what_is_not_markdown_stays_as_it_was_written(text):
    assert styled(text) == text


def test_markdown_makes_no_escape_but_styles():
    shown = styled("**a** \x1b]0;x\x07 <http://a/%1b[2J> &#13;&#27; [b](http://hidden)\n```\n\x9b2J\n```")
    assert "\x1b[1ma" in shown and "http://hidden" in shown
    assert re.sub(r"\x1b\[[\d;]*m|\n", "", shown).isprintable()


def test_piped_lines_are_messages_and_commands(command, provider):
    provider.script(lambda request: say(f"{request.body['model']} saw {len(request.messages)}: {request.prompt}"))
    lines = [
        "\ufeff/retry",
        "a",
        "",
        "/model big",
        "/retry",
        "/reset",
        "/etc/hosts",
        "/modle",
        " /x",
        "/usage",
        "/status",
    ]
    done = command("chat", "--session", "s", input="\r\n".join(lines))
    printed, told = done.stdout, done.stderr
    answers = ["m saw 2: a", "big saw 4: a", "big saw 2: /etc/hosts", "big saw 4: /x"]
    assert (done.returncode, re.findall(r".* saw .*", printed)) == (0, answers)
    assert "4 model calls, 0 tool calls, 400 tokens in" in printed and "completed (answered)" in printed
    assert "Did you mean /model?" in told and "--session s" in told


@pytest.mark.real_server
def test_on_a_terminal_it_streams_asks_and_outlives_ctrl_c(command, provider):
    command.configure(provider.config(), UNGUARDED.replace("never", "always"))
    stalled = raw(chunk(content="**Halfway** there"), threading.Event(), DONE)
    provider.script(stalled, call("terminal", command="touch made"), say("Made it."), never())
    terminal = command.terminal("chat")
    for shown, keys in [
        (">", "first\r"),
        ("Halfway there", "second\r"),
        ("queued", "\x03"),
        ("(cancelled)", "third\r"),
        ("touch made", "y\r"),
        ("Made it.", "fourth\r"),
    ]:
        terminal.expect(shown)
        terminal.type(keys)
    provider.wait_for(4)
    terminal.type("/new\r")
    terminal.expect("(session_reset)")
    terminal.type("\x04")
    assert terminal.exit_status() == 0 and (command.workspace / "made").exists()
    reasons = [turn["reason"] for turn in command.json("turns", "list")]
    assert reasons == ["session_reset", "answered", "cancelled", "user_stop"]


@pytest.mark.real_server
def test_steer_joins_the_running_turn_and_is_shown_once(command, provider):
    provider.script(call("terminal", command="until [ -e go ]; do sleep 0.01; done"), say("Used metres."))
    terminal = command.terminal("chat")
    (command.workspace / "plan.txt").write_text("A wall.")
    terminal.expect(">")
    terminal.type("!until [ -e begin ]; do sleep 0.01; done; seq 41 42\r/steer Measure.\r/usage\r")
    terminal.expect("> /usage")
    (command.workspace / "begin").touch()
    terminal.expect("→ terminal")
    terminal.type("/compress\r/steer As in @plan.txt In metres.\r")
    terminal.expect("1 queued")
    (command.workspace / "go").touch()
    terminal.expect("Used metres.")
    terminal.expect("plan.txt")
    terminal.type("\x04")
    assert terminal.exit_status() == 0 and terminal.text.count("> As in @plan.txt") == 1
    assert "41\n42" in provider.requests[0].prompt and "no message followed /compress" in terminal.text
    assert len(provider.requests) == 2 and provider.requests[1].prompt.endswith("In metres.")


def test_a_commands_last_lines_and_an_edits_syntax_error_are_shown(command, provider):
    steps = [
        call("terminal", command=f"seq 500; echo 38 {word}; exit {n}") for n, word in enumerate(("passed", "failed"))
    ]
    others = ("process", {"action": "list"}), ("process", {"action": "kill", "session_id": "p9"})
    provider.script(*steps, call("write_file", path="a.json", content="{"), calls(*others), say("Done."))
    told = command.chat("Work.").stderr
    assert '→ process kill {"session_id":"p9"}\n' in told
    assert re.search(r"(?s)exit 0: ….* 38 passed\n.*exit 1: ….* 38 failed\n.*JSON syntax error.*→ process list\n", told)


@pytest.mark.real_server
def test_an_answer_beside_a_call_is_shown_once_and_stays(command, provider):
    note = ("memory", {"action": "add", "target": "user", "content": "Travels by sea."})
    aside = calls(note, text="The ferry leaves at nine.\n\nBring a warm coat.")
    provider.script(aside, say("That is saved.\n\nGood trip."), aside, never())
    terminal = command.terminal("chat")
    terminal.expect(">")
    terminal.type("first\r")
    terminal.expect("Good trip.")
    terminal.type("second\r")
    provider.wait_for(4)
    terminal.type("\x03")
    terminal.expect("(user_stop)")
    assert "withdrawn" not in terminal.text
    assert "The ferry" not in terminal.text.rpartition("→ memory")[2]


@pytest.mark.real_server
def test_a_hang_up_leaves_the_turn_for_resume(command, provider):
    provider.script(never(), say("Resumed."))
    terminal = command.terminal("chat")
    terminal.expect(">")
    terminal.type("Work.\r")
    provider.wait_for(1)
    terminal.process.send_signal(signal.SIGHUP)
    assert terminal.exit_status() == 129 and "turnkeeper resume" in terminal.text
    assert command("resume").stdout == "Resumed.\n"
