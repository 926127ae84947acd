"""Output that is cut is kept in a file."""

import json
import os
import re
import stat
from pathlib import Path

from turnkeeper.redaction.scanner import MASK
from turnkeeper.tools.output import saved

SECRET = "correct-horse-battery-staple"


def file_of(result):
    path, lines = re.search(r"(/\S+) \(([\d,]+) lines?\)", result["note"]).groups()
    return Path(path), int(lines.replace(",", ""))


async def test_the_model_pages_through_and_searches_what_was_cut(make_bench):
    bench = make_bench()
    assert "note" not in await bench.sh("seq 100")
    path, lines = file_of(await bench.sh(r"seq 99999; printf '1%%\r\033[32mlast\033[m'"))
    assert (lines, stat.S_IMODE(path.stat().st_mode), list(bench.workspace.iterdir())) == (100_000, 0o600, [])
    assert path.read_text() == "".join(f"{n}\n" for n in range(1, 100_000)) + "last"
    later = make_bench()
    assert not later.risk("read_file", path=str(path))
    assert (await later.text("read_file", path=str(path), offset=50_000, limit=1)).startswith("50000\n")
    assert (await later.text("search_files", path=str(path), pattern="^77777$")).endswith(":77777:77777")
    later.sandbox.home.erase_tmp(["s"])
    assert not path.exists()


async def test_no_configured_secret_is_saved_even_if_colours_or_reads_split_it(bench):
    bench.scanner.add(SECRET)
    bench.file("log", f"key={SECRET[:9]}\x1b[1m{SECRET[9:]}\x1b[m;" * 30_000)
    path, _ = file_of(await bench.sh("cat log"))
    assert path.read_text() == f"key={MASK};" * 30_000


async def test_past_the_limit_the_file_has_the_start_and_the_end_and_the_note_says_so(bench):
    result = await bench.sh(f"echo first; yes {'x' * 99} | head -c 20000000; echo last")
    path, lines = file_of(result)
    text = path.read_text()
    left_out = re.search(r"\n\[… ([\d,]+) characters left out …\]\n", text)
    assert f"without {left_out[1]} characters" in result["note"] and lines == text.count("\n")
    assert len(text) - len(left_out[0]) + int(left_out[1].replace(",", "")) == 20_000_011
    assert text.startswith("first\n") and text.endswith("last\n") and len(text) < saved.START_BYTES + 1_500_000


async def test_a_background_command_has_one_file_that_grows(bench):
    job = (await bench.sh("seq 9999; printf half; read x; echo; seq 9999", background=True))["session_id"]
    while not (first := await bench.json("process", action="log", session_id=job, cap=2000))["output"].endswith("f…"):
        await bench.call("process", action="wait", session_id=job, timeout=0.01)
    path, lines = file_of(first)
    assert lines == 10_000
    await bench.call("process", action="close", session_id=job)
    await bench.call("process", action="wait", session_id=job)
    assert file_of(await bench.json("process", action="log", session_id=job, cap=2000)) == (path, 19_999)
    assert path.read_text().count("9999\nhalf\n1\n") == 1


async def test_old_files_go_and_a_session_keeps_only_so_much(make_bench):
    bench = make_bench()
    old, _ = file_of(await bench.sh("seq 999", cap=2000, session="other"))
    os.utime(old, (0, 0))
    large, _ = file_of(await bench.sh("seq 999", cap=2000))
    os.truncate(large, 100_000_000)
    new, _ = file_of(await bench.sh("seq 999", cap=2000))
    assert (old.exists(), large.exists()) == (True, False)
    await make_bench().sh("true")
    assert (old.exists(), new.exists()) == (False, True)


async def test_a_link_in_place_of_the_folder_is_not_followed(bench):
    path, _ = file_of(await bench.sh("seq 999", cap=2000))
    result = json.loads(
        await bench.text("terminal", command=f"rm -r {path.parent}; ln -s $PWD {path.parent}; seq 99999")
    )
    assert "could not be saved" in result["note"] and result["exit_code"] == 0
    assert not list(bench.workspace.iterdir())
