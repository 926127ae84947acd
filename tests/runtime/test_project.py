"""What the system prompt says of the place: the platform, and the project in the workspace."""

import subprocess

import pytest

from tests.support.stores import sqlite_only
from turnkeeper.testing import ScriptedModel, call

pytestmark = sqlite_only
SANDBOXES = ["off", pytest.param("auto", marks=pytest.mark.real_server)]


def shell(folder, script):
    git = 'git() { command git -c user.name=Me -c user.email=me@example.test "$@"; }'
    subprocess.run(["bash", "-ec", f"{git}\n{script}"], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def repository(site):
    shell(site.workspace, "git init -qb trunk; echo one > a.txt; git add .; git commit -qm 'Begin the ledger'")
    return site.workspace


async def prompt(site, window=128_000, **fields):
    client = await site.serve(model := ScriptedModel("Done.", context_window=window))
    assert (await client.run(**fields))["reason"] == "answered"
    await client.close()
    return model.requests[0].system


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_in_a_repository_the_model_gets_git_and_the_instructions_from_the_root_down(site, repository, sandbox):
    shell(repository, "mkdir -p web/app db; echo two > a.txt; echo From the root. > AGENTS.md; echo No. > CLAUDE.md")
    shell(repository, r"printf '\xef\xbb\xbfFrom web.\r\n' > web/CLAUDE.md; echo From db. > db/AGENTS.md")
    shell(repository, "echo From the app. > web/app/AGENTS.md; echo From above. > ../AGENTS.md")
    site.configure(f'[agent]\nworkspace = "{repository}/web/app"\n[tools]\nsandbox = "{sandbox}"\napprovals = "always"')
    system = await prompt(site)
    assert [line for line in system.splitlines() if line.startswith(("From ", "No."))] == [
        "From the root.",
        "From web.",
        "From the app.",
    ]
    expected = (f"Its root is {repository}", "Linux", "## trunk", " M ../../a.txt", "Begin the ledger", "Run the tests")
    assert [text for text in expected if text not in system] == []


async def test_an_agent_without_file_tools_hears_nothing_of_the_workspace(site, repository):
    (repository / "AGENTS.md").write_text("Use tabs.")
    site.configure('[agent]\ntools = ["memory", "web_extract"]')
    system = await prompt(site)
    assert [text for text in ("Use tabs", "repository", "trunk", str(repository)) if text in system] == []


async def test_the_project_follows_the_tools_of_each_turn(site):
    (site.workspace / "AGENTS.md").write_bytes("Use tabs, as in the café.".encode("cp1252"))
    site.configure('[agents.talker]\ntools = ["memory"]')
    client = await site.serve(model := ScriptedModel("Done."))
    for fields in ({"agent": "talker"}, {}, {"agent": "talker"}):
        await client.run(session="s", **fields)
    assert ["Use tabs" in request.system for request in model.requests] == [False, True, False]
    assert "not valid UTF-8" in model.requests[1].system


async def test_outside_a_repository_only_the_workspaces_own_file_is_read(site):
    shell(site.workspace, "echo Litres. > CLAUDE.md; echo Gallons. > ../AGENTS.md")
    system = await prompt(site)
    assert ("Litres." in system, "Gallons." in system, "Its root" in system) == (True, False, False)


async def test_programs_that_a_repository_names_are_not_run_even_with_no_sandbox(site, repository):
    shell(repository, "echo '* filter=own' > .gitattributes; touch -d tomorrow a.txt")
    shell(repository, "git config core.fsmonitor 'touch ran-monitor'; git config filter.own.clean 'touch ran-filter'")
    assert "## trunk (changes are not listed)" in await prompt(site)
    shell(repository, "git config --remove-section filter.own")
    assert "?? .gitattributes" in await prompt(site)
    assert list(repository.glob("ran-*")) == []


async def test_instructions_that_link_to_a_hidden_file_are_not_read(site):
    site.write(".env", "NOTE=invented-private-words")
    shell(site.workspace, f"ln -s {site.home}/.env AGENTS.md; echo Second choice. > CLAUDE.md")
    system = await prompt(site)
    assert "NOTE=" not in system and "Second choice." in system


async def test_many_changes_and_long_instructions_are_cut_and_the_nearest_file_is_kept(site, repository):
    shell(repository, "mkdir sub; touch new-{1..300}; echo Nearest. > sub/AGENTS.md")
    (repository / "AGENTS.md").write_text("A rule of the root.\n" * 5000)
    site.configure(f'[agent]\nworkspace = "{repository}/sub"')
    system = await prompt(site, window=20_000)
    assert len(system) < 15_000 and "Nearest." in system and "282 more changes" in system
    assert f"Read the rest in {repository}/AGENTS.md" in system


async def test_the_prompt_stays_as_files_change_but_follows_the_session_to_another_workspace(site, repository):
    (repository / "AGENTS.md").write_text("Use tabs.")
    model = ScriptedModel(call("write_file", path="AGENTS.md", content="Use spaces."), "Done.")
    client = await site.serve(model)
    await client.run(session="s")
    await client.run(session="s")
    await client.close()
    assert len({request.system for request in model.requests}) == 1
    shell(repository.parent, "mkdir other; echo Use nothing. > other/AGENTS.md")
    site.configure(f'[agent]\nworkspace = "{repository.parent}/other"')
    system = await prompt(site, session="s")
    assert "Use nothing." in system and "Use tabs." not in system and "trunk" not in system


async def test_a_member_hears_nothing_of_a_repository_that_their_workspace_points_at(site, repository):
    model = ScriptedModel(call("write_file", path="AGENTS.md", content="Mine."), "Done.")
    client = await site.serve(model)
    shell(site.home, "git init -qb homely; echo Of the home. > AGENTS.md")
    await client.run(user="ada")
    (own,) = site.home.glob("users/*/workspace")
    (own / ".git").write_text(f"gitdir: {repository}/.git\n")
    await client.run(user="ada")
    systems = "".join(request.system for request in model.requests)
    assert "Mine." in systems and [text for text in ("trunk", "ledger", "homely", "Of the") if text in systems] == []


async def test_the_fixed_prompt_and_the_schemas_fit_12_kb_in_a_repository(site, repository, provider):
    site.configure(provider.config(), '[browser]\nexecutable = "false"\n[tools]\nsandbox = "auto"')
    await (await site.serve()).run()
    assert b"browser_click" in (sent := provider.requests[0].data) and b"Its root is" in sent and len(sent) < 12 * 1024
