"""The tools for memory and search, called as the runner calls them."""

import pytest

from tests.support.home_tools import CAP
from turnkeeper.tools.protocol import ToolError


async def test_a_search_shows_whole_turns_and_counts_the_rest(runtime, prepare):
    for _ in range(12):
        await runtime.run("The heron " + "waits " * 200)
    text = (await prepare("session_search", query="heron", limit=12).run()).text
    assert len(text.encode()) <= CAP and f"[The first {text.count('Answer: Noted.')} of 12 turns." in text


async def test_a_request_shows_the_whole_entry_that_would_go(site, prepare):
    site.write("memories/USER.md", "Likes tea.\n§\nAllergic to nuts, and to tea tree oil.\n")
    forgetting = prepare("memory", action="remove", target="user", old_text="oil").show()
    assert "USER.md" in forgetting and forgetting.endswith("\n-Allergic to nuts, and to tea tree oil.")


async def test_a_file_in_another_encoding_is_not_changed(site, prepare):
    (site.home / "memories").mkdir(exist_ok=True)
    (site.home / "memories/MEMORY.md").write_bytes(data := "Шлюз закрыт".encode("cp1251"))
    with pytest.raises(ToolError, match="not UTF-8"):
        await prepare("memory", action="add", content="Мост открыт").run()
    assert (site.home / "memories/MEMORY.md").read_bytes() == data
