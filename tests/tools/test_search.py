import asyncio
import os
import random
import sys
import threading
from pathlib import Path

import pytest

from turnkeeper.tools.protocol import OUTPUT_CAP, ToolError


@pytest.fixture
def tree(bench):
    for name in ("a.py", "src/b.py", "src/deep/c.py", "src/d.txt", ".git/e.py", "node_modules/f.py"):
        bench.file(name, "hay\nneedle\n")
    bench.file("g.bin", b"needle\0")
    os.mkfifo(bench.workspace / "pipe")
    (bench.workspace / "circle").symlink_to(".")
    return bench


@pytest.mark.parametrize(
    ("more", "found"),
    [
        ({}, "a.py src/b.py src/d.txt src/deep/c.py"),
        ({"file_glob": "*.txt"}, "src/d.txt"),
        ({"file_glob": "!*.py"}, "src/d.txt"),
        ({"path": "src/deep"}, "src/deep/c.py"),
        ({"path": "src/b.py"}, "src/b.py"),
        ({"path": "node_modules"}, "node_modules/f.py"),
    ],
)
async def test_content_is_found_in_text_files(tree, more, found):
    text = await tree.text("search_files", pattern="ne+dle", **more)
    assert text.splitlines() == [f"{name}:2:needle" for name in found.split()]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", "a.py src/b.py src/deep/c.py"),
        ("**/*.py", "a.py src/b.py src/deep/c.py"),
        ("src/**/*.py", "src/b.py src/deep/c.py"),
        ("*.{txt,bin}", "g.bin src/d.txt"),
        ("d*", "src/d.txt"),
        ("src/*.py", "src/b.py src/deep/c.py"),
        ("./src/{b,deep/*}.py", "src/b.py src/deep/c.py"),
        ("src/deep", "src/deep/c.py"),
        ("bin", "g.bin"),
    ],
)
async def test_files_are_found_by_name(tree, pattern, found):
    assert (await tree.text("search_files", pattern=pattern, target="files")).split() == found.split()


async def test_results_are_bounded(bench):
    bench.file("a", ("x" * 5000 + "needle" + "y" * 5000 + "\n") * 400)
    *lines, note = (await bench.text("search_files", pattern="needle", limit=3)).splitlines()
    assert [len(line) < 400 and "needle" in line for line in lines] == [True] * 3 and "There are more" in note
    text = await bench.text("search_files", pattern="needle", limit=10**6)
    assert len(text.encode()) <= OUTPUT_CAP and text.endswith("narrow the search.]")


SLOW = r"^aaa$|a[ab]{3000}[^ab]"


def slow_file(bench):
    """Random letters defeat ripgrep's cache of states, so that `SLOW` takes minutes after its first match."""
    return bench.file("a", "aaa\n" + ("".join(random.Random(0).choices("ab", k=100_000)) + "\n") * 200)


async def test_a_pattern_that_never_ends_is_stopped_with_what_it_found(make_bench):
    slow_file(bench := make_bench(timeout_seconds=1))
    text = await bench.text("search_files", pattern=SLOW)
    assert text.startswith("a:1:aaa\n[Stopped after 1 seconds")


async def matcher_running(is_running):
    """Waits for it to start or to end, and gives its process id."""
    while True:
        children = " ".join(map(text_or_nothing, Path("/proc/self/task").glob("*/children"))).split()
        found = [int(pid) for pid in children if SLOW in text_or_nothing(Path(f"/proc/{pid}/cmdline"))]
        if bool(found) == is_running:
            return found and found[0]
        await asyncio.sleep(0.01)


def text_or_nothing(path):
    try:
        return path.read_text()
    except OSError:
        return ""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
async def test_a_stop_kills_ripgrep_and_its_death_is_no_empty_result(bench):
    slow_file(bench)
    search = asyncio.create_task(bench.call("search_files", pattern=SLOW))
    await matcher_running(True)
    search.cancel()
    await asyncio.wait_for(matcher_running(False), 10)

    search = asyncio.create_task(bench.call("search_files", pattern=SLOW))
    os.kill(await matcher_running(True), 9)
    assert (await search).failed


async def test_nested_repetition_does_not_hang(bench):
    bench.file("a", "aaa\n" + "a" * 80 + "!\n")
    assert await bench.text("search_files", pattern="(a+)+$") == "a:1:aaa"


async def test_a_name_must_match_both_globs(tree):
    for path, glob, found in [("src", "src/*.txt", "src/d.txt"), ("src/b.py", "", "[No matches.]")]:
        assert await tree.text("search_files", pattern="d*", target="files", path=path, file_glob=glob) == found
    assert await tree.text("search_files", pattern="c*", target="files", file_glob="*.txt") == "[No matches.]"


async def test_a_leading_dash_is_text(bench):
    bench.file("-f/--files", "--help\n")
    assert await bench.text("search_files", pattern="--help", path="-f", file_glob="--*") == "-f/--files:1:--help"


async def test_ripgreps_ignore_files_and_settings_change_nothing(bench, monkeypatch):
    for name in (".ignore", ".rgignore"):
        bench.file(name, "*\n")
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(bench.file("settings", "--invert-match\n")))
    bench.file(".hidden/a", "needle\n")
    assert await bench.text("search_files", pattern="needle") == ".hidden/a:1:needle"


async def test_lines_are_numbered_within_each_file(bench):
    bench.file("a", "hay\n" * 100_000 + "needle")
    bench.file("b", "x" * 2_500_000 + "\nneedle")
    bench.file("c", "")
    bench.file("d", "needle\n")
    assert await bench.text("search_files", pattern="^needle$") == "a:100001:needle\nb:2:needle\nd:1:needle"


async def test_a_byte_order_mark_wins_over_the_named_encoding(bench):
    for encoding in ("cp1251", "utf-16"):
        bench.file(encoding, "Шлюз".encode(encoding))
    assert await bench.text("search_files", pattern="Шлюз", encoding="cp1251") == "cp1251:1:Шлюз\nutf-16:1:Шлюз"


async def test_a_folder_that_becomes_a_link_during_the_search_is_not_followed(bench):
    (bench.home / "logs/SECRET").touch()
    folder, link, away = bench.file("d/note", "hay").parent, bench.workspace / "link", bench.workspace / "away"
    link.symlink_to(bench.home / "logs")
    done = threading.Event()

    def swap():
        while not done.is_set():
            for old, new in ((folder, away), (link, folder), (folder, link), (away, folder)):
                old.rename(new)

    swapping = asyncio.create_task(asyncio.to_thread(swap))
    try:
        for _ in range(20):
            assert await bench.text("search_files", pattern="needle") == "[No matches.]"
            assert await bench.text("search_files", pattern="SECRET", target="files") == "[No matches.]"
    finally:
        done.set()
        await swapping


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pattern": "a(?!b)"}, "look-around, including look-ahead and look-behind, is not supported, at `(?!`. Match"),
        ({"pattern": r"é+\Z"}, r"at `\Z`"),
        ({"pattern": r"(a)\1"}, "backreferences"),
        ({"pattern": r"a\nb"}, "not allowed"),
        ({"pattern": "a\0"}, "null byte"),
    ],
)
async def test_what_ripgrep_cannot_do_is_named(tree, arguments, cause):
    output = await tree.call("search_files", **arguments)
    assert output.failed and cause in output.text


async def test_a_bad_pattern_or_path_is_explained(bench):
    output = await bench.call("search_files", pattern="call(")
    assert output.failed and output.text.startswith("The pattern is not a valid regular expression")
    assert 'target="files"' in (await bench.call("search_files", pattern="*.py")).text
    with pytest.raises(ToolError, match="No such file"):
        await bench.call("search_files", pattern="x", path="missing")


async def test_a_search_sees_only_the_open_folders_of_the_home(make_bench, tmp_path):
    bench = make_bench(tmp_path)
    (tmp_path / "link").symlink_to("home/.env")
    (tmp_path / "home/skills/door").symlink_to("../logs")
    (tmp_path / "hard").hardlink_to(bench.home / "state.db")
    expected = ["home/memories/note", "home/skills/note", "home/workspace/note"]
    assert (await bench.text("search_files", pattern="*", target="files")).split() == expected
    found = await bench.text("search_files", pattern="needle")
    assert [line.split(":")[0] for line in found.splitlines()] == expected
    with pytest.raises(ToolError, match="home"):
        await bench.call("search_files", pattern="needle", path="home/logs")


@pytest.mark.parametrize(
    ("glob", "found"),
    [("src/**.py", "src/b.py src/deep/c.py"), ("a.py{,.bak}", "a.py"), ("?.md", "é.md"), ("back\\s", "back\\s.rst")],
)
async def test_a_glob_means_what_it_does_in_python(tree, glob, found):
    tree.file("é.md", "")
    tree.file("back\\s.rst", "")
    assert (await tree.call("search_files", pattern=glob, target="files")).text.split() == found.split()


async def test_a_pattern_can_be_anchored_to_the_start_of_a_later_line(tree):
    assert (await tree.call("search_files", pattern=r"\Aneedle", path="a.py")).text == "a.py:2:needle"


async def test_context_stays_within_each_file_and_results_can_be_paged(bench):
    bench.file("a", "1\n2\nneedle\nneedle\n5\n6\n")
    bench.file("b", "needle\n")
    bench.file("c", "1\n")
    whole = "a-2-2\na:3:needle\na:4:needle\na-5-5\nb:1:needle"
    assert await bench.text("search_files", pattern="needle", context=1) == whole
    page = await bench.text("search_files", pattern="needle", context=1, offset=1, limit=1)
    assert page.startswith("a:4:needle\na-5-5\n[Matches 2 to 2.") and "offset=2" in page
    assert "past the end: there are 3" in await bench.text("search_files", pattern="needle", offset=3)
    assert await bench.text("search_files", pattern="needle", output_mode="count") == "a:2\nb:1"
    with pytest.raises(ToolError, match="leave context out"):
        await bench.call("search_files", pattern="a", target="files", context=1)
