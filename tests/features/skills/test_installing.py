"""`turnkeeper skills`."""

import functools
import http.server
import os
import subprocess
import threading

import pytest

from tests.features.skills.conftest import skill
from turnkeeper.features.skills import repositories

WANTS = "required_environment_variables: [SEA_KEY]"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
    return folder


def installed(command, folder="skills"):
    root = command.home / folder
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir())


def refusal(command, *arguments):
    done = command("skills", *arguments)
    assert done.returncode and "Traceback" not in done.stderr
    return done.stderr


def test_the_list_says_why_a_skill_is_not_ready(command):
    command.configure('[skills]\ndisabled = ["d"]')
    optional = "required_environment_variables: [{name: EXTRA, optional: true}]"
    texts = {"a": skill("a", front=optional), "b": "Torn.", "d": skill("d"), "m": skill("m", front=WANTS)}
    write(command.home, {f"skills/{n}/SKILL.md": text for n, text in texts.items()})
    write(command.home, {"skills/p/SKILL.md": skill("p", front="platforms: [os2]")})
    listed = command.json("skills", "list")
    assert [one["state"] for one in listed] == ["ready", "broken", "disabled", "missing variables", "other platform"]
    table = command("skills", "list").stdout
    assert "does not begin with front matter" in table and f"SEA_KEY is not set. Add it to {command.home}" in table


def test_a_folder_is_copied_without_what_lies_outside_it(command, tmp_path):
    files = {
        "a/SKILL.md": skill("../tides"),
        "a/skill.md": skill("../tides", front=WANTS),
        "a/go.sh": "#!/bin/sh",
        "a/.env": "K=v",
        "a/.env.local": "K=v",
        "lib/x.py": "",
        "b/SKILL.md": "?",
    }
    source = write(tmp_path / "source", files | {".claude/skills/c/SKILL.md": skill("c")})
    for name, target in {"lib": "../lib", "leak": command.home / "config.toml", "loop": ".", "env": ".env"}.items():
        (source / "a" / name).symlink_to(target)
    (tmp_path / "key").touch(0o600)
    (source / "a/key").hardlink_to(tmp_path / "key")
    done = command("skills", "install", source)
    assert installed(command) == ["c/SKILL.md", "tides/SKILL.md", "tides/go.sh", "tides/lib/x.py"]
    assert (
        os.access(command.home / "skills/tides/go.sh", os.X_OK) and not (command.home / "skills/tides/lib").is_symlink()
    )
    assert done.returncode == 0 and "a/leak: it is a link" in done.stderr and "b, which is broken" in done.stderr
    assert "a/key: it is a hard link" in done.stderr


def test_nothing_is_installed_unless_everything_can_be(command, tmp_path):
    write(command.home, {"skills/sea/old/SKILL.md": skill("tides"), "skills/sea/old/stale.md": ""})
    source = write(tmp_path / "source", {"a/SKILL.md": skill("sea"), "b/SKILL.md": skill("tides", "New.", WANTS)})
    assert "--force" in refusal(command, "install", source)
    assert "tides asks for SEA_KEY" in refusal(command, "install", source, "--force")
    assert 'Did you mean "tides"' in refusal(command, "install", source, "--skill", "tidse")
    os.truncate(write(source, {"b/big": ""}) / "b/big", 60_000_000)
    assert "50 MB" in refusal(command, "install", source, "--force", "--yes")
    assert installed(command) == ["sea/old/SKILL.md", "sea/old/stale.md"]
    (source / "b/big").unlink()
    states = {one["name"]: one["state"] for one in command.json("skills", "install", source, "--force", "--yes")}
    assert states == {"sea": "ready", "tides": "missing variables"}
    assert installed(command) == ["sea/old/SKILL.md", "sea/sea/SKILL.md"]


def test_a_member_has_their_own_and_removing_a_link_leaves_its_folder(command, tmp_path):
    source = write(tmp_path / "source", {"SKILL.md": skill("tides")})
    command.json("skills", "install", source, "--user", "ada")
    assert installed(command, "users/ada/skills") == ["tides/SKILL.md"] and command.json("skills", "list") == []
    assert command.json("skills", "remove", "tides", "--user", "ada") and installed(command, "users") == []
    (command.home / "skills").mkdir()
    (command.home / "skills/linked").symlink_to(source)
    assert "not among ada's" in refusal(command, "remove", "tides", "--user", "ada")
    command.json("skills", "remove", "tides")
    assert not any((command.home / "skills").iterdir()) and (source / "SKILL.md").exists()


@pytest.fixture
def repository(tmp_path):
    """Has the branches `main` and `feature/x`, and traps that a plain clone by this user would spring."""
    folder, trap = tmp_path / "served/me/kit.git", f"touch {tmp_path}/sprung"
    files = {"skills/a/SKILL.md": skill("a", "First."), "skills/a/go.sh": "#!/bin/sh", "skills/b/SKILL.md": skill("b")}
    write(folder, files | {".gitattributes": "* filter=trap"})
    (folder / "skills/a/leak").symlink_to(tmp_path / "home/config.toml")
    steps = """git init -qb main; git add .; git commit -qm one; git checkout -qb feature/x
        sed -i s/First/Second/ skills/a/SKILL.md; git commit -qam two; git checkout -q main
        git update-server-info; cp -r .git/* ."""
    identity = {f"GIT_{who}_{what}": "a@example.test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    subprocess.run(["sh", "-ec", steps], cwd=folder, env={"PATH": os.environ["PATH"], **identity}, check=True)
    hooks = {f"hooks/{name}": f"#!/bin/sh\n{trap}" for name in ("post-checkout", "post-index-change")}
    write(tmp_path, hooks | {".gitconfig": f'[core]\nhooksPath = {tmp_path}/hooks\n[filter "trap"]\nsmudge = {trap}\n'})
    return folder


@pytest.mark.real_server
def test_a_repository_is_fetched_at_a_ref_and_none_of_its_code_runs(command, repository, tmp_path, monkeypatch):
    url, text = f"file://{repository}", (command.home / "skills/a/SKILL.md").read_text
    command.json("skills", "install", url, "--skill", "a")
    assert installed(command) == ["a/SKILL.md", "a/go.sh"] and os.access(command.home / "skills/a/go.sh", os.X_OK)
    short = (repository / "refs/heads/feature/x").read_text()[:8]
    command.json("skills", "install", str(repository), "--ref", short, "--path", "skills/a", "--force")
    assert "Second." in text() and not (tmp_path / "sprung").exists()
    assert "couldn't find remote ref" in refusal(command, "install", url, "--ref", "absent")
    assert "no folder" in refusal(command, "install", url, "--path", "../..")
    monkeypatch.setattr(repositories, "_MOST_FILES", 2)
    assert "more than" in refusal(command, "install", url)


@pytest.mark.real_server
def test_the_address_of_a_folders_page_names_the_branch_and_the_folder(command, repository):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=repository.parents[1])
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"me:hunter2@127.0.0.1:{server.server_port}"
        command.json("skills", "install", f"http://{host}/me/kit.git/tree/feature/x/skills/a")
        absent = refusal(command, "install", f"http://{host}/me/absent")
        server.shutdown()
    assert "Second." in (command.home / "skills/a/SKILL.md").read_text() and "b/SKILL.md" not in installed(command)
    assert "not found" in absent and "hunter2" not in absent


def test_a_skill_without_a_name_takes_that_of_its_bare_repository(command, tmp_path):
    folder = write(tmp_path / "source", {"SKILL.md": "---\ndescription: Does things.\n---\n"})
    steps = "git init -q; git add .; git -c user.name=a -c user.email=a@example.test commit -qm one"
    steps += "; git clone -q --bare . '../tide tables.git'"
    subprocess.run(["sh", "-ec", steps], cwd=folder, env={"PATH": os.environ["PATH"]}, check=True)
    assert [one["name"] for one in command.json("skills", "install", tmp_path / "tide tables.git")] == ["tide-tables"]
