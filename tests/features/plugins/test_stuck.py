"""A hook that hangs costs a bounded number of threads, holds up nothing else, and loses nothing."""

import asyncio
import gzip
import signal
import sqlite3
import threading

import pytest

from tests.release.make_store import FOR_EVER, KEY
from tests.support.cues import said
from tests.support.gateway import until
from tests.support.project import ROOT
from tests.support.provider import say
from tests.support.stores import sqlite_only
from turnkeeper import Agent, Runtime
from turnkeeper.app.wiring import load_home
from turnkeeper.commandline.opening import open_store
from turnkeeper.runtime.observers import CALLS_AT_ONCE, backlog, calls, follower
from turnkeeper.store import cursors
from turnkeeper.system import callbacks
from turnkeeper.testing import ScriptedModel, call

# Each records that it was called, and then its event, once the file `go` is in the hook's folder.
WAITS = """
    import asyncio, pathlib, time
    go = pathlib.Path(__file__).with_name("go")
    def late(event, context):
        record("late", context | {"name": event})
    def wait():
        record("called", {})
        while not go.exists():
            time.sleep(0.02)
"""
NEVER = "import asyncio\nasync def handle(*_): await asyncio.Future()"
HANDLERS = {
    "sync": "def handle(event, context): wait(); late(event, context)",
    "async": "async def handle(event, context): await asyncio.to_thread(wait); late(event, context)",
}


def stuck_hook(site, hooks, kind="sync", events=("agent:*",)):
    """Returns what frees it."""
    site.configure("[plugins]\ntimeout_seconds = 0.05")
    hooks.folder("a_stuck_one", list(events), f"{WAITS}    {HANDLERS[kind]}")
    return (site.home / "hooks/a_stuck_one/go").touch


def pairs_of(turns):
    return [(turn["id"], name) for turn in turns for name in ("agent:start", "agent:end")]


async def heard_late(hooks, count):
    await until(lambda: len(hooks.told("late")) >= count)
    return [(one.get("turn_id"), one["name"]) for one in hooks.told("late")]


async def hooks_check(client, status):
    async def look():
        check = (await client.get("/health"))["checks"]["hooks"]
        return check["status"] == status and check

    return await until(look)


@pytest.mark.parametrize("kind", HANDLERS)
async def test_a_stuck_hook_delays_no_other_and_gets_everything_in_order_when_it_recovers(
    site, hooks, kind, caplog, monkeypatch
):
    for module, limit, value in ((follower, "_WORKERS", 9), (backlog, "_MOST_QUEUED", 2), (cursors, "PAGE", 2)):
        monkeypatch.setattr(module, limit, value)  # so that these few sessions overflow into the store
    free = stuck_hook(site, hooks, kind)
    client = await site.serve(ScriptedModel("Fine."))
    firsts = await asyncio.gather(*(client.run(session=f"s{n}") for n in range(16)))
    turns = [*firsts, await client.run(session="s0")]
    for turn in turns:
        await hooks.pair(turn)
    assert "hook a_stuck_one" in (await hooks_check(client, "degraded"))["detail"]
    assert 'turnkeeper_hook_backlog{hook="hook a_stuck_one"} 17.0' in await client.get("/metrics")
    assert caplog.text.count("The hook a_stuck_one is stuck") == 1
    assert "The hook a_stuck_one is over 2 sessions behind" in caplog.text
    assert len(await until(lambda: hooks.told("called")[CALLS_AT_ONCE - 1 :])) == 1

    free()
    late = await heard_late(hooks, 34)
    assert sorted(late) == sorted(pairs_of(turns))
    assert [one for one in late if one in pairs_of(turns[::16])] == pairs_of(turns[::16])
    await hooks_check(client, "ok")


async def test_what_a_stuck_hook_is_owed_outlasts_a_restart_and_no_other_hook_hears_it_again(site, hooks):
    site.configure("[plugins]\ntimeout_seconds = 0.05")
    hooks.folder("a_stuck_one", ["agent:*", "session:reset"], NEVER)
    client = await site.serve(ScriptedModel("Fine."))
    turns = [await client.run(session="s") for _ in range(3)]
    await client.post("/v1/sessions/s/reset")
    await client.close()
    healthy = hooks.told()
    assert len(hooks.told("agent:end")) == 3 and hooks.told("session:reset")

    stuck_hook(site, hooks, events=["agent:*", "session:reset"])()
    client = await site.serve(ScriptedModel("Unused."))
    late = await heard_late(hooks, 7)
    await client.close()
    assert [one for one in late if one[0]] == pairs_of(turns) and (None, "session:reset") in late
    assert {one["event"] for one in hooks.told()[len(healthy) :]} == {"gateway:startup", "called", "late"}


@sqlite_only
async def test_a_call_that_never_returns_is_made_again_and_an_event_that_always_hangs_is_skipped(
    site, hooks, monkeypatch, caplog
):
    monkeypatch.setattr(calls, "_SOONEST_RETRY_SECONDS", 0)
    site.configure("[plugins]\ntimeout_seconds = 0.01")
    moody = """
        import asyncio
        seen = set()
        async def handle(event, context):
            is_new = context["event_id"] not in seen
            seen.add(context["event_id"])
            if context["message"] == "Poison." or (context["message"] == "Once." and is_new):
                await asyncio.Future()
            record("late", context | {"name": context["message"]})
    """
    hooks.folder("moody", ["agent:end"], moody)
    client = await site.serve(ScriptedModel("Fine."))
    for text, session in (("Poison.", "a"), ("After.", "a"), ("Once.", "b")):
        await client.run(text, session=session)
    await until(lambda: "After." in [one["name"] for one in hooks.told("late")])
    assert {one["name"] for one in hooks.told("late")} == {"Once.", "After."}
    assert "hangs on one in the session a. It is skipped." in caplog.text


async def test_retention_waits_for_a_stuck_hook_until_it_is_removed(site, hooks):
    site.configure("[plugins]\ntimeout_seconds = 0.05")
    hooks.folder("a_stuck_one", ["agent:*"], NEVER)
    client = await site.serve(ScriptedModel("Fine."))
    turn = await client.run()
    await client.close()
    client = await site.serve(ScriptedModel("Unused."))
    observers = client.gateway.engine.observers
    await observers.write_off(float("inf"))
    assert (await observers.backlogs())["hook a_stuck_one"] == 1
    await client.close()

    (site.home / "hooks/a_stuck_one/HOOK.yaml").unlink()
    site.configure("[store]\nkeep_days = 1e-9")
    client = await site.serve(ScriptedModel("Unused."))

    async def is_gone():
        return (await client.request("GET", f"/v1/turns/{turn['id']}"))[0] == 404

    await until(is_gone)


@sqlite_only
async def test_the_cursors_of_a_format_4_store_go_on_where_they_were(site, hooks):
    released = ROOT / "tests/release/format-4.db.gz"
    (site.home / "state.db").write_bytes(gzip.decompress(released.read_bytes()))
    old = sqlite3.connect(site.home / "state.db")
    with old:
        ((n, turn),) = old.execute("SELECT n, id FROM turns WHERE session = 'ended'").fetchall()
        old.execute("INSERT INTO unobserved VALUES (?, 'ended', 'gone', 1)", [n])
    old.close()
    site.write("secret.key", KEY)
    site.configure(FOR_EVER)
    await site.serve(ScriptedModel("Fine."))
    await hooks.heard("agent:end", {"id": turn})
    await hooks.heard("on_session_end", {"id": turn})
    assert not hooks.told("agent:start", {"id": turn})


@sqlite_only
@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_a_gate_that_hangs_is_not_called_without_end_and_works_once_it_recovers(site, hooks, kind, monkeypatch):
    monkeypatch.setattr(callbacks, "MOST_CALLS", 2)
    site.configure("[plugins]\ntimeout_seconds = 0.1")
    hooks.plugin(
        "gate", f"{WAITS}    {kind} gate(): wait()\n    register = lambda ctx: ctx.register_hook('pre_tool_call', gate)"
    )
    model = ScriptedModel(
        lambda request: "Done." if len(request.messages) > 1 else call("terminal", command="echo ran")
    )
    client = await site.serve(model)

    async def result():
        await client.run()
        return said(model.requests[-1])[-1]

    results = [await result() for _ in range(4)]
    assert all(one.startswith("Blocked: ") for one in results) and len(hooks.told("called")) <= 2
    assert "StuckError" in results[-1]
    (site.home / "plugins/gate/go").touch()

    async def runs():
        return "Blocked" not in await result()

    await until(runs)


async def test_calls_beyond_a_gates_threads_wait_their_turn_and_do_not_fail():
    callee, inside, most = callbacks.Callee(threads=2, timeout=30), [], []
    both = threading.Barrier(2)

    def gate():
        inside.append(1)
        both.wait()
        most.append(len(inside))
        both.wait()
        inside.pop()
        return "allowed"

    assert await asyncio.gather(*(callee.call(gate, is_async=False) for _ in range(20))) == ["allowed"] * 20
    assert max(most) == 2


@sqlite_only
@pytest.mark.parametrize("command", ["serve", "run"])
async def test_a_further_signal_ends_the_wait_for_a_hook_and_for_its_threads(site, hooks, provider, command):
    pooled = """
        import concurrent.futures, threading
        threading.Thread(target=threading.Event().wait).start()
        def handle(event, context):
            record("called", {})
            concurrent.futures.ThreadPoolExecutor().submit(threading.Event().wait).result()
    """
    hooks.folder("pooled", ["agent:end"], pooled)
    site.configure(provider.config(), "[server]\ndrain_seconds = 600\n[plugins]\ntimeout_seconds = 600")
    provider.script(say("Done."))
    if command == "serve":
        client = await site.spawn()
        await client.run()
        process = client.process
        process.terminate()
        await until(lambda: "Shutting down" in client.log.read_text())
    else:
        process = site.command.start("run", "Hi.")
        assert await asyncio.to_thread(process.stdout.readline) == "Done.\n"
    await hooks.heard("called")
    process.send_signal(signal.SIGINT)
    assert await asyncio.to_thread(process.wait, 30) == 0


async def test_a_stuck_listener_holds_up_neither_the_others_nor_the_exit_and_hears_it_all_in_the_next_run(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(follower, "_KEEPING_UP_SECONDS", 0.05)
    monkeypatch.setattr("turnkeeper.runtime.observers.hub._SHORTEST_DRAIN", 0.2)
    (tmp_path / "config.toml").write_text("[server]\ndrain_seconds = 0")
    runtime, works = Runtime(Agent(ScriptedModel("Fine.")), home=tmp_path), asyncio.Event()
    late, prompt = [], []

    @runtime.on("turn.ended")
    async def stuck(event):
        await works.wait()
        late.append(event.turn)

    runtime.on("turn.ended")(lambda event: prompt.append(event.turn))
    async with runtime:
        turns = [(await runtime.run("Hi.", session="s")).id for _ in range(3)]
        await until(lambda: prompt == turns)
    works.set()
    async with runtime:
        await until(lambda: late == turns)
    assert prompt == turns


async def test_a_listener_that_is_added_during_a_turn_hears_its_ending(tmp_path):
    started, heard, released = asyncio.Queue(), [], asyncio.Event()

    async def reply(_):
        await released.wait()
        return "Fine."

    async with Runtime(Agent(ScriptedModel(reply)), home=tmp_path) as runtime:
        runtime.on("turn.started")(started.put)
        turn = await runtime.submit("Hi.")
        await started.get()
        async with open_store(load_home(tmp_path)) as store:  # until then the turn's cursor is for everybody
            await until(lambda: store.read(lambda db: db.run("SELECT 1 FROM unobserved WHERE observer <> ''")))
        runtime.on("turn.ended")(lambda event: heard.append(event.turn))
        released.set()
        await runtime.wait(turn)
    assert heard == [turn.id]


@sqlite_only
async def test_a_damaged_turn_does_not_hold_up_the_later_events_of_its_session(site, hooks, caplog):
    site.configure("[plugins]\ntimeout_seconds = 0.05")
    hooks.folder("a_stuck_one", ["agent:*"], NEVER)
    async with Runtime(Agent(ScriptedModel("Fine.")), home=site.home) as runtime:
        damaged, whole = [{"id": (await runtime.run("Hi.", session="s")).id} for _ in range(2)]
    db = sqlite3.connect(site.home / "state.db")
    with db:
        for (trigger,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'trigger'").fetchall():
            db.execute(f"DROP TRIGGER {trigger}")
        which = "seq = 1 AND turn = (SELECT n FROM turns WHERE id = ?)"
        db.execute(f"UPDATE entries SET body = '{{' WHERE {which}", [damaged["id"]])
    db.close()
    stuck_hook(site, hooks)()
    async with Runtime(Agent(ScriptedModel("Unused.")), home=site.home):
        assert await heard_late(hooks, 2) == pairs_of([whole])
    assert f"is not told of the rest of turn {damaged['id']}" in caplog.text


async def test_listeners_that_keep_up_are_called_in_one_order_however_many_sessions_run(tmp_path):
    runtime, heard = Runtime(Agent(ScriptedModel("Fine.")), home=tmp_path), {}
    for name in ("turn.ended", "turn.started"):
        runtime.on(name)(lambda event: heard.setdefault(event.turn, []).append(event.name))
    async with runtime:
        await asyncio.gather(*(runtime.run("Hi.", session=f"s{n % 40}") for n in range(80)))
    assert list(heard.values()) == [["turn.started", "turn.ended"]] * 80
