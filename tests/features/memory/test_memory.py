"""Memory and the search of earlier sessions, through the command line."""

import asyncio
import json

import pytest

from tests.support.cues import said
from tests.support.provider import call, say
from turnkeeper import Agent, testing
from turnkeeper.testing import FakeChannel, ScriptedModel


@pytest.mark.parametrize(("browser", "most"), [("enabled = false", 10_000), ('executable = "false"', 12_000)])
async def test_the_fixed_prompt_is_small(site, run, provider, browser, most):
    site.configure(f"[browser]\n{browser}")
    await run()
    assert len(provider.requests[0].data) < most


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


async def test_a_word_is_found_in_text_without_spaces(site, run):
    await site.cli("run", "我想去东京旅行")
    assert "东京旅行" in (await run(call("session_search", query="东京")))[1][0]


async def test_no_link_leads_memory_to_the_homes_secrets_or_outside(site, run, tmp_path):
    site.write(".env", "NOTE=plover")
    (site.home / "memories").mkdir()
    (site.workspace / "AGENTS.md").symlink_to(site.home / ".env")
    (site.home / "memories/MEMORY.md").symlink_to(tmp_path / "profile")
    system, results, _ = await run(call("memory", action="add", content="x"))
    assert "plover" not in system + str(results) and not (tmp_path / "profile").exists()
