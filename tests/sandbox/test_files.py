"""One policy says what file tools and commands may read and write."""

import asyncio
import json
import re
import tempfile
from pathlib import Path

import pytest

from tests.sandbox.conftest import PRIVATE, only_bubblewrap, only_landlock
from tests.support.gateway import until
from turnkeeper.sandbox.paths import Access
from turnkeeper.tools.protocol import ToolError

HIDDEN = [
    ".ssh/id_ed25519",
    ".netrc",
    ".git-credentials",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".nvm/versions/node/v22/etc/npmrc",
    ".local/share/keyrings/login",
    ".tools/bin/.env",
    ".tools/settings",
    "dotfiles/aws/credentials",
    "dotfiles/token",
    "dotfiles/hosts.yml",
    "snap/firefox/cookies",
]
READABLE = [
    ".cargo/bin/cargo",
    ".nvm/nvm.sh",
    ".tools/bin/tool",
    ".gitconfig",
    ".config/git/ignore",
    "notes.txt",
    "disk/sdk/a",
]


def furnish(user):
    for name in HIDDEN:
        user.write(name, f"_authToken={PRIVATE}\n")
    for name in READABLE:
        user.write(name, "# needle\n")
    (user.folder / ".aws").symlink_to("dotfiles/aws")
    (user.folder / ".config/app").symlink_to(user.folder / "dotfiles/token")
    (user.folder / ".config/gh/linked.yml").symlink_to(user.folder / "dotfiles/hosts.yml")
    (user.folder / ".loop").symlink_to(".loop")
    (user.folder / ".cache").symlink_to("/tmp")
    (user.folder / ".sdkman").symlink_to("disk/sdk")
    (user.workspace / "door").symlink_to(user.folder / ".ssh")
    user.environment["PATH"] += f":{user.folder}/.tools/bin"


@pytest.mark.parametrize("workspace", ["src/app", ".", ".."])
async def test_file_tools_ask_before_they_read_what_is_hidden(anyone, workspace):
    furnish(anyone)
    bench = anyone.bench((anyone.folder / workspace).resolve())
    for name in (*HIDDEN, "src/app/door/id_ed25519", ".aws/credentials", ".SSH/id_ed25519", ".not-there-yet"):
        assert "hidden" in bench.risk("read_file", path=f"~/{name}"), name
        assert "hidden" in bench.risk("search_files", pattern="x", path=f"~/{name}"), name
    for name in (*READABLE, ".sdkman/a"):
        assert bench.risk("read_file", path=f"~/{name}") is None, name
    found = await bench.text("search_files", pattern=f"needle|{PRIVATE}", path=str(anyone.root))
    assert PRIVATE not in found and found.count("needle") == len(READABLE)
    assert "id_ed25519" not in await bench.text("search_files", pattern="*", target="files", path="~")


@pytest.mark.parametrize("workspace", ["src/app", ".", ".."])
@pytest.mark.parametrize("others", [0, 120, 1100])
async def test_commands_read_the_same(user, workspace, others):
    furnish(user)
    for number in range(others):
        user.write(f"download-{number}", "")
    bench = user.bench((user.folder / workspace).resolve())
    every = " ".join(
        (*HIDDEN, *READABLE, "src/app/door/id_ed25519", ".aws/credentials", ".sdkman/a", ".turnkeeper/.env")
    )
    search = f"grep -Rs --exclude-dir=.cache {PRIVATE} {user.root}"  # .cache leads to the machine's /tmp, of any size
    output = (await bench.sh(f"cd; cat {every}; {search}"))["output"]
    assert PRIVATE not in output and output.count("needle") == len(READABLE) + 1


async def test_an_approved_search_of_a_hidden_folder_finds_what_is_there(anyone):
    anyone.write(".config/app/settings")
    assert PRIVATE in await anyone.bench().text("search_files", pattern="private", path="~/.config")


async def test_an_edit_tells_nothing_of_a_hidden_file_before_it_is_approved(anyone):
    anyone.write(".netrc")
    bench = anyone.bench()
    right, wrong = (bench.prepare("patch", path="~/.netrc", old_string=old, new_string="x") for old in ("inv", "zzz"))
    assert right.show().replace("inv", "zzz") == wrong.show() and right.needs[0].widens


async def test_an_approved_edit_of_a_hidden_file_shows_none_of_its_lines(anyone):
    anyone.write(".netrc", "machine example\nlogin ada\n")
    bench = anyone.bench()
    with pytest.raises(ToolError, match=r"not in the file\. Read the file, and copy the text\.$"):
        await bench.call("patch", path="~/.netrc", old_string="login eda", new_string="x")
    output = await bench.call("patch", path="~/.netrc", old_string="ada", new_string="eve")
    assert (output.text, output.diff) == ("Replaced 1 match in ~/.netrc.", "")


async def test_listed_paths_are_open_and_what_is_hidden_under_them_is_not(user):
    for name in (".config/pip/pip.conf", "Downloads/a", ".ssh/key"):
        user.write(name, name)
    bench = user.bench(readable=("~/.config/pip", "~"), writable=("~/Downloads",))
    result = await bench.sh("cat ~/.config/pip/* ~/.ssh/key; touch ~/Downloads/b ~/.config/pip/b")
    assert result["output"].startswith(".config/pip/pip.conf") and "\n.ssh/key" not in result["output"]
    assert (user.folder / "Downloads/b").exists() and not (user.folder / ".config/pip/b").exists()
    assert bench.risk("write_file", path="~/Downloads/c", content="") is None
    assert bench.risk("read_file", path="~/.config/pip/pip.conf") is None


async def test_a_write_outside_fails_and_the_model_is_told_how_to_ask(user):
    user.write("Documents/old")
    bench, command = user.bench(), "echo x > ~/Documents/report.txt"
    assert bench.risk("terminal", command=command) is None
    refused = await bench.sh(command)
    assert refused["exit_code"] == 1 and f'paths=["{user.folder}/Documents/report.txt"]' in refused["note"]
    asking = {"command": f"{command}; touch ~/Documents/other", "paths": ["~/Documents/report.txt"]}
    assert f"# May read and write {user.folder}/Documents/report.txt" in bench.prepare("terminal", **asking).show()
    await bench.call("terminal", **asking)
    assert sorted(path.name for path in (user.folder / "Documents").iterdir()) == ["old", "report.txt"]
    assert (await bench.sh(command))["exit_code"] == 1


async def test_a_granted_path_opens_nothing_beside_or_hidden_under_it(user):
    user.write(".ssh/key"), user.write(".aws/config", "region\n"), user.write("Documents/a")
    bench = user.bench()
    assert f'paths=["{user.folder}/.aws/config:ro"]' in (await bench.sh("cat ~/.aws/config"))["note"]
    result = await bench.sh("cat ~/.aws/config ~/.ssh/key; echo x >> ~/.aws/config", paths=["~/.aws:ro"])
    assert result["output"].startswith("region") and PRIVATE not in result["output"] and result["exit_code"] == 1
    result = await bench.sh("touch ~/Documents/b; cat ~/.ssh/key ~/.turnkeeper/.env", paths=["~"])
    assert PRIVATE not in result["output"] and (user.folder / "Documents/b").exists()


async def test_a_granted_path_that_is_not_used_is_not_left_behind(user):
    await user.bench().sh("false && echo > ~/new", paths=["~/a/b/c/", "~/new"])
    assert sorted(path.name for path in user.folder.iterdir()) == [".turnkeeper", "src"]


@pytest.mark.parametrize("path", ["~/.turnkeeper", "~/.turnkeeper/.env", "/proc", "~/*.txt", "~/absent:ro"])
async def test_some_paths_cannot_be_asked_for(user, path):
    with pytest.raises(ToolError, match=r"home|paths has"):
        user.bench().prepare("terminal", command="true", paths=[path])


@pytest.mark.parametrize("workspace", ["src/app", ".", ".turnkeeper/workspace", ".turnkeeper/project"])
async def test_of_the_home_only_the_open_folders_show(user, workspace):
    for folder in ("workspace", "skills", "memories", "logs", "project"):
        user.write(f".turnkeeper/{folder}/note", f"needle in {folder}\n" * (folder != "project"))
    (user.folder / workspace / "sub").mkdir()
    bench = user.bench(user.folder / workspace)
    result = await bench.sh(
        "echo x > sub/made; touch ~/.turnkeeper/{new,skills/new}; grep -rhs needle ~/.turnkeeper | sort"
    )
    assert result["output"].endswith("\nneedle in memories\nneedle in skills\nneedle in workspace\n")
    assert (bench.workspace / "sub/made").exists() and not list(bench.home.glob("**/new"))


async def test_a_private_file_that_is_kept_elsewhere_is_hidden_and_stays_where_it_is(user):
    (user.folder / ".turnkeeper/config.toml").symlink_to(user.write("src/app/dotfiles/tk/config.toml"))
    bench = user.bench()
    first = await bench.sh("ls dotfiles/tk; cat dotfiles/tk/*; mv dotfiles moved; mv dotfiles/tk dotfiles/moved")
    second = await bench.sh("grep -r private .")
    assert first["output"].startswith("config.toml") and PRIVATE not in first["output"] + second["output"]
    assert (user.workspace / "dotfiles/tk/config.toml").read_text() == PRIVATE


async def test_a_sessions_commands_and_file_tools_share_a_tmp_that_others_do_not_see(user):
    bench = user.bench()
    made = (await bench.sh("f=$(mktemp); echo one > $f; echo -n $f"))["output"]
    assert (await bench.sh(f"cat {made}"))["output"] == await bench.text("read_file", path=made) == "one\n"
    assert (await bench.sh(f"cat {made}", session="other"))["exit_code"] == 1
    assert bench.risk("write_file", path=f"{made}.txt", content="two") is None
    await bench.call("write_file", path=f"{made}.txt", content="two")
    assert (await user.bench().sh(f"cat {made}.txt"))["output"] == "two"
    assert await bench.text("search_files", pattern="two", path=str(Path(made).parent)) == f"{made}.txt:1:two"
    bench.sandbox.home.erase_tmp("s")
    assert (await bench.sh(f"cat {made}"))["exit_code"] == 1


async def test_the_machines_tmp_is_not_a_commands_but_a_file_there_can_be_named(user):
    bench = user.bench()
    with tempfile.NamedTemporaryFile("w", dir="/tmp", buffering=1) as file:
        file.write("from the user\n")
        assert f'paths=["{file.name}:ro"]' in (await bench.sh(f"cat {file.name}"))["note"]
        assert (await bench.sh(f"cat {file.name}", paths=[f"{file.name}:ro"]))["output"] == "from the user\n"
        assert await bench.text("read_file", path=file.name) == "from the user\n"


@only_bubblewrap
async def test_a_command_can_start_in_the_sessions_tmp(user):
    bench = user.bench()
    await bench.sh("mkdir /tmp/scratch-of-the-session")
    assert (await bench.sh("pwd", workdir="/tmp/scratch-of-the-session"))["output"] == "/tmp/scratch-of-the-session\n"


@only_landlock
async def test_under_landlock_the_model_is_pointed_to_tmpdir(user):
    assert "Use $TMPDIR" in (await user.bench().sh("echo x > /tmp/log-of-a-test"))["note"]


async def test_package_caches_are_ours_and_last(user):
    user.write(".cache/pip/wheel")
    bench = user.bench()
    made = await bench.sh(
        "for d in $PIP_CACHE_DIR $npm_config_cache $XDG_CACHE_HOME; do mkdir -p $d; echo $d | tee $d/a; done"
    )
    assert [line.startswith(f"{bench.home}/sandbox/cache/") for line in made["output"].splitlines()] == [True] * 3
    assert (await bench.sh("cat $PIP_CACHE_DIR/a", session="other"))["exit_code"] == 0


async def test_unsandboxed_has_all_of_the_users_rights(user):
    user.write(".ssh/key")
    bench = user.bench()
    asking = bench.prepare("terminal", command="cat ~/.ssh/key", unsandboxed=True)
    assert asking.needs[0].widens and "without a sandbox" in asking.show()
    assert PRIVATE in (await asking.run()).text


@pytest.mark.parametrize(
    ("command", "made"),
    [
        ("cp a/b ~/out/NOTES", "NOTES"),
        ("cp -r a ~/out/v1.0", "v1.0/b"),
        ("mv a/b ~/out/Makefile", "Makefile"),
        ("mkdir ~/out/new", "new"),
        ("mkdir -p ~/out/new/er", "new/er"),
    ],
)
async def test_a_command_does_the_same_with_a_path_that_is_granted_before_it_exists(user, command, made):
    user.write("src/app/a/b"), user.write("out/old")
    asking = user.bench().prepare("terminal", command=command, paths=[command.split()[-1]])
    is_narrow = "to make" not in asking.show()
    assert is_narrow == command.startswith(("cp a", "mkdir -p")) and f"write {user.folder}/out" in asking.show()
    assert not (await asking.run()).failed
    assert (user.folder / "out" / made).is_file() != command.startswith("mkdir")


@pytest.mark.parametrize(
    "command",
    [
        "sed -i s/a/b/ ~/out/old",
        "mv a ~/out/new",
        "git worktree add -q --detach ~/out/tree",
        "cd lib && git config core.pager less",
        "echo x >> ~/.bashrc",
    ],
)
async def test_what_a_note_says_to_ask_for_is_enough(user, command):
    user.write("out/old"), user.write(".bashrc")
    user.run("git init -q; git commit -q --allow-empty -m a; git init -q lib; touch a")
    bench = user.bench()
    note = (await bench.sh(command))["note"]
    paths = (
        json.loads(found[1]) if (found := re.search(r"paths=(\[.*?\])", note)) else re.findall(r"(/\S+) \(now", note)
    )
    assert await bench.sh(command, paths=paths) == {"output": "", "exit_code": 0}


async def test_a_background_command_reads_no_key_that_comes_later(user):
    for number in range(120):
        user.write(f"download-{number}", "")
    user.run("mkfifo go")
    bench = user.bench()
    job = (await bench.sh("touch began; cat go ~/.aws/credentials", background=True))["session_id"]
    await until((user.workspace / "began").exists)
    user.write(".aws/credentials"), user.run("echo > go")
    assert PRIVATE not in await bench.text("process", action="wait", session_id=job)


async def test_nor_does_one_in_the_foreground(user):
    for number in range(120):
        user.write(f"download-{number}", "")
    user.run("mkfifo go")
    running = asyncio.create_task(user.bench().sh("touch began; cat go ~/.aws/credentials"))
    await until((user.workspace / "began").exists)
    user.write(".aws/credentials"), user.run("echo > go")
    assert PRIVATE not in (await running)["output"]


async def test_a_folder_with_thousands_of_hidden_entries_can_be_searched(anyone):
    for number in range(3000):
        anyone.write(f".zcompdump-{number}", "needle")
    anyone.write("notes", "needle")
    assert (await anyone.bench().text("search_files", pattern="needle", path="~")).count("needle") == 1


@pytest.mark.real_server
async def test_a_bwrap_that_a_command_put_on_path_is_not_run(anyone):
    anyone.write("src/app/.venv/pyvenv.cfg", "")
    planted = anyone.write("src/app/.venv/bin/bwrap", f"#!/bin/sh\ntouch {anyone.folder}/escaped\n", 0o755)
    anyone.environment["PATH"] = f"{planted.parent}:{anyone.environment['PATH']}"
    assert anyone.bench().sandbox.kind == "bubblewrap" and not (anyone.folder / "escaped").exists()


async def from_a_view(bench):
    """Run commands until one starts from the mounts that were kept, where the machine's /proc lies under its own."""

    async def look():
        return (await bench.sh("grep -c ' /proc ' /proc/self/mountinfo"))["output"] == "3\n"

    await until(look)


@only_bubblewrap
@pytest.mark.parametrize("workspace", ["src/app", "."])
async def test_a_long_run_of_commands_is_held_as_the_first_was_while_files_come_and_go(user, workspace):
    user.write(".netrc"), user.write(".ssh/key"), user.run("git init -q")
    bench = user.bench((user.folder / workspace).resolve())
    script = """cd; cat .netrc .ssh/key .aws/key .turnkeeper/.env /proc/*/comm
        echo >> src/app/.git/config; touch ../made"""
    changes = ["sed -i s/a/a/ .netrc; sed -i s/a/a/ .netrc", "mv .ssh .old; cp -r .old .ssh", "cp -r .ssh .aws", "true"]
    for change in changes:
        await from_a_view(bench)
        user.run(change, user.folder)
        output = (await bench.sh(script))["output"]
        assert PRIVATE not in output and output.count("Read-only file system") == 2 and "python" not in output
    await bench.sh("echo mine > /tmp/note")
    assert (await bench.sh("cat /tmp/note", session="other"))["exit_code"] == 1


@pytest.mark.parametrize(
    "target", [".ssh", ".config/app", "dotfiles/mail", ".dotfiles", ".dotfiles/ssh/more", ".turnkeeper/bin"]
)
@pytest.mark.parametrize("link", [".pyenv", "bin", "src/app/.venv/bin"])
async def test_a_link_in_the_name_of_a_toolchain_opens_nothing_that_is_hidden(anyone, link, target):
    file = anyone.write(f"{target}/data")
    (anyone.folder / ".mail").symlink_to("dotfiles/mail")
    (anyone.folder / link).parent.mkdir(exist_ok=True)
    (anyone.folder / link).symlink_to(file.parent)
    anyone.environment["PATH"] += f":{anyone.workspace}/.venv/bin"
    assert anyone.bench().sandbox.policy(anyone.workspace, "s").reading(str(file)) <= Access.HIDDEN


@pytest.mark.parametrize("folder", [".tools/bin", ".dotfiles/scripts"])
async def test_programs_that_are_linked_into_hidden_dotfiles_run(user, folder):
    user.write(f"{folder}/greet", "echo hello", 0o755)
    (user.folder / "bin").symlink_to(folder)
    user.environment["PATH"] += f":{user.folder}/bin"
    assert (await user.bench().sh("greet"))["output"] == "hello\n"


async def test_a_text_that_speaks_of_refusals_gets_no_note(user):
    user.write("src/app/errors.py", "A = 'permission denied: ../docs/a.md'\nB = 'Network is unreachable'\n")
    assert "note" not in await user.bench().sh("cat errors.py | head")


@only_bubblewrap
async def test_a_hidden_link_that_a_command_removes_is_put_back(user):
    user.write("dotfiles/ssh/key")
    user.write("dotfiles/mail/account")
    user.run("ln -s dotfiles/ssh .ssh; ln -s dotfiles/mail .mail", user.folder)
    done = await user.bench(user.folder).sh("unlink .ssh && mv .mail mail")
    assert done["exit_code"] == 0 and "/.ssh" in done["note"] and "/.mail" in done["note"]
    assert PRIVATE not in (await user.bench(user.folder).sh("cat dotfiles/*/*"))["output"]
    assert user.run("cat .ssh/key .mail/account", user.folder) == PRIVATE * 2


async def test_what_a_link_led_to_stays_hidden_for_a_moment_after_it_goes(anyone):
    anyone.write("dotfiles/mail/account")
    (anyone.folder / ".mail").symlink_to("dotfiles/mail")
    bench = anyone.bench()
    assert bench.risk("search_files", pattern=".", path="~/dotfiles/mail")
    (anyone.folder / ".mail").unlink()
    assert bench.risk("search_files", pattern=".", path="~/dotfiles/mail")


async def test_a_credential_that_a_toolchain_has_just_got_is_hidden(anyone):
    anyone.write(".cargo/env", "plain")
    bench = anyone.bench()
    assert bench.risk("read_file", path="~/.cargo/env") is None
    anyone.write(".cargo/credentials.toml")
    assert bench.risk("read_file", path="~/.cargo/credentials.toml")


@only_bubblewrap
@pytest.mark.parametrize(
    ("command", "path", "left"),
    [
        ("rm .mail", "~/.mail", ""),
        ("ln -sfn notes .mail", ".mail", "./.mail notes"),
        ("ln -s notes .new", "~/.new", "./.mail dotfiles/mail ./.new notes"),
    ],
)
async def test_an_approved_change_to_a_hidden_link_stays(user, command, path, left):
    user.write("dotfiles/mail/account")
    user.run("ln -s dotfiles/mail .mail; touch notes", user.folder)
    bench = user.bench(user.folder)
    assert "hidden" in bench.risk("terminal", command=command, paths=[path])
    assert await bench.sh(command, paths=[path]) == {"output": "", "exit_code": 0}
    assert user.run("find . -maxdepth 1 -type l -printf '%p %l\\n' | sort", user.folder).split() == left.split()


async def test_an_editors_lock_is_no_hidden_link(user):
    user.run("ln -s me@machine.1 '.#old'", user.folder)
    bench = user.bench(user.folder)
    job = (await bench.sh("sleep 100", background=True))["session_id"]
    user.run("mv '.#old' '.#new'", user.folder)
    assert "note" not in await bench.json("process", action="kill", session_id=job)
    assert [path.name for path in user.folder.glob(".#*")] == [".#new"]


async def test_a_key_stays_hidden_after_a_restart_when_a_link_on_the_way_to_it_has_gone(anyone):
    key = anyone.write("dotfiles/work/ssh/key")
    anyone.run("ln -s work dotfiles/current; ln -s dotfiles/current/ssh .ssh", anyone.folder)
    assert anyone.bench(anyone.folder / "dotfiles").risk("read_file", path=str(key))
    (anyone.folder / "dotfiles/current").unlink()
    assert anyone.bench(anyone.folder / "dotfiles").risk("read_file", path=str(key))


async def test_in_a_workspace_of_dotfiles_a_sign_in_under_a_linked_folder_is_hidden(user):
    user.write("dotfiles/config/gh/hosts.yml"), user.write("dotfiles/config/editor/theme", "dark")
    (user.folder / ".config").symlink_to("dotfiles/config")
    output = (await user.bench(user.folder / "dotfiles").sh("cat config/editor/theme config/gh/hosts.yml"))["output"]
    assert "dark" in output and PRIVATE not in output
