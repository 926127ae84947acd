"""Skills, memory and search, through the command line."""

import asyncio
import json

import pytest

from tests.support.cues import said
from tests.support.provider import call, calls, say
from turnkeeper import Agent, testing
from turnkeeper.testing import FakeChannel, ScriptedModel

SKILL = "---\nname: deploy\ndescription: Use when: shipping. Not for #drafts\n---\nRun the checks first.\n"


@pytest.fixture
def run(site, provider):
    """Runs a turn with these calls, and gives the system prompt, the results and standard error."""
    site.configure(provider.config())

    async def run(*responses, session=()):
        provider.script(*responses, say("Done."))
        done = await site.cli("run", "Work.", *session)
        assert done.returncode == 0, done.stderr
        return provider.requests[-1].messages[0]["content"], provider.requests[-1].results, done.stderr

    return run


async def test_the_fixed_prompt_is_within_ten_kilobytes(run, provider):
    await run()
    assert len(provider.requests[0].data) < 9000


async def test_skills_are_listed_by_name_and_loaded_on_demand(site, run):
    site.write("skills/ops/deploy/SKILL.md", "\ufeff" + SKILL.replace("\n", "\r\n"))
    site.write("skills/ops/deploy/references/steps.md", "Step one.")
    site.write("skills/folded/skill.md", "---\ndescription: >\n  Two\n  lines.\ntags: [a]\n---\n")
    site.write("skills/long/SKILL.md", '---\nname: "long"\ndescription: One.\n\n  Two.\n---\n')
    site.write("skills/broken/SKILL.md", "---\ndescription: [\n---\n")
    views = [{"name": "deploy"}, {"name": "ops/deploy", "file_path": "references/steps.md"}, {"name": "deplyo"}]
    system, results, warnings = await run(calls(*(("skill_view", view) for view in views)))
    assert "- deploy: Use when: shipping. Not for #drafts" in system and "- folded: Two lines." in system
    assert "- long: One. Two." in system
    assert "Run the checks" not in system and "broken/SKILL.md: not valid YAML" in warnings
    assert "Run the checks first." in results[0] and "references/steps.md" in results[0]
    assert results[1] == "Step one." and 'Did you mean "deploy"?' in results[2]


async def test_many_skills_do_not_crowd_the_prompt(site, run, provider):
    for n in range(500):
        site.write(f"skills/s{n}/SKILL.md", f"---\nname: skill-{n}\ndescription: {'Long. ' * 30}\n---\n")
    system, (listing,), _ = await run(call("skill_view"))
    assert len(system) < 4000 and "skill-499" in listing


async def test_the_agent_writes_its_own_skill(site, run):
    attempts = [("../out", SKILL), ("deploy", "No front matter."), ("ops/deploy", SKILL), ("again", SKILL)]
    _, results, _ = await run(
        *(call("skill_manage", action="create", name=name, content=text) for name, text in attempts)
    )
    assert [result.startswith("Saved") for result in results] == [False, False, True, False]
    assert "- deploy:" in (await run(call("skill_manage", action="delete", name="deploy")))[0]
    assert list((site.home / "skills").rglob("*.md")) == []


async def test_no_link_leads_these_tools_to_the_homes_secrets_or_outside(site, run, tmp_path):
    site.write(".env", "NOTE=plover")
    site.write("skills/deploy/SKILL.md", SKILL)
    (site.home / "memories").mkdir()
    (site.home / "skills/deploy/leak").symlink_to(site.home / ".env")
    (site.workspace / "AGENTS.md").symlink_to(site.home / ".env")
    (site.home / "memories/MEMORY.md").symlink_to(tmp_path / "profile")
    reads = [call("skill_view", name="deploy", file_path=path) for path in ("leak", "../../.env")]
    system, results, _ = await run(*reads, call("memory", action="add", content="x"))
    assert "plover" not in system + str(results) and not (tmp_path / "profile").exists()


async def test_memory_reaches_new_sessions_and_leaves_a_running_ones_prefix_alone(site, run):
    site.write("SOUL.md", "You are Ada.")
    site.write("memories/USER.md", "Lives in Oslo.\r\n§\r\nLikes tea.")
    (site.workspace / "AGENTS.md").write_text("Use tabs.")
    changes = [
        call("memory", action="replace", target="user", old_text="tea", content="Likes coffee."),
        call("memory", action="remove", target="user", old_text="Li"),
        call("memory", action="add", content="The port is 8080."),
        call("memory", action="add", content="x" * 7000),
    ]
    before, results, _ = await run(*changes, session=("--session", "s"))
    assert all(text in before for text in ("You are Ada.", "Use tabs.", "Likes tea."))
    assert [result.startswith("Saved") for result in results] == [True, False, True, False]
    assert (site.home / "memories/USER.md").read_text() == "Lives in Oslo.\n§\nLikes coffee.\n"
    assert (await run(session=("--session", "s")))[0] == before
    after, *_ = await run()
    assert all(text in after for text in ("Likes coffee.", "The port is 8080."))


async def test_turns_that_remember_at_once_lose_nothing(site):
    def remember(request):
        return "Done." if len(request.messages) > 1 else testing.call("memory", action="add", content=said(request)[0])

    client = await site.serve(ScriptedModel(remember))
    await asyncio.gather(*(client.run(f"fact-{n}") for n in range(30)))
    assert len(set((site.home / "memories/MEMORY.md").read_text().split("§"))) == 30


async def test_earlier_sessions_are_searched(site, run, provider):
    provider.script(say("The plover nests in June."))
    await site.cli("run", "When?", "--session", "birds")
    either = call("session_search", query='"plover" OR walrus*')
    _, results, _ = await run(either, call("session_search", query="walrus"))
    assert "session birds" in results[0] and "nests in June" in results[0] and results[1] == "Nothing was found."


@pytest.mark.parametrize("through", [[], [testing.call("delegate_task", goal="Search.")]], ids=["itself", "a child"])
async def test_one_chat_user_cannot_search_anothers_sessions(tmp_path, through):
    search = testing.call("session_search", query="plover")
    model = ScriptedModel("Noted.", search, "Found.", *through, search, "Searched.")
    async with FakeChannel(Agent(model), home=tmp_path, users=["ann", "bob"]) as chat:
        for user, text in (("ann", "My plover is ill."), ("ann", "Search."), ("bob", "Search.")):
            await chat.say(text, user=user, chat=user)
            await chat.reply()
    assert "is ill" in said(model.requests[2])[-1]
    assert "is ill" not in json.dumps([said(request) for request in model.requests[3:]])


async def test_skills_in_folders_of_one_name_are_told_apart(site, run):
    for cloud in ("aws", "gcp"):
        site.write(f"skills/{cloud}/ship/SKILL.md", SKILL)
    delete = call("skill_manage", action="delete", name="gcp/ship")
    system, results, _ = await run(call("skill_view", name="ship"), delete)
    assert "- gcp/ship:" in system and "may be any of" in results[0]
    assert [path.parts[-3] for path in site.home.glob("skills/*/*/SKILL.md")] == ["aws"]


async def test_a_word_is_found_in_text_without_spaces(site, run):
    await site.cli("run", "我想去东京旅行")
    assert "东京旅行" in (await run(call("session_search", query="东京")))[1][0]


@pytest.mark.parametrize("name", ['name: "deploy"', "name: deploy  # as in the folder", "# no name"])
async def test_a_colon_in_a_description_is_text_however_the_name_is_written(site, run, name):
    site.write("skills/deploy/SKILL.md", SKILL.replace("name: deploy", name))
    system, _, _ = await run()
    assert "- deploy: Use when: shipping. Not for #drafts" in system
