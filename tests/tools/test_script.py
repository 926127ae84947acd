import pytest

from turnkeeper.tools.protocol import ForbiddenError


@pytest.mark.parametrize(("command", "text"), [("echo noise >&2; echo 'disk: 91%'", "disk: 91%\n"), ("true", "")])
async def test_a_script_that_succeeds_gives_its_standard_output_alone(bench, command, text):
    output = await bench.call("script", command=command)
    assert (output.text, output.failed) == (text, False)


async def test_long_output_is_cut_with_a_mark(bench):
    text = await bench.text("script", command="yes 世界 | head -n 5000; echo last", cap=2000)
    assert len(text.encode()) <= 2000 and "left out" in text and text.endswith("last\n")


async def test_a_failure_gives_the_status_and_the_end_of_both_streams(bench):
    output = await bench.call("script", command="seq 9999; echo no such disk >&2; exit 3")
    assert output.failed and not output.cut_short and output.text.endswith("\n9999")
    assert output.text.startswith("The script exited with status 3.\nStandard error:\nno such disk\nOutput:\n…")


async def test_a_script_has_the_time_limit_of_the_settings(make_bench):
    output = await make_bench(timeout_seconds=0.05).call("script", command="sleep 60")
    assert (output.text, output.failed, output.cut_short) == ("The script timed out after 0.05 seconds.", True, True)


async def test_a_script_needs_no_approval_but_obeys_the_deny_list(make_bench):
    bench = make_bench(deny=("git push",))
    assert bench.risk("terminal", command="rm -rf data") and bench.prepare("script", command="rm -rf data").needs == ()
    with pytest.raises(ForbiddenError):
        bench.prepare("script", command="git push")
