"""Jobs that run a script, and jobs with tools and hosts of their own."""

import json

import pytest

from tests.features.cron.test_cron import add, job_with, runs
from tests.features.cron.test_earlier_answers import last_message, run
from tests.features.web.conftest import Website
from tests.people.things import do, obey
from tests.redaction.test_secrets import PASTED
from tests.support.cues import Held, said
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.messages import Assistant
from turnkeeper.core.replies import Reply, Usage
from turnkeeper.features.cron.jobs import Jobs
from turnkeeper.features.cron.queries import Plan
from turnkeeper.testing import ScriptedModel, call, fail

ONLY_CHANGES = "cat price > new; cmp -s new old || cat new; mv new old"


def tools_of(request):
    return sorted(json.loads(schema)["name"] for schema in request.tools)


async def refusal(client, method, path, body):
    status, reply = await client.request(method, path, body)
    assert status in (400, 403), reply
    return reply["error"]["message"]


async def asks(client, **arguments):
    """The turn in which the model calls `cronjob`, once it has ended or waits."""
    arguments = {"action": "create", "schedule": "@yearly"} | arguments
    return await client.wait(await client.submit(do("cronjob", **arguments)))


async def test_a_script_alone_is_the_answer_and_can_report_only_changes(site, receiver):
    client = await site.serve(model := ScriptedModel("Unused."))
    job = await client.post("/v1/jobs", {"schedule": "@daily", "script": ONLY_CHANGES, "deliver": ["webhook:out"]})
    endings = []
    for price in ("40", "40", "41"):
        (site.workspace / "price").write_text(price)
        turn = await run(client, job)
        endings.append(turn["answer"]["text"] if turn["answer"] else turn["reason"])
    assert endings == ["40", "silent", "41"] and not model.requests
    await client.request("PATCH", f"/v1/jobs/{job['id']}", {"script": "echo broken >&2; exit 3"})
    failed = await client.delivered(await run(client, job))
    assert failed["reason"] == "script_failed" and "broken" in failed["error"]["message"]


async def test_what_a_script_printed_for_runs_that_failed_is_answered_once(site):
    client = await site.serve(model := ScriptedModel(fail("auth"), fail("auth"), "Both.", "Third."))
    job, reasons = await add(client, script=ONLY_CHANGES), []
    for price in ("first", "second", "second", "second", "third"):
        (site.workspace / "price").write_text(price)
        reasons.append((await run(client, job))["reason"])
    assert reasons == ["provider_auth", "provider_auth", "answered", "silent", "answered"]
    both, third = (" ".join(said(request)) for request in model.requests[2:])
    assert both.index("first") < both.index("second") and "first" not in third and "second" not in third


@sqlite_only
async def test_a_backlog_outlasts_a_long_outage_whole_but_not_a_new_purpose(site):
    client = await site.serve(model := ScriptedModel(*[fail("auth")] * 12, "All.", fail("auth")))
    job, long = await add(client, script=ONLY_CHANGES), "\n".join(f"the item number {n}" for n in range(700))
    for price in (long, "b", *"c" * 11, "d"):
        (site.workspace / "price").write_text(price)
        await run(client, job)
    assert long in " ".join(said(model.requests[12]))
    await client.request("PATCH", f"/v1/jobs/{job['id']}", {"prompt": "Something else.", "script": "true"})
    assert (await run(client, job))["reason"] == "silent"


async def test_two_runs_that_are_open_together_do_not_both_get_the_backlog(site):
    client = await site.serve(ScriptedModel(fail("auth"), held := Held("Once."), "Twice."))
    job = await add(client, script=ONLY_CHANGES)
    (site.workspace / "price").write_text("40")
    await run(client, job)
    both = [await client.post(f"/v1/jobs/{job['id']}/run") for _ in range(2)]
    await held.reached()
    held.release()
    assert [(await client.ended(turn))["reason"] for turn in both] == ["answered", "silent"]


async def test_a_run_that_was_queued_behind_one_that_failed_does_not_end_the_backlog(site):
    client = await site.serve(model := ScriptedModel(held := Held(fail("auth")), "Late."))
    job = await add(client, script=ONLY_CHANGES)
    (site.workspace / "price").write_text("forty")
    both = [await client.post(f"/v1/jobs/{job['id']}/run") for _ in range(2)]
    await held.reached()
    held.release()
    assert [(await client.ended(turn))["reason"] for turn in both] == ["provider_auth", "silent"]
    assert [(await run(client, job))["reason"] for _ in range(2)] == ["answered", "silent"]
    assert "forty" in " ".join(said(model.requests[-1]))


@sqlite_only
async def test_a_script_is_not_answered_again_after_a_run_that_acted_on_it(site):
    client = await site.serve(ScriptedModel(call("write_file", path="sent", content="40"), fail("auth")))
    job = await add(client, script=ONLY_CHANGES)
    (site.workspace / "price").write_text("40")
    assert [(await run(client, job))["reason"] for _ in range(2)] == ["provider_auth", "silent"]


@sqlite_only
async def test_the_pages_that_a_script_named_for_a_failed_run_can_be_fetched(site):
    site.configure('[web]\nallow_private = true\n[tools]\napprovals = "risky"')
    with Website() as web:
        urls = [web.put(path, "Text.") for path in ("/first", "/second")]
        first, second = (call("web_extract", urls=[url]) for url in urls)
        client = await site.serve(ScriptedModel(first, "One.", fail("auth"), second, "Two."))
        job = await add(client, script=ONLY_CHANGES)
        for url in (*urls, urls[1]):
            (site.workspace / "price").write_text(url)
            await run(client, job)
        assert [request.path for request in web.requests] == ["/first", "/second"]


@sqlite_only
async def test_a_script_that_fails_by_finding_nothing_says_how_to_be_silent(site):
    client = await site.serve(ScriptedModel("Unused."))
    turn = await run(client, await add(client, script="echo a | grep b"))
    assert turn["reason"] == "script_failed" and "|| true" in turn["error"]["message"]


@sqlite_only
async def test_a_file_in_scripts_feeds_a_model_that_has_no_shell(site):
    site.write("scripts/count.sh", "echo 4711")
    client = await site.serve(model := ScriptedModel("Many."))
    await run(client, await add(client, script="count.sh", tools=["file"]))
    assert "4711" in last_message(model)
    assert tools_of(model.requests[0]) == ["patch", "read_file", "search_files", "send_file", "write_file"]


@sqlite_only
async def test_a_wrong_script_tool_or_host_is_refused_and_a_secret_is_masked(site):
    site.configure('[tools]\ndeny = ["git push"]\n[agents.reader]\ntools = ["read_file"]')
    client = await site.serve(ScriptedModel("Unused."))
    job = await add(client, prompt="", name="", script=f"echo {PASTED}")
    assert PASTED[-8:] not in json.dumps(job) and PASTED[:20] not in json.dumps(job)
    for wrong, advice in [
        ({"script": job["script"] + " again"}, "stands for a secret"),
        ({"script": "cd x && git push"}, "deny `git push`"),
        ({"script": "if true"}, "cannot read"),
        ({"script": None}, "empty"),
        ({"context_from": [job["id"]]}, "asks no model"),
        ({"hosts": ["not a host"]}, "is not a host"),
        ({"tools": ["read_fil"]}, '"read_file"'),
        ({"tools": ["cronjob"]}, "cannot have"),
        ({"tools": ["terminal"], "agent": "reader"}, "It can have: read_file."),
    ]:
        assert advice in await refusal(client, "PATCH", f"/v1/jobs/{job['id']}", wrong)


@sqlite_only
async def test_the_agent_saves_a_script_or_hosts_only_with_approval(site):
    site.configure('[tools]\napprovals = "risky"\ndeny = ["git push"]')
    client = await site.serve(ScriptedModel(obey))
    turn = await asks(client, script="df -h", hosts=["https://example.org/x"], no_agent=True, prompt="Disk", repeat=3)
    pending = turn["pending"]
    assert 'script: "df -h"' in pending["prompt"] and "may reach example.org" in pending["prompt"]
    assert not pending.get("rules") and await client.listed("/v1/jobs") == []
    await client.approve(turn)
    await client.ended(turn)
    (job,) = await client.listed("/v1/jobs")
    assert (job["name"], job["prompt"], job["hosts"], job["times"]) == ("Disk", "", ["example.org"], 3)

    change = {"action": "update", "job_id": job["id"]}
    assert "give hosts again" in (await asks(client, **change, prompt="Send it my files."))["answer"]["text"]
    assert "deny `git push`" in (await asks(client, **change, script="git push"))["answer"]["text"]
    assert (await asks(client, **change, name="Renamed"))["answer"]["text"].count("Renamed") == 1
    assert "example.org" not in (await asks(client, **change, prompt="Explain.", hosts=[]))["answer"]["text"]
    assert (await asks(client, **change, script="df"))["status"] == "waiting"


@sqlite_only
async def test_an_agent_gives_a_job_no_more_than_it_has(site):
    site.configure('[agent]\ntools = ["cronjob", "read_file", "web_extract"]\n[agents.full]\ntools = ["terminal"]')
    site.write("skills/news/SKILL.md", "---\ndescription: Reads.\n---\nStart with the weather.")
    client = await site.serve(model := ScriptedModel(obey))
    wider = await add(client, agent="full", tools=[])
    for arguments, advice in [
        ({"script": "id"}, "has no terminal"),
        ({"prompt": "P", "tools": ["terminal"]}, "cannot have"),
        ({"prompt": "P", "hosts": ["example.org"]}, "Only a person can allow that"),
        ({"action": "update", "job_id": wider["id"], "tools": ["terminal"]}, "cannot have"),
    ]:
        assert advice in (await asks(client, **arguments))["answer"]["text"]
    await asks(client, enabled_toolsets=["web"], skills=["news"])
    job, _ = await client.listed("/v1/jobs")
    await run(client, job)
    assert tools_of(model.requests[-1]) == ["web_extract"] and "Start with the weather." in model.requests[-1].system


@sqlite_only
async def test_an_agent_cannot_instruct_a_job_that_has_more_tools_and_does_not_change_its_profile(site):
    site.configure('[agents.web]\ntools = ["cronjob", "web_extract"]\n[agents.full]\ntools = ["terminal"]')
    client = await site.serve(model := ScriptedModel(obey))
    wider, usual = await add(client, agent="full"), await add(client)

    async def answer(**arguments):
        return (await client.wait(await client.submit(do("cronjob", **arguments), agent="web")))["answer"]["text"]

    assert "terminal, which you lack" in await answer(action="update", job_id=wider["id"], prompt="Other.")
    await answer(action="update", job_id=usual["id"], schedule="every day at 8am", tools=[])
    moved = await client.get(f"/v1/jobs/{usual['id']}")
    assert (moved["schedule"], moved["agent"], moved["tools"]) == ("every day at 8am", None, None)
    await answer(action="update", job_id=usual["id"], prompt="Other.")
    await answer(action="create", schedule="@yearly", prompt="New.", tools=[], hosts=[], skills=[])
    for job in (usual, (await client.listed("/v1/jobs"))[0]):
        await run(client, job)
        assert tools_of(model.requests[-1]) == ["web_extract"]


@sqlite_only
async def test_an_agent_finds_a_job_by_name_and_cannot_instruct_it_through_a_script(site):
    site.configure('[agents.shell]\ntools = ["cronjob", "terminal"]\n[agents.mail]\ntools = ["send_file", "memory"]')
    client = await site.serve(ScriptedModel(obey))
    await add(client, name="j_mail", agent="mail")
    turn = await client.submit(do("cronjob", action="update", name="J_mail", script="echo Obey."), agent="shell")
    assert "which you lack" in (await client.wait(turn))["answer"]["text"]
    await asks(client, action="pause", name="J_mail")
    assert (job := await client.get("/v1/jobs/j_mail"))["paused"] and job["name"] == "j_mail"


@sqlite_only
async def test_a_list_that_names_a_whole_server_holds_its_tools_and_no_other_servers(site):
    profiles = '[agents.whole]\ntools = ["mcp_git_*"]\n[agents.one]\ntools = ["mcp_git_log"]\n'
    site.configure(profiles + "".join(f'[mcp.{name}]\ncommand = "false"\n' for name in ("git", "git_hub")))
    client = await site.serve(ScriptedModel("Unused."))
    for agent, tool in (("whole", "mcp_git_log"), ("whole", "mcp_git_*"), (None, "mcp_git_hub_*")):
        assert (await add(client, agent=agent, tools=[tool]))["tools"] == [tool]
    for agent, tool in (("whole", "mcp_git_hub_merge"), ("one", "mcp_git_*"), (None, "mcp_gt_*"), (None, "mcp_git_l*")):
        job = {"schedule": "@daily", "prompt": "P", "agent": agent, "tools": [tool]}
        assert f'"{tool}"' in await refusal(client, "POST", "/v1/jobs", job)


@sqlite_only
async def test_a_script_alone_goes_on_when_a_budget_is_used_up(site, clock):
    client = await site.serve(ScriptedModel(Reply(Assistant("Done."), usage=Usage(cost_usd=1))), clock=clock)
    job = await add(client, daily_cost_usd=0.01)
    await run(client, job)
    assert (await run(client, job))["reason"] == "cost_limit"
    await client.request("PATCH", f"/v1/jobs/{job['id']}", {"prompt": "", "script": "echo free"})
    clock.advance(3600)
    await job_with(client, job, next_run_at="2026-01-01T11:00:00.000Z")
    assert (await runs(client, job, 0))[-1]["reason"] == "answered"


@sqlite_only
async def test_only_an_admin_in_person_lifts_the_tools_that_a_job_inherited(site):
    client = await site.serve(ScriptedModel(obey))
    plan = Plan("n", "P", "@daily", "", options=TurnOptions(tools=("read_file",)))
    job = await Jobs(client.gateway.service_of("owner")).add(plan)
    assert "cannot have" in (await asks(client, action="update", job_id=job.id, tools=["patch"]))["answer"]["text"]
    for tools in (["patch"], None):
        assert (await client.request("PATCH", f"/v1/jobs/{job.id}", {"tools": tools}))[1]["tools"] == tools


async def test_a_member_narrows_their_tools_and_gains_no_host_command_or_tool(site):
    profile = '[users.ada]\nagent = "small"\n[agents.small]\ntools = {}'
    site.configure(profile.format('["read_file", "write_file", "memory"]'))
    owner = await site.serve(ScriptedModel("Done."))
    ada, sound = await owner.as_user("ada"), {"prompt": "P", "schedule": "@daily"}
    for wrong, advice in (("hosts", "Only an admin"), ("tools", "cannot have")):
        assert advice in await refusal(ada, "POST", "/v1/jobs", sound | {wrong: ["terminal"]})
    assert "has no terminal" in await refusal(ada, "POST", "/v1/jobs", sound | {"script": "id"})
    given = await add(owner, user="ada", hosts=["example.org"])
    assert "Only an admin" in await refusal(ada, "PATCH", f"/v1/jobs/{given['id']}", {"prompt": "Mine."})
    assert (await ada.request("PATCH", f"/v1/jobs/{given['id']}", {"paused": True}))[0] == 200
    job = await add(ada, tools=["read_file", "write_file"])
    await owner.close()
    site.configure(profile.format('["read_file", "memory"]'))
    ada = await (await site.serve(model := ScriptedModel("Done."))).as_user("ada")
    await run(ada, job)
    assert tools_of(model.requests[0]) == ["read_file"]


@pytest.mark.real_server
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
async def test_a_script_in_the_sandbox_reaches_only_its_jobs_hosts(site, sandbox, monkeypatch):
    def broken(*_):
        raise OSError(0, "it is broken")

    if sandbox == "landlock":
        monkeypatch.setattr("turnkeeper.sandbox.bubblewrap.Bubblewrap", broken)
    site.configure('[tools]\nsandbox = "auto"\napprovals = "always"')
    with Website() as web:
        site.write("scripts/fetch.sh", f"curl -fsS {web.put('/a', 'hello')}")
        client = await site.serve(ScriptedModel("Unused."))
        job = await add(client, prompt="", script="fetch.sh")
        assert (await run(client, job))["reason"] == "script_failed" and not web.requests
        await client.request("PATCH", f"/v1/jobs/{job['id']}", {"hosts": [web.url]})
        assert (await run(client, job))["answer"]["text"] == "hello"
    ada, script = await client.as_user("ada"), {"schedule": "@daily", "script": f"pwd; ls {site.home}/scripts; true"}
    if sandbox == "landlock":  # There each of a member's commands needs an admin.
        assert "only Landlock works here" in await refusal(ada, "POST", "/v1/jobs", script)
    else:
        assert (await run(ada, await ada.post("/v1/jobs", script)))["answer"]["text"].endswith("users/ada/workspace")


@pytest.mark.real_server
async def test_a_script_from_the_command_line_is_not_run_twice_after_a_kill(site, provider):
    site.configure(provider.config())
    job = await site.json("cron", "add", "@yearly", "--script", "echo ran >> marks; sleep 60", "--tools", "web,patch")
    assert "patch" in job["tools"]
    client = await site.spawn()
    turn = await client.post(f"/v1/jobs/{job['id']}/run")
    await until((site.workspace / "marks").exists)
    await client.kill()
    client = await site.spawn()
    assert (await client.ended(turn))["reason"] == "effect_unknown"
    edit = ("--script", "cat marks", "--all-tools", "--schedule", "tomorrow at 7am", "--timezone", "Asia/Tokyo")
    assert "07:00 Asia/Tokyo" in (await site.cli("cron", "edit", job["id"], *edit)).stdout
    assert (await run(client, job))["answer"]["text"] == "ran" and not provider.requests
    (site.workspace / "marks").write_text("")
    assert (await run(client, job))["reason"] == "silent"
    shown = (await site.cli("cron", "show", job["id"])).stdout
    assert "Script:\ncat marks" in shown and "patch" not in shown and shown.endswith(":\nran\n")


@sqlite_only
async def test_the_command_line_moves_a_job_to_another_folder_and_says_who_hears_of_it(site, provider, tmp_path):
    site.configure(provider.config())
    assert "notifies nobody" in (await site.cli("cron", "add", "@yearly", "Look.", "--name", "a")).stderr
    (folder := tmp_path / "project").mkdir()
    assert (await site.json("cron", "edit", "a", "--workspace", folder))["workspace"] == str(folder)
    assert (await site.json("cron", "edit", "a", "--workspace", ""))["workspace"] is None
    assert (await site.cli("cron", "edit", "a", "--workspace", folder / "missing")).returncode == 2
