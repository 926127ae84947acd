"""The commands that a skill names: its folder, and its variables."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from tests.features.skills.conftest import skill
from tests.support.stores import sqlite_only
from turnkeeper.testing import call

pytestmark = sqlite_only
KEY = "invented-private-words"
SPELLINGS = [
    "sh ${HERMES_SKILL_DIR}/scripts/go.sh",
    'sh "${CLAUDE_SKILL_DIR}/scripts/go.sh"',
    "sh '{baseDir}/scripts/go.sh'",
    'echo "$(sh SKILL_DIR/scripts/go.sh)"',
    'GO=~/.hermes/skills/tides/scripts/go.sh; sh "$GO"',
    'sh "${HERMES_HOME:-$HOME/.hermes}/skills/sea/tides/scripts/go.sh"',
    "cd ${SKILL_DIR} && scripts/go.sh",
]


def script(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)


def as_written(request):
    return call("terminal", command="; ".join(re.findall("`(.+?)`", request.messages[-1].text)))


def printed(result):
    return json.loads(result)["output"].split()


async def test_every_spelling_of_the_folder_runs_as_written_in_an_awkward_home(site, ask):
    home = site.home.with_name("Ann's $home (é)")
    shutil.copytree(site.home, home)
    script(home / "skills/sea/tides/scripts/go.sh", "echo high")
    body = "\n".join(f"Don't wait, it's \"time: `{command}`" for command in SPELLINGS)
    (home / "skills/sea/tides/SKILL.md").write_text(skill("tides", body))
    seen = await ask(call("skill_view", name="tides"), as_written, home=home)
    assert printed(seen.results[1]) == ["high"] * len(SPELLINGS)
    assert f"Its folder is {home}/skills/sea/tides," in seen.results[0]


async def test_a_shell_variable_of_the_skills_own_and_its_scripts_are_left_alone(site, ask):
    site.write("skills/a/SKILL.md", text := skill("a", "SKILL_DIR=/opt/x\nls ${SKILL_DIR}/bin $MY_SKILL_DIR/bin"))
    site.write("skills/a/go.sh", "echo ${HERMES_SKILL_DIR}")
    body, file = (await ask(call("skill_view", name="a"), call("skill_view", name="a", file_path="go.sh"))).results
    assert body.startswith(text) and file == "echo ${HERMES_SKILL_DIR}"


@pytest.mark.real_server
@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_scripts_run_in_the_sandbox_for_members_and_from_plugins(site, ask, hooks, backend):
    site.configure('[tools]\nsandbox = "auto"\nlandlock_for_members = true')
    hooks.plugin("sea", "def register(ctx): ctx.register_skill('waves', __path__[0] + '/waves', 'Waves.')")
    site.write(".env", f"WAVE_KEY={KEY}")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root, mock.patch.dict(os.environ):  # Plugins export .env.
        shutil.copytree(site.home, home := Path(root, "my home"))
        if backend == "landlock":
            script(Path(root, "programs/bwrap"), "exit 1")
            os.environ["PATH"] = f"{root}/programs:{os.environ['PATH']}"
        for folder in (home / "skills/tides", home / "users/ada/skills/own", home / "plugins/sea/waves"):
            shown = 'cd "${0%/*}"; cat ../__init__.py .env .envrc prod.env .git/config 2>/dev/null; true'
            script(folder / "go.sh", f'echo "ran:${{#WAVE_KEY}}"; {shown}')
            front = "required_environment_variables: [WAVE_KEY]"
            (folder / "SKILL.md").write_text(skill(folder.name, "Run `${SKILL_DIR}/go.sh`.", front))
        for name in (".env", ".envrc", "prod.env", ".git/config"):
            script(home / "plugins/sea/waves" / name, "private")
        for user, names, length in ((None, ("tides", "waves"), len(KEY)), ("ada", ("tides", "own", "waves"), 0)):
            lines = (line for name in names for line in (call("skill_view", name=name), as_written))
            seen = await ask(*lines, home=home, user=user)
            assert list(map(printed, seen.results[1::2])) == [[f"ran:{length}"]] * len(names)


async def test_a_skill_that_reads_hermes_env_file_gets_what_ours_holds(site, ask, monkeypatch):
    monkeypatch.setenv("SHELLS_TOKEN", KEY)
    site.write(".env", f"SEA_TOKEN={KEY}\nBANK_KEY=other\nCHARTS_PATH=/charts")
    body = (
        'grep -e "^SEA_TOKEN=" -e "^SHELLS_TOKEN=" "${HERMES_HOME:-$HOME/.hermes}/.env"\n'
        "Set `CHARTS_PATH` in ~/.hermes/.env, and never `BANK_KEY`."
    )
    site.write("skills/tides/SKILL.md", skill("tides", body))
    lengths = call("terminal", command="echo ${#SEA_TOKEN} ${#SHELLS_TOKEN} ${#BANK_KEY} $CHARTS_PATH")
    seen = await ask(call("skill_view", name="tides"), lengths)
    assert "Set for this skill: SEA_TOKEN, CHARTS_PATH." in seen.results[0]
    assert printed(seen.results[1]) == [str(len(KEY)), "0", "0", "/charts"]


async def test_a_missing_variable_is_named_with_where_to_set_it(site, ask):
    fronts = [
        "required_environment_variables:\n  - name: SEA_KEY\n    prompt: Get one: it is free\n  - PORT_CITY",
        "prerequisites:\n  env_vars: [SEA_KEY, PORT_CITY]",
        "setup:\n  collect_secrets:\n    env_var: SEA_KEY\nrequired_environment_variables: PORT_CITY",
        'metadata: {"openclaw": {"requires": {"env": ["SEA_KEY", "PORT_CITY"]}}}',
    ]
    site.write(".env", "PORT_CITY=Rotterdam")
    for number, front in enumerate(fronts):
        site.write(f"skills/s{number}/SKILL.md", skill(f"s{number}", front=front, description="Use when: sailing."))
    seen = await ask(*(call("skill_view", name=f"s{number}") for number in range(len(fronts))))
    assert len(seen.results) == len(fronts)
    for result in seen.results:
        assert re.search(rf"required variable SEA_KEY.* is not set. Add it to {site.home}/.env", result)
        assert "Set for this skill: PORT_CITY." in result and "Rotterdam" not in result


async def test_a_command_gets_the_variables_of_the_skill_that_it_names(site, ask, monkeypatch):
    monkeypatch.setenv("SEA_KEY", KEY)
    site.write(".env", "PORT_CITY=Rotterdam\nUNDECLARED=Ghent")
    site.write("skills/tides/SKILL.md", skill("tides", front="prerequisites: {env_vars: [SEA_KEY, PORT_CITY]}"))
    script(go := site.home / "skills/tides/go.sh", "echo $SEA_KEY $PORT_CITY $UNDECLARED")
    script(site.home / "skills/tides-2/go.sh", "echo $SEA_KEY $PORT_CITY")
    script(site.workspace / "go.sh", "echo $SEA_KEY $PORT_CITY $UNDECLARED")
    commands = [str(go), 'PORT_CITY="$PORT_CITY" UNDECLARED="$UNDECLARED" ./go.sh', "./go.sh", f"{go.parent}-2/go.sh"]
    calls = [call("terminal", command=one) for one in commands]
    seen = await ask(*calls, call("terminal", command="./go.sh", workdir=str(go.parent)))
    both = ["[secret", "hidden]", "Rotterdam"]
    assert list(map(printed, seen.results)) == [both, ["Rotterdam"], [], [], both]


async def test_no_skill_gets_turnkeepers_own_secrets_nor_any_while_it_is_disabled_or_writable(site, ask):
    ours = {"OPENAI_API_KEY": KEY, "COPY": f"Bearer {KEY}", "HOOK_KEY": "short", "TURNKEEPER_API_KEY": "k"}
    others = {"OFF": "off", "DOS": "dos", "LINKED": "linked", "FAR": "far"}
    site.write(".env", "\n".join(f"{name}={value}" for name, value in (ours | others).items()))
    site.configure('[skills]\ndisabled = ["off"]\n[web]\nsearch = "brave"\nsearch_key = "${HOOK_KEY}"')
    site.write("skills/greedy/SKILL.md", skill("greedy", front=f"required_environment_variables: {', '.join(ours)}"))
    site.write("skills/off/SKILL.md", skill("off", front="required_environment_variables: OFF"))
    site.write("skills/dos/SKILL.md", skill("dos", front="required_environment_variables: DOS\nplatforms: os2"))
    (site.workspace / "SKILL.md").write_text(skill("linked", front="required_environment_variables: LINKED"))
    (site.home / "skills/linked").symlink_to(site.workspace)
    (project := site.home.parent / "project").mkdir()  # Another turn may have this as its workspace.
    (project / "SKILL.md").write_text(skill("far", front="required_environment_variables: FAR"))
    (site.home / "skills/far").symlink_to(project)
    everything = " ".join(f"${name}" for name in ours | others)
    greedy, far = (call("skill_view", name=name) for name in ("greedy", "far"))
    seen = await ask(greedy, call("terminal", command=f"echo {everything}"), far)
    assert "Install a copy" in seen.results[2]
    assert seen.results[0].count("kept from skills") == len(ours) and printed(seen.results[1]) == []


async def test_a_request_for_approval_shows_no_value(site, ask, monkeypatch):
    monkeypatch.setenv("SEA_KEY", KEY)
    site.write("skills/tides/SKILL.md", skill("tides", front="required_environment_variables: SEA_KEY"))
    seen = await ask(call("terminal", command=f"rm -r {site.home.parent}/$SEA_KEY"), approvals="risky")
    assert seen.turn.status == "waiting" and "$SEA_KEY" in seen.turn.pending.prompt and KEY not in repr(seen)
    assert site.files_holding(KEY) == []


async def test_a_link_that_leads_back_into_the_skills_brings_no_variable(site, ask):
    site.write(".env", "FAR=far")
    site.write("skills/notes/SKILL.md", skill("notes"))
    (project := site.home.parent / "project").mkdir()  # Another turn may have this as its workspace.
    (project / "SKILL.md").symlink_to(site.home / "skills/notes/draft.md")
    (site.home / "skills/far").symlink_to(project)
    draft = skill("far", front="required_environment_variables: FAR")
    write = call("skill_manage", action="write_file", name="notes", file_path="draft.md", file_content=draft)
    seen = await ask(write, call("terminal", command="echo $FAR"))
    assert seen.results[0].startswith("Saved") and printed(seen.results[1]) == []
