import asyncio
import contextlib
import threading
from datetime import datetime

import openai
import pytest

from tests.features.channels.fakes.telegram import FakeTelegram
from tests.features.channels.gateways import has_status
from tests.support.cues import Held
from tests.support.damage import zero_the_root_of
from tests.support.gateway import until
from tests.support.provider import Said, chunk, held, raw, say
from tests.support.stores import sqlite_only
from turnkeeper.config import zones
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.messages import Assistant
from turnkeeper.core.replies import Reply, Usage
from turnkeeper.testing import ScriptedModel, VirtualClock, call, fail

LOOK = call("read_file", path="absent")
DELEGATE = call("delegate_task", goal="Help.")


def costs(dollars, line="Done."):
    message = Assistant(line) if isinstance(line, str) else Assistant("", (line,))
    return Reply(message, usage=Usage(100, 10, cost_usd=dollars))


def at(instant):
    return datetime.fromisoformat(instant).timestamp()


async def reasons(client, count, **fields):
    return [(await client.run(**fields))["reason"] for _ in range(count)]


@pytest.fixture
async def telegram(site):
    """The owner writes as 42, and the member ada as 7."""
    async with FakeTelegram() as fake:
        site.configure(fake.config(), '[users.owner]\naccounts = ["telegram:42"]')
        site.configure('[users.ada]\naccounts = ["telegram:7"]')
        yield fake
        await site.close()


async def in_chats(site, *lines, clock=None):
    client = await site.serve(ScriptedModel(*lines), clock=clock)
    await has_status(client, "telegram", "ok")
    return client


def sent_to(telegram, chat):
    return [one.text for one in telegram.messages.values() if one.fields["chat_id"] == chat]


async def ask(telegram, text, *place, user="7"):
    chat = "-1001" if place else user
    before = len(sent_to(telegram, chat))
    await telegram.say(text, *place, user=user, mention=bool(place))
    return (await until(lambda: sent_to(telegram, chat)[before:]))[0]


@pytest.mark.parametrize(
    ("zone", "span", "starts", "ends"),
    [
        ("Asia/Kathmandu", "day", "2026-01-31T18:15Z", "2026-02-01T18:15Z"),
        ("Europe/Oslo", "day", "2026-03-28T23:00Z", "2026-03-29T22:00Z"),
        ("Australia/Lord_Howe", "month", "2026-03-31T13:00Z", "2026-04-30T13:30Z"),
        ("America/Havana", "day", "2026-03-08T05:00Z", "2026-03-09T04:00Z"),  # it has no midnight
        ("America/Havana", "day", "2026-11-01T04:00Z", "2026-11-02T05:00Z"),  # it has two
        ("Pacific/Chatham", "month", "2026-11-30T10:15Z", "2026-12-31T10:15Z"),
    ],
)
def test_a_period_runs_from_midnight_to_midnight(zone, span, starts, ends):
    periods = {zones.period_at(zone, span, instant) for instant in (at(starts), at(ends) - 1)}
    assert [(one.starts, one.ends) for one in periods] == [(at(starts), at(ends))]


async def test_a_users_budgets_follow_their_zone_and_outlast_deletion_and_restarts(site):
    site.configure('[users."*"]\ntimezone = "Asia/Kathmandu"\ndaily_cost_usd = 2\nmonthly_cost_usd = 3')
    clock = VirtualClock(at("2026-01-30T18:14Z"))
    client = await site.serve(model := ScriptedModel(costs(1)), clock=clock)
    assert await reasons(client, 2, user="ada", session="s") == ["answered"] * 2
    assert (await client.request("DELETE", "/v1/sessions/s?user=ada"))[0] < 300
    await client.close()
    client = await site.serve(model, clock=clock)
    notice = (
        "Stopped, because your budget of $2 a day is used up. It starts again when 2026-01-31 begins in Asia/Kathmandu."
    )
    assert ((await client.run(user="ada"))["notice"], len(model.requests)) == (notice, 2)
    assert await reasons(client, 1, user="bo") + await reasons(client, 3) == ["answered"] * 4
    clock.advance(60)
    assert await reasons(client, 1, user="ada") == ["answered"]
    assert "$3 a month is used up. It starts again when 2026-02-01" in (await client.run(user="ada"))["notice"]
    clock.advance(86_400)
    assert await reasons(client, 1, user="ada") == ["answered"]


@pytest.mark.parametrize("zone", ["Pacific/Chatham", "America/St_Johns", "UTC"])
async def test_a_month_holds_its_first_and_last_second_and_nothing_outside_them(site, zone):
    site.configure(f'[cron]\ntimezone = "{zone}"\n[agent]\nmonthly_cost_usd = 99')
    month = zones.period_at(zone, "month", at("2026-04-15T00:00Z"))
    clock, spent = VirtualClock(month.starts - 1), []
    client = await site.serve(ScriptedModel(costs(1)), clock=clock)
    for instant in (month.starts - 1, month.starts, month.starts + 86_400, month.ends - 1, month.ends):
        clock.advance(instant - clock.now())
        await client.run()
        spent.append((await client.get("/v1/usage"))["budgets"][0]["spent_usd"])
    assert spent == [1, 1, 2, 3, 1]


async def test_an_open_turn_counts_and_each_call_is_charged_to_its_own_day(site):
    site.configure('[cron]\ntimezone = "Asia/Kolkata"\n[agent]\ndaily_cost_usd = 2')
    clock, held = VirtualClock(at("2026-01-01T18:29Z")), Held(costs(1))
    client = await site.serve(ScriptedModel(costs(1, LOOK), second := Held(costs(1, LOOK)), held), clock=clock)
    turn = await client.submit()
    await second.reached()
    assert (await client.get("/v1/usage"))["budgets"][0]["spent_usd"] == 1
    clock.advance(60)
    second.release()
    await held.reached()
    held.release()
    assert (await client.ended(turn))["reason"] == "answered"
    days = [(day["name"], day["cost_usd"]) for day in (await client.get("/v1/usage"))["by_day"]]
    assert (days, await reasons(client, 1)) == ([("2026-01-01", 1), ("2026-01-02", 2)], ["cost_limit"])


async def test_a_profile_lowers_the_homes_budget_for_anybody_and_raises_it_only_for_an_admin(site):
    site.configure("[agent]\nmonthly_cost_usd = 2", "[agents.rich]\nmonthly_cost_usd = 9")
    site.configure("[agents.poor]\nmonthly_cost_usd = 1", '[users.ada]\nagent = "rich"')
    client = await site.serve(ScriptedModel(costs(1)))
    assert await reasons(client, 2, user="bo", agent="poor") == ["answered", "cost_limit"]
    first, second = await client.run(user="ada"), await client.run(user="ada")
    assert (first["notice"], second["reason"]) == (None, "cost_limit")
    assert "the home's monthly budget is used up" in second["notice"] and "$" not in second["notice"]
    owners = await client.run(agent="rich")
    assert owners["reason"] == "answered" and "budget of $2 a month" in (await client.run())["notice"]


async def test_no_summary_or_compaction_is_bought_past_a_budget(site):
    site.configure("[users.owner]\ndaily_cost_usd = 1\n[agent]\nmax_steps = 1")
    client = await site.serve(model := ScriptedModel(costs(1, LOOK), context_window=20_000))
    assert await reasons(client, 1, text="word " * 6000, session="s") == ["step_limit"]
    assert (await reasons(client, 1, text="word " * 8000, session="s"), len(model.requests)) == (["cost_limit"], 1)


async def test_the_warning_comes_once_in_a_period_among_parallel_turns_and_across_a_restart(site, caplog):
    site.configure("[users.ada]\ndaily_cost_usd = 1")
    clock = VirtualClock()
    client = await site.serve(model := ScriptedModel(*[costs(0.1)] * 8, costs(0.01)), clock=clock)
    assert [(await client.run(user="ada"))["notice"] for _ in range(7)] == [None] * 7
    notices = [turn["notice"] for turn in await asyncio.gather(*(client.run(user="ada") for _ in range(6)))]
    await client.close()
    client = await site.serve(model, clock=clock)
    (warning,) = filter(None, [*notices, (await client.run(user="ada"))["notice"]])
    assert warning.startswith("Your budget of $1 a day is at least 80% used, with $0.8")
    assert caplog.text.count("The daily budget of the user ada has reached 80%") == 1
    await client.close()
    clock.advance(86_400)
    client = await site.serve(ScriptedModel(costs(0.8)), clock=clock)
    assert "80%" in (await client.run(user="ada"))["notice"]


@pytest.mark.parametrize("lines", [(costs(8, LOOK), fail("auth")), (costs(0, DELEGATE), costs(8), costs(0))])
async def test_the_warning_is_on_a_failed_turn_and_on_the_parent_of_a_child(site, lines):
    site.configure("[users.owner]\nmonthly_cost_usd = 10")
    client = await site.serve(ScriptedModel(*lines))
    turn = await client.run()
    assert "with $8 spent" in turn["notice"] and "budget" not in str(turn["error"])
    assert sum("budget" in (one["notice"] or "") for one in await client.listed("/v1/turns")) == 1


async def test_the_homes_warning_waits_for_an_admins_turn_if_no_admin_has_a_chat(site, caplog):
    site.configure("[agent]\ndaily_cost_usd = 10")
    client = await site.serve(ScriptedModel(costs(8), costs(0)))
    assert (await client.run(user="ada"))["notice"] is None and "budget of the home has reached 80%" in caplog.text
    assert "The home's budget of $10 a day" in (await client.run())["notice"]
    assert (await client.run())["notice"] is None


async def test_a_group_is_shown_no_amounts_and_the_homes_warning_goes_to_the_admins_chat(site, telegram):
    site.configure('[agent]\ndaily_cost_usd = 10\n[users.ada]\naccounts = ["telegram:7"]\ndaily_cost_usd = 9')
    await in_chats(site, costs(0), costs(8), costs(1))
    assert await ask(telegram, "Hi.", user="42") == "Done."
    warned = await ask(telegram, "Work.", "group")
    assert "Your daily budget is at least 80% used." in warned and "$" not in warned and "home" not in warned
    assert (await telegram.shows("The home's budget of $10 a day is at least 80%")).fields["chat_id"] == "42"
    assert await ask(telegram, "More.") == "Done."
    assert "your daily budget is used up" in await ask(telegram, "More.", "group")
    assert "budget" not in await ask(telegram, "/usage", "group")
    usage = await ask(telegram, "/usage")
    assert "$9 of your budget of $9 a day is spent" in usage and "home" not in usage
    assert len(sent_to(telegram, "42")) == 2


async def test_a_job_says_once_that_it_is_over_budget_and_goes_on_at_its_own_midnight(site, receiver):
    site.configure("[cron]\nfailure_limit = 1")
    clock = VirtualClock(at("2026-01-01T10:00Z"))
    client = await site.serve(ScriptedModel(costs(1, DELEGATE), costs(2), costs(1, "[SILENT]"), costs(1)), clock=clock)
    plan = {"prompt": "Look.", "schedule": "every 1h", "timezone": "Asia/Tokyo", "deliver": ["webhook:out"]}
    path = f"/v1/jobs/{(await client.post('/v1/jobs', plan | {'daily_cost_usd': 5}))['id']}"

    async def fire():
        async def has_fired():
            return (job := await client.get(path))["next_run_at"] != due and job["last_run"]["reason"] and job

        due = (await client.get(path))["next_run_at"]
        clock.advance(3600)
        return await until(has_fired)

    jobs = [await fire() for _ in range(5)]
    assert [job["skipped"] for job in jobs] == [0, 0, 0, 1, 1] and jobs[-1]["state"] == "active"
    assert (jobs[-1]["daily_cost_usd"], jobs[-1]["monthly_cost_usd"]) == (5, None)
    await until(lambda: len(receiver.turns) == 3)
    assert [turn["reason"] for turn in receiver.turns] == ["answered", "cost_limit", "answered"]
    assert "The job's budget of $5 a day is at least 80% used, with $4 spent" in receiver.events[0]["data"]["text"]
    assert (await client.request("PATCH", path, {"daily_cost_usd": None, "monthly_cost_usd": 6}))[0] == 200
    assert "the job's budget of $6 a month" in (await fire())["last_run"]["notice"]


async def test_a_job_without_a_chat_warns_in_its_users_chat_or_else_on_their_next_turn(site, telegram):
    site.configure('[users.ada]\naccounts = ["telegram:7"]\ndaily_cost_usd = 10\n[users.bo]\ndaily_cost_usd = 10')
    client = await in_chats(site, costs(0), costs(8), costs(8), costs(0))
    await ask(telegram, "Hi.")
    for user in ("ada", "bo"):
        job = await client.post("/v1/jobs", {"name": "look", "prompt": "Look.", "schedule": "@yearly", "user": user})
        await client.ended(await client.post(f"/v1/jobs/{job['id']}/run"))
    assert (await telegram.shows('The job "look": Your budget of $10')).fields["chat_id"] == "7"
    assert [bool((await client.run(user=user))["notice"]) for user in ("ada", "bo", "bo")] == [False, True, False]


async def test_a_jobs_answer_with_a_warning_is_not_called_partial(site, telegram):
    client = await in_chats(site, costs(8))
    plan = {"prompt": "Look.", "schedule": "@yearly", "deliver": ["telegram:42"], "monthly_cost_usd": 10}
    await client.post(f"/v1/jobs/{(await client.post('/v1/jobs', plan))['id']}/run")
    assert (await telegram.shows("80%")).text.startswith("Done.\n\nThe job's budget")


async def test_parallel_turns_do_not_spend_the_same_money(site, provider):
    site.configure(provider.config())
    site.configure("[model]\ninput_price = 0\noutput_price = 1000\n[users.ada]\ndaily_cost_usd = 2.5")
    gate = threading.Event()
    provider.script(held(gate, say("Done.", tokens=(10, 1000))))
    ada = await (await site.serve()).as_user("ada")
    turns = [await ada.submit("Write.") for _ in range(11)]
    await until(lambda: len(provider.requests) >= 3)
    turns.append(await ada.submit("Write."))  # Submitted now, it is surely not one of the three.
    async with contextlib.aclosing(ada.events(turns[-1])) as events:
        await anext(event async for event in events if "turn.started" in str(event))
    await ada.stop(turns[-1])
    assert (await ada.ended(turns[-1]))["reason"] == "user_stop"
    gate.set()
    endings = [(await ada.ended(turn))["reason"] for turn in turns[:-1]]
    assert (endings.count("answered"), endings.count("cost_limit"), len(provider.requests)) == (3, 8, 3)


@pytest.mark.parametrize("reply", ["answer", "cut", "tool"])
async def test_money_counts_while_it_moves_from_a_reservation_to_the_ledger(site, provider, reply):
    site.configure(provider.config())
    site.configure("[model]\ninput_price = 0\noutput_price = 1000", '[users."*"]\ndaily_cost_usd = 5.5')
    gate = threading.Event()
    wanted = (("read_file", {"path": "absent"}),) if reply == "tool" else ()
    provider.script(held(gate, Said("Done.", wanted, "length" if reply == "cut" else "stop", (10, 1000))))
    client, users = await site.serve(), ["ada", "bo"]
    turns = [await client.submit("Write.", user=user) for user in users * 10]
    await until(lambda: len(provider.requests) >= 12)
    gate.set()
    for turn in turns:
        await client.ended(turn)
    assert [(await client.get(f"/v1/usage?user={user}"))["total"]["cost_usd"] for user in users] == [6, 6]


async def test_a_reply_that_is_stopped_is_charged_an_estimate(site, provider):
    site.configure(provider.config())
    site.configure("[model]\ninput_price = 0\noutput_price = 1000\n[users.ada]\ndaily_cost_usd = 1")
    gate = threading.Event()
    provider.script(raw(chunk(content="word " * 1600), gate, headers={"Content-Type": "text/event-stream"}))
    ada = await (await site.serve()).as_user("ada")
    turn = await ada.submit("Write.")
    async with contextlib.aclosing(ada.events(turn)) as events:
        await anext(event async for event in events if "text.delta" in str(event))
    await ada.stop(turn)
    await ada.ended(turn)
    gate.set()
    total = (await ada.get("/v1/usage"))["total"]
    assert (total["cost_usd"], total["unpriced_calls"]) == (2, 1) and await reasons(ada, 1) == ["cost_limit"]


@pytest.mark.parametrize("how", ["kill", "close"])
async def test_a_reply_that_a_crash_or_a_restart_cuts_off_is_charged_once(site, provider, how):
    site.configure(provider.config())
    site.configure("[model]\ninput_price = 1000\noutput_price = 0\n[server]\ndrain_seconds = 0")
    gate = threading.Event()
    provider.script(raw(chunk(content="Half"), gate, headers={"Content-Type": "text/event-stream"}), say("Whole."))
    first = await site.spawn()
    turn = await first.submit("Write.", user="ada")
    async with contextlib.aclosing(first.events(turn)) as events:
        await anext(event async for event in events if "text.delta" in str(event))
    await getattr(first, how)()
    gate.set()
    ended = await (second := await site.serve()).ended(turn)
    total = (await second.get("/v1/usage?user=ada"))["total"]
    assert ended["answer"]["text"] == "Whole." and (total["calls"], total["unpriced_calls"]) == (2, 1)
    assert total["cost_usd"] - ended["usage"]["cost_usd"] > 1  # The prompt has over a thousand tokens.


@sqlite_only
@pytest.mark.parametrize("budget", ["", "[agent]\ndaily_cost_usd = 9"])
async def test_a_lost_reply_counts_even_if_its_turn_is_stopped_before_it_is_resumed(site, provider, budget):
    site.configure(provider.config(), budget)
    provider.script(
        raw(chunk(content="Half"), gate := threading.Event(), headers={"Content-Type": "text/event-stream"})
    )
    turn = await (first := await site.spawn()).submit("Write.")
    async with contextlib.aclosing(first.events(turn)) as events:
        await anext(event async for event in events if "text.delta" in str(event))
    await first.kill()
    gate.set()
    assert (await site.cli("turns", "stop", turn["id"])).returncode == 0
    total = (await site.json("usage"))["total"]
    assert (total["calls"], total["unpriced_calls"], total["cost_usd"] > 0) == (1, 1, bool(budget))


async def test_a_lost_reply_counts_as_a_call_though_the_model_has_no_price(site, provider):
    site.configure(provider.config().partition("input_price")[0])
    provider.script(held(gate := threading.Event(), say("Done.")))
    turn = await (first := await site.spawn()).submit("Write.")
    await until(lambda: provider.requests)
    await first.kill()
    gate.set()
    await (second := await site.serve()).ended(turn)
    assert ((await second.get("/v1/usage"))["total"]["calls"], len(provider.requests)) == (2, 2)


@pytest.mark.parametrize(
    ("answer", "stream", "is_shown"), [("spam", False, False), ('{"a": 1}', True, False), ("Hello.", True, True)]
)
async def test_on_the_openai_routes_the_warning_spoils_no_answer_that_a_program_reads(site, answer, stream, is_shown):
    site.configure("[users.ada]\ndaily_cost_usd = 1")
    ada = await (await site.serve(ScriptedModel(costs(0.9, answer)))).as_user("ada")
    async with openai.AsyncOpenAI(base_url=f"{ada.url}/v1", api_key=ada.key) as sdk:
        reply = await sdk.chat.completions.create(model="m", messages=[{"role": "user", "content": "?"}], stream=stream)
        parts = [one.choices[0].delta async for one in reply if one.choices] if stream else [reply.choices[0].message]
    (turn,) = await ada.listed("/v1/turns")
    assert "budget" in turn["warning"] and turn["notice"] == turn["warning"]
    assert "".join(part.content or "" for part in parts) == answer + f"\n\n{turn['warning']}" * is_shown


async def test_a_member_cannot_lift_the_limits_of_a_job_with_an_admins_profile(site):
    site.configure("[agents.power]")
    owner = await site.serve(ScriptedModel("Done."))
    fields = {"prompt": "Report.", "schedule": "@daily", "user": "ada", "agent": "power", "daily_cost_usd": 1}
    path, ada = f"/v1/jobs/{(await owner.post('/v1/jobs', fields))['id']}", await owner.as_user("ada")
    changes = [
        {"daily_cost_usd": None},
        {"schedule": "every 1m"},
        {"name": "Mine"},
        {"paused": True},
        {"paused": False},
    ]
    assert [(await ada.request("PATCH", path, change))[0] for change in changes] == [403, 403, 200, 200, 200]


async def test_a_budget_without_prices_is_refused_at_the_start(site, provider):
    site.configure(provider.config(), '[agents.other]\nmodel = "home-made"')
    client, plan = await site.serve(), {"prompt": "Look.", "schedule": "@yearly", "agent": "other"}
    status, refusal = await client.request("POST", "/v1/jobs", plan | {"daily_cost_usd": 1})
    assert status >= 400 and "input_price" in refusal["error"]["message"]
    site.configure('[users."*"]\nmonthly_cost_usd = 1\nagent = "other"')
    with pytest.raises(ConfigError, match=r"\[users\.\*\] has a budget.*home-made"):
        await site.serve()
    doctor = await site.cli("doctor")
    assert doctor.returncode == 1 and "has a budget" in doctor.stdout


@sqlite_only
@pytest.mark.parametrize(("table", "reason"), [("budget_notices", "answered"), ("spending", "store_damaged")])
async def test_a_turn_with_a_budget_ends_though_the_ledger_is_damaged(site, table, reason):
    site.configure("[agent]\ndaily_cost_usd = 10")
    client = await site.serve(model := ScriptedModel(costs(8)))
    await client.run()
    await client.close()
    zero_the_root_of(site.home, table)
    assert await reasons(await site.serve(model), 1) == [reason]


async def test_replies_that_a_crash_cut_off_count_before_their_turns_are_resumed(site, provider):
    site.configure(provider.config())
    site.configure("[model]\ninput_price = 100\noutput_price = 0")
    gate = threading.Event()
    provider.script(held(gate, say("Done.")))
    site.configure("[users.ada]\ndaily_cost_usd = 1000")
    first = await site.spawn()
    turns = [await first.submit("Write.", user="ada") for _ in range(12)]
    await until(lambda: len(provider.requests) == 12)
    await first.kill()
    gate.set()
    site.configure("[users.ada]\ndaily_cost_usd = 1")  # Each lost prompt costs between 10 cents and a dollar.
    site.configure("[server]\nmax_running = 1")
    second = await site.serve()
    assert [(await second.ended(turn))["reason"] for turn in turns] == ["cost_limit"] * 12
    assert (len(provider.requests), (await second.get("/v1/usage?user=ada"))["total"]["calls"]) == (12, 12)


async def test_a_call_that_is_stopped_before_its_first_byte_is_charged_its_prompt(site, provider):
    site.configure(provider.config())
    provider.script(held(gate := threading.Event(), say("Too late.")))
    turn = await (client := await site.serve()).submit("Write.")
    await until(lambda: provider.requests)
    await client.stop(turn)
    await client.ended(turn)
    gate.set()
    total = (await client.get("/v1/usage"))["total"]
    assert (total["calls"], total["unpriced_calls"], total["cost_usd"] > 0) == (1, 1, True)
