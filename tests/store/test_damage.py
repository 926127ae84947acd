"""Corruption ends the turns that meet it, and no others."""

import contextlib

import pytest

from tests.features.board.test_board import reaches
from tests.support.cues import Held
from tests.support.damage import garbled, tamper, zero_the_page_with, zero_the_root_of
from tests.support.gateway import Site, until
from tests.support.stores import sqlite_only
from turnkeeper import Agent, Runtime
from turnkeeper.testing import ScriptedModel, VirtualClock, call

OUT = {"deliver": ["webhook:out"]}


@pytest.fixture
async def site(site: Site):
    """Its store does not pass the usual audit at the end."""
    yield site
    for client in site._clients:
        await client.close()
    site._clients.clear()


async def left_open(site, text="Work.", **fields):
    """The store's first turn, which a gateway has released in the middle of its model call."""
    client = await site.serve(ScriptedModel(held := Held()))
    turn = await client.submit(text, **fields)
    await held.reached()
    await client.close()
    return turn


async def assert_it_is_reported(site, client):
    status, health = await client.request("GET", "/health")
    assert status == 503 and "damaged" in health["checks"]["store"]["detail"]
    await client.close()
    assert (await site.cli("doctor")).returncode == 1


@sqlite_only
async def test_a_damaged_page_ends_the_turns_of_its_session_until_a_reset(site, receiver):
    client = await site.serve(ScriptedModel("Hello."))
    await client.run("x" * 9000 + "NEEDLE" + "y" * 9000, session="hurt")
    await client.run("z" * 900), await client.run("z" * 900), await client.run("z" * 900), await client.close()
    zero_the_page_with(site.home, "NEEDLE")

    client = await site.serve(model := ScriptedModel("Fine."))
    hurt = await client.delivered(await client.submit(session="hurt", **OUT))
    assert (hurt["status"], hurt["reason"], model.requests) == ("failed", "store_damaged", [])
    assert "restore a backup" in receiver.turns[0]["notice"] and "state.db" in hurt["error"]["message"]
    await client.post("/v1/sessions/hurt/reset")
    assert [(await client.run(session=name))["reason"] for name in ("other", "hurt")] == ["answered"] * 2
    assert len(await client.listed("/v1/turns")) == 7
    await assert_it_is_reported(site, client)


@pytest.mark.parametrize(
    "harm",
    [
        "UPDATE entries SET body = '{' WHERE seq = 2",
        "UPDATE entries SET body = '{}' WHERE seq = 0",
        "DELETE FROM entries",
    ],
)
async def test_a_turn_whose_own_journal_is_damaged_ends_without_running(site, receiver, harm):
    turn = await left_open(site, **OUT)
    await tamper(site, harm)
    client = await site.serve(model := ScriptedModel("Fine."))
    ended = await client.ended(turn)
    assert (ended["reason"], ended["model_calls"], model.requests) == ("store_damaged", 1, [])
    ((place, name, data),) = [event async for event in client.events(turn)]
    assert (name, data["reason"]) == ("turn.ended", "store_damaged")
    assert [event async for event in client.events(turn, after=place)] == []
    if "seq = 2" in harm:  # its targets are in its first entry
        await client.delivered(turn)
    assert (await client.run())["reason"] == "answered"
    await assert_it_is_reported(site, client)


@pytest.mark.parametrize("how", ["stop", "decision", "deadline", "reset"])
async def test_a_waiting_turn_whose_question_is_damaged_can_still_be_ended(site, how):
    site.configure('[tools]\napprovals = "always"')
    client = await site.serve(ScriptedModel(call("terminal", command="touch ran")), clock=(clock := VirtualClock()))
    turn = await client.wait(await client.submit(session="s"))
    ((seq,),) = await tamper(site, "SELECT seq FROM turns")
    async with garbled(site, 1, seq):
        match how:
            case "stop":
                await client.stop(turn)
            case "decision":
                await client.approve(turn)
            case "deadline":
                clock.advance(10 * 86_400)
            case "reset":
                await client.post("/v1/sessions/s/reset")
        assert (await client.ended(turn))["reason"] == "store_damaged" and not (site.workspace / "ran").exists()


@sqlite_only
@pytest.mark.parametrize(
    ("name", "reasons"),
    [
        ("texts_data", ["answered", "answered"]),
        ("tallies", ["answered", "answered"]),
        ("spending", ["answered", "answered"]),
        ("open_turns", ["answered", "answered"]),
        ("turns_by_ending", ["store_damaged", "answered"]),
        ("deliveries", ["store_damaged", "answered"]),
    ],
)
async def test_an_answer_is_kept_whatever_its_ending_cannot_be_written_to(site, receiver, name, reasons):
    turn = await left_open(site, **OUT)
    zero_the_root_of(site.home, name)
    client = await site.serve(ScriptedModel("Kept."))
    turns = [await client.ended(turn), await client.run()]
    assert [(one["reason"], one["answer"]["text"]) for one in turns] == [(reason, "Kept.") for reason in reasons]
    await assert_it_is_reported(site, client)


@sqlite_only
async def test_a_message_that_cannot_be_stored_is_refused_with_no_advice_to_retry(site):
    await left_open(site)
    zero_the_root_of(site.home, "sessions")
    client = await site.serve(ScriptedModel("Fine."))
    async with client.http.post("/v1/turns", json={"input": "Hi."}) as response:
        assert (response.status, (await response.json())["error"]["code"]) == (500, "store_damaged")
        assert "Retry-After" not in response.headers


async def test_a_parent_whose_journal_is_damaged_does_not_wait_for_ever(site):
    client = await site.serve(ScriptedModel(call("delegate_task", goal="Look."), child := Held("Seen.")))
    parent = await client.submit()
    await child.reached()
    async with garbled(site, 1, 1):
        child.release()
        assert (await client.ended(parent))["reason"] == "store_damaged"


async def test_a_task_whose_run_is_damaged_is_blocked_and_the_board_goes_on(site):
    client = await site.serve(ScriptedModel(held := Held()))
    hurt = await client.post("/v1/tasks", {"title": "First"})
    await held.reached()
    await client.close()
    async with garbled(site, 1, 1):
        client = await site.serve(ScriptedModel("Done."))
        await reaches(client, await client.post("/v1/tasks", {"title": "Second"}), "done")
        assert (await reaches(client, hurt, "blocked"))["runs"][0]["reason"] == "store_damaged"


async def assert_these_still_run(site, clock, task, job):
    client = await site.serve(ScriptedModel("Done."), clock=clock)
    clock.advance(7200)
    await reaches(client, task, "done")
    await until(lambda: client.listed(f"/v1/jobs/{job['id']}/runs"))
    assert (await client.request("GET", "/health"))[0] == 503


async def test_a_damaged_job_or_task_holds_up_no_other(site):
    site.configure("[board]\nmax_workers = 1")
    client = await site.serve(ScriptedModel(held := Held()), clock=(clock := VirtualClock()))
    for title in ("Running", "Ready", "Sound"):
        task = await client.post("/v1/tasks", {"title": title})
    for schedule in ("every 1h", "every 2h"):
        job = await client.post("/v1/jobs", {"name": "report", "prompt": "Report.", "schedule": schedule})
    await held.reached()
    await client.close()
    await tamper(site, "UPDATE tasks SET card = '{' WHERE id <> $1", task["id"])
    await tamper(site, "UPDATE jobs SET plan = '{' WHERE id <> $1", job["id"])
    await assert_these_still_run(site, clock, task, job)


@sqlite_only
@pytest.mark.parametrize("place", [0, 9000], ids=["the row's page", "an overflow page"])
async def test_a_damaged_page_in_a_job_or_task_holds_up_no_other(site, place):
    site.configure("[board]\nmax_workers = 1")
    client = await site.serve(ScriptedModel(held := Held()), clock=(clock := VirtualClock()))
    await client.post("/v1/tasks", {"title": "Running"})
    await held.reached()
    for word, schedule in (("HURT", "every 1h"), ("FILL", "every 9h"), ("FILL", "every 9h"), ("GOOD", "every 2h")):
        text = "x" * place + "{}" + word + "y" * (3000 + place)
        task = await client.post("/v1/tasks", {"title": "Work", "body": text.format("TASK")})
        job = await client.post("/v1/jobs", {"name": "report", "prompt": text.format("JOB"), "schedule": schedule})
    await client.close()
    zero_the_page_with(site.home, "JOBHURT"), zero_the_page_with(site.home, "TASKHURT")
    await assert_these_still_run(site, clock, task, job)


@sqlite_only
async def test_resume_ends_a_killed_commands_turn_whose_journal_is_damaged(site):
    turn = await left_open(site)
    await tamper(site, "UPDATE turns SET hosted = FALSE")
    async with garbled(site, 1, 1):
        done = await site.cli("resume", turn["id"])
    assert done.returncode == 1 and "restore a backup" in done.stderr
    assert (await site.json("turns", "show", turn["id"]))["reason"] == "store_damaged"


@sqlite_only
async def test_the_librarys_resume_ends_it_too(site):
    turn = await left_open(site)
    await tamper(site, "UPDATE turns SET hosted = FALSE")
    async with garbled(site, 1, 1), Runtime(Agent(ScriptedModel("Unused.")), home=site.home) as runtime:
        assert (await runtime.resume(turn["id"])).reason == "store_damaged"


@contextlib.asynccontextmanager
async def raising(site, code, table, event="INSERT"):
    """PostgreSQL reports that error at each such write."""
    body = f"BEGIN RAISE 'invalid page in block 7' USING ERRCODE = '{code}'; END"
    await tamper(site, f"CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")
    await tamper(site, f"CREATE TRIGGER fail BEFORE {event} ON {table} FOR EACH ROW EXECUTE FUNCTION fail()")
    yield
    await tamper(site, "DROP FUNCTION fail CASCADE")


@pytest.mark.real_server
class TestOnPostgres:
    @pytest.fixture
    def store_table(self, postgres):
        return f'[store]\nurl = "{postgres.new_database()}"'

    @pytest.mark.parametrize(
        ("code", "table", "reason"), [("XX002", "texts", "answered"), ("XX001", "deliveries", "store_damaged")]
    )
    async def test_corruption_is_no_outage(self, site, receiver, code, table, reason):
        client = await site.serve(ScriptedModel("Kept."))
        async with raising(site, code, table):
            turn = await client.run(**OUT)
        assert (turn["reason"], turn["answer"]["text"]) == (reason, "Kept.") and await client.health_is(503)

    async def test_a_turn_that_cannot_even_be_ended_is_not_shown_as_running(self, site):
        client = await site.serve(ScriptedModel(held := Held()))
        turn = await client.submit()
        await held.reached()
        async with raising(site, "XX001", "turns", "UPDATE"):
            held.release()
            status, reply = await client.request("GET", f"/v1/turns/{turn['id']}?wait=30")
        assert status == 500 and "its ending cannot be recorded" in reply["error"]["message"]

    async def test_health_stays_down_while_only_small_writes_fit(self, site):
        client = await site.serve(ScriptedModel("Fine."))
        condition = client.gateway.engine.store.condition
        async with raising(site, "53100", "entries"):
            assert (await client.request("POST", "/v1/turns", {"input": "Hi."}))[0] == 503
            assert (await client.request("DELETE", "/v1/sessions/none"))[0] == 404
            while condition.failures < 3:
                assert await client.health_is(503)
        await until(lambda: client.health_is(200))
        assert await client.listed("/v1/sessions") == []
