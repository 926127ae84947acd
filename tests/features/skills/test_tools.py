"""The tools for skills, called as the runner calls them."""

import re

import pytest

from tests.support.home_tools import CAP
from turnkeeper.tools.protocol import ToolError

FRONT = "---\nname: deploy\ndescription: Shipping.\n---\n"


async def test_a_long_skill_comes_in_pages(site, prepare):
    site.write("skills/deploy/SKILL.md", text := FRONT + "".join(f"Schritt {n}: prüfen.\n" for n in range(300)))
    read, offset = "", "0"
    while offset:
        page = (await prepare("skill_view", name="deploy", offset=int(offset)).run()).text
        assert len(page.encode()) <= CAP
        body, offset = re.fullmatch(r"(?s)…?(.*?)(?:…\n\[.*offset=(\d+)\.\])?", page).groups()
        read += body
    assert read == text


async def test_a_request_shows_the_change_or_the_files_that_would_go(site, prepare):
    site.write("skills/deploy/SKILL.md", FRONT + "Test first.\n")
    site.write("skills/deploy/scripts/ship.sh", "")
    editing = prepare("skill_manage", action="edit", name="deploy", content=FRONT + "Just ship.").show()
    assert editing.endswith("\n-Test first.\n+Just ship.")
    deleting = prepare("skill_manage", action="delete", name="deploy").show()
    assert deleting.endswith("skills/deploy, with 2 files\nSKILL.md\nscripts/ship.sh")


async def test_a_file_in_another_encoding_is_not_shown(site, prepare):
    site.write("skills/deploy/SKILL.md", FRONT)
    (site.home / "skills/deploy/steps.md").write_bytes("Шлюз закрыт".encode("cp1251"))
    with pytest.raises(ToolError, match="not UTF-8"):
        await prepare("skill_view", name="deploy", file_path="steps.md").run()
