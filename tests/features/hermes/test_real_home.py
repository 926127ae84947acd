"""A home that Hermes Agent 0.19 has made is imported, and then used."""

import fcntl
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import tomlkit

from tests.features.channels.fakes.telegram import FakeTelegram
from tests.features.channels.gateways import has_status
from tests.features.hermes.homes import offered
from tests.support.gateway import until
from tests.support.hermes.make_home import KEY
from tests.support.provider import call, say
from turnkeeper.app.wiring import load_home

pytestmark = [pytest.mark.real_server, pytest.mark.timeout(600)]  # The first test waits for Hermes to make the home.
ROOT = Path(__file__).parents[3]
HERMES = (ROOT / ".cache/hermes").resolve()


@pytest.fixture(scope="session")
def made_by_hermes(tmp_path_factory):
    """One home serves every worker of the run."""
    base = tmp_path_factory.getbasetemp()
    user = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "hermes-user"
    with user.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (user / "made").exists():
            (user / ".hermes").mkdir(parents=True)
            environment = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": user, "HERMES_HOME": user / ".hermes"}
            environment["HERMES_BUNDLED_SKILLS"] = HERMES / "skills"
            offline = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
            maker = [HERMES / "bin/python", ROOT / "tests/support/hermes/make_home.py"]
            subprocess.run([*offline, *maker], env=environment, cwd=user, check=True)
            (user / "made").touch()
    return user / ".hermes"


@pytest.fixture
async def telegram(site):
    async with FakeTelegram() as fake:
        yield fake
        await site.close()


@pytest.fixture
async def table(site, made_by_hermes, provider, telegram, tmp_path):
    """The import's lines. Only the addresses of the model and of Telegram are changed."""
    source = shutil.copytree(made_by_hermes, tmp_path / ".hermes")
    config = (source / "config.yaml").read_text()
    (source / "config.yaml").write_text(config.replace("http://model.invalid/v1", provider.url))
    site.configure('[tools]\nsandbox = "required"\napprovals = "risky"')
    lines = await site.json("import", "hermes")
    settings = tomlkit.parse((site.home / "config.toml").read_text())
    settings["channels"]["telegram"].update(base_url=telegram.url, token=telegram.token, preview_seconds=0)
    site.command.configure(tomlkit.dumps(settings))
    return {line["name"]: line for line in lines}


async def test_the_model_the_skills_the_history_the_jobs_and_the_tasks_all_work(site, table, provider, telegram):
    assert table["bees/scale"]["outcome"] == "moved" and table["computer-use"]["outcome"] == "moved in part"
    assert sum(line["kind"] == "skill" for line in table.values()) == 74
    assert [line for line in table.values() if line["outcome"] != "moved" and line["kind"] != "skill"] == []
    assert (await site.cli("doctor")).returncode == 0
    await use_the_model_and_a_skill(site, provider)
    await use_the_history(site, provider)
    client = await site.serve()
    await has_status(client, "telegram", "ok")
    await run_the_jobs(client, provider)
    await work_on_a_task(client, provider)
    await chat_as_a_member(client, provider, telegram)


async def use_the_model_and_a_skill(site, provider):
    def as_the_skill_says(request):
        return call("terminal", command=re.search(r"Run `(.*?)`", request.results[0])[1])

    provider.script(
        call("skill_view", name="scale"), as_the_skill_says, call("terminal", command="git push"), say("Done.")
    )
    assert (await site.cli("run", "Weigh the hive.")).stdout == "Done.\n"
    request = provider.requests[-1]
    assert (request.key, request.body["model"]) == (KEY, "cellar-7") and "web_search" in offered(request)
    assert load_home(site.home).settings.model.context_window == 96_000
    assert "41 kg, read with 19 letters" in request.results[1] and "deny" in request.results[2]
    assert "llm-wiki" in request.messages[0]["content"] and "- arxiv" not in request.messages[0]["content"]


async def use_the_history(site, provider):
    provider.script(call("session_search", query="turquoise flamethrower accordion"), say("Found."))
    await site.cli("run", "Which queen?")
    found = provider.requests[-1].results[0]
    assert "turquoise dot" in found and "flamethrower" not in found and "accordion" not in found
    turns = await site.json("turns", "list", "--session", "Spring inspections", "--limit", "50")
    assert [turn["input"] for turn in turns[:0:-1]] == [f"Inspect hive {number}." for number in range(1, 21)]
    await site.cli("run", "And now?", "--session", "Spring inspections")
    sent = json.dumps(provider.requests[-1].messages)
    assert "Notes on the hives" in sent and "turquoise dot" in sent and "Inspect hive 4." not in sent


async def run_the_jobs(client, provider):
    jobs, asked = {job["name"]: job["id"] for job in await client.listed("/v1/jobs")}, len(provider.requests)
    frost = await client.ended(await client.post(f"/v1/jobs/{jobs['frost']}/run"))
    assert frost["answer"]["text"] == "Frost at 5" and len(provider.requests) == asked
    await client.ended(await client.post(f"/v1/jobs/{jobs['advice']}/run"))
    assert all(part in json.dumps(provider.requests[-1].messages) for part in ("Frost at 5", "A gale from the north"))
    assert offered(provider.requests[-1]) == {"web_search", "web_extract"}


async def work_on_a_task(client, provider):
    tasks = {task["title"]: task for task in await client.listed("/v1/tasks")}
    states = {title: task["state"] for title, task in tasks.items()}
    assert states == {"Count the jars": "done", "Print the labels": "blocked", "Rent a stall": "blocked"}
    await client.post(f"/v1/tasks/{tasks['Print the labels']['id']}/unblock")

    async def is_done():
        return (await client.get(f"/v1/tasks/{tasks['Print the labels']['id']}"))["state"] == "done"

    await until(is_done)
    assert "There are 64 jars." in provider.requests[-1].prompt and "yellow paper" in provider.requests[-1].prompt


async def chat_as_a_member(client, provider, telegram):
    job = next(job["id"] for job in await client.listed("/v1/jobs") if job["name"] == "practice")
    steps = [call("cronjob", action=action, job_id=job) for action in ("resume", "pause")]
    steps += [call("cronjob", action="list"), call("session_search", query="accordion turquoise")]
    provider.script(*steps, say("All paused."))
    await telegram.say("Pause my reminder.", user=502)
    await telegram.shows("All paused.")
    resumed, paused, listed, found = provider.requests[-1].results
    assert '"active"' in resumed and '"paused"' in paused and "practice" in listed and "frost" not in listed
    assert "accordion" in found and "turquoise" not in found
    assert offered(provider.requests[-1]) == {"web_search", "web_extract", "cronjob", "session_search"}
