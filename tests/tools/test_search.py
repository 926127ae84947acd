import os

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


async def test_a_pattern_that_never_ends_is_stopped_with_what_it_found(make_bench):
    bench = make_bench(timeout_seconds=1)
    bench.file("a", "aaa\n" + "a" * 80 + "!\n")
    text = await bench.text("search_files", pattern="(a+)+$")
    assert text.startswith("a:1:aaa\n[Stopped after 1 seconds")


async def test_a_bad_pattern_or_path_is_explained(bench):
    output = await bench.call("search_files", pattern="call(")
    assert output.failed and output.text.startswith("The pattern is not a valid regular expression")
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
