"""turns, sessions and doctor."""

import json
import re

import apsw
import pytest

from tests.support.provider import call, error, say
from turnkeeper.interfaces.cli import all_commands


@pytest.fixture
def turns(command, provider):
    """In the session "ops/a b": one that is answered after a retry and a command, then one that fails."""
    provider.script(error(503, "Busy."), call("terminal", command="printf '```xyzzy'"), say("All well."), error(401))
    return [command.turn(prompt, "--session", "ops/a b") for prompt in ("Check the disk.", "And now?")]


def test_turns_are_listed_newest_first_and_filtered(command, turns):
    assert command.json("turns", "list") == turns[::-1]
    assert command.json("turns", "list", "--limit", 1) == turns[1:]
    assert command.json("turns", "list", "--status", "completed", "--origin", "cli") == turns[:1]
    assert command.json("turns", "list", "--reason", "provider_auth", "--session", "other") == []
    _, failed, answered = command("turns", "list").stdout.splitlines()
    assert "failed (provider_auth)" in failed and answered.startswith(turns[0]["id"])


def test_the_timeline_has_a_line_for_each_thing_that_happened(command, turns):
    assert command.json("turns", "show", turns[0]["id"]) == turns[0]
    drawn = command("turns", "show", turns[0]["id"]).stdout
    assert re.findall(r"(?m)^ +[\d.]+s +[█·]+ +(\w+) +(.*)", drawn) == [
        ("accepted", "Check the disk."),
        ("model", "m → unavailable: HTTP 503: Busy."),
        ("model", "m → terminal"),
        ("tool", "terminal printf '```xyzzy' → exit 0: ```xyzzy"),
        ("model", 'm → "All well."'),
        ("ended", "answered"),
    ]


def test_stopping_an_ended_turn_changes_nothing(command, turns):
    assert command.json("turns", "stop", turns[0]["id"]) == turns[0]


def test_a_transcript_holds_each_turns_reason_and_notice(command, turns):
    messages = command.json("sessions", "show", "ops/a b")
    assert [(message["role"], message["reason"]) for message in messages] == [
        *((role, "answered") for role in ("user", "assistant", "tool", "assistant")),
        *((role, "provider_auth") for role in ("user", "notice")),
    ]
    assert messages[2]["call"] == messages[1]["calls"][0]["id"]
    assert (messages[-1]["content"], messages[-1]["error"]) == (turns[1]["notice"], turns[1]["error"]["message"])
    for verb in ("show", "export"):
        text = command("sessions", verb, "ops/a b").stdout
        assert all(part in text for part in ("Check the disk.", "xyzzy", "All well.", "provider_auth", "API key"))
    assert '\n````\n{"output":"```xyzzy"' in text


def test_a_continued_answer_is_in_the_transcript_once(command, provider):
    provider.script(say("One ", "length"), say("two."))
    command.turn("Count.", "--session", "s")
    assert [message["content"] for message in command.json("sessions", "export", "s")] == ["Count.", "One two."]


def test_a_deleted_session_leaves_no_text_in_the_home(command, turns):
    assert [(one["name"], one["turns"]) for one in command.json("sessions", "list")] == [("ops/a b", 2)]
    neighbour = apsw.Connection(str(command.home / "state.db"))  # so that closing does not empty the log for us
    neighbour.execute("SELECT * FROM turns").fetchall()
    assert command("sessions", "delete", "ops/a b").returncode == 0
    assert command.json("sessions", "list") == command.json("turns", "list") == []
    assert not any(b"xyzzy" in path.read_bytes() for path in command.home.rglob("*") if path.is_file())
    neighbour.close()


def test_records_can_be_read_with_no_model(command, turns):
    command.configure("")
    assert len(command.json("turns", "list")) == 2
    found = command.json("doctor")
    assert found["ok"] and "No model" in found["warnings"][0]


def test_doctor_finds_a_broken_promise_and_a_wrong_setting_at_once(command, turns):
    found = command.json("doctor")
    assert found.pop("about_the_sandbox").startswith("off, since")
    assert found == {"ok": True, "problems": [], "warnings": [], "nodes": [], "sandbox": "off"}
    connection = apsw.Connection(str(command.home / "state.db"))
    connection.execute("DROP TRIGGER an_entry_goes_only_with_its_turn; DELETE FROM entries WHERE once = 'ending'")
    connection.close()
    command.configure("[agent]\nmax_step = 1")
    done = command("doctor", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["ok"]) == (1, False)
    for problem, cause in zip(found["problems"], (turns[0]["id"], turns[1]["id"], "max_steps"), strict=True):
        assert cause in problem


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ('[cron]\ntimezone = "Mars/X"', "config.toml: [cron] timezone"),
        ('[webhooks.out]\nurl = "http://127.0.0.1:1"\nsecret = "not base64!"', "config.toml: [webhooks.out] secret"),
        ('[channels.telegram]\ntoken = "1:a"\nagent = "nope"', "config.toml: [channels.telegram] agent"),
        (
            '[model]\nname = "m"\nbase_url = "http://127.0.0.1:1"\n[agent]\nworkspace = "~projects/app"',
            "~projects/app is not a folder",
        ),
    ],
)
def test_doctor_finds_what_would_stop_a_gateway(command, setting, cause):
    (command.home / "config.toml").write_text(setting)
    (problem,) = json.loads(command("doctor", "--json").stdout)["problems"]
    assert cause in problem


def test_an_unreadable_store_gets_one_line_and_is_left_alone(command):
    (command.home / "state.db").write_text("no database " * 100)
    for arguments, status in ((("run", "Hi."), 2), (("turns", "list"), 2), (("doctor",), 1)):
        done = command(*arguments)
        (line,) = (done.stdout + done.stderr).splitlines()
        assert done.returncode == status and "Restore a backup" in line
    assert (command.home / "state.db").read_text() == "no database " * 100


def test_every_command_is_listed_and_has_help(command):
    listed = command().stdout
    for name, _, summary in all_commands():
        assert name in listed and summary in command(name, "--help").stdout
    assert re.fullmatch(r"turnkeeper \d+\.\d+\S*\n", command("--version").stdout)
