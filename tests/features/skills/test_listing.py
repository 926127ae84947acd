"""Which skills the model is told of, and how much of each."""

import re
import threading

from tests.features.skills.conftest import skill
from tests.support.stores import sqlite_only
from turnkeeper.features.skills import skills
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


async def test_skills_are_read_off_the_event_loop(site, ask, monkeypatch):
    threads, find = set(), skills.skill_files
    monkeypatch.setattr(skills, "skill_files", lambda *given: threads.add(threading.current_thread()) or find(*given))
    site.write("skills/a/SKILL.md", skill("a"))
    seen = await ask(text="/a now")
    assert "- a:" in seen.system and "Steps." in seen.message
    assert threads and threading.current_thread() not in threads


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


async def test_a_skill_is_listed_only_for_the_agents_that_it_suits(site, ask):
    fronts = {
        "suits": "metadata:\n  hermes:\n    requires_toolsets: [files]",
        "needy": "metadata: {hermes: {requires_tools: [terminal]}}",
        "spare": "metadata:\n  hermes:\n    fallback_for_tools: [read_file]",
        "manual": "disable-model-invocation: true",
    }
    for name, front in fronts.items():
        site.write(f"skills/{name}/SKILL.md", skill(name, front=front))
    seen = await ask(*(call("skill_view", name=name) for name in ("", *fronts)), tools=["skill_view", "read_file"])
    assert listed(seen).splitlines()[1:] == ["- suits: Does things."] and "manual" not in seen.results[0]
    assert all("Steps." in result for result in seen.results[1:])


async def test_a_field_that_is_invalid_or_means_something_else_does_not_cost_the_skill(site, ask):
    fronts = [
        "platforms: [linux",
        "metadata:\n  openclaw:\n    emoji: @",
        "platforms: [twitter]",
        "platforms: Linux/macOS",
    ]
    for number, front in enumerate(fronts):
        site.write(f"skills/{number}/SKILL.md", skill(f"s{number}", front=front))
    site.write("skills/4/SKILL.md", skill("'s4'\nstray words"))
    site.write("skills/5/SKILL.md", skill('"s5 #1"', description='"Use\nwhen: asked."'))
    seen = await ask(call("skill_view", name="s0"))
    assert re.findall("(?m)^- (.+?):", listed(seen)) == ["s0", "s1", "s2", "s3", "s4", "s5 #1"]
    assert re.search(r"(?s)Steps.*A field is ignored.*not valid YAML at line", seen.results[0])
