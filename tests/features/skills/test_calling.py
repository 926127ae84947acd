"""`/NAME`, and skills that a job begins with."""

import re

import pytest

from tests.features.channels.conftest import platform  # noqa: F401 - a fixture
from tests.features.channels.gateways import connected, echo
from tests.features.skills.conftest import skill
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper import Agent
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.testing import FakeChannel, ScriptedModel, call

RULES = "".join(f"Rule {n}: weigh the parcel.\n" for n in range(1000))


async def test_a_message_is_stored_as_typed_and_its_key_outlasts_a_change_of_the_skill(site):
    site.write("skills/ship/SKILL.md", skill("ship-it", "Check twice."))
    client = await site.serve(model := ScriptedModel("Done."))
    turn = await client.run("/Ship_It the site", key="k")
    assert turn["input"] == "/Ship_It the site"
    assert re.search(r"(?s)Check twice\..*\n/Ship_It the site$", model.requests[0].messages[0].text)
    site.write("skills/ship/SKILL.md", skill("ship-it", front="platforms: [os2]"))
    assert (await client.submit("/Ship_It the site", key="k"))["id"] == turn["id"]
    status, refusal = await client.request("POST", "/v1/turns", {"input": "/ship-it"})
    assert status == 400 and "only for os2" in str(refusal)


@sqlite_only
async def test_only_the_skills_of_the_space_and_the_agent_can_be_called(site, ask):
    site.configure('[skills]\ndisabled = ["off"]')
    site.write("skills/off/SKILL.md", skill("off"))
    site.write("skills/etc/SKILL.md", skill("etc"))
    site.write("users/ada/skills/tax/SKILL.md", skill("1040 Forms"))
    assert "Steps." in (await ask(text="/1040-forms now", user="ada")).message
    assert (await ask(text="/1040-forms now", user="bo")).message == "/1040-forms now"
    assert (await ask(text="/etc now", tools=["read_file"])).message == "/etc now"
    assert (await ask(text="/etc/hosts is what?")).message == "/etc/hosts is what?"
    with pytest.raises(InvalidInputError, match="off is disabled"):
        await ask(text="/off")


@sqlite_only
async def test_a_long_skill_goes_on_where_its_first_page_ends(site, ask):
    site.write("skills/manual/SKILL.md", skill("manual", "See ${SKILL_DIR}/a.md.\n" + RULES))
    site.write("skills/manual/a.md", "")

    def read_on(request):
        return call("skill_view", name="manual", offset=int(re.search(r"offset=(\d+)", request.messages[0].text)[1]))

    seen = await ask(read_on, text="/manual", window=20_000)
    assert "a.md]" in seen.message and "Rule 999" not in seen.message
    assert RULES in seen.message.partition("…\n[")[0] + seen.results[0].removeprefix("…")


@sqlite_only
async def test_a_job_gets_a_long_skill_whole_only_if_it_could_not_read_on(site):
    site.configure('[agents.bare]\ntools = ["read_file"]')
    site.write("skills/manual/SKILL.md", skill("manual", RULES))
    client = await site.serve(model := ScriptedModel("Done.", context_window=20_000))
    for count, more in enumerate(({}, {"agent": "bare"}), 1):
        job = await client.post("/v1/jobs", {"prompt": "Go.", "schedule": "1h", "skills": ["manual"], **more})
        await client.post(f"/v1/jobs/{job['id']}/run")
        await until(lambda count=count: len(model.requests) == count)
    paged, whole = (request.system for request in model.requests)
    assert "Rule 999" not in paged and 'skill_view with name="manual"' in paged and RULES.strip() in whole


async def test_in_a_chat_commands_win_and_a_retry_gets_the_skill_as_it_is_now(site):
    site.configure('[skills]\ndisabled = ["off"]')
    for name in ("ship", "status", "off"):
        site.write(f"skills/{name}/SKILL.md", skill(name, "Old words."))
    model = ScriptedModel(call("clarify", question="Where?"), "Done.")
    async with FakeChannel(Agent(model), home=site.home) as chat:
        replies = {"/skills": "^/ship: Does things.$", "/status": "Session", "/off": "disabled", "/shpi": "mean /ship"}
        for line, reply in (replies | {"/ship it": "Where", "/ship again": "Done"}).items():
            await chat.say(line)
            assert re.search(reply, await chat.reply())
        assert re.search(r"(?s)Old words.*/ship again$", model.requests[-1].messages[-1].text)
        site.write("skills/ship/SKILL.md", skill("ship", "New words."))
        await chat.say("/retry")
        await chat.reply()
    assert re.findall(r"\w+ words\.", model.requests[-1].messages[-1].text) == ["New words."]


@sqlite_only
async def test_a_group_calls_a_skill_without_a_mention_as_the_list_spells_it(site, platform):  # noqa: F811
    site.write("skills/ship/SKILL.md", skill("ship-it"))
    await connected(site, platform, lambda request: f"{echo(request)} {'Steps.' in request.messages[-1].text}")
    mark, name = ("/", "ship_it") if platform.name == "telegram" else ("!", "ship-it")
    await platform.say(f"{mark}another_bots", "group")
    await platform.say(f"{mark}{name} now", "group")
    await platform.shows(f"Echo /{name} now True")
    await platform.say(f"{mark}skills", "group")
    await platform.shows(f"{name}: Does things.")
    assert len(platform.messages) == 2
