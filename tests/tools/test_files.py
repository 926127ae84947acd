import asyncio
import codecs
import os
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnkeeper.tools.files.definitions import Edit
from turnkeeper.tools.files.edits import edited
from turnkeeper.tools.protocol import OUTPUT_CAP, ToolError

SPELLINGS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16 crlf": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
}


@pytest.mark.parametrize("save", SPELLINGS.values(), ids=SPELLINGS)
async def test_a_file_reads_clean_and_stays_as_it_was_saved(bench, save):
    path = bench.file("a", save("größe\n世界 🙂\nend"))
    assert await bench.text("read_file", path="a") == "größe\n世界 🙂\nend"
    assert await bench.text("search_files", pattern="^größe$|🙂$") == "a:1:größe\na:2:世界 🙂"
    await bench.call("patch", path="a", old_string="größe\n世界", new_string="one\ntwo\nthree")
    assert path.read_bytes() == save("one\ntwo\nthree 🙂\nend")
    await bench.call("write_file", path="a", content="all\nnew\n")
    assert path.read_bytes() == save("all\nnew\n")


@pytest.mark.parametrize(("line", "limit"), [("short", 500), ("界" * 900, 500), ("", 7)])
async def test_following_the_notes_reads_the_whole_file(bench, line, limit):
    text = "".join(f"{number}{line}\n" for number in range(1000 if line == "short" else 60))
    bench.file("a", text)
    pages, offset = [], 1
    while offset:
        page = await bench.text("read_file", path="a", offset=offset, limit=limit)
        assert len(page.encode()) <= OUTPUT_CAP
        note = re.search(r"\[Lines .* offset=(\d+)\.\]$", page)
        pages.append(page[: note.start()] if note else page)
        offset = note and int(note[1])
    assert len(pages) > 1 and "".join(pages) == text


async def test_an_enormous_line_is_cut_and_can_be_passed(bench):
    bench.file("a", "é" * 2_000_000 + "\nnext\n")
    page = await bench.text("read_file", path="a")
    assert page.startswith("éé") and "offset=2" in page and len(page.encode()) <= OUTPUT_CAP
    assert await bench.text("read_file", path="a", offset=2) == "next\n"


async def test_a_huge_file_is_never_loaded(bench):
    os.truncate(bench.file("a", "line\n" * 5000), 200 * 2**30)
    assert (await bench.text("read_file", path="a", limit=1)).startswith("line\n[")
    with pytest.raises(ToolError, match="too large"):
        await bench.call("patch", path="a", old_string="line", new_string="x")


async def test_seeking_in_a_huge_file_has_a_time_limit(make_bench):
    bench = make_bench(timeout_seconds=0.05)
    os.truncate(bench.file("a", "line\n" * 5000), 200 * 2**30)
    with pytest.raises(ToolError, match="Timed out"):
        await bench.call("read_file", path="a", offset=6000)


@pytest.mark.parametrize(("text", "offset"), [("1\n2\n", 3), ("1\n2\n", 9), ("1\n2", 3), ("1\n2", 9)])
async def test_an_offset_past_the_end_names_the_last_line(bench, text, offset):
    bench.file("a", text)
    with pytest.raises(ToolError, match="ends at line 2"):
        await bench.call("read_file", path="a", offset=offset)


async def test_an_empty_file_says_so(bench):
    bench.file("a", "")
    assert await bench.text("read_file", path="a") == "[The file is empty.]"


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        ("missing", "No such file"),
        ("binary/below", "Not a directory"),
        ("binary", "binary"),
        (".", "folder"),
        ("pipe", "not a regular file"),
        ("loop", "not a regular file"),
        ("x" * 300, "too long"),
    ],
)
async def test_what_is_not_text_is_refused(bench, path, complaint):
    bench.file("binary", b"\x89PNG\0\0")
    os.mkfifo(bench.workspace / "pipe")
    (bench.workspace / "loop").symlink_to("loop")
    for name, more in [("read_file", {}), ("patch", {"old_string": "P", "new_string": "Q"})]:
        with pytest.raises(ToolError, match=complaint):
            await bench.call(name, path=path, **more)


async def test_bytes_that_are_not_utf8_survive(bench):
    path = bench.file("a", b"caf\xe9 = 1\r\nna\xef\xbfve = 2\n")
    note, _, shown = (await bench.text("read_file", path="a")).partition("\n")
    assert "not valid UTF-8" in note and shown == "caf\ufffd = 1\nna\ufffd\ufffdve = 2\n"
    await bench.call("patch", path="a", old_string=shown, new_string=shown.replace("1", "3"))
    with pytest.raises(ToolError, match="not UTF-8"):
        await bench.call("write_file", path="a", content=shown)
    with pytest.raises(ToolError, match="not UTF-8"):
        await bench.call("patch", path="a", old_string="caf\ufffd = 3", new_string="Caf\ufffd = 4")
    with pytest.raises(ToolError, match="mix two encodings"):
        await bench.call("patch", path="a", old_string="= 2", new_string="= 2 €")
    assert path.read_bytes() == b"caf\xe9 = 3\r\nna\xef\xbfve = 2\n"


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["a", "é", "\n", "\r\n"])).map("".join),
    st.text("aé\n", min_size=1, max_size=3),
    st.text("ab\n"),
)
def test_a_patch_is_a_replace_on_the_text_as_shown(text, old, new):
    text += old
    if old != new:
        assert edited("notes", text, [Edit(old, new, replace_all=True)]).replace("\r\n", "\n") == text.replace(
            "\r\n", "\n"
        ).replace(old, new)


@pytest.mark.parametrize(
    ("old", "complaint"),
    [("x = ", "2 places"), ("aa", "2 places"), ("y", "not in the file"), ("    x = ", "2 places"), ("new", "same")],
)
async def test_a_patch_that_is_not_certain_changes_nothing(bench, old, complaint):
    path = bench.file("a", "\tx = 1\nx = aaa\n")
    with pytest.raises(ToolError, match=complaint):
        await bench.call("patch", path="a", old_string=old, new_string="new")
    assert path.read_text() == "\tx = 1\nx = aaa\n"


async def test_patches_side_by_side_all_land(bench):
    path = bench.file("a", "".join(f"<{n}>" for n in range(12)))
    await asyncio.gather(*(bench.call("patch", path="a", old_string=f"<{n}>", new_string=".") for n in range(12)))
    assert path.read_text() == "." * 12


async def test_a_write_goes_through_a_link_and_replaces_the_file_whole(bench):
    real = bench.file("real", "old")
    real.chmod(0o751)
    (bench.workspace / "link").symlink_to("real")
    with real.open() as reader:
        output = await bench.call("write_file", path="link", content="new")
        assert reader.read() == "old"
    assert (real.read_text(), real.stat().st_mode & 0o777, output.changed) == ("new", 0o751, (str(real),))
    assert sorted(path.name for path in bench.workspace.iterdir()) == ["link", "real"]


async def test_folders_are_made_when_the_write_runs_and_not_before(bench):
    prepared = bench.prepare("write_file", path="a/b/c", content="x")
    assert ([need.why for need in prepared.needs], list(bench.workspace.iterdir())) == ([None], [])
    await prepared.run()
    assert (bench.workspace / "a/b/c").read_text() == "x"


@pytest.mark.parametrize("path", ["../out", "../work2/out", "door/out", "../home/skills/new"])
def test_a_write_outside_the_workspace_is_risky(bench, path):
    (bench.workspace / "door").symlink_to("..")
    assert "outside the workspace" in bench.risk("write_file", path=path, content="")
    assert "outside the workspace" in bench.risk("patch", path=path, old_string="a", new_string="b")


@pytest.mark.parametrize(
    "path", ["home/.env", "home/state.db", "home/logs/note", "home/skills/../.env", "link", "hard", "HOME/.env"]
)
async def test_the_home_is_closed_even_inside_the_workspace(make_bench, tmp_path, path):
    bench = make_bench(tmp_path)
    (tmp_path / "link").symlink_to("home/.env")
    (tmp_path / "hard").hardlink_to(bench.home / "state.db")
    calls = {"read_file": {}, "write_file": {"content": ""}, "patch": {"old_string": "needle", "new_string": ""}}
    for name, more in calls.items():
        with pytest.raises(ToolError, match="home"):
            await bench.call(name, path=path, **more)


async def test_three_folders_of_the_home_are_open(bench):
    for folder in ("workspace", "skills", "memories"):
        assert await bench.text("read_file", path=f"../home/{folder}/note") == f"needle in {folder}\n"


async def test_a_private_file_that_is_kept_elsewhere_is_closed_too(bench):
    (bench.home / "config.toml").symlink_to(bench.file("dotfiles/turnkeeper.toml", "SECRET"))
    with pytest.raises(ToolError, match="home"):
        await bench.call("read_file", path="../home/config.toml")
    assert await bench.text("search_files", pattern="SECRET") == "[No matches.]"


async def test_a_link_that_appears_after_the_check_is_not_followed(bench):
    calls = [bench.prepare("read_file", path="d/.env"), bench.prepare("write_file", path="d/.env", content="")]
    calls.append(bench.prepare("search_files", pattern="needle", path="d/logs"))
    (bench.workspace / "d").symlink_to(bench.home)
    for prepared in calls[:2]:
        with pytest.raises(ToolError):
            await prepared.run()
    assert "path changed" in (await calls[2].run()).text


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize(
    "path", ["/proc/self/environ", "/proc/thread-self/environ", "/proc/self/root/proc/self/environ"]
)
async def test_the_environment_of_a_process_is_closed(bench, path):
    with pytest.raises(ToolError, match="secrets"):
        await bench.call("read_file", path=path)
    with pytest.raises(ToolError, match="secrets"):
        await bench.call("search_files", pattern="PATH", path="/proc/self")
