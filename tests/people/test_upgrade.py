"""A home of the released format, in which several people and a group shared the owner's memory."""

import contextlib
import json
import tomllib
from pathlib import Path

import apsw
import asyncpg
import pytest

import turnkeeper.store
from tests.people.test_chats import ANN_IS_THE_OWNER, chatting
from tests.people.things import do
from turnkeeper.testing import ScriptedModel

MIGRATIONS = Path(turnkeeper.store.__file__).with_name("migrations")
MEMORY = "# What you know of the user\nThe owner lives in Oslo."


def chat(n, user, name, **sender):
    """The rows of a chat with one ended turn, a task and a job, as that format had them."""
    session, options = f"fake:{name}", {"confined": True}
    message = {"role": "user", "text": f'Earlier in {name}: "chat_type":"group".'}
    entries = [
        {
            "type": "accepted",
            "at": 1,
            "message": message,
            "choices": options,
            "sender": {"user": user, "chat": name, **sender},
        },
        {"type": "started", "at": 1, "first": True},
        {"type": "recalled", "at": 1, "text": MEMORY},
        {"type": "requested", "at": 1, "model": "m"},
        {"type": "replied", "at": 1, "reply": {"message": {"role": "assistant", "text": "Noted."}}},
        {"type": "ended", "at": 1, "reason": "answered", "answer": {"text": "Noted.", "kind": "final"}},
    ]
    plan = {
        "name": name,
        "prompt": f"Job of {name}.",
        "schedule": "@yearly",
        "timezone": "UTC",
        "deliver": [session],
        "choices": options,
    }
    yield f"INSERT INTO sessions (name, created_at, updated_at) VALUES ('{session}', 1, 1), ('cron:j_{n}', 1, 1)"
    yield f"""INSERT INTO turns (id, session, history, origin, sender, owner, hosted, can_ask, status, reason, seq,
                                 model_calls, created_at, started_at, ended_at)
              VALUES ('t_{n}', '{session}', 0, 'fake', 'fake:{user}', 'gone', TRUE, TRUE, 'completed', 'answered', 5,
                      1, 1, 1, 1)"""
    for seq, entry in enumerate(entries):
        yield f"INSERT INTO entries (turn, seq, body) VALUES ({n}, {seq}, '{json.dumps(entry, separators=(',', ':'))}')"
    card = json.dumps({"title": name, "choices": options, "deliver": [session]}, separators=(",", ":"))
    yield f"INSERT INTO sessions (name, only_from, created_at, updated_at) VALUES ('board:k_{n}', 'board', 1, 1)"
    yield f"""INSERT INTO tasks (id, state, card, progress, created_at, updated_at)
              VALUES ('k_{n}', 'blocked', '{card}', '{{}}', 1, 1)"""
    yield f"""INSERT INTO jobs (id, creator, plan, state, created_at)
              VALUES ('j_{n}', '{session}', '{json.dumps(plan)}', 'paused', 1)"""


async def make_released_store(site, store_table):
    steps = sorted((MIGRATIONS / ("postgres" if store_table else "sqlite")).iterdir())[:4]
    rows = [*chat(1, "ann", "ann"), *chat(2, "bob", "bob"), *chat(3, "bob", "group", chat_type="group")]
    script = "\n".join(step.read_text() for step in steps) + ";\n".join(rows)
    if store_table:
        connection = await asyncpg.connect(tomllib.loads(store_table)["store"]["url"])
        await connection.execute("DROP SCHEMA turnkeeper CASCADE")
        await connection.execute("CREATE SCHEMA turnkeeper; SET search_path = turnkeeper")
        await connection.execute(f"CREATE TABLE format AS SELECT 4 AS version; {script}")
        await connection.close()
        return
    with contextlib.closing(apsw.Connection(str(site.home / "state.db"))) as connection:
        connection.pragma("journal_mode", "wal")
        connection.execute(f"{script}; PRAGMA application_id = {0x546B7072}; PRAGMA user_version = 4")


async def test_each_chat_goes_on_with_its_history_and_jobs_and_only_the_owners_with_the_memory(site, store_table):
    await make_released_store(site, store_table)
    site.configure(ANN_IS_THE_OWNER)
    site.write("memories/USER.md", "The owner lives in Oslo.")
    async with chatting(site, "ann", "bob") as say:
        for user, name in (("ann", "ann"), ("bob", "bob"), ("ann", "group")):
            jobs = await say(user, do("cronjob", action="list"), name)
            assert f"Earlier in {name}" in say.seen() and ("Oslo" in say.seen()) == (name == "ann")
            assert jobs.count("Job of") == 1 and f"Job of {name}" in jobs
        for n, name in enumerate(("ann", "bob", "group"), 1):
            await site.json("cron", "run", f"j_{n}")
            assert await say.channel.reply() == f"Echo Job of {name}." and ("Oslo" in say.seen()) == (name == "ann")
        for user, other in (("ann", "bob"), ("bob", "ann")):
            found = await say(user, do("session_search", query="earlier"))
            assert f"Earlier in {user}" in found and f"Earlier in {other}" not in found
            assert ("Earlier in group" in found) == (user == "bob")
    assert [(await site.json("turns", "show", f"t_{n}"))["user"] for n in (1, 2, 3)] == [
        "owner",
        "fake:bob",
        "fake:bob",
    ]
    assert [task["group"] or task["user"] for task in await site.json("board", "list")] == [
        "fake:group",
        "fake:bob",
        "owner",
    ]
    bob = await (await site.serve(ScriptedModel("Unused."))).as_user("fake:bob")
    for path in ("sessions/fake:bob/messages", "turns/t_2/timeline", "turns/t_2/events"):
        assert "Oslo" not in json.dumps(await bob.get(f"/v1/{path}"))


async def test_deleting_an_account_takes_what_it_said_before_the_upgrade(site, store_table):
    await make_released_store(site, store_table)
    await site.json("users", "delete", "fake:bob")
    assert [turn["id"] for turn in await site.json("turns", "list")] == ["t_1"]
    assert [job["name"] for job in await site.json("cron", "list")] == ["group", "ann"]


async def test_an_ended_turn_changes_only_in_whose_it_is_and_whether_it_has_a_summary(site):
    owner = await site.serve(ScriptedModel("Done."))
    await owner.run()
    store = owner.gateway.engine.store
    (row,) = await store.read(lambda db: db.run("SELECT * FROM turns"))
    columns = {name for name, value in vars(type(row)).items() if isinstance(value, property)}
    for column in sorted(columns - {"person", "session", "compacted", "has_summary"}):
        with pytest.raises(Exception, match="an ended turn never changes"):
            await store.write(lambda db, column=column: db.run(f"UPDATE turns SET {column} = {column}"))
    assert len(columns) > 30
