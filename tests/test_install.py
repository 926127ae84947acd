"""What people install works, away from this checkout. Both tests download the dependencies."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.command import UNGUARDED, Command
from tests.support.provider import Provider, call, say

pytestmark = [pytest.mark.real_server, pytest.mark.timeout(600)]
ROOT = Path(__file__).parents[1]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT], check=True)
    (built,) = (folder / "dist").glob("*.whl")
    assets = {
        str(path.relative_to(ROOT / "src"))
        for kind in ("sql", "html", "js", "css")
        for path in (ROOT / "src").rglob(f"*.{kind}")
    }
    assert assets <= set(zipfile.ZipFile(built).namelist())
    return built


def last_commit(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, last_commit])
def test_an_install_runs_a_turn(tmp_path, source):
    programs = tmp_path / "venv" / "bin"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", programs.parent], check=True)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    install = [*pip, "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", source(tmp_path)]
    subprocess.run(install, check=True, cwd=tmp_path)
    with Provider() as provider, Command(tmp_path, provider.config() + UNGUARDED, programs / "turnkeeper") as command:
        (command.workspace / "a.txt").write_text("seven")
        provider.script(call("read_file", path="a.txt"), lambda request: say(request.results[0]))
        done = command.outside("run", "Read a.txt.", "--json")
        assert done.returncode == 0, done.stderr
        assert "seven" in json.loads(done.stdout)["answer"]["text"]
        for name in ("chat", "setup"):  # they import libraries that `run` does not
            assert command.outside(name, "--help").returncode == 0
