"""What `Db` offers a transaction, and the rules that a transaction has to keep."""

import asyncio
import inspect
import io
import os

import pytest

from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper.app.wiring import load_home
from turnkeeper.commandline.opening import open_store
from turnkeeper.store.fence import Position
from turnkeeper.store.prefetch import Prefetched
from turnkeeper.testing import ScriptedModel

ADD_SESSION = "INSERT INTO sessions (name, created_at, updated_at) VALUES ($name, 0, 0)"


@pytest.fixture
async def store(site):
    async with open_store(load_home(site.home)) as store:
        yield store


async def add_session(db, name):
    await db.lock(name)
    await db.run(ADD_SESSION, name=name)


async def test_parameters_and_columns_go_by_name_and_a_dollar_in_a_literal_stays(store):
    query = """SELECT $text || $at.session || $text AS joined, -- it's no $parameter
                   'it''s  $5, or $text' AS "$price" FROM deletions"""
    row = await store.read(lambda db: db.one(query, at=Position(1, "t", "s", "o", 0, None), text="-"))
    assert (row.joined, getattr(row, "$price")) == ("-s-", "it's  $5, or $text")


@sqlite_only
async def test_a_transaction_that_suspends_fails_alone_and_leaves_nothing(store):
    async def suspends(db, name=None):
        if name:
            await add_session(db, name)
        await asyncio.sleep(0)

    failed, committed = store.write(suspends, "lost"), store.write(add_session, "kept")
    for attempt in (failed, store.read(suspends)):
        with pytest.raises(RuntimeError, match="may await nothing but its Db"):
            await attempt
    await committed
    assert await store.read(lambda db: db.column("SELECT name FROM sessions")) == ["kept"]


@sqlite_only
async def test_the_suite_notices_a_write_without_the_sessions_lock(store, unlocked_writes):
    async def careless(db):
        await db.lock("another")
        await db.run(ADD_SESSION, name="s")

    await store.write(add_session, "locked")
    await store.write(careless)
    assert "careless wrote to sessions without the lock of the session 's'" in unlocked_writes.pop()


@pytest.fixture
def files_used(monkeypatch):
    """The paths that are used while a SQLite transaction is running."""
    used = []

    def watched(function):
        def call(path, *arguments, **keywords):
            frame = inspect.currentframe()
            while frame and frame.f_code.co_name != "_run_through":
                frame = frame.f_back
            used.extend([path] if frame else [])
            return function(path, *arguments, **keywords)

        return call

    for module, name in ((os, "stat"), (os, "lstat"), (os, "mkdir"), (os, "scandir"), (io, "open")):
        monkeypatch.setattr(module, name, watched(getattr(module, name)))
    return used


@sqlite_only
async def test_jobs_and_tasks_use_no_file_inside_a_transaction(site, files_used):
    site.write("skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidying.\n---\nSweep twice.")
    client = await site.serve(model := ScriptedModel("Done."))
    plan = {"prompt": "Go.", "schedule": "1h", "skills": ["tidy"], "workspace": str(site.workspace)}
    job = await client.post("/v1/jobs", plan)
    await client.post(f"/v1/jobs/{job['id']}/run")
    assert (await client.request("PATCH", f"/v1/jobs/{job['id']}", {"schedule": "1s"}))[0] == 200
    task = await client.post("/v1/tasks", {"title": "Work."})
    await until(lambda: len(model.requests) == 3)
    assert (await client.request("PATCH", f"/v1/tasks/{task['id']}", {"title": "Rest."}))[0] == 200
    assert (site.workspace / "tasks" / task["id"]).is_dir()
    assert sum("Sweep twice." in repr(request) for request in model.requests) == 2
    assert files_used == []


async def test_cancelling_does_not_withdraw_a_write_that_has_yet_to_fetch(site):
    async def add(db):
        await db.lock(name := upper("s"))
        await db.run(ADD_SESSION, name=name)

    async with open_store(load_home(site.home)) as store:
        upper = Prefetched(str.upper)
        asyncio.ensure_future(upper.write(store, add)).cancel()
        assert await until(lambda: store.read(lambda db: db.column("SELECT name FROM sessions"))) == ["S"]
