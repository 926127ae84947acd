import json
import re
import signal
import subprocess
import sys

import pytest

from tests.support import old_kernel
from tests.support.command import UNGUARDED
from tests.support.provider import call, calls, error, say

ESCAPES = "a\x1b]0;title\x07b\x9b2Jc\rd"


def test_the_answer_goes_to_standard_output_and_progress_to_standard_error(command, provider):
    (command.workspace / "a.txt").write_text("seven")
    provider.script(calls(("read_file", {"path": "a.txt"}), text="Reading it."), say("Grüße, [red]世界"))
    done = command("run", "Greet.")
    assert (done.returncode, done.stdout) == (0, "Grüße, [red]世界\n")
    assert done.stderr == "Reading it.\n→ read_file a.txt\n"


def test_json_prints_only_the_turn(command, provider):
    (hook := command.home / "hooks/noisy").mkdir(parents=True)
    (hook / "HOOK.yaml").write_text("events: [agent:end]")
    (hook / "handler.py").write_text("def handle(event, context): print(event)")
    provider.script(call("terminal", command="false"), say("Done."))
    done = command("run", "Go.", "--json", "--model", "other")
    assert (json.loads(done.stdout)["origin"], done.stderr) == ("cli", "agent:end\n")
    assert provider.requests[0].body["model"] == "other"


def test_a_session_goes_on_only_when_it_is_named(command, provider):
    for arguments in (("--session", "s"), ("--session", "s"), ()):
        command.turn("Hello.", *arguments)
    assert [len(request.messages) for request in provider.requests] == [2, 4, 2]


def test_a_failed_turn_exits_1_with_its_notice_and_cause(command, provider):
    provider.script(error(401, "That key is revoked."))
    done = command("run", "Go.")
    assert (done.returncode, done.stdout) == (1, "")
    assert "turnkeeper setup" in done.stderr and "provider_auth" in done.stderr and "revoked" in done.stderr
    assert "reason=provider_auth" in (command.home / "logs" / "turnkeeper.log").read_text()


def test_a_limited_turn_exits_3_with_its_answer(command, provider):
    provider.script(call("terminal", command="true"), say("So far, little."))
    done = command("run", "Go.", "--max-steps", 1)
    assert (done.returncode, done.stdout) == (3, "So far, little.\n")
    assert "limit of 1 step" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("run",), "empty"),
        (("run", " "), "empty"),
        (("run", "Hi.", "--session", ""), "session's name"),
        (("run", "Hi.", "--max-steps", "0"), "--max-steps"),
        (("run", "Hi.", "--model", "antropic:x"), "anthropic"),
        (("rnu", "Hi."), "'run'"),
        (("resume", "t_0"), "no turn t_0"),
        (("turns", "show", "t_\udcff"), "no turn"),
        (("turns", "list", "--status", "broken"), "failed"),
        (("sessions", "export", "s\udcff"), "no session"),
    ],
)
def test_wrong_usage_exits_2_and_names_the_cause(command, provider, arguments, cause):
    done = command(*arguments)
    assert (done.returncode, done.stdout, provider.requests) == (2, "", [])
    assert cause in done.stderr


@pytest.mark.parametrize(("config", "cause"), [("", "turnkeeper setup"), ("[agent]\nmax_step = 3", "max_steps")])
def test_wrong_settings_get_one_line(command, config, cause):
    command.configure(config)
    done = command("run", "Hi.")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and cause in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_message_on_standard_input_reads_the_same_however_it_was_saved(command, provider, encoding):
    assert command("run", "-", input="Grüße\r\n  zwei\r\n".encode(encoding)).returncode == 0
    assert provider.requests[0].prompt == "Grüße\n  zwei"


def test_bytes_that_are_no_text_are_replaced(command):
    assert command.turn("caf\udce9")["input"] == "caf\ufffd"


def test_no_text_reaches_the_terminal_as_a_control_code(command, provider):
    provider.script(calls(("terminal", {"command": f"printf '{ESCAPES}'; false"}), text=ESCAPES), say(ESCAPES))
    printed = [command("run", ESCAPES, "--session", "s"), command("turns", "list", "--json")]
    (turn,) = json.loads(printed[1].stdout)
    printed += [command("turns", "list"), command("turns", "show", turn["id"])]
    printed += [command("sessions", verb, "s") for verb in ("show", "export")]
    assert turn["answer"]["text"] == ESCAPES
    for done in printed:
        assert "title" in done.stdout and not set("\x1b\x07\x9b\r") & set(done.stdout + done.stderr)


def test_it_says_when_commands_are_not_sandboxed(command, provider):
    command.configure(provider.config())
    command.environment["PATH"] = str(command.workspace)
    assert "without a sandbox" in command.start("run", "Hi.", "--json", launcher=old_kernel.LAUNCHER).communicate()[1]


def test_a_log_that_cannot_be_written_does_not_stop_the_turn(command):
    (command.home / "logs").write_text("")
    done = command("run", "Hi.")
    assert done.returncode == 0 and "without a log" in done.stderr


def test_closed_streams_and_an_ascii_locale_do_not_hurt_the_answer(command, provider):
    provider.script(call("terminal", command="true"), say("Grüße"))
    command.environment["PYTHONIOENCODING"] = "ascii"
    process = command.start("run", "Go.", launcher=["sh", "-c", 'exec "$@" <&- 2>&-', "sh"])
    assert (process.communicate()[0], process.returncode) == ("Grüße\n", 0)


def test_with_no_terminal_a_risky_command_is_denied(command, provider):
    command.configure(provider.config(), UNGUARDED.replace("never", "always"))
    provider.script(call("terminal", command="touch ran"), say("Done."))
    done = command("run", "Go.", input="y\n")
    assert (done.returncode, list(command.workspace.iterdir())) == (0, [])
    assert "denied" in done.stderr


def test_a_terminal_is_asked_for_approvals_and_answers(command, provider):
    command.configure(provider.config(), UNGUARDED.replace("never", "always"))
    hidden = "touch no" + "\n" * 99 + "# \u202e\x1b[2J"
    question = call("clarify", question="Which?", choices=["tea", "milk"])
    provider.script(call("terminal", command="touch yes"), call("terminal", command=hidden), question, say("Done."))
    terminal = command.terminal("run", "Go.")
    for cue, keys in (("[y/n/a]", "maybe\n"), ("[y/n/a]", "Y\n"), ("[y/n/a]", "\x04"), ("Your answer", "2\n")):
        terminal.expect(cue)
        terminal.type(keys)
    assert terminal.exit_status() == 0
    assert "touch no [99 blank characters]\n# \\u202e\\x1b[2J" in terminal.text
    assert [path.name for path in command.workspace.iterdir()] == ["yes"]
    assert provider.requests[-1].results[-1] == "milk"


def test_ctrl_c_stops_the_turn_and_exits_130(midway):
    midway.send_signal(signal.SIGINT)
    assert (json.loads(midway.communicate()[0])["reason"], midway.returncode) == ("user_stop", 130)


def test_a_stop_from_another_process_exits_4(command, midway):
    (turn,) = command.json("turns", "list")
    refused = command("resume", turn["id"])
    assert refused.returncode == 2 and "still running" in refused.stderr
    assert command.json("turns", "stop", turn["id"]) == json.loads(midway.communicate()[0])
    assert midway.returncode == 4


def test_sigterm_releases_the_turn_for_resume(command, provider, midway):
    midway.terminate()
    assert (json.loads(midway.communicate()[0])["status"], midway.returncode) == ("queued", 143)
    provider.script(say("Resumed."))
    (turn,) = command.json("resume")
    assert (turn["answer"]["text"], turn["attempts"]) == ("Resumed.", 2)
    assert command.json("resume") == []


def test_a_killed_run_resumes_without_repeating_its_command(command, provider, midway):
    midway.kill()
    midway.wait()
    (turn,) = command.json("turns", "list")
    assert turn["id"] in command.json("doctor")["warnings"][0]
    provider.script(say("Resumed."))
    done = command("resume", turn["id"])
    assert (done.returncode, done.stdout, (command.workspace / "marks").read_text()) == (0, "Resumed.\n", "once\n")
    assert "after a crash" in done.stderr and "echo once" not in done.stderr
    assert "cut off: m" in command("turns", "show", turn["id"]).stdout
    assert (command("resume", turn["id"]).stdout, len(provider.requests)) == ("Resumed.\n", 3)


def test_a_run_imports_no_terminal_library_and_no_other_command(command):
    argv = [sys.executable, "-X", "importtime", "-m", "turnkeeper", "run", "Hi.", "--json"]
    done = subprocess.run(argv, env=command.environment, cwd=command.workspace, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "aiohttp" in imported
    assert not imported & {"rich", "prompt_toolkit", "tomlkit", "turnkeeper.interfaces.cli.timeline"}


@pytest.mark.parametrize("body", ["os.system('echo noise')", "await asyncio.to_thread(threading.Event().wait)"])
def test_a_hook_neither_writes_into_the_result_nor_holds_up_the_exit(command, provider, body):
    command.configure(provider.config(), "[plugins]", "timeout_seconds = 0.2")
    (hook := command.home / "hooks/unruly").mkdir(parents=True)
    (hook / "HOOK.yaml").write_text("events: [agent:end]")
    (hook / "handler.py").write_text(f"import asyncio, os, threading\nasync def handle(event, context):\n    {body}")
    provider.script(say("Done."))
    done = command.outside("run", "Hi.", "--json")
    assert (done.returncode, json.loads(done.stdout)["reason"]) == (0, "answered")
    assert re.search("^noise$|more than 0.2 seconds", done.stderr, re.MULTILINE)
