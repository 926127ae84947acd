"""Skills, through the command line."""

import re

import pytest

from tests.support.provider import call, calls

SKILL = "---\nname: deploy\ndescription: Use when: shipping. Not for #drafts\n---\nRun the checks first.\n"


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


async def test_the_agent_writes_its_own_skill(site, run):
    attempts = [("../out", SKILL), ("deploy", "No front matter."), ("ops/deploy", SKILL), ("again", SKILL)]
    _, results, _ = await run(
        *(call("skill_manage", action="create", name=name, content=text) for name, text in attempts)
    )
    assert [result.startswith("Saved") for result in results] == [False, False, True, False]
    assert "- deploy:" in (await run(call("skill_manage", action="delete", name="deploy")))[0]
    assert list((site.home / "skills").rglob("*.md")) == []


async def test_skills_in_folders_of_one_name_are_told_apart(site, run):
    for cloud in ("aws", "gcp"):
        site.write(f"skills/{cloud}/ship/SKILL.md", SKILL)
    delete = call("skill_manage", action="delete", name="gcp/ship")
    system, results, _ = await run(call("skill_view", name="ship"), delete)
    assert "- gcp/ship:" in system and "may be any of" in results[0]
    assert [path.parts[-3] for path in site.home.glob("skills/*/*/SKILL.md")] == ["aws"]


@pytest.mark.parametrize("name", ['name: "deploy"', "name: deploy  # as in the folder", "# no name"])
async def test_a_colon_in_a_description_is_text_however_the_name_is_written(site, run, name):
    site.write("skills/deploy/SKILL.md", SKILL.replace("name: deploy", name))
    system, _, _ = await run()
    assert "- deploy: Use when: shipping. Not for #drafts" in system


async def test_prose_and_other_programs_fields_need_not_be_valid_yaml(site, run):
    site.write(
        "skills/a/SKILL.md", '---\nhint: [x] [y]\ntags:\n- a: b: c\ndescription: Use when: it\'s "late" 🌙\n---\n'
    )
    site.write("skills/b/SKILL.md", "---\nname: b7 # a comment\ndescription: >\n  Folded\n\n  lines\nv: 1\n---\n")
    site.write("skills/c/SKILL.md", "---\nv: 1\ndescription: 'Unclosed: it's\n---\n")
    system, _, warnings = await run()
    assert '- a: Use when: it\'s "late" 🌙' in system and "- b7: Folded lines" in system
    assert re.search(r"skipped.*c/SKILL.md: not valid YAML at line 3", warnings)


async def test_a_pasted_no_break_space_is_named(site, run):
    site.write("skills/deploy/SKILL.md", SKILL.replace("description: Use when: ", "description:\xa0Use when "))
    assert "no-break spaces" in (await run())[2]


async def test_no_link_leads_a_skill_to_the_homes_secrets(site, run):
    site.write(".env", "NOTE=plover")
    site.write("skills/deploy/SKILL.md", SKILL)
    (site.home / "skills/deploy/leak").symlink_to(site.home / ".env")
    for name in (own := (".env", ".git/config")):
        site.write(f"skills/deploy/{name}", "NOTE=plover")
    paths = ("leak", "../../.env", *own)
    system, results, _ = await run(*(call("skill_view", name="deploy", file_path=to) for to in paths))
    assert "- deploy:" in system and "plover" not in system + str(results)


@pytest.mark.parametrize("description", ["Ships it.", '"Ships it."'])
@pytest.mark.parametrize("other", ["tags: [\n  a,\n  b\n]", "tags:\n  - a\n# - b\n  - c", 'by: "two\nlines"'])
async def test_another_fields_layout_does_not_hide_a_skill(site, run, description, other):
    site.write("skills/deploy/SKILL.md", f"---\nname: 2048\ndescription: {description}\n{other}\n---\n")
    assert "- 2048: Ships it." in (await run())[0]
