import asyncio
import os
import signal
import subprocess
import sys

import pytest

from turnkeeper.system.processes import Child

ENV = {"PATH": os.environ["PATH"]}
# Each says "up" from a process that then holds the output open, so the end of the output proves that it died.
FAMILIES = {
    "grandchild": "(echo up; exec sleep 60) & wait",
    "ignores signals": "trap '' TERM HUP INT; kill 0; echo up; sleep 60",
}
if sys.platform == "linux":
    FAMILIES["own group"] = "timeout 60 sh -c 'echo up; sleep 60'; true"
families = pytest.mark.parametrize("script", FAMILIES.values(), ids=FAMILIES)

OWNER = """
import asyncio, os, sys
from turnkeeper.system.processes import Child

async def main():
    child = Child(["sh", "-c", sys.argv[1]], env=os.environ, output=1)
    {then}

asyncio.run(main())
"""


def owner(script, then):
    argv = [sys.executable, "-c", OWNER.format(then=then), script]
    return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def start(script, **options):
    reading, writing = os.pipe()
    child = Child(["sh", "-c", script], **{"env": ENV, **options}, output=writing)
    os.close(writing)
    return child, os.fdopen(reading, "rb")


async def test_a_child_gets_its_folder_and_environment_and_no_input(tmp_path):
    child, output = start('cat; pwd; echo "$WORD" >&2; exit 3', cwd=tmp_path, env={**ENV, "WORD": "a b"})
    with output:
        assert (await child.wait(), child.returncode) == (3, 3)
        assert output.read() == f"{tmp_path}\na b\n".encode()


async def test_a_missing_program_exits_127():
    assert await Child(["no-such-program"], env=ENV).wait() == 127


@families
async def test_stop_kills_all_that_it_started(script):
    child, output = start(script)
    with output:
        assert output.readline() == b"up\n"
        assert await child.stop() == -signal.SIGKILL
        assert await asyncio.wait_for(asyncio.to_thread(output.read), 10) == b""


async def test_what_a_child_leaves_behind_is_killed():
    child, output = start("sleep 60 &")
    with output:
        assert await child.wait() == 0
        assert await asyncio.wait_for(asyncio.to_thread(output.read), 10) == b""


async def test_a_cancelled_wait_leaves_it_running():
    child = Child(["sleep", "60"], env=ENV)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(child.wait(), 0.01)
    assert child.returncode is None
    assert await child.stop() == -signal.SIGKILL


@families
def test_children_die_when_their_owner_gets_sigkill(script):
    with owner(script, "await child.wait()") as process:
        assert process.stdout.readline() == b"up\n"
        process.kill()
        assert process.communicate(timeout=10) == (b"", b"")


def test_a_child_dies_with_an_owner_killed_as_it_starts():
    with owner("sleep 60", "os.kill(os.getpid(), 9)") as process:
        assert process.communicate(timeout=10) == (b"", b"")


def test_an_owner_that_forgets_its_child_exits_quietly():
    with owner("sleep 60", "pass") as process:
        assert (process.communicate(timeout=10), process.returncode) == ((b"", b""), 0)


def test_no_descriptor_or_zombie_is_left():
    then = """await child.wait()
    before = os.listdir("/dev/fd")
    await asyncio.gather(*(Child(["sleep", "60"], env=os.environ).stop() for _ in range(20)))
    try:
        Child(["true"], env={}, cwd="/no/such/folder")
    except FileNotFoundError:
        print(os.listdir("/dev/fd") == before)
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        print("no children")"""
    with owner("true", then) as process:
        assert process.communicate(timeout=20) == (b"True\nno children\n", b"")
