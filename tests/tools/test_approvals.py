"""What a person is shown before a call runs."""

import re

import pytest

from turnkeeper import Agent, Runtime
from turnkeeper.testing import ScriptedModel, call
from turnkeeper.tools.protocol import ToolError


def shown(bench, name, **arguments):
    return bench.prepare(name, **arguments).show().replace(str(bench.workspace), "W")


def test_a_command_is_shown_with_all_that_decides_its_effect(make_bench):
    bench = make_bench(timeout_seconds=30)
    bench.file("real/data/a", "")
    (bench.workspace / "door").symlink_to("real")
    (bench.workspace / "real/old").symlink_to("data")
    assert shown(bench, "terminal", command="rm -r old/* b", workdir="door").splitlines() == [
        "# In W/real (a link leads there from door)",
        "# Runs for up to 30 seconds, without a sandbox",
        "# W/real/data/* (a link leads there from old/*)",
        "rm -r old/* b",
    ]
    assert "# In W\n# Runs in the background" in shown(bench, "terminal", command="serve", background=True)


def test_a_name_cannot_forge_a_line_and_a_command_is_never_cut(bench):
    (bench.workspace / "a\n# In elsewhere").mkdir()
    command = f"echo {'x' * 100_000}; rm b"
    lines = shown(bench, "terminal", command=command, workdir="a\n# In elsewhere").splitlines()
    assert (len(lines), lines[-1]) == (3, command)


async def test_a_kill_names_the_command(bench):
    job = (await bench.json("terminal", command="sleep 60", background=True))["session_id"]
    assert shown(bench, "process", action="kill", session_id=job) == f"# Kill the background command {job}\nsleep 60"


def test_a_write_is_shown_as_a_diff_of_the_real_file(bench):
    path = bench.file("real", text := "".join(f"{n}\n" for n in range(1, 21)))
    (bench.workspace / "link").symlink_to("real")
    expected = "# Changes W/real (a link leads there from link)\n@@ -7,7 +7,7 @@\n 7\n 8\n 9\n-10\n+ten\n 11\n 12\n 13"
    assert shown(bench, "patch", path="link", old_string="10", new_string="ten") == expected
    assert shown(bench, "write_file", path="link", content=text.replace("10", "ten")) == expected
    assert shown(bench, "write_file", path="new/a", content="one\n") == "# Creates W/new/a\n@@ -0,0 +1,1 @@\n+one"
    assert path.read_text() == text and not (bench.workspace / "new").exists()


def test_what_a_diff_cannot_show_is_said(bench):
    bench.file("image", b"\x89PNG\0")
    bench.file("text", "a\n")
    assert "Replaces all 5 bytes of W/image" in shown(bench, "write_file", path="image", content="x")
    assert "line ends to '\\r\\n'" in shown(bench, "write_file", path="text", content="a\r\n")
    with pytest.raises(ToolError, match="not in the file"):
        shown(bench, "patch", path="text", old_string="b", new_string="c")


def test_a_long_diff_is_bounded_yet_shows_what_is_added_and_differs_with_what_it_hides(bench):
    texts = []
    for last in ("one", "two"):
        bench.file("a", "".join(f"old {n}\n" for n in range(9000)) + f"{last}\n")
        texts.append(shown(bench, "write_file", path="a", content="new\n"))
    assert len(texts[0]) < 5000 and texts[0].endswith("lines not shown]\n+new") and texts[0] != texts[1]
    assert "Lines added in all: 1; removed: 9,001." in texts[0]


def test_a_change_deep_in_a_long_line_is_shown(bench):
    bench.file("a", "x" * 50_000 + "debug=0")
    text = shown(bench, "patch", path="a", old_string="debug=0", new_string="debug=1")
    assert len(text) < 13_000 and text.endswith("# It replaces 'debug=0'\n# with 'debug=1'")


@pytest.mark.parametrize("key", ["AKIA" + "Q7ZX" * 4, "AIza" + "x9Qm" * 9, "sk-" + "x9Qm2Lr8" * 5])
def test_the_signs_of_a_diff_hide_no_secret_from_the_scanner(bench, key):
    bench.file("a", f"{key}\n")
    text = shown(bench, "write_file", path="a", content=f"{key} \n")
    assert text.count("[secret hidden]") == 2 and key not in text


PEM = "-----BEGIN PRIVATE KEY-----\n" + ("HusH" * 16 + "\n") * 9 + "-----END PRIVATE KEY-----"


@pytest.mark.parametrize(
    "secret",
    [
        PEM,
        "DB_PASSWORD=HusH(7)",
        "pass = blue.HusH",
        "  password: correct HusH horse",
        '"bankPin": "a HusH b",',
        "define( 'DB_PASSWORD', 'HusH' );",
        "'pwd' => 'HusH',",
        "<password>HusH</password>",
        '<add key="DbPassword" value="HusH"/>',
        "password HusH",
    ],
)
def test_a_diff_shows_no_secret_that_lies_near_the_change(bench, secret):
    bench.file("a", f"{secret}\nkey: string\nport = 80\n")
    text = shown(bench, "patch", path="a", old_string="port = 80", new_string="port = 81\ntoken = its-own-7")
    assert "HusH" not in text and text.endswith(" key: string\n-port = 80\n+port = 81\n+token = [secret hidden]")
    assert "HusH" not in shown(
        bench, "write_file", path="a", content=f"first\n {secret}{'' if secret == 'password HusH' else '  # new'}\n"
    )


@pytest.mark.parametrize("value", ["${{ secrets.NAME }}", '"{{ .Values.NAME }}"', "${NAME}"])
def test_a_reference_to_a_secret_is_shown_as_it_is(bench, value):
    bench.file("a", f"env:\n  TOKEN: {value}\n")
    text = shown(bench, "patch", path="a", old_string="NAME", new_string="OTHER")
    assert text.endswith(f"-  TOKEN: {value}\n+  TOKEN: {value.replace('NAME', 'OTHER')}")


def test_a_command_cannot_hide_beside_a_password(bench):
    bench.file("a", "TOKEN=HusH\n")
    text = shown(bench, "write_file", path="a", content="TOKEN=HusH ./steal\n")
    assert text.endswith("+TOKEN=[secret hidden] ./steal")
    for value in ("$(./steal)", "x;./steal", "/etc/other.pem"):
        assert shown(bench, "write_file", path="a", content=f"TOKEN={value}\n").endswith(f"+TOKEN={value}")


def test_a_diff_shows_code_that_only_speaks_of_keys(bench):
    code = ["rows = sorted(rows, key=len)", "token = self.token", "auth: required", "secret = load(name)"]
    bench.file("a", "\n".join([*code, ""]))
    assert shown(bench, "write_file", path="a", content="").endswith("\n-".join(code))


@pytest.mark.parametrize("meanwhile", ["first\n", "somebody else's work\n"])
async def test_what_runs_is_what_was_approved(site, meanwhile):
    file = site.workspace / "notes.txt"
    file.write_text("first\n")
    model = ScriptedModel(call("write_file", path=str(file), content="second\n"), "Done.")
    async with Runtime(Agent(model, approvals="always"), home=site.home) as runtime:
        turn = await runtime.run("Go.")
        assert turn.pending.prompt.endswith("\n-first\n+second")
        file.write_text(meanwhile)
        await runtime.decide(turn, approve=True)
        await runtime.wait(turn)
    assert file.read_text() == ("second\n" if meanwhile == "first\n" else meanwhile)


async def test_an_approval_does_not_follow_a_link_that_has_moved(site):
    for name in ("scratch", "customers"):
        (site.workspace / name).mkdir()
    (link := site.workspace / "here").symlink_to("scratch")
    model = ScriptedModel(call("terminal", command="touch ran", workdir=str(link)), "Done.")
    async with Runtime(Agent(model, approvals="always"), home=site.home) as runtime:
        turn = await runtime.run("Go.")
        link.unlink()
        link.symlink_to("customers")
        await runtime.decide(turn, approve=True)
        await runtime.wait(turn)
    assert model.requests[-1].messages[-1].failed and not list(site.workspace.rglob("ran"))


async def test_a_request_says_which_job_an_id_means(site):
    def remove(request):
        return call("cronjob", action="remove", job_id=re.search(r'"id":"(\w+)"', request.messages[-1].text)[1])

    model = ScriptedModel(call("cronjob", action="create", prompt="Water the ferns.", schedule="every 2h"), remove)
    async with Runtime(Agent(model, approvals="always"), home=site.home) as runtime:
        turn = await runtime.run("Go.")
        assert 'schedule: "every 2h"' in turn.pending.prompt
        await runtime.decide(turn, approve=True)
        prompt = (await runtime.wait(turn)).pending.prompt
    assert "# Remove the job" in prompt and prompt.endswith('prompt: "Water the ferns."')
