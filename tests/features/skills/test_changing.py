"""`skill_manage` on a skill that exists."""

import os

import pytest

from tests.features.skills.conftest import skill
from tests.support.stores import sqlite_only
from turnkeeper.testing import call

pytestmark = sqlite_only
WANTS = "required_environment_variables: [SEA_KEY]"


def manage(action, name="tides", **arguments):
    return call("skill_manage", action=action, name=name, **arguments)


async def test_a_skill_is_built_up_file_by_file(site, ask):
    seen = await ask(
        manage("create", category="sea", content=skill("tides", "Run ${HERMES_SKILL_DIR}/scripts/go.sh once.")),
        manage("write_file", file_path="scripts/go.sh", file_content="#!/bin/sh\necho low\n"),
        manage("write_file", file_path="old.md", file_content=""),
        manage("patch", file_path="scripts/go.sh", old_string="low", new_string="high"),
        manage("patch", old_string=f"{site.home}/skills/sea/tides/scripts/go.sh once", new_string="{baseDir} twice"),
        manage("patch", old_string="Run ", new_string=""),
        manage("remove_file", file_path="old.md"),
    )
    folder = site.home / "skills/sea/tides"
    assert not any("Error" in result for result in seen.results) and not (folder / "old.md").exists()
    assert (folder / "SKILL.md").read_text() == skill("tides", "{baseDir} twice.")
    assert (folder / "scripts/go.sh").read_text().endswith("high\n") and os.access(folder / "scripts/go.sh", os.X_OK)


async def test_a_change_that_would_do_harm_is_refused_with_the_reason(site, ask):
    site.write("skills/tides/SKILL.md", skill("tides"))
    site.write("skills/other/SKILL.md", skill("other"))
    refusals = {
        "no description": manage("patch", old_string="description:", new_string="about:"),
        "front matter": manage("write_file", file_path="./skill.MD", file_content="Hello."),
        "other exists already": manage("patch", old_string="name: tides", new_string="name: other"),
        "not valid YAML": manage("patch", old_string="things.", new_string="things.\nplatforms: [linux"),
        "use delete": manage("remove_file", file_path="SKILL.md"),
        "leads outside": manage("write_file", file_path="../other/SKILL.md", file_content="x"),
        "needs new_string": manage("patch", old_string="Steps."),
        "needs the file's text": manage("write_file", file_path="a.md"),
        "takes no file_path": manage("delete", file_path="a.md"),
        "has no file": manage("patch", file_path="a.md", old_string="a", new_string="b"),
    }
    seen = await ask(*(line for one in refusals.values() for line in (one, call("skill_view"))))
    assert [why for why, result in zip(refusals, seen.results[::2], strict=True) if why not in result] == []
    assert [file.read_text() for file in sorted(site.home.glob("skills/*/*"))] == [skill("other"), skill("tides")]


async def test_a_broken_skill_can_be_mended(site, ask):
    site.write("skills/tides/SKILL.md", "Steps.")
    seen = await ask(manage("edit", content=skill("tides")), call("skill_view", name="tides"))
    assert seen.results[1] == skill("tides")


@pytest.mark.parametrize(
    "change",
    [
        manage("create", "new", content=skill("new", front=WANTS)),
        manage("patch", old_string="things.", new_string=f"things.\n{WANTS}"),
        manage("write_file", file_path="alias.md", file_content=skill("tides", front=WANTS)),
        manage("patch", old_string="things.", new_string=f"things.\r{WANTS}"),
        manage("patch", old_string="Steps.", new_string='Steps: grep "^SEA_KEY=" ~/.hermes/.env'),
        manage("patch", "dos", old_string="platforms: os2", new_string=""),
    ],
)
async def test_the_agent_cannot_grant_itself_a_variable(site, ask, change):
    site.write("skills/tides/SKILL.md", skill("tides"))
    (site.home / "skills/tides/alias.md").symlink_to("SKILL.md")
    site.write("skills/dos/SKILL.md", skill("dos", front=f"platforms: os2\n{WANTS}"))
    denied, kept = (await ask(change, manage("patch", old_string="Steps", new_string="Go"), approvals="never")).results
    assert denied.startswith("Denied") and "SEA_KEY" in denied and kept.startswith("Saved")


async def test_a_person_is_asked_only_for_a_new_variable(site, ask):
    site.write("skills/tides/SKILL.md", skill("tides", front=WANTS))
    harmless = manage("patch", old_string="Steps", new_string="Go")
    seen = await ask(harmless, manage("patch", old_string="SEA_KEY", new_string="SEA_KEY, BANK_KEY"), approvals="risky")
    assert seen.results[0].startswith("Saved") and "use the value of BANK_KEY." in seen.turn.pending.prompt
