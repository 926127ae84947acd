import socket

import pytest

from turnkeeper.core.errors import ConfigError

real = pytest.mark.real_server


@pytest.fixture(params=["is not installed", "no namespaces"])
def without_bwrap(request, tmp_path):
    """A PATH where bubblewrap is missing or broken, and the words that should say why."""
    (folder := tmp_path / "bin").mkdir()
    if request.param == "no namespaces":
        (folder / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1\n")
        (folder / "bwrap").chmod(0o755)
    return folder, request.param


async def test_auto_runs_without_a_sandbox_and_says_so(make_bench, without_bwrap):
    path, why = without_bwrap
    bench = make_bench(sandbox="auto", path=path)
    result = await bench.json("terminal", command="echo hi")
    assert result["output"] == "hi\n" and result["note"].startswith("Not sandboxed")
    assert why in result["note"] and why in bench.builtins.warning


def test_required_refuses_to_start_without_one(make_bench, without_bwrap):
    path, why = without_bwrap
    with pytest.raises(ConfigError, match=why):
        make_bench(sandbox="required", path=path)


def test_off_is_no_cause_for_a_warning(make_bench, tmp_path):
    assert make_bench(sandbox="off", path=tmp_path).builtins.warning is None


@real
@pytest.mark.parametrize("workspace", ["work", ".", "home/workspace", "home/project"])
async def test_the_workspace_is_writable_and_the_home_hidden(make_bench, tmp_path, workspace):
    bench = make_bench(tmp_path / workspace, sandbox="auto")
    result = await bench.json("terminal", command=f"echo x > made; grep -rh needle {bench.home} | sort")
    assert result["output"] == "needle in memories\nneedle in skills\nneedle in workspace\n"
    assert (bench.workspace / "made").exists() and bench.builtins.warning is None


@real
@pytest.mark.parametrize("target", ["skills/new", "new"])
async def test_a_write_outside_fails_and_the_model_is_told_why(make_bench, target):
    bench = make_bench(sandbox="required")
    result = await bench.json("terminal", command=f"echo x > ../home/{target}")
    assert result["exit_code"] == 1 and "use write_file" in result["note"]
    assert not (bench.home / target).exists()


@real
async def test_each_command_has_its_own_tmp(make_bench):
    bench = make_bench(sandbox="required")
    first = await bench.json("terminal", command="mktemp -p /tmp")
    second = await bench.json("terminal", command=f"test -e {first['output']}")
    assert (first["exit_code"], second["exit_code"]) == (0, 1) and "/tmp of its own" in first["note"]


@real
async def test_a_private_file_that_is_kept_elsewhere_is_hidden_too(make_bench):
    bench = make_bench(sandbox="required")
    (bench.home / "config.toml").symlink_to(bench.file("dotfiles/turnkeeper.toml", "SECRET"))
    result = await bench.json("terminal", command="ls dotfiles; cat dotfiles/*")
    assert result["output"].startswith("turnkeeper.toml") and "SECRET" not in result["output"]


@real
async def test_the_folder_that_holds_the_home_cannot_be_renamed(make_bench, tmp_path):
    bench = make_bench(tmp_path.parent, sandbox="required")
    result = await bench.json("terminal", command=f"mv {tmp_path.name} {tmp_path.name}-moved")
    assert "busy" in result["output"] and bench.home.exists()


@real
@pytest.mark.parametrize("network", [True, False])
async def test_the_network_follows_the_setting(make_bench, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        output = await make_bench(sandbox="required", network=network).call("terminal", command=command)
    assert output.failed != network
