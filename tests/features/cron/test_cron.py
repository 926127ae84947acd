import json
from datetime import datetime

import pytest

from tests.support.cues import Held, said
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper import Agent
from turnkeeper.app.wiring import load_home, new_engine
from turnkeeper.features.cron import firing
from turnkeeper.features.cron.jobs import Jobs, save_new
from turnkeeper.features.cron.queries import Plan, StoredJob
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.testing import FakeChannel, ScriptedModel, call, fail


async def add(client, schedule="every 1h", **fields):
    return await client.post("/v1/jobs", {"name": "report", "prompt": "Report.", "schedule": schedule, **fields})


async def job_with(client, job, **wanted):
    async def look():
        now = await client.get(f"/v1/jobs/{job['id']}")
        return wanted.items() <= now.items() and now

    return await until(look)


async def runs(client, job, count):
    """Oldest first, once that many have ended."""

    async def look():
        found = await client.listed(f"/v1/jobs/{job['id']}/runs?limit=1000")
        return len(found) >= count and all(run["reason"] for run in found) and found[::-1]

    return await until(look)


@sqlite_only
@pytest.mark.parametrize(
    "expected",
    [("03-28T01:30", "03-29T01:00", "03-30T00:30"), ("10-24T00:30", "10-25T00:30", "10-26T01:30")],
    ids=["spring", "autumn"],
)
async def test_a_job_fires_once_a_day_across_a_clock_change(site, clock, expected):
    clock.advance(datetime.fromisoformat(f"2026-{expected[0]}Z").timestamp() - 60 - clock.now())
    client = await site.serve(ScriptedModel("Done."), clock=clock)
    job = await add(client, "30 2 * * *", timezone="Europe/Oslo")
    instants = []
    for _ in expected:
        instants.append(job["next_run_at"])
        clock.advance(datetime.fromisoformat(job["next_run_at"]).timestamp() - clock.now())
        while (job := await client.get(f"/v1/jobs/{job['id']}"))["next_run_at"] == instants[-1]:
            pass
        await client.ended(job["last_run"])
    assert [run["created_at"] for run in await runs(client, job, 3)] == instants
    assert tuple(one[5:16] for one in instants) == expected


async def test_missed_firings_collapse_an_overlap_is_skipped_and_each_run_starts_fresh(site, clock):
    site.configure("[agent]\ninactivity_seconds = 1e6\nmax_seconds = 1e6")
    client = await site.serve(model := ScriptedModel(held := Held()), clock=clock)
    job = await add(client)
    clock.advance(5.5 * 3600)
    await held.reached()
    await job_with(client, job, next_run_at="2026-01-01T15:00:00.000Z")
    clock.advance(1800)
    await job_with(client, job, skipped=1)
    held.release()
    await runs(client, job, 1)
    clock.advance(3600)
    assert len(await runs(client, job, 2)) == 2 and len(said(model.requests[1])) == 1


async def test_a_one_shot_fires_once_even_if_the_gateway_was_down(site, clock):
    client = await site.serve(ScriptedModel("Done."), clock=clock)
    job = await add(client, "30m")
    await client.close()
    clock.advance(86_400)
    client = await site.serve(ScriptedModel("Done."), clock=clock)
    await job_with(client, job, state="done", next_run_at=None)
    assert len(await runs(client, job, 1)) == 1
    assert (await client.request("PATCH", f"/v1/jobs/{job['id']}", {"schedule": "30m"}))[1]["state"] == "active"


async def test_a_time_in_words_is_fixed_when_it_is_saved(site, clock):
    client, key = await site.serve(ScriptedModel("Done."), clock=clock), {"Idempotency-Key": "k"}
    body = {"prompt": "Wake me.", "schedule": "tomorrow at 7am", "timezone": "Asia/Tokyo"}
    job = await client.post("/v1/jobs", body, key)
    assert (job["schedule"], job["next_run_local"]) == ("2026-01-02T07:00", "Fri 2026-01-02 07:00 Asia/Tokyo")
    clock.advance(12 * 3600)  # It is tomorrow in Tokyo by now.
    assert await client.post("/v1/jobs", body, key) == job
    for change in ({"paused": True}, {"name": "alarm", "times": 1}, {"paused": False}):
        _, changed = await client.request("PATCH", f"/v1/jobs/{job['id']}", change)
    assert changed["next_run_at"] == job["next_run_at"]
    _, changed = await client.request("PATCH", f"/v1/jobs/{job['id']}", {"timezone": "Asia/Shanghai"})
    assert changed["next_run_local"] == "Fri 2026-01-02 07:00 Asia/Shanghai"
    await client.close()
    clock.advance(2 * 3600)
    await job_with(await site.serve(ScriptedModel("Done."), clock=clock), job, state="done")


async def test_a_weekly_job_that_was_stored_without_every_stays_weekly(site, clock):
    client = await site.serve(ScriptedModel("Done."), clock=clock)
    stored = StoredJob(Plan("n", "P", "friday 17:30", "UTC"), "j_1", "owner", None, 0, next_run_at=clock.now() + 60)
    await client.gateway.engine.store.write(save_new, stored)
    await client.request("PATCH", "/v1/jobs/j_1", {"name": "new", "schedule": "friday 17:30"})
    clock.advance(60)
    await job_with(client, {"id": "j_1"}, state="active", next_run_at="2026-01-02T17:30:00.000Z")


async def test_five_failures_in_a_row_pause_a_job_and_say_so(site, clock, receiver):
    client = await site.serve(ScriptedModel(*[fail("auth")] * 4, "Fine.", fail("auth")), clock=clock)
    job = await add(client, deliver=["webhook:out"])
    for count in range(1, 11):
        await job_with(client, job, paused=False)
        clock.advance(3600)
        await runs(client, job, count)
    assert "5 times" in (await job_with(client, job, paused=True, next_run_at=None))["paused_for"]
    await until(lambda: receiver.events[-1]["type"] == "note" and "is paused" in receiver.events[-1]["data"]["text"])
    clock.advance(7200)
    status, resumed = await client.request("PATCH", f"/v1/jobs/{job['id']}", {"paused": False})
    assert (status, resumed["failures"], resumed["next_run_at"]) == (200, 0, "2026-01-01T22:00:00.000Z")


async def test_the_ending_and_the_delivery_are_shown_apart(site, receiver):
    receiver.status = 410
    client = await site.serve(ScriptedModel("The report."))
    added = await site.cli("cron", "add", "@daily", "Report.", "--deliver", "webhook:out", "--json")
    job = json.loads(added.stdout)
    await client.delivered(await site.json("cron", "run", job["id"]), "dead")
    listed = (await site.cli("cron", "list")).stdout
    assert "completed" in listed and "webhook:out: dead" in listed
    assert "paused" in (await site.cli("cron", "pause", job["id"])).stdout
    assert (await site.cli("cron", "remove", job["id"])).returncode == 0
    assert await client.listed("/v1/jobs") == [] and (await client.run(session=job["session"]))["reason"] == "answered"


async def test_a_run_that_a_command_asks_for_is_left_to_the_gateway(site):
    job = await site.json("cron", "add", "@daily", "Report.")
    async with new_engine(load_home(site.home)) as engine:
        turn = await Jobs(Service(engine, Principal("cli"))).run(job["id"])
        await engine.pool.workers.drain(turn.session)
        assert (await Service(engine, Principal("cli")).turn(turn.id)).status == "queued"
    client = await site.serve(ScriptedModel("The report."))
    assert (await client.ended({"id": turn.id}))["reason"] == "answered"


async def test_a_job_has_its_own_profile_skills_and_budget(site):
    site.configure('[agents.terse]\ninstructions = "Be terse."')
    site.write("skills/news/SKILL.md", "---\nname: news\ndescription: Reads.\n---\nStart with the weather.")
    client = await site.serve(model := ScriptedModel(call("terminal", command="true"), "So far."))
    job = await add(client, agent="terse", skills=["news"], max_steps=1)
    assert (await client.ended(await client.post(f"/v1/jobs/{job['id']}/run")))["reason"] == "step_limit"
    assert "Be terse." in model.requests[0].system and "Start with the weather." in model.requests[0].system
    assert b'"cronjob"' not in b"".join(model.requests[0].tools)


async def test_a_job_whose_profile_has_gone_fails_out_loud(site, receiver):
    site.configure("[agents.old]")
    client = await site.serve(ScriptedModel("Unused."))
    job = await add(client, agent="old", deliver=["webhook:out"])
    await client.close()
    site.write("config.toml", (site.home / "config.toml").read_text().replace("agents.old", "agents.new"))
    client = await site.serve(ScriptedModel("Unused."))
    assert (await client.delivered(await client.post(f"/v1/jobs/{job['id']}/run")))["reason"] == "setup_failed"


@sqlite_only
async def test_what_is_wrong_is_refused_when_it_is_saved(site, receiver):
    client = await site.serve(ScriptedModel("Unused."))
    job = await add(client)
    for wrong, advice in [
        ({"timezone": "Europe/Olso"}, "Europe/Oslo"),
        ({"timezone": "new york"}, "America/New_York"),
        ({"timezone": "../../etc/passwd"}, "IANA"),
        ({"deliver": ["webhook:ot"]}, "webhook:out"),
        ({"schedule": "2020-01-01T00:00"}, "has passed"),
        ({"skills": ["absent"]}, "no skill"),
        ({"agent": "absent"}, "no agent"),
        ({"prompt": " "}, "empty"),
    ]:
        for method, path in (("POST", "/v1/jobs"), ("PATCH", f"/v1/jobs/{job['id']}")):
            status, reply = await client.request(method, path, {"prompt": "P", "schedule": "@daily"} | wrong)
            assert status == 400 and advice in reply["error"]["message"]
    assert await client.listed("/v1/jobs") == [job]


async def test_a_job_made_in_a_chat_delivers_there_marked_and_is_that_users_own(tmp_path, clock):
    create = call(
        "cronjob", action="create", name="news", prompt="News.", schedule="every weekday at 9", timezone="UTC"
    )
    lines = [create, "Set.", call("cronjob", action="list"), "None.", *[call("terminal", command="true")] * 2, "Half."]
    model = ScriptedModel(*lines)
    async with FakeChannel(Agent(model, max_steps=2), home=tmp_path, clock=clock, users=("ann", "bob")) as chat:
        await chat.say("Every weekday at 9 send me the news.")
        assert await chat.reply() == "Set."
        await chat.say("Which jobs are there?", user="bob", chat="other")
        await chat.reply()
        assert said(model.requests[3])[-1] == "[]"
        clock.advance(86_400)
        assert (await chat.reply()).startswith('The job "news" has only a partial result:\n\nHalf.\n\nStopped at')


async def test_a_new_time_zone_does_not_refill_a_jobs_times(site, clock):
    client = await site.serve(ScriptedModel("Done."), clock=clock)
    job = await add(client, times=2)
    clock.advance(3601)
    await runs(client, job, 1)
    await client.request("PATCH", f"/v1/jobs/{job['id']}", {"timezone": "Asia/Tokyo"})
    clock.advance(3601)
    await runs(client, job, 2)
    assert (await client.get(f"/v1/jobs/{job['id']}"))["state"] == "done"


async def test_another_zone_neither_restarts_a_countdown_nor_repeats_a_job_that_is_done(site, clock):
    client = await site.serve(ScriptedModel("Done."), clock=clock)
    done, counting, daily = [await add(client, schedule, timezone="UTC") for schedule in ("1m", "2h", "30 12 * * *")]
    clock.advance(60)
    done = await job_with(client, done, state="done")
    for job, moves in (done, False), (counting, False), (daily, True):
        _, moved = await client.request("PATCH", f"/v1/jobs/{job['id']}", {"timezone": "Asia/Tokyo"})
        assert (moved["next_run_at"] != job["next_run_at"]) == moves


async def test_manual_runs_keep_to_their_key_and_their_queue_and_hold_up_no_firing(site, clock):
    site.configure("[server]\nmax_queued = 1")
    client = await site.serve(ScriptedModel(held := Held()), clock=clock)
    job = await add(client, "1m")
    path, key = f"/v1/jobs/{job['id']}/run", {"Idempotency-Key": "k"}
    first = await client.post(path, None, key)
    await held.reached()
    assert (await client.post(path, None, key))["id"] == first["id"]
    assert [(await client.request("POST", path))[0] for _ in range(2)] == [202, 429]
    clock.advance(60)
    await job_with(client, job, state="done")
    held.release()
    assert len(await runs(client, job, 3)) == 3


async def test_jobs_that_are_due_together_fire_in_one_pass_whatever_their_skills(site, clock, monkeypatch):
    for n in range(5):
        site.write(f"skills/s{n}/SKILL.md", "---\ndescription: A way.\n---\nWork so.")
    client, fired = await site.serve(ScriptedModel("Done."), clock=clock), []
    jobs = [await add(client, skills=[f"s{n}"]) for n in range(5)]

    def fire(db, job, *rest, usual=firing.fire):
        fired.append(job.id)
        return usual(db, job, *rest)

    monkeypatch.setattr(firing, "fire", fire)
    clock.advance(3600)
    for job in jobs:
        await runs(client, job, 1)
    assert sorted(fired) == sorted(job["id"] for job in jobs)
