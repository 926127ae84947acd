"""Input to a background command, and the approvals that it needs."""

import os
import re

import pytest

from tests.support.cues import said
from tests.support.gateway import until
from turnkeeper.testing import ScriptedModel, call
from turnkeeper.tools.protocol import ForbiddenError, ToolError


class Job:
    def __init__(self, bench, id):
        self.bench, self.id = bench, id

    @classmethod
    async def start(cls, bench, command, **more):
        return cls(bench, (await bench.sh(command, background=True, **more))["session_id"])

    async def do(self, action, data="", timeout=0):
        return await self.bench.json("process", action=action, session_id=self.id, data=data, timeout=timeout)

    async def until(self, text, result=None):
        """The output up to `text`."""
        seen = result["output"] if result else ""
        while text not in seen:
            seen += (result := await self.do("wait", timeout=0.02))["output"]
            assert text in seen or result["status"] == "running", seen
        return seen

    def prepare(self, data, action="submit"):
        return self.bench.prepare("process", action=action, session_id=self.id, data=data)

    def risk(self, data, action="submit"):
        return self.bench.risk("process", action=action, session_id=self.id, data=data)


async def test_input_is_written_answered_and_closed(bench):
    job = await Job.start(bench, 'read name; echo "hello $name"; wc -c')
    await job.do("write", "世")
    assert await job.do("submit", "界", 20) == {"output": "hello 世界\n", "exit_code": None, "status": "running"}
    await job.do("write", "abc")
    assert (await job.do("close", timeout=20))["output"].strip() == "3"
    assert (await job.do("log"))["output"].split() == ["hello", "世界", "3"]
    await job.do("wait", timeout=20)
    with pytest.raises(ToolError, match="has exited with 0"):
        await job.do("submit", "more")


async def test_a_command_that_may_wait_for_input_says_so_until_it_gets_some(bench):
    job = await Job.start(bench, "echo started; cat")
    await job.until("started")
    for action in ("wait", "poll"):
        assert "submit or close" in (await job.do(action))["note"]
    await job.do("write", "x")
    assert "note" not in await job.do("wait")


async def test_a_command_that_does_not_read_blocks_nothing(bench):
    job = await Job.start(bench, "sleep 60")
    with pytest.raises(ToolError, match="has not read its earlier input"):
        for _ in range(20):
            assert "wait for the command" in (await job.do("write", "x" * 120_000)).get("note", "wait for the command")
    assert "bytes of input wait" in (await job.do("close"))["note"]


async def test_input_that_cannot_be_sent_is_refused(bench):
    job = await Job.start(bench, "exec <&-; echo closed; sleep 60")
    for action, data, why in [
        ("poll", "x", "takes no data"),
        ("write", "", "needs data"),
        ("write", "\ud800", "valid"),
    ]:
        with pytest.raises(ToolError, match=why):
            job.prepare(data, action)
    with pytest.raises(ToolError, match="has none"):
        bench.prepare("process", session="other", action="submit", session_id=job.id)
    await job.until("closed")
    assert "has closed its input" in (await job.do("submit", "x"))["note"]
    with pytest.raises(ToolError, match="input is closed"):
        job.prepare("x")


@pytest.mark.parametrize("command", ["bash", "cd . && exec sh -s", "cat | sh", "cat > notes"])
async def test_what_is_typed_is_checked_like_a_command(make_bench, command):
    job = await Job.start(make_bench(deny=("git push",)), command)
    assert "it deletes files" in job.risk("rm -rf x")
    with pytest.raises(ForbiddenError):
        job.prepare("ls\ngit -C . push")
    assert job.risk("don't\nrm -rf x")
    await job.do("write", "git pu")
    with pytest.raises(ForbiddenError):
        job.prepare("sh")


@pytest.mark.parametrize(
    ("earlier", "typed"),
    [
        ("r", "m -rf x\n"),
        ("r\\\n", "m -rf x\n"),
        ("r\0", "m -rf x\n"),
        ("tool=rm\n", "$tool -rf x\n"),
        ("cd /etc\n", "echo > hosts\n"),
        ("echo 'a\n", "'; rm -rf x #'\n"),
        ("ls |\n", "sh\n"),
        ("read line\necho '\n", "rm -rf x #'\n"),
    ],
)
async def test_a_command_cannot_be_typed_in_harmless_pieces(bench, earlier, typed):
    job = await Job.start(bench, "bash")
    await job.do("write", earlier)
    assert job.risk(typed, "write")


async def test_ordinary_input_needs_no_approval(make_bench):
    bench = make_bench(deny=("git push",), allow=("rm -r build",))
    shell, other = await Job.start(bench, "sleep 60; bash"), await Job.start(bench, "cat")
    await shell.do("submit", "oops)")
    for line in ("cd . && n=1", "rm -r build", "echo $n > out; git status", "", "for n in 1 2; do echo $n; done"):
        assert shell.risk(line) is None, line
        await shell.do("submit", line)
    for line in ("y", "Don't stop (yet)!", "print(f'{x}' * 2)", "$x = 1 > 0", "> a quotation"):
        assert other.risk(line) is None, line


async def test_code_and_queries_are_checked_as_they_are_in_a_command(bench):
    python = await Job.start(bench, "sleep 60; python3 -i")
    assert (python.risk("print(1)"), python.risk("shutil.rmtree('x')")) == (None, "it deletes files")
    database = await Job.start(bench, "sleep 60; sqlite3 shop.db")
    await database.do("submit", "select 1; drop")
    assert database.risk("table orders;") == "it deletes data from a database"


async def test_approving_a_command_does_not_approve_its_input(bench):
    job = await Job.start(bench, "xargs rm")
    assert job.risk("notes") == "it is input to a command that needs approval, as it deletes files"
    assert job.risk("", "close") is None
    await job.do("write", "no")
    assert job.risk("", "close")
    lines = job.prepare("tes\x1b").show().splitlines()
    assert "# xargs rm" in lines and lines[-1] == r"notes\x1b"


async def test_where_approvals_are_always_asked_for_input_is_too(bench):
    job = await Job.start(bench, "cat")
    assert [need.why for need in job.prepare("hello").needs] == [None]


@pytest.mark.parametrize("approvals", ["risky", "never"])
async def test_in_a_turn_typed_commands_are_blocked_or_wait_for_approval(site, approvals):
    def typing(*pieces):
        def reply(request):
            job = re.search(r"proc_\w+", " ".join(said(request)))[0]
            return [call("process", action="write", session_id=job, data=piece, timeout=0) for piece in pieces]

        return reply

    site.configure(f'[tools]\nsandbox = "off"\napprovals = "{approvals}"\ndeny = ["touch"]')
    (site.workspace / "notes").touch()
    model = ScriptedModel(
        call("terminal", command="sh", background=True),
        call("script", command="rm notes"),
        typing("tou", "ch made\n", "x 2> /dev/null\n"),
        typing("rm notes\n"),
        "Done.",
    )
    client = await site.serve(model)
    turn = await client.wait(await client.submit(session="s"))
    if approvals == "risky":
        assert turn["pending"]["prompt"].count("rm notes") == 1 and not turn["pending"].get("rules")
        assert (site.workspace / "notes").exists()
        await client.approve(turn)
    await client.ended(turn)
    await until(lambda: not (site.workspace / "notes").exists())
    results = [one for one in await client.listed("/v1/sessions/s/messages") if one["role"] == "tool"]
    assert [one["outcome"] for one in reversed(results)] == ["ok", "failed", "ok", "blocked", "ok", "ok"]
    assert not (site.workspace / "made").exists()


@pytest.mark.parametrize("more", [{}, {"pty": True}, {"background": True}, {"pty": True, "background": True}])
async def test_no_descriptor_is_left_open(bench, more):
    await bench.sh("true")
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    if job := (await bench.sh("true", **more)).get("session_id"):
        await bench.call("process", action="wait", session_id=job)
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208
