"""The tools for skills, memory and search, called as the runner calls them."""

import re

import pytest

from turnkeeper import Agent, Runtime
from turnkeeper.testing import ScriptedModel
from turnkeeper.tools.protocol import Context, ToolError

CAP = 2000
FRONT = "---\nname: deploy\ndescription: Shipping.\n---\n"


@pytest.fixture
async def runtime(site):
    async with Runtime(Agent(ScriptedModel(*["Noted. " + "More. " * 200] * 12)), home=site.home) as opened:
        yield opened


@pytest.fixture
def prepare(runtime, site):
    context = Context(site.workspace, "s", "t", "c", output_cap=CAP)
    return lambda tool, **arguments: runtime._engine.builder.tools[tool].prepare(arguments, context)


async def test_a_long_skill_comes_in_pages(site, prepare):
    site.write("skills/deploy/SKILL.md", text := FRONT + "".join(f"Schritt {n}: prüfen.\n" for n in range(300)))
    read, offset = "", "0"
    while offset:
        page = (await prepare("skill_view", name="deploy", offset=int(offset)).run()).text
        assert len(page.encode()) <= CAP
        body, offset = re.fullmatch(r"(?s)…?(.*?)(?:…\n\[.*offset=(\d+)\.\])?", page).groups()
        read += body
    assert read == text


async def test_a_search_shows_whole_turns_and_counts_the_rest(runtime, prepare):
    for _ in range(12):
        await runtime.run("The heron " + "waits " * 200)
    text = (await prepare("session_search", query="heron", limit=12).run()).text
    assert len(text.encode()) <= CAP and f"[The first {text.count('Answer: Noted.')} of 12 turns." in text


async def test_a_request_shows_the_whole_entry_or_the_files_that_would_go(site, prepare):
    site.write("memories/USER.md", "Likes tea.\n§\nAllergic to nuts, and to tea tree oil.\n")
    site.write("skills/deploy/SKILL.md", FRONT + "Test first.\n")
    site.write("skills/deploy/scripts/ship.sh", "")
    forgetting = prepare("memory", action="remove", target="user", old_text="oil").show()
    assert "USER.md" in forgetting and forgetting.endswith("\n-Allergic to nuts, and to tea tree oil.")
    editing = prepare("skill_manage", action="edit", name="deploy", content=FRONT + "Just ship.").show()
    assert editing.endswith("\n-Test first.\n+Just ship.")
    deleting = prepare("skill_manage", action="delete", name="deploy").show()
    assert deleting.endswith("skills/deploy, with 2 files\nSKILL.md\nscripts/ship.sh")


async def test_a_file_in_another_encoding_is_neither_shown_nor_changed(site, prepare):
    site.write("skills/deploy/SKILL.md", FRONT)
    (site.home / "memories").mkdir(exist_ok=True)
    for name in ("skills/deploy/steps.md", "memories/MEMORY.md"):
        (site.home / name).write_bytes(data := "Шлюз закрыт".encode("cp1251"))
    for prepared in (
        prepare("skill_view", name="deploy", file_path="steps.md"),
        prepare("memory", action="add", content="Мост открыт"),
    ):
        with pytest.raises(ToolError, match="not UTF-8"):
            await prepared.run()
    assert (site.home / "memories/MEMORY.md").read_bytes() == data
