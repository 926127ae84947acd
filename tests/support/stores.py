"""The stores that a test of the runtime runs on."""

import contextlib
import functools
import itertools
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from tests.support.wire import free_port

_numbers = itertools.count()
_MAKE_THE_TABLES = """
import asyncio, sys
from dbos import DBOS
from turnkeeper.cluster.dispatcher import TABLES_CONFIG
from turnkeeper.store.postgres.database import Database

asyncio.run(Database(sys.argv[1]).migrate())
DBOS(config={**TABLES_CONFIG, "system_database_url": sys.argv[1], "log_level": "ERROR"}).launch()
DBOS.destroy()
"""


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
        self._execute(f"CREATE DATABASE {name}")
        return self._url(name)

    @contextlib.contextmanager
    def migrated_database(self):
        """A copy of one that has its tables, since making them takes most of a short test's time."""
        name = f"test_{next(_numbers)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {self._template} STRATEGY FILE_COPY")
        yield self._url(name)
        self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    @functools.cached_property
    def _template(self):
        url = self.new_database()
        subprocess.run([sys.executable, "-c", _MAKE_THE_TABLES, url], check=True)
        name = url.rpartition("/")[2]
        self._execute("DELETE FROM turnkeeper.lineage", name)  # Otherwise each copy counts as a restored backup.
        return name

    def _url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement, database="postgres"):
        self._run("psql", "--no-psqlrc", "--command", statement, self._url(database))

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
        yield ""
        return
    with request.getfixturevalue("postgres").migrated_database() as url:
        yield f'[store]\nurl = "{url}"\nnode_timeout_seconds = 1.5\n'


sqlite_only = pytest.mark.parametrize("store_table", [""], ids=["sqlite"])
