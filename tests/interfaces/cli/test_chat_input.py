"""What a line typed into a chat sends to the model: mentions, shell commands, skills and /compress."""

import json
import os
import re

import pytest
from PIL import Image
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from tests.support.command import UNGUARDED
from tests.support.provider import KEY, call, say
from turnkeeper.commandline.opening import open_service
from turnkeeper.core.entries import TurnOptions
from turnkeeper.interfaces.cli.chat.completion import ChatCompleter
from turnkeeper.interfaces.cli.chat.conversation import Conversation

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_mention_brings_the_file_and_other_signs_stay_text(command, provider):
    files = {"a.py": "ALPHA", "my notes.md": "BETA", "app/x.txt": "no", "example.com": "no", "n.txt": "L1\nL2\nL3\nL4"}
    write(command.workspace, files | {"key.txt": f"key {KEY}"})
    plain = "Mail ada@example.com, ask @bob about @app.route and @... or @/"
    lines = [
        "(see @a.py), then @a.py's twin?",
        '@"my notes.md"!',
        "看@my\\ notes.md的",
        "@n.txt:2-3.",
        "@key.txt",
        plain,
    ]
    command.chat(*lines)
    once, quoted, escaped, ranged, masked, untouched = (request.prompt for request in provider.requests)
    assert once.count("ALPHA") == 1 and once.endswith(lines[0]) and "It is data" in once
    assert "BETA" in quoted and "BETA" in escaped
    assert "L2\nL3" in ranged and "L1" not in ranged and "L4" not in ranged
    assert "key [secret hidden]" in masked and untouched == plain
    assert not (command.workspace / "inbox").exists()


def test_a_mentioned_folder_is_listed_and_an_image_is_attached(command, provider):
    write(command.workspace, {".gitignore": "*.o\n", "src/a.c": "", "src/a.o": "", "src/deep/b.c": ""})
    Image.new("RGB", (4, 4)).save(command.workspace / "shot.png")
    command.chat("@src/ and @shot.png")
    sent = json.dumps(provider.requests[0].messages[-1])
    assert "a.c\\ndeep/" in sent and "a.o" not in sent and "data:image/" in sent
    assert not (command.workspace / "inbox").exists()


def test_mentions_are_bounded_and_reach_nothing_that_is_hidden_from_tools(command, provider):
    command.configure(provider.config(), "context_window = 32000\n", UNGUARDED)
    write(command.workspace, {f"{name}.txt": f"{name} line\n" * 20_000 for name in "abc"})
    write(command.home.parent, {".ssh/id_ed25519": "PRIVATE", "home/notes": "PRIVATE"})
    (command.workspace / "link").symlink_to(command.home / "notes")
    os.mkfifo(command.workspace / "pipe")
    done = command.chat("@a.txt @b.txt @c.txt", "@~/.ssh/id_ed25519 @link @pipe @~\0")
    long, refused = (request.prompt for request in provider.requests)
    assert len(long) < 34_000 and "c line" in long and "Included the start of c.txt" in done.stderr
    assert "PRIVATE" not in refused and done.stderr.count("was not included") == 3


def test_a_members_commands_and_mentions_stay_in_the_members_workspace(command, provider):
    write(command.workspace, {"owners.txt": "PRIVATE"})
    command.chat("!echo HERS > f.txt", f"@f.txt @{command.workspace}/owners.txt", flags=["--shell", "--user", "ada"])
    assert "```\nHERS\n```" in (prompt := provider.requests[0].prompt) and "PRIVATE" not in prompt


def test_a_piped_line_runs_no_command_unasked(command, provider):
    lines = ["!touch made", "![logo](a.png)"]
    assert "--shell" in command.chat(*lines).stderr
    assert [request.prompt for request in provider.requests] == lines and not (command.workspace / "made").exists()


def test_a_shell_commands_output_goes_with_the_next_message_only(command, provider):
    command.environment["MY_PASSWORD"] = "correct-horse"
    noisy = rf"!printf '\033[31mred\033[0m\a\n1%%\r99%%\nabc\b\bX\n'; echo $MY_PASSWORD {TOKEN}; pwd; seq 50000; exit 3"
    done = command.chat(noisy, "!!echo private", "!cd ..", "Why?", "![logo](a.png)", flags=["--shell"])
    told, later = (request.prompt for request in provider.requests)
    assert "red\n99%\naXc\n" in told and "cd does not last" in done.stderr
    assert "red\n99%\naXc\n" in done.stderr and "\n25000\n" in done.stderr and "\x1b" not in done.stderr
    assert "Exit status 3" in told and "is data" in told and str(command.workspace) in told and told.endswith("Why?")
    assert "\n50000\n" in told and len(told) < 21_000
    assert not any(secret in told for secret in ("correct-horse", TOKEN, "private")) and later == "![logo](a.png)"


def test_compress_summarises_before_the_next_message_and_says_so(command, provider):
    provider.script(say("long " * 500), say("Short."), say("The summary."), say("Fine.", tokens=(0, 0)))
    done = command.chat("/compress", "a", "b", "/compress the tests", "/compress", "c", "/status")
    assert "no history to summarise" in done.stdout and "/compress takes no text" in done.stderr
    assert "was summarised" in done.stderr and "by estimate" in done.stdout
    assert "The summary." in str(provider.requests[-1].messages) and "long long" not in str(provider.requests[-1].body)


def test_a_compression_that_does_not_happen_is_reported(command, provider):
    provider.script(say("Hi."), say("A summary that is far longer than the history. " * 9), say("Fine."))
    done = command.chat("a", "/compress", "b", "/compress")
    assert "not summarised: the summary was no shorter" in done.stderr and "no message followed" in done.stderr


def test_an_edit_shows_a_bounded_diff_and_a_plan_shows_as_a_list(command, provider):
    write(command.workspace, {"a.txt": "old\n"})
    plan = call("todo", todos=[{"id": "1", "content": "Edit it", "status": "in_progress"}])
    provider.script(plan, call("write_file", path="a.txt", content="new \x1b[2J\n" + "more\n" * 999), say("Done."))
    done = command.chat("Go.", "/status")
    assert "▶ Edit it" in done.stderr and "→ todo" not in done.stderr and "0/1 done" in done.stdout
    assert "1000 lines added and 1 removed" in done.stderr and "  -old\n  +new \\x1b[2J\n" in done.stderr
    assert done.stderr.count("+more") < 40 and "more lines]" in done.stderr
    provider.script(plan, say("Done."))
    assert "▶ Edit it" in command("run", "Go.").stderr


def test_clearing_old_results_is_announced(command, provider):
    command.configure(provider.config(), "context_window = 32000\n", UNGUARDED)
    write(command.workspace, {"a.txt": "a line of text\n" * 400})
    provider.script(
        *(call("read_file", path="a.txt", offset=line) for line in range(1, 9)),
        say("Full.", tokens=(31_000, 1)),
        say("Done."),
    )
    assert command.chat("Read.", "More.").stderr.count("Old tool results were cleared") == 1


def test_a_skill_is_called_by_its_name_unless_a_command_has_it(command, provider):
    skill = "---\nname: {0}\ndescription: About {0}.\n---\nBODY of {0}"
    write(command.home, {f"skills/{name}/SKILL.md": skill.format(name) for name in ("haiku", "status")})
    done = command.chat("/skills", "/status", "/hiaku", "/haiku on rain", " /haiku is a word")
    assert "/haiku  About haiku." in done.stdout and "About status" not in done.stdout
    assert "Did you mean /haiku?" in done.stderr
    called, plain = provider.requests
    assert plain.prompt.strip() == "/haiku is a word"
    assert "BODY of haiku" in called.prompt and called.prompt.endswith("/haiku on rain")


def test_tasks_lists_the_board(command):
    task = command.json("board", "add", "Paint the fence")["id"]
    done = command.chat("/tasks", "/tasks done", "/tasks nonsense")
    assert done.stdout == f"{task} is ready\nPaint the fence\nThere are no done tasks.\n" and "states" in done.stderr


def test_a_job_from_the_terminal_is_listed_goes_by_its_name_and_is_said_to_reach_nobody(command, provider):
    command.configure(provider.config(), '[channels.telegram]\ntoken = "1:x"\nallowed_users = [42]\nhome = "42"')
    made = call("cronjob", action="create", name="Ferns", prompt="Water.", schedule="every 2h")
    provider.script(made, call("cronjob", action="pause", job_id="ferns"), say("Done."))
    assert re.search(r"(?m)^j_\w+ is paused.*\nFerns\nevery 2h$", command.chat("Remind me.", "/jobs").stdout)
    assert "nobody is notified" in (result := provider.requests[1].results[0]) and "deliver to telegram" in result
    assert command.json("cron", "resume", "Ferns")["state"] == "active"
    assert "no job" in command("cron", "show", "Roses").stderr


async def test_tab_completes_commands_and_paths_that_git_does_not_ignore(command, monkeypatch):
    files = [".gitignore", "src/main.py", "src/deep/domain.py", "build/main.o", "my docs/a.md", "bad\x1bname"]
    write(command.workspace, dict.fromkeys(files, "build/\n"))
    monkeypatch.setattr(os, "environ", command.environment)
    monkeypatch.chdir(command.workspace)
    wanted = {
        "/co": ["/compress"],
        "see @": ["@.gitignore", "@my\\ docs/", "@src/"],
        "@src/": ["@src/deep/", "@src/main.py"],
        "@main": ["@src/main.py", "@src/deep/domain.py"],
        "@sddom": ["@src/deep/domain.py"],
        '@"my docs/': ["@my\\ docs/a.md"],
        "@~/works": ["@~/workspace/"],
        "ada@s": [],
    }
    async with open_service() as service:
        completer = ChatCompleter(Conversation(service, None, TurnOptions(), can_ask=False, has_shell=False))
        for typed, offered in wanted.items():
            assert [
                one.text async for one in completer.get_completions_async(Document(typed), CompleteEvent())
            ] == offered


@pytest.mark.real_server
def test_on_a_terminal_ctrl_c_stops_only_the_persons_command(command, provider):
    provider.script(say("Seen."))
    terminal = command.terminal("chat")
    terminal.expect(">")
    terminal.type("!echo $((6 * 7))!; exec sleep 60\rWhat was that?\r")
    terminal.expect("42!")
    terminal.type("\x03")
    terminal.expect("Seen.")
    terminal.type("\x04")
    assert terminal.exit_status() == 0
    (request,) = provider.requests
    assert "42!" in request.prompt and "stopped with Ctrl-C" in request.prompt


@pytest.mark.real_server
@pytest.mark.parametrize(("stop", "is_told"), [("/stop", True), ("/new", False)])
def test_on_a_terminal_stopping_cancels_what_waits_for_the_persons_command(command, provider, stop, is_told):
    write(command.home, {"skills/haiku/SKILL.md": "---\nname: haiku\ndescription: Verse.\n---\nBODY"})
    provider.script(say("Seen."))
    terminal = command.terminal("chat")
    for shown, keys in [
        (">", "!echo $((6 * 7))!; exec sleep 60\r!touch made\rqueued\r/haiku\r"),
        ("42!", f"{stop}\rlater\r"),
        ("Seen.", "\x04"),
    ]:
        terminal.expect(shown)
        terminal.type(keys)
    assert terminal.exit_status() == 0 and not (command.workspace / "made").exists()
    (request,) = provider.requests
    assert request.prompt.endswith("later") and ("42!" in request.prompt) == is_told
    assert terminal.text.count("Cancelled: ") == 3


@pytest.mark.real_server
@pytest.mark.parametrize("no_color", ["", "1"])
def test_on_a_terminal_a_requests_diff_is_coloured_unless_no_color_is_set(command, provider, no_color):
    command.configure(provider.config(), UNGUARDED.replace("never", "always"))
    command.environment |= {"NO_COLOR": no_color} if no_color else {}
    write(command.workspace, {"a.txt": "old\n"})
    provider.script(call("write_file", path="a.txt", content="new\n"), say("Written."))
    terminal = command.terminal("chat")
    for shown, keys in [(">", "Go.\r"), ("Allow? [y/n", "y\r"), ("Written.", "\x04")]:
        terminal.expect(shown)
        terminal.type(keys)
    assert terminal.exit_status() == 0 and terminal.text.count("+new") == 1
    assert (b"\x1b[31m-old" in terminal.written, b"\x1b[32m+new" in terminal.written) == (not no_color,) * 2
