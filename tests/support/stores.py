"""The stores that a test of the runtime runs on."""

import itertools
import os
import shutil
import subprocess
import tempfile

import pytest

from tests.support.wire import free_port

_numbers = itertools.count()


class Postgres:
    """A server of its own on loopback, from the programs that `pg_config` names."""

    def __init__(self, durable=True):
        self.port = free_port()
        self._folder, self._durable = tempfile.mkdtemp(prefix="turnkeeper-pg-"), durable
        self._programs = subprocess.check_output(["pg_config", "--bindir"], text=True).strip()
        self._user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)

    def __enter__(self):
        self._run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    @property
    def pid(self):
        with open(f"{self._folder}/data/postmaster.pid") as file:  # noqa: PTH123
            return int(file.readline())

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -c max_connections=200 -c fsync={self._durable}"
        self._run("pg_ctl", "-D", "data", "-w", "-l", "log", "-o", options, "start")

    def crash(self):
        self._run("pg_ctl", "-D", "data", "-w", "-m", "immediate", "stop", check=False)

    def new_database(self):
        name = f"test_{next(_numbers)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres", name)
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def program(self, name):
        return f"{self._programs}/{name}"

    def _run(self, program, *arguments, check=True):
        line = [self.program(program), *arguments]
        subprocess.run(line, user=self._user, cwd=self._folder, check=check, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def postgres():
    with Postgres(durable=False) as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.real_server)])
def store_table(request):
    """The `[store]` table of config.toml, for an empty store."""
    if request.param == "sqlite":
        return ""
    return f'[store]\nurl = "{request.getfixturevalue("postgres").new_database()}"\nnode_timeout_seconds = 1.5\n'


sqlite_only = pytest.mark.parametrize("store_table", [""], ids=["sqlite"])
