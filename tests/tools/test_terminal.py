import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from turnkeeper.redaction.scanner import MASK, Scanner
from turnkeeper.tools.protocol import OUTPUT_CAP, ToolError

# The pipe is open for as long as the grandchild lives.
HOLD = "(exec sleep 60) > held & wait"


@pytest.fixture(params=["off", pytest.param("required", marks=pytest.mark.real_server)])
def sandbox(request):
    return request.param


@pytest.fixture
def bench(make_bench, sandbox):
    bench = make_bench(sandbox=sandbox)
    os.mkfifo(bench.workspace / "held")
    return bench


async def holder(bench):
    """Once HOLD has started, a check that returns when it has died."""
    pipe = await asyncio.to_thread((bench.workspace / "held").open)

    async def has_died():
        with pipe:
            return await asyncio.wait_for(asyncio.to_thread(pipe.read), 10) == ""

    return has_died


async def test_both_streams_are_kept_as_text(bench):
    output = await bench.call("terminal", command='echo "$GREETING 世界"; echo warned >&2')
    assert output.text == '{"output":"hello 世界\\nwarned\\n","exit_code":0}'
    assert not output.failed


@pytest.mark.parametrize(("command", "code"), [("exit 3", 3), ("no-such-program", 127), ("-x", 127)])
async def test_another_exit_status_is_a_failure(bench, command, code):
    output = await bench.call("terminal", command=command)
    assert (json.loads(output.text)["exit_code"], output.failed, output.verified) == (code, True, False)


async def test_a_command_runs_in_its_workdir_with_only_the_given_environment(bench, monkeypatch):
    monkeypatch.setenv("OURS", "private")
    bench.file("sub/a", "")
    result = await bench.json("terminal", command='pwd; echo "[$OURS]"', workdir="sub")
    assert result["output"] == f"{bench.workspace}/sub\n[]\n"


async def test_a_timeout_kills_and_keeps_the_output(bench):
    output = await bench.call("terminal", command="echo began; sleep 60", timeout=0.5)
    result = json.loads(output.text)
    assert (result["output"], result["exit_code"], output.failed) == ("began\n", 124, True)
    assert "Timed out after 0.5 seconds" in result["note"]


async def test_the_setting_caps_the_timeout_that_a_model_asks_for(make_bench):
    result = await make_bench(timeout_seconds=0.1).json("terminal", command="yes", timeout=9999)
    assert "after 0.1 seconds" in result["note"]


@pytest.mark.parametrize("byte", ["x", r"\001", r"\000", r"\377", '"'])
async def test_any_flood_is_valid_json_within_the_cap(bench, byte):
    flood = f"echo first; head -c 2000000 /dev/zero | LC_ALL=C tr '\\0' '{byte}'; echo last"
    text = await bench.text("terminal", command=flood)
    output = json.loads(text)["output"]
    assert OUTPUT_CAP * 0.8 < len(text.encode()) <= OUTPUT_CAP
    assert output.startswith("first\n") and output.endswith("last\n") and "characters left out" in output


@pytest.mark.parametrize("command", ["cat", "read line", "cat /dev/tty", "sleep 600 &"])
async def test_a_command_cannot_wait_for_input_or_hold_the_pipe(bench, command):
    result = await bench.json("terminal", command=f"{command}\necho done", timeout=20)
    assert result["output"].endswith("done\n") and result["exit_code"] == 0


async def test_cancelling_kills_the_whole_command(bench):
    call = asyncio.create_task(bench.call("terminal", command=HOLD))
    has_died = await holder(bench)
    call.cancel()
    assert await has_died()


async def test_a_command_dies_when_the_runtime_gets_sigkill(bench, sandbox):
    program = f"""
import asyncio, os, pathlib
from turnkeeper.config.settings import ToolSettings
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.tools.builtin import Builtins
from turnkeeper.tools.protocol import Context
here = pathlib.Path.cwd()
tools = Builtins(Sandbox(ToolSettings(sandbox={sandbox!r}), here / "home", os.environ, {{}})).tools
asyncio.run(tools["terminal"].prepare({{"command": {HOLD!r}}}, Context(here, "s", "t", "c")).run())
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=bench.workspace) as runtime:
        has_died = await holder(bench)
        runtime.send_signal(signal.SIGKILL)
    assert await has_died()


async def start(bench, command, **more):
    output = await bench.call("terminal", command=command, background=True, **more)
    assert not output.verified
    return json.loads(output.text)["session_id"]


async def test_a_background_command_is_polled_and_waited_for(bench):
    job = await start(bench, "echo one; cat held; exit 2")
    seen = ""
    while not seen:
        result = await bench.json("process", action="wait", session_id=job, timeout=0.02)
        assert (result["status"], result["exit_code"]) == ("running", None)
        seen += result["output"]
    assert (seen, (await bench.json("process", action="poll", session_id=job))["output"]) == ("one\n", "")
    (bench.workspace / "held").write_text("two\n")
    output = await bench.call("process", action="wait", session_id=job)
    assert json.loads(output.text) == {"output": "two\n", "exit_code": 2, "status": "exited"} and output.failed


async def test_a_background_command_is_not_repeated_unasked_until_its_end_has_been_seen(bench):
    job = await start(bench, "sh pay.sh 31")
    assert job in bench.risk("terminal", command="timeout 600 ./pay.sh 31")
    assert not bench.risk("terminal", command="sh pay.sh 32")
    assert not bench.risk("terminal", session="other", command="sh pay.sh 31")
    await bench.call("process", action="wait", session_id=job)
    assert not bench.risk("terminal", command="sh pay.sh 31")


async def test_a_secret_that_a_poll_cuts_in_two_is_masked_in_both(bench):
    job = await start(bench, "printf 'key: correct-horse'; cat held")
    first = ""
    while not first:
        first = (await bench.json("process", action="wait", session_id=job, timeout=0.02))["output"]
    (bench.workspace / "held").write_text("-battery-staple\n")
    second = (await bench.json("process", action="wait", session_id=job))["output"]
    mask = Scanner(["correct-horse-battery-staple"]).mask_configured
    assert (mask(first), mask(second)) == (f"key: {MASK}…", f"…{MASK}\n")


async def test_only_its_session_sees_or_kills_a_background_command(bench):
    job = await start(bench, HOLD)
    has_died = await holder(bench)
    assert await bench.json("process", session="other", action="list") == {"processes": []}
    with pytest.raises(ToolError, match="has none"):
        await bench.call("process", session="other", action="kill", session_id=job)
    listed = {"session_id": job, "command": HOLD, "status": "running", "exit_code": None}
    assert await bench.json("process", action="list") == {"processes": [listed]}
    assert (await bench.json("process", action="kill", session_id=job))["exit_code"] == 137
    assert await has_died()


async def test_closing_kills_background_commands(bench):
    await start(bench, HOLD)
    has_died = await holder(bench)
    await bench.builtins.close()
    assert await has_died()


async def test_background_commands_are_bounded(make_bench):
    bench = make_bench()
    for _ in range(30):
        await bench.call("process", action="wait", session_id=await start(bench, "true"))
    for _ in range(8):
        await start(bench, "sleep 60")
    with pytest.raises(ToolError, match="Kill one first"):
        await start(bench, "sleep 60")
    assert len((await bench.json("process", action="list"))["processes"]) == 16 + 8
    assert await start(bench, "sleep 60", session="other")


async def test_a_background_command_verifies_only_in_the_wait_that_sees_it_succeed(bench):
    job = await start(bench, "sh held")
    waited, _ = await asyncio.gather(
        bench.call("process", action="wait", session_id=job),
        asyncio.to_thread((bench.workspace / "held").write_text, ""),
    )
    assert waited.verified and not (await bench.call("process", action="poll", session_id=job)).verified


async def test_redraws_and_colours_are_rendered_before_the_output_is_cut(bench):
    bar = r"for n in $(seq 3000); do printf '\r\033[K\033[32mfetching\033[m %s of 3000' $n; done; echo"
    result = await bench.sh(f"{bar}; echo warning; {bar}")
    assert result == {"output": "fetching 3000 of 3000\nwarning\nfetching 3000 of 3000\n", "exit_code": 0}


async def test_an_editor_is_refused_only_where_it_would_wait_for_keys(bench):
    for command in ("ls | head; vim a", "vim -R a", "emacs -nw a", "sudo /usr/bin/nano +3 a", "sh -c 'vi a' > log"):
        with pytest.raises(ToolError, match="would wait for keys"):
            bench.prepare("terminal", command=command)
    for command in ("./view list", "sh -c 'vi a < keys'", "vim -es -c wq a", "echo :wq | vim a", "vi a < keys"):
        assert bench.prepare("terminal", command=command), command
