"""Approving for always and denying with a reason, at a terminal."""

import pytest

from tests.support.command import UNGUARDED
from tests.support.cues import in_doubt
from tests.support.provider import call, say


@pytest.fixture(autouse=True)
def every_effect_needs_approval(command, provider):
    command.configure(provider.config(), UNGUARDED.replace("never", "always"))


def test_a_says_what_it_remembers_and_the_next_run_does_not_ask(command, provider):
    provider.script(*[call("terminal", command="echo ran >> marks"), say("Done.")] * 2)
    terminal = command.terminal("run", "Go.")
    terminal.expect("a = always run in ")
    terminal.expect(": echo ran >> marks\nAllow? [y/n/a] ")
    terminal.type("a\n")
    terminal.expect("turnkeeper approvals revoke ID")
    assert terminal.exit_status() == 0
    assert command.turn()["reason"] == "answered" and (command.workspace / "marks").read_text() == "ran\nran\n"


def test_a_is_refused_where_it_is_not_on_offer(command, provider):
    provider.script(*in_doubt(call), say("Left."))
    terminal = command.terminal("run", "Go.")
    for cue, keys in (("[y/n/a]", "y\n"), ("[y/n]", "a\n"), ("cannot be approved for always", ""), ("[y/n]", "n\n")):
        terminal.expect(cue)
        terminal.type(keys)
    assert terminal.exit_status() == 0 and command.json("approvals", "list") == []


def test_each_way_to_deny_gives_the_model_the_reason(command, provider):
    denials = {"n Too early.": "Too early.", "No, use tabs": "use tabs", "/deny Not here.": "Not here."}
    provider.script(*(call("terminal", command=f"touch {name}") for name in "abc"), say("Left."))
    terminal = command.terminal("run", "Go.")
    for line in ("no problem", "/approve if it is safe", *denials):
        terminal.expect("[y/n/a]")
        terminal.type(f"{line}\n")
    assert terminal.exit_status() == 0 and list(command.workspace.iterdir()) == []
    assert "n REASON" in terminal.text and "Nothing was approved" in terminal.text
    for result, reason in zip(provider.requests[-1].results, denials.values(), strict=True):
        assert result.splitlines()[0].endswith(f"The user says: {reason}")


def test_the_chat_takes_commands_and_letters(command, provider):
    provider.script(*(call("terminal", command=f"touch {name}") for name in "abcde"), say("Finished."))
    terminal = command.terminal("chat")
    terminal.expect(">")
    terminal.type("/approve\r")
    terminal.expect("Nothing is waiting for a decision.")
    terminal.type("Go.\r")
    for name, line in zip("abcde", ("/approve", "/approve always", "a", "/deny Not d.", "n Not e."), strict=True):
        terminal.expect(f"\ntouch {name}")
        terminal.type(f"{line}\r")
    terminal.expect("Finished.")
    terminal.type("/quit\r")
    assert terminal.exit_status() == 0
    assert sorted(path.name for path in command.workspace.iterdir()) == ["a", "b", "c"]
    assert [one["value"] for one in command.json("approvals", "list")] == ["touch c", "touch b"]
    assert [result[-6:] for result in provider.requests[-1].results[-2:]] == ["Not d.", "Not e."]
