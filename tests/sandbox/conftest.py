import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.features.web.conftest import website  # noqa: F401 - a fixture
from tests.tools.conftest import Bench
from turnkeeper.config.settings import ToolSettings

PRIVATE = "invented-private-words"


class User:
    """A user's folder outside /tmp, which the sandbox would hide anyway, and benches that work in it."""

    def __init__(self, root, kind):
        self.root, self.kind, self.folder = root, kind, root / "me"
        self.workspace, self.benches = self.folder / "src" / "app", []
        self.workspace.mkdir(parents=True)
        self.write(".turnkeeper/.env", PRIVATE)
        self.environment = {"HOME": str(self.folder), "PATH": "/usr/local/bin:/usr/bin:/bin"}
        if kind == "landlock":
            broken = self.write("../programs/bwrap", "#!/bin/sh\necho no namespaces >&2; exit 1\n", 0o755)
            self.environment["PATH"] = f"{broken.parent.resolve()}:{self.environment['PATH']}"

    def write(self, name, text=PRIVATE, mode=0o644):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def run(self, script, folder=None):
        """As the user would, outside the sandbox."""
        git = 'git() { command git -c user.name=Me -c user.email=me@example.test -c protocol.file.allow=always "$@"; }'
        argv = ["bash", "-ec", f"{git}\n{script}"]
        return subprocess.check_output(argv, cwd=folder or self.workspace, env=self.environment, text=True)

    def bench(self, workspace=None, owners=(), **settings):
        settings.setdefault("landlock_for_members", True)  # so that both backends run the same tests
        bench = Bench(
            self.folder / ".turnkeeper", workspace or self.workspace, self.environment, ToolSettings(**settings), owners
        )
        self.benches.append(bench)
        assert self.kind in (None, bench.sandbox.kind) or settings.get("sandbox") == "off", bench.sandbox.problems
        return bench


async def _user(kind):
    root = Path(os.path.realpath(tempfile.mkdtemp(dir="/var/tmp")))
    yield (user := User(root, kind))
    for bench in user.benches:
        await bench.builtins.close()
    shutil.rmtree(root)


@pytest.fixture(params=[pytest.param(kind, marks=pytest.mark.real_server) for kind in ("bubblewrap", "landlock")])
async def user(request):
    async for one in _user(request.param):
        yield one


@pytest.fixture
async def anyone():
    """For the file tools, which need no sandbox to work."""
    async for one in _user(None):
        yield one


only_bubblewrap = pytest.mark.parametrize(
    "user", [pytest.param("bubblewrap", marks=pytest.mark.real_server)], indirect=True
)
only_landlock = pytest.mark.parametrize(
    "user", [pytest.param("landlock", marks=pytest.mark.real_server)], indirect=True
)
