import json
import subprocess

import pytest

from tests.support.provider import call

pytestmark = pytest.mark.real_server


def test_the_time_server_converts_a_time(run):
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    done = run(
        '[mcp.time]\ncommand = "mcp-server-time"\ntrust_hints = true',
        call("mcp_time_convert_time", time="12:00", **zones),
        call("mcp_time_get_current_time", timezone="Nowhere/Land"),
    )
    assert "T21:00:00+09:00" in json.loads(done.results[0])["target"]["datetime"]
    assert done.results[1].startswith("Error: ") and "Nowhere/Land" in done.results[1]


def test_the_git_server_commits_a_file(run, command):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=command.workspace, env=command.environment, text=True)

    git("init", "--quiet")
    (command.workspace / "a.txt").write_text("a")
    repository = str(command.workspace)
    run(
        '[mcp.git]\ncommand = "mcp-server-git"',
        call("mcp_git_git_add", repo_path=repository, files=["a.txt"]),
        call("mcp_git_git_commit", repo_path=repository, message="Add a"),
    )
    assert git("log", "--format=%s", "--name-only").split() == ["Add", "a", "a.txt"]
