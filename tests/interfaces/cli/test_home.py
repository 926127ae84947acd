"""setup, doctor and demo."""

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
