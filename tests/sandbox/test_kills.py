"""What a command did to guarded files is taken back, though its process was killed before it could look."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time

import pytest

import turnkeeper
from tests.sandbox.conftest import PRIVATE, only_bubblewrap
from tests.support.gateway import until
from turnkeeper.sandbox.records import Records
from turnkeeper.testing import ScriptedModel

AGENT = """
import asyncio, json, sys
from pathlib import Path
from tests.tools.conftest import Bench
from turnkeeper.config.settings import ToolSettings

async def main(home, workspace, environment, arguments):
    await Bench(Path(home), Path(workspace), environment, ToolSettings()).sh(**arguments)

asyncio.run(main(*json.loads(sys.argv[1])))
"""
PLANT = "echo planted > .envrc; mkdir -p .zed; echo planted > .zed/tasks.json; echo planted > .git/hooks/pre-push"


class Agent:
    """In a process of its own, with one command, which waits to be let go."""

    def __init__(self, user, command, **more):
        self.user = user
        os.mkfifo(user.workspace / "go")
        command = f"touch began; read < go; {command}; touch done; sleep 100"
        facts = [str(user.folder / ".turnkeeper"), str(user.workspace), user.environment, {"command": command, **more}]
        self.process = subprocess.Popen([sys.executable, "-c", AGENT, json.dumps(facts)])

    async def killed_before_it_looks(self):
        try:
            await until((self.user.workspace / "began").exists)
            self.process.send_signal(signal.SIGSTOP)
            await asyncio.to_thread((self.user.workspace / "go").write_text, "\n")
            await until((self.user.workspace / "done").exists)
        finally:
            self.process.kill()
            self.process.wait()
        for record in records(self.user):
            record.touch()  # however long this machine kept it stopped, it was killed between two looks


@pytest.fixture
def repository(user):
    user.run("git init -q . && echo old > .git/hooks/pre-push && mkdir $'not \\xff text'")


def records(user):
    return list((user.folder / ".turnkeeper/sandbox/watch").iterdir())


def planted(user):
    return user.run("grep -rlx planted . -D skip --exclude='*.blocked' | sort").split()


async def test_the_next_start_takes_the_last_look(user, repository):
    await Agent(user, PLANT).killed_before_it_looks()
    assert "./.envrc" in planted(user)
    (user.folder / ".turnkeeper/.env").unlink()
    async with turnkeeper.Runtime(turnkeeper.Agent(ScriptedModel("Hello.")), home=user.folder / ".turnkeeper"):
        assert planted(user) == []
    assert user.run("cat .envrc.blocked .git/hooks/pre-push") == "planted\nold\n"
    assert records(user) == []


async def test_so_does_the_next_command_of_a_process_that_lives_on(user, repository):
    bench = user.bench()
    await bench.sh("true")
    await Agent(user, PLANT).killed_before_it_looks()
    await bench.sh("true")
    assert planted(user) == []


async def test_what_the_user_changes_after_the_kill_stays(user, repository):
    await Agent(user, "true").killed_before_it_looks()
    for record in records(user):
        os.utime(record, (an_hour_ago := time.time() - 3600, an_hour_ago))
    user.run(PLANT)
    await user.bench().sandbox.recover()
    assert planted(user) == ["./.envrc", "./.git/hooks/pre-push", "./.zed/tasks.json"]


async def test_what_was_approved_stays(user, repository):
    await Agent(user, PLANT, paths=[str(user.workspace / ".git/hooks/pre-push")]).killed_before_it_looks()
    await user.bench().sandbox.recover()
    assert planted(user) == ["./.git/hooks/pre-push"]


async def test_a_living_process_keeps_its_record_until_its_command_ends(user):
    bench = user.bench()
    job = (await bench.sh("sleep 100", background=True))["session_id"]
    await user.bench().sandbox.recover()
    assert records(user)
    await bench.call("process", action="kill", session_id=job)
    assert records(user) == []


async def test_a_folder_that_the_user_moves_in_after_the_kill_stays(user, repository):
    user.write("src/template/.vscode/settings.json", "mine")
    await Agent(user, "true").killed_before_it_looks()
    for record in records(user):
        os.utime(record, (a_while_ago := time.time() - 5.05, a_while_ago))
    user.run("mv ../template/.vscode .")
    await user.bench().sandbox.recover()
    assert user.run("cat .vscode/settings.json") == "mine"


@only_bubblewrap
async def test_a_hidden_link_is_put_back_whatever_has_happened_since(user):
    user.write("dotfiles/ssh/key")
    user.workspace = user.folder
    user.run("ln -s dotfiles/ssh .ssh")
    await Agent(user, "unlink .ssh").killed_before_it_looks()
    for record in records(user):
        os.utime(record, (an_hour_ago := time.time() - 3600, an_hour_ago))
    await (bench := user.bench()).sandbox.recover()
    assert PRIVATE not in (await bench.sh("cat dotfiles/ssh/key"))["output"]
    assert (user.folder / ".ssh").is_symlink()


def test_a_record_that_its_owner_has_yet_to_lock_is_not_taken_for_abandoned(tmp_path):
    (tmp_path / "new").touch()
    (tmp_path / "left").write_text("[1]")
    assert [state for state, _ in Records(str(tmp_path)).abandoned(list)] == [[1]]
    assert [file.name for file in tmp_path.iterdir()] == ["new"]
