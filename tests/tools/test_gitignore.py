import os
import random
import subprocess

import pytest

FILES = (
    "a.py a.log keep.log build/b.py build/b.log out/o.py src/c.py src/c.log src/gen/d.py src/build/e.py src/x/y/f.py"
)


@pytest.fixture
def project(bench):
    for name in FILES.split():
        bench.file(name, "needle\n")
    bench.file(".gitignore", "# logs\r\n*.log\r\n!keep.log\r\n/build/\r\nout/*\r\nsrc/x/y\r\n")
    bench.file("src/.gitignore", "gen/\n!c.log\n")
    return bench


async def found(bench, **more):
    return " ".join((await bench.text("search_files", pattern="needle", output_mode="files_only", **more)).split("\n"))


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, "a.py keep.log src/build/e.py src/c.log src/c.py"),
        ({"file_glob": "*.py"}, "a.py src/build/e.py src/c.py"),
        ({"path": "src"}, "src/build/e.py src/c.log src/c.py"),
        ({"path": "build"}, "build/b.log build/b.py"),
        ({"path": "out"}, "out/o.py"),
        ({"path": "a.log"}, "a.log"),
        ({"file_glob": "*.log", "include_ignored": True}, "a.log build/b.log keep.log src/c.log"),
    ],
)
async def test_a_search_skips_what_git_ignores_unless_it_is_asked_for(project, more, expected):
    assert await found(project, **more) == expected


async def test_an_empty_result_says_what_was_skipped(project):
    assert await project.text("search_files", pattern="*.log", target="files") == "keep.log\nsrc/c.log"
    text = await project.text("search_files", pattern="f.py", target="files", path="src/x")
    assert "such as src/x/y/." in text and "include_ignored=true" in text
    assert await found(project, path="src/build", file_glob="*.c") == "[No matches.]"


async def test_rules_count_from_the_root_of_the_repository_down(bench):
    for name in ("a", "b", "inner/a", "inner/b"):
        bench.file(name, "needle")
    bench.file("../.gitignore", "a\n")
    assert await found(bench) == "a b inner/a inner/b"
    bench.file("../.git/info/exclude", "/work/b\n")
    assert await found(bench) == "inner/b"
    bench.file("inner/.git", "gitdir: elsewhere")
    assert await found(bench) == "inner/a inner/b"
    bench.file("../.gitignore", "*\n")
    bench.file(".gitignore", "a\n")
    assert await found(bench) == "b inner/a inner/b"


async def test_only_a_regular_file_is_read_for_rules(bench):
    bench.file("link/a", "needle")
    bench.file("pipe/a", "needle")
    (bench.workspace / "link/.gitignore").symlink_to(bench.file("../rules", "*\n"))
    os.mkfifo(bench.workspace / "pipe/.gitignore")
    assert await found(bench) == "link/a pipe/a"


@pytest.mark.parametrize(("hashes", "version"), [("sha1", 2), ("sha1", 3), ("sha256", 4)])
async def test_no_rule_hides_a_file_that_git_tracks(project, hashes, version):
    project.file(f"out/{'long' * 40}", "")
    added = f"git add -f a.log build/b.py out/long* && git add -f{'N' * (version > 2)} src/x"
    script = f"git init -q --object-format={hashes} && {added} && git update-index --index-version {version}"
    subprocess.run(script, shell=True, cwd=project.workspace, check=True)
    assert await found(project) == "a.log a.py build/b.py keep.log src/build/e.py src/c.log src/c.py src/x/y/f.py"
    os.truncate(project.workspace / ".git/index", 100)
    assert await found(project) == "a.py keep.log src/build/e.py src/c.log src/c.py"


@pytest.mark.real_server
async def test_the_files_are_those_that_git_lists(bench):
    rng, names = random.Random(3), ["a", "b", "ab", "a.c", "#a", "!b", "a b", "[a]", "1"]
    parts = [*names, "*", "**", "?", "a*", "*.c", "[ab]", "[!a]*", "[^b]", r"\#a", r"\!b", r"\[a\]", "[[:digit:]]"]
    folders = ["", "a/", "a/b/", "a/b/a/", "b/", "b/ab/"]
    for path in {folder + name for folder in folders for name in names} - {folder[:-1] for folder in folders}:
        bench.file(path, "")
    git = ["git", "-C", bench.workspace, "-c", "core.excludesFile=/dev/null"]
    subprocess.run([*git, "init", "-q"], check=True)

    def rule():
        path = "/".join(rng.choices(parts, k=rng.choice([1, 1, 2, 3])))
        return rng.choice(["", "", "!"]) + rng.choice(["", "", "/"]) + path + rng.choice(["", "", "/", " "])

    for _ in range(40):
        rules = [bench.file(f"{at}.gitignore", "\n".join(rule() for _ in range(4))).read_text() for at in folders[:3]]
        listed = subprocess.check_output([*git, "ls-files", "-oz", "--exclude-standard"], text=True).split("\0")
        ours = await bench.text("search_files", pattern="*", target="files", limit=99)
        assert set(ours.split("\n") if ours[:3] != "[No" else ()) == set(listed[:-1]), rules
