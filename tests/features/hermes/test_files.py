"""What the import copies of a skill, a script or a plugin."""

import re

import pytest

SKILL = "---\ndescription: It helps.\n---\n"
SECRET = "made-up-secret"


def link(hermes, name, target):
    (hermes.path / name).parent.mkdir(parents=True, exist_ok=True)
    (hermes.path / name).symlink_to(target)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_no_secret_is_copied_to_where_an_agent_can_read_it(command, hermes):
    for name in ("mcp-tokens/a.json", "../.aws/credentials", "../dotfiles/auth.json", "skills/.lib/.env"):
        hermes.write(name, SECRET)
    for name in (".env.local", ".envrc", ".env_prod", "prod.env", ".env.sample-shop", ".git/config", "../../.env"):
        hermes.write(f"skills/own/{name}", f"OWN_TOKEN={SECRET}")
    link(hermes, "auth.json", hermes.path.parent / "dotfiles/auth.json")
    targets = {"folder": "mcp-tokens", "deep": "mcp-tokens/a.json", "far": "../.aws/credentials", "login": "auth.json"}
    for name, target in (targets | {"lib": "skills/.lib", "off": ".env"}).items():
        link(hermes, f"skills/{name}/key", hermes.path / target)
    for name in (*targets, "lib", "off", "own"):
        hermes.write(f"skills/{name}/SKILL.md", SKILL)
    hermes.write("skills/own/.env.example", "OWN_TOKEN=")
    hermes.write("config.yaml", {"skills": {"disabled": ["off"]}})
    hermes.write("plugins/kit/__init__.py", "")
    for name, target in {"scripts/.env": ".env", "scripts/a/key": "auth.json", "plugins/kit/skill/key": ".env"}.items():
        link(hermes, name, hermes.path / target)
    lines = hermes.imported()
    assert [name for name, text in files_in(command.home).items() if SECRET in text] == [".env"]
    for name in (*targets, "lib", "off", "own", "a", "kit"):
        assert lines[name]["outcome"] == "moved in part" and "left out" in lines[name]["why"]
    assert lines[".env"]["outcome"] == "not moved" and (command.home / "skills/own/.env.example").exists()


def test_no_secret_is_copied_through_a_hard_link_and_other_hard_links_are_copied(command, hermes):
    targets = {"env": ".env", "token": "mcp-tokens/a.json", "ssh": "../.ssh/id", "own": "skills/own/.env"}
    for name, target in targets.items():
        hermes.write(target, f"OWN_TOKEN={SECRET}")
        hermes.write(f"skills/{name}/SKILL.md", SKILL)
        (hermes.path / f"skills/{name}/key").hardlink_to(hermes.path / target)
    (hermes.path / "../.ssh/id").chmod(0o600)
    harmless = ("skills/shared/SKILL.md", "skills/shared/go.sh", "scripts/go.sh", "SOUL.md", "memories/USER.md")
    for number, name in enumerate(harmless):
        hermes.write(name, SKILL)
        (hermes.path / name).chmod(0o644 if name.startswith("skills") else 0o600)
        (hermes.path / f"../backup{number}").hardlink_to(hermes.path / name)
    (hermes.path / "scripts/key").hardlink_to(hermes.path / ".env")
    lines = hermes.imported()
    assert [name for name, text in files_in(command.home).items() if SECRET in text] == [".env"]
    assert all(re.search("key (is|are) left out", lines[name]["why"]) for name in targets)
    assert lines["key"]["outcome"] == "not moved"
    assert set(harmless) < set(files_in(command.home))


def test_a_plugin_keeps_its_own_variables_but_its_skill_has_no_secret(command, hermes):
    for name in (
        "plugins/kit/.env",
        "plugins/kit/skills/a/.env",
        "plugins/kit/skills/a/.git/config",
        "../.aws/credentials",
    ):
        hermes.write(name, SECRET)
    hermes.write("plugins/kit/__init__.py", "")
    hermes.write("plugins/kit/skills/a/SKILL.md", SKILL)
    link(hermes, "plugins/kit/skills/a/key", hermes.path.parent / ".aws/credentials")
    assert hermes.imported()["kit"]["outcome"] == "moved in part"
    assert files_in(command.home / "plugins/kit") == {".env": SECRET, "__init__.py": "", "skills/a/SKILL.md": SKILL}


def test_a_plugin_that_is_linked_file_by_file_works_and_one_that_loses_code_is_not_enabled(command, hermes):
    hermes.write("config.yaml", {"plugins": {"enabled": ["kit", "torn"]}})
    for name, text in {"__init__.py": "def register(ctx): pass", "SKILL.md": SKILL}.items():
        hermes.write(f"../dotfiles/kit/{name}", text)
        link(hermes, f"plugins/kit/{name}", hermes.path.parent / "dotfiles/kit" / name)
    hermes.write("plugins/torn/SKILL.md", SKILL)
    link(hermes, "plugins/torn/__init__.py", hermes.path.parent / "dotfiles/kit/__init__.py")
    lines = hermes.imported()
    assert (lines["kit"]["outcome"], lines["torn"]["outcome"]) == ("moved", "not moved")
    assert command("hooks", "list").returncode == 0 and "torn" not in (command.home / "config.toml").read_text()


def test_a_profiles_script_brings_no_secret_of_the_main_home(command, hermes):
    hermes.write(".env", f"OWN_TOKEN={SECRET}")
    hermes.write("scripts/go.sh", "echo")
    hermes.write("profiles/work/config.yaml", {})
    for name, target in {"key": ".env", "go.sh": "scripts/go.sh"}.items():
        link(hermes, f"profiles/work/scripts/{name}", hermes.path / target)
    assert command("import", "hermes", hermes.path / "profiles/work").returncode == 0
    assert files_in(command.home / "scripts") == {"go.sh": "echo"}


def test_a_harmless_link_becomes_a_copy(command, hermes):
    for name in ("skills/a/SKILL.md", "../dotfiles/b/SKILL.md", "../kit/c/SKILL.md", "d.md"):
        hermes.write(name, SKILL)
    for name in ("skills/.lib/go.sh", "../dotfiles/b/go.sh", "../kit/c/bin/go.sh"):
        hermes.write(name, "echo")
    links = {
        "skills/a/go.sh": "../.lib/go.sh",
        "skills/a/lib": "../.lib",
        "skills/a/gone": "nowhere",
        "skills/b/SKILL.md": "../../../dotfiles/b/SKILL.md",
        "skills/b/go.sh": "../../../dotfiles/b/go.sh",
        "skills/c": "../../kit/c",
        "../kit/c/go.sh": "bin/go.sh",
        "skills/d/SKILL.md": "../../d.md",
        "scripts/go.sh": "../../kit/c/go.sh",
    }
    for name, target in links.items():
        link(hermes, name, target)
    assert {line["outcome"] for line in hermes.imported().values()} == {"moved"}
    scripts = dict.fromkeys(["a/go.sh", "a/lib/go.sh", "b/go.sh", "c/go.sh", "c/bin/go.sh"], "echo")
    assert files_in(command.home / "skills") == scripts | {f"{name}/SKILL.md": SKILL for name in "abcd"}
    assert files_in(command.home / "scripts") == {"go.sh": "echo"}


def test_a_link_to_a_folder_that_holds_it_is_left_out(command, hermes):
    hermes.write("skills/a/SKILL.md", SKILL)
    link(hermes, "skills/a/all", "..")
    assert "all is left out" in hermes.imported()["a"]["why"]
    assert files_in(command.home / "skills") == {"a/SKILL.md": SKILL}


@pytest.mark.parametrize(
    "code", ["cat $HERMES_HOME/skills/a/data", "cat ~/.hermes/token.json", 'open(Path.home() / ".hermes" / "token")']
)
def test_a_skill_whose_script_needs_hermes_folder_is_moved_in_part(hermes, code):
    hermes.write("skills/a/SKILL.md", SKILL)
    hermes.write("skills/a/go", code)
    assert hermes.imported()["a"]["outcome"] == "moved in part"
