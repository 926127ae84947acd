"""Which skills the model is told of, and how much of each."""

import re

import pytest

from tests.features.skills.conftest import skill
from tests.support.stores import sqlite_only
from turnkeeper.testing import call

pytestmark = sqlite_only


def shelve(site, count, lead):
    for n in range(count):
        site.write(f"skills/s{n}/SKILL.md", skill(f"skill-{n}", description=f"{lead} For topic-{n}x."))


def listed(seen):
    return seen.system[seen.system.index("Skills. If one") :]


async def test_descriptions_are_whole_while_the_window_has_room_and_the_longest_are_cut_first(site, ask):
    shelve(site, 73, "Long. " * 70)
    site.write("skills/a/SKILL.md", skill("brief", description="A short one. " * 5 + "Whole."))
    site.write("skills/b/SKILL.md", skill("longest", description="x" * 1020 + " End"))
    roomy, tight, tiny = [listed(await ask(window=window)) for window in (128_000, 32_000, 16_000)]
    assert all(f"topic-{n}x" in roomy for n in range(73)) and "x End" in roomy and "…" not in roomy
    assert len(tight) < 32_000 * 4 * 0.085 and tight.count("…") == 74 and "Whole." in tight and "query" in tight
    assert "Long." not in tiny and "skill-72" in tiny and "query" in tiny


async def test_many_skills_do_not_crowd_the_prompt_and_each_can_be_found(site, ask):
    shelve(site, 500, "Long. " * 30)
    seen = await ask(call("skill_view", query="TOPIC-77x forms"), call("skill_view"), window=16_000)
    assert len(listed(seen)) < 5400 and re.search(r"and \d+ more", seen.system)
    assert re.fullmatch(r"- skill-77: .*topic-77x\.", seen.results[0])
    assert all(f"skill-{n}" in seen.results[1] for n in range(500)) and "offset=" in seen.results[1][-80:]


async def test_a_skill_that_cannot_be_used_is_not_listed_and_loading_it_says_why(site, ask):
    site.configure('[skills]\ndisabled = ["Off"]')
    site.write("skills/x/SKILL.md", skill("off"))
    site.write("skills/y/SKILL.md", skill("off"))
    site.write("skills/dos/SKILL.md", skill("dos", front="platforms: Windows, os2", description="Use when: old."))
    site.write("skills/unix/SKILL.md", skill("unix", front="platforms:\n- linux\n- darwin"))
    site.write("skills/torn/SKILL.md", "No front matter.")
    seen = await ask(*(call("skill_view", name=name) for name in ("off", "y", "dos", "torn", "")))
    assert listed(seen).splitlines()[1:] == ["- unix: Does things."] == seen.results[4:]
    reasons = ("is disabled", "is disabled", "only for windows and os2", "does not begin with front matter")
    assert all(reason in result for reason, result in zip(reasons, seen.results, strict=False))


@pytest.mark.parametrize(
    ("front", "is_listed"),
    [
        ("metadata:\n  hermes:\n    requires_toolsets: [files]", True),
        ("metadata: {hermes: {requires_tools: [terminal]}}", False),
        ("metadata:\n  hermes:\n    fallback_for_tools: [read_file]", False),
        ("disable-model-invocation: true", False),
    ],
)
async def test_a_skill_is_listed_only_for_the_agents_that_it_suits(site, ask, front, is_listed):
    site.write("skills/a/SKILL.md", skill("picky", front=front))
    seen = await ask(call("skill_view", name="picky"), tools=["skill_view", "read_file"])
    assert ("picky" in seen.system) == is_listed and "Steps." in seen.results[0]
