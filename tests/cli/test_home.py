"""setup, backup, doctor and demo."""

import tarfile

from tests.support.provider import KEY, error, say


def typed(*lines):
    return "".join(f"{line}\n" for line in lines)


def test_setup_mends_a_home_and_keeps_the_key_out_of_the_settings(command, provider):
    command.configure("[model]", 'api_key = "${GONE}"', "# mine", "[agent]", "max_steps = 7")
    provider.script(error(401), say("OK."))
    bad_url, bad_key = ("other", "localhost", "m", KEY), ("other", provider.url, "m", "wrong", "y", "n")
    done = command("setup", input=typed("0", *bad_url, *bad_key, "Other", provider.url, "m", KEY, ""))
    assert done.returncode == 0 and "http or https" in done.stderr and "401" in done.stderr
    written = (command.home / "config.toml").read_text()
    assert "# mine" in written and "max_steps = 7" in written and KEY not in written + done.stderr
    assert (command.turn()["reason"], provider.requests[-1].key) == ("answered", KEY)


def test_setup_leaves_a_key_in_the_environment_where_it_is(command):
    command.environment["ANTHROPIC_API_KEY"] = KEY
    assert command("setup", input=typed("anthropic", "", "", "n")).returncode == 0
    assert "${ANTHROPIC_API_KEY}" in (command.home / "config.toml").read_text()
    assert not (command.home / ".env").exists()


def test_a_setup_that_is_cut_short_changes_nothing(command):
    before = (command.home / "config.toml").read_text()
    done = command("setup", input=typed("groq", "", KEY))
    assert done.returncode == 2 and "nothing was saved" in done.stderr
    assert [path.read_text() for path in command.home.iterdir()] == [before]


def names(file):
    with tarfile.open(file) as archive:
        return set(archive.getnames())


def test_a_backup_taken_during_a_turn_restores_it(command, provider, midway, tmp_path):
    done = command("backup")
    with tarfile.open(command.workspace / done.stdout.strip()) as archive:
        archive.extractall(tmp_path / "restored", filter="data")
    command.environment["TURNKEEPER_HOME"] = str(tmp_path / "restored")
    provider.script(say("Restored."))
    assert command("resume").stdout == "Restored.\n"
    assert command.json("doctor")["ok"]


def test_a_backup_holds_secret_files_only_when_asked(command, tmp_path):
    for name in ("secret.key", ".env", ".env.old"):
        (command.home / name).touch()
    (command.home / "skills").mkdir()
    (command.home / "skills" / "a.md").touch()
    without, whole = tmp_path / "without.tgz", command.home / "skills" / "whole.tgz"
    told = command("backup", without).stderr
    assert "secret.key and .env" in told and "config.toml holds a secret" in told
    assert names(without) == {"state.db", "config.toml", "skills", "skills/a.md"}
    command("backup", whole, "--with-secrets")
    assert names(whole) - names(without) == {"secret.key", ".env", ".env.old"}
    assert whole.stat().st_mode & 0o777 == 0o600


def test_a_backup_overwrites_nothing_and_names_a_missing_folder(command):
    (command.workspace / "mine").write_text("precious")
    assert [command("backup", name).returncode for name in ("mine", "absent/b.tgz")] == [2, 2]
    assert [path.read_text() for path in command.workspace.iterdir()] == ["precious"]


def test_a_backup_says_when_it_found_nothing_or_could_not_look_for_keys(command, tmp_path):
    command.configure("[agent]", "max_stepz = 1")
    assert "a key in config.toml is in the backup" in command("backup", tmp_path / "one.tgz").stderr
    command.environment["TURNKEEPER_HOME"] = str(tmp_path / "mistyped")
    done = command("backup")
    assert done.returncode == 2 and "nothing to back up" in done.stderr and not any(command.workspace.iterdir())


def test_doctor_names_a_profiles_missing_workspace(command, provider):
    command.configure(provider.config(), "[agents.ops]", 'workspace = "absent"')
    (problem,) = command.json("doctor")["problems"]
    assert "absent is not a folder" in problem


def test_the_demo_survives_its_crash_and_leaves_the_home_alone(command, provider):
    done = command.outside("demo")
    assert done.returncode == 0, done.stderr
    for shown in ("is a script", "SIGKILL", "2 attempts", "after a crash", "holds 1 payment"):
        assert shown in done.stdout
    assert ([path.name for path in command.home.iterdir()], provider.requests) == (["config.toml"], [])
