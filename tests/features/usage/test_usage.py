import asyncio

from tests.support.provider import error, say
from turnkeeper.core.messages import Assistant
from turnkeeper.core.replies import Reply, Usage
from turnkeeper.testing import ScriptedModel, VirtualClock

CACHED = Reply(Assistant("Done."), usage=Usage(1000, 10, cache_read_tokens=750, cost_usd=1))


def costs_of(rows):
    return [(row["name"], row["cost_usd"]) for row in rows]


async def run_a_job(client, **fields):
    job = await client.post("/v1/jobs", {"name": "look", "prompt": "Look.", "schedule": "@yearly", **fields})
    await client.ended(await client.post(f"/v1/jobs/{job['id']}/run"))
    return job["id"]


async def test_an_admin_sees_all_spending_and_a_member_only_their_own_in_their_zone(site):
    site.configure('[cron]\ntimezone = "UTC"\n[agent]\nmonthly_cost_usd = 50')
    site.configure('[users."*"]\ndaily_cost_usd = 2.5\ntimezone = "Pacific/Honolulu"')
    client = await site.serve(ScriptedModel(CACHED), clock=(clock := VirtualClock()))
    await client.run(user="bo")
    clock.advance(86_400)
    await client.run(user="ada")
    job, _ = await run_a_job(client, user="ada", monthly_cost_usd=1), await run_a_job(client, daily_cost_usd=4)
    whole = await client.get("/v1/usage")
    assert costs_of(whole["by_user"]) == [("ada", 2), ("bo", 1), ("owner", 1)] and len(whole["by_job"]) == 2
    assert costs_of(whole["by_day"]) == [("2026-01-01", 1), ("2026-01-02", 3)]
    assert list(whole["total"].values()) == [4, 0, 4000, 40, 3000, 0, 4, 0.75]
    assert [one["holder"] for one in whole["budgets"]] == ["home", "user", "user", "job", "job"]

    ada = {"Authorization": f"Bearer {(await client.post('/v1/keys', {'user': 'ada'}))['key']}"}
    _, own = await client.request("GET", "/v1/usage", headers=ada)
    assert own == await client.get("/v1/usage?user=ada")
    assert [costs_of(own[by]) for by in ("by_user", "by_job", "by_day")] == [
        [("ada", 2)],
        [(job, 1)],
        [("2026-01-01", 2)],
    ]
    assert [(one["name"], one["state"]) for one in own["budgets"]] == [("ada", "warning"), (job, "used_up")]
    assert (await client.request("GET", "/v1/usage?user=bo", headers=ada))[0] == 403

    first = await client.get("/v1/usage?by=user,model&since=1999-01-01&until=2026-01-01")
    assert (costs_of(first["by_user"]), first["by_day"]) == ([("bo", 1)], None)
    assert (await client.get("/v1/usage?since=2026-01-02&until=9999-12-31"))["total"]["calls"] == 3
    for query in ("by=week", "by=", "since=yesterday", "since=2026-02-01", "until=0001-01-01"):
        assert (await client.request("GET", f"/v1/usage?{query}"))[0] == 400


async def test_a_report_has_every_user_of_the_period_however_many_there_are(site):
    client = await site.serve(ScriptedModel(CACHED), clock=(clock := VirtualClock()))
    await client.run(user="Earlier")
    clock.advance(40 * 86_400)
    users = [f"{'uU'[n % 2]}{n}" for n in range(101)]
    await asyncio.gather(*(client.run(user=user) for user in users))
    assert costs_of((await client.get("/v1/usage"))["by_user"]) == [(user, 1) for user in sorted(users)]


async def test_the_command_splits_by_the_model_that_replied_and_marks_unknown_prices(site, provider):
    fallback = f'[[fallbacks]]\nprovider = "openai"\nname = "spare"\nbase_url = "{provider.url}"\napi_key = "k"'
    site.configure(provider.config(), fallback)
    provider.script(say("One.", tokens=(2_000_000, 0)), error(401), say("Two."))
    client = await site.serve()
    await client.run(), await client.run()
    site.configure("[users.ada]\nmonthly_cost_usd = 3")
    lines = [" ".join(line.split()) for line in (await site.cli("usage", "--by", "model")).stdout.splitlines()]
    assert {"m 1 2,000,000 0 0 (0%) $2.0000", "spare 1 100 10 0 (0%) $0.0000*"} <= set(lines)
    assert (
        "* 1 call had no price or no whole reply, so the cost may be higher." in lines
        and "month $3 $0 (0%) ok" in lines[-1]
    )
    assert not any(line.startswith("USER") for line in lines)


def test_a_job_takes_budgets_that_are_numbers(command):
    job = command.json("cron", "add", "@yearly", "Look.", "--daily-cost-usd", "1", "--monthly-cost-usd", "3")
    assert (job["daily_cost_usd"], job["monthly_cost_usd"]) == (1, 3)
    assert "number of dollars" in command("cron", "add", "@yearly", "Look.", "--daily-cost-usd", "inf").stderr


async def test_a_deleted_users_spending_stays_the_homes_under_no_name(site):
    site.configure('[agent]\ndaily_cost_usd = 3\n[users."*"]\ndaily_cost_usd = 1')
    client = await site.serve(ScriptedModel(CACHED))
    await client.run(user="ada", session="s"), await run_a_job(client, user="bo"), await client.run()
    await client.request("DELETE", "/v1/sessions/s?user=ada")
    for user in ("ada", "bo"):
        assert (await client.request("DELETE", f"/v1/users/{user}"))[0] == 200
    usage = await client.get("/v1/usage")
    assert (costs_of(usage["by_user"]), usage["by_job"]) == ([(None, 2), ("owner", 1)], [])
    assert (await client.run())["reason"] == "cost_limit"
    query = "SELECT person FROM spending UNION SELECT person FROM budget_notices WHERE name LIKE '%user%'"
    assert set(await client.gateway.engine.store.read(lambda db: db.column(query))) == {"", "#", "owner"}
