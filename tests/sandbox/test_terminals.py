"""Terminals, input, editors and saved output, under each sandbox and with none."""

import os
import re

import pytest

from tests.tools.test_input import Job
from tests.tools.test_saved_output import file_of
from tests.tools.test_terminal import HOLD, holder
from turnkeeper.tools.protocol import ToolError

pytestmark = pytest.mark.real_server
everywhere = pytest.mark.parametrize("user", ["bubblewrap", "landlock", "off"], indirect=True)
unconfined = pytest.mark.parametrize("user", ["off"], indirect=True)


@pytest.fixture
def bench(user):
    return user.bench(sandbox="off") if user.kind == "off" else user.bench()


@everywhere
async def test_a_command_gets_a_new_terminal_of_its_own(bench):
    for _ in range(4):  # by when bubblewrap reuses its mounts
        assert (await bench.sh("echo no > /dev/tty"))["exit_code"] == 1
    result = await bench.sh("tty -s && test -t 2 && stty size; echo $TERM > /dev/tty; tty > /dev/stderr", pty=True)
    assert re.fullmatch(r"40 120\nxterm-256color\n/dev/\S+\n", result["output"])


async def test_a_command_on_a_terminal_cannot_open_another(bench):
    ours, theirs = os.openpty()
    result = await bench.sh(f"echo hello > {os.ttyname(theirs)}", pty=True)
    os.close(ours)
    os.close(theirs)
    assert result["exit_code"] == 1


@everywhere
async def test_a_password_is_typed_unseen_and_ctrl_c_stops_only_the_program_in_front(bench):
    job = await Job.start(bench, "PS1='ready ' bash --norc", pty=True)
    await job.until("ready ")
    program = "import getpass, time; print(len(getpass.getpass()), 'long'.upper()); time.sleep(60)"
    await job.until("Password: ", await job.do("submit", f'python3 -c "{program}"'))
    assert "sesame" not in await job.until("6 LONG", await job.do("submit", "sesame"))
    assert job.risk(r"\x03", "write") is None
    assert "KeyboardInterrupt" in await job.until("ready ", await job.do("write", r"\x03"))
    assert all(map(job.risk, ["r\tx", "rx\x7fm x", "\x1b[A", "!!", "alias l=rm"]))
    await job.do("submit", "exit 3")
    assert (await job.do("wait", timeout=20))["exit_code"] == 3


@everywhere
async def test_killing_ends_every_job_on_the_terminal(bench):
    os.mkfifo(bench.workspace / "held")
    job = await Job.start(bench, f"set -m; trap '' HUP; {HOLD}", pty=True)
    has_died = await holder(bench)
    assert (await job.do("kill"))["exit_code"] == 137 and await has_died()


@unconfined
async def test_a_terminal_in_the_foreground_has_no_input_and_a_time_limit(bench):
    result = await bench.sh("read -sp 'PIN: ' pin < /dev/tty; echo $?", pty=True, timeout=20)
    assert result == {"output": "PIN: 1\n", "exit_code": 0}
    result = await bench.sh("sleep 60", pty=True, timeout=0.1)
    assert result["exit_code"] == 124 and "type with process" in result["note"]


@unconfined
async def test_closing_a_terminals_input_hands_over_the_last_line_and_a_long_line_is_refused(bench):
    job = await Job.start(bench, "wc -c > count", pty=True)
    with pytest.raises(ToolError, match="4095 bytes"):
        await job.do("submit", "x" * 5000)
    await job.do("write", "abc")
    await job.do("close")
    assert (await job.do("wait", timeout=20))["exit_code"] == 0 and (bench.workspace / "count").read_text() == "3\n"


@unconfined
async def test_a_full_screen_program_gives_its_screen_and_is_told_where_the_cursor_is(bench):
    draw = "s.addstr(2, 4, 'low'); s.refresh(); s.addstr(0, 0, 'high'); s.hline(1, 0, curses.ACS_HLINE, 9); s.refresh()"
    bench.file("draw.py", f"import curses\ndef main(s): {draw}\ncurses.wrapper(main)")
    assert (await bench.sh("python3 draw.py", pty=True))["output"] == "high\n─────────\n    low\n"
    asked = await bench.sh(r"""stty raw -echo; printf 'ab\033[6n'; read -d R at; printf %s "${at:2}" """, pty=True)
    assert asked["output"] == "ab1;3"


async def test_input_to_a_command_with_more_access_needs_the_same_approval(user, bench):
    for more in ({"unsandboxed": True}, {"paths": [str(user.write("notes/a").parent)]}):
        job = await Job.start(bench, "sh", **more)
        assert any(need.widens and need.why for need in job.prepare("ls").needs)
    job = await Job.start(bench, "sh", hosts=["example.test"])
    assert job.risk("ls; rm -rf $TMPDIR/x") is None and job.risk("rm -rf x")


@pytest.mark.parametrize("pty", [False, True])
@pytest.mark.parametrize("user", ["bubblewrap", "off"], indirect=True)
async def test_nothing_waits_for_the_users_editor_or_pager(user, bench, pty):
    waits = user.write("waits", "#!/bin/sh\nsleep 60\n", 0o755)
    user.environment |= dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "PAGER", "KUBE_EDITOR"), str(waits))
    user.write(".gitconfig", "[user]\nname = Me\nemail = me@example.test\n")
    user.run(f"""git init -qb main; for key in core.editor sequence.editor core.pager pager.log; do
        git config $key {waits}; done; seq 200 > a; git add a; git commit -qm one
        git switch -qc side; echo side > b; git add b; git commit -qm side
        git switch -q main; echo main > b; git add b; git commit -qm main""")

    async def run(command):
        result = await bench.sh(command, pty=pty, timeout=20)
        return result["exit_code"], result["output"]

    assert await run("git commit --allow-empty") == (1, "Aborting commit due to empty commit message.\n")
    assert (await run("git rebase side; echo both > b; git add b; git rebase --continue && git rebase -i @~"))[0] == 0
    assert (await run("git switch -q side && git merge --no-ff main && EDITOR=vim git commit --amend"))[0] == 0
    assert (await run("git -c core.editor='sed -i s/Merge/Join/' commit --amend"))[0] == 0
    assert await run("git log --format=%s -1") == (0, "Join branch 'main' into side\n")
    assert await run("${KUBE_EDITOR:-${VISUAL:-$EDITOR}} a && $PAGER b") == (0, "both\n")
    assert (await run("more a"))[1].endswith("\n199\n200\n")
    with pytest.raises(ToolError, match="vim would wait for keys"):
        await run("cd . && vim a")


async def test_saved_output_is_for_its_session_and_user_alone(bench):
    ann, bob = bench.of("ann"), bench.of("bob")
    for one in (bench, ann):
        path, lines = file_of(await one.sh("seq 99999"))
        assert lines == 99_999 and (await one.sh(f"sed -n 500p {path}"))["output"] == "500\n"
        assert (await one.text("read_file", path=str(path), offset=500)).startswith("500\n")
        assert (await one.text("search_files", path=str(path), pattern="^777$")).endswith(":777:777")
        assert (await one.sh(f"cat {path}", session="other"))["exit_code"] == 1
        assert (await bob.sh(f"cat {path}"))["exit_code"] == 1
        with pytest.raises(ToolError):
            await bob.call("read_file", path=str(path))
    bench.sandbox.home.erase_space(ann.space)
    assert len(list(bench.home.rglob("turnkeeper-output/*"))) == 1
