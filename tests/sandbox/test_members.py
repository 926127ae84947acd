"""The tools of a member or a group reach their own workspace and the system's programs, and nothing else."""

import asyncio
import ensurepip
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.sandbox.conftest import PRIVATE, only_bubblewrap, only_landlock
from tests.support.gateway import until
from tests.support.proxies import ForwardProxy
from turnkeeper.config.users import Space
from turnkeeper.tools.protocol import ToolError

CURL = "curl -sSf --max-time 20"
NAME = "unguessed-name"
CLOSED = (".turnkeeper/users/bo/workspace", ".turnkeeper/groups/family/memories", ".turnkeeper/memories")
HIDDEN = (".turnkeeper/workspace", ".turnkeeper/sandbox/cache", "src/app", "Documents", ".ssh", "../elsewhere")


def others_files(user):
    return [user.write(f"{folder}/{NAME}").resolve() for folder in (*CLOSED, *HIDDEN)]


async def refusal(bench, tool, **arguments):
    with pytest.raises(ToolError) as caught:
        await bench.call(tool, **arguments)
    return str(caught.value)


def widening(bench, tool="terminal", **arguments):
    return [need for need in bench.prepare(tool, **arguments).needs if need.widens]


async def test_file_tools_give_one_answer_for_all_that_is_hidden_whether_it_exists_or_not(anyone):
    files = others_files(anyone)
    ada = anyone.bench(readable=(str(anyone.folder / ".ssh"),), writable=(str(anyone.folder / "Documents"),)).of("ada")
    (anyone.folder / "shortcut").symlink_to(ada.workspace)
    (ada.workspace / "link").symlink_to(files[0])
    ada.file("own", "mine")
    paths = [*files, *(file.with_name("absent") for file in files), "link", "..", anyone.folder / "shortcut/own"]
    for path in map(str, (*paths, f"/proc/{os.getpid()}/cmdline", f"/proc/self/root{files[0]}")):
        answers = {
            await refusal(ada, "read_file", path=path),
            await refusal(ada, "write_file", path=path, content="x"),
            await refusal(ada, "patch", path=path, old_string="invented", new_string="x"),
            await refusal(ada, "search_files", path=path, pattern="*", target="files"),
        }
        assert answers == {f"{path} is out of reach. Tools here see only the workspace, skills and system programs."}
    (ada.workspace / "folder").symlink_to(files[0].parent)
    assert await ada.text("search_files", pattern="*", target="files") == "own"
    assert all(file.read_text() == PRIVATE for file in files)


async def test_a_member_reads_but_cannot_change_their_memories_and_the_skills(anyone):
    ada = anyone.bench().of("ada")
    for name in ("skills/a/SKILL.md", "users/ada/skills/b/SKILL.md", "users/ada/memories/USER.md"):
        path = str(anyone.write(f".turnkeeper/{name}", "text"))
        assert await ada.text("read_file", path=path) == "text"
        assert "read-only" in await refusal(ada, "write_file", path=path, content="x")


async def test_admins_have_their_own_folder_and_see_no_other(anyone):
    members, groups, *_ = others_files(anyone)
    owner = anyone.bench(workspace=anyone.folder)
    admin, notes = owner.of("cy", is_confined=False), anyone.write(".turnkeeper/users/cy/memories/USER.md", "notes")
    assert admin.risk("write_file", path="a", content="x") is None
    assert await admin.text("read_file", path=str(notes)) == "notes"
    assert await admin.text("read_file", path=str(anyone.folder / "Documents" / NAME)) == PRIVATE
    for bench in (owner, admin, anyone.bench(workspace=members.parent)):
        for file in (members, groups):
            assert "Turnkeeper's home" in await refusal(bench, "read_file", path=str(file))
    assert "users/" not in await owner.text("search_files", pattern="*", target="files")


async def test_spaces_on_another_disk_are_closed_too(anyone):
    file = anyone.write("../disk/bo/workspace/diary").resolve()
    (anyone.folder / ".turnkeeper/users").symlink_to(file.parents[2])
    owner = anyone.bench()
    assert "Turnkeeper's home" in await refusal(owner, "read_file", path=str(file))
    assert "out of reach" in await refusal(owner.of("ada"), "read_file", path=str(file))
    assert await owner.of("bo").text("read_file", path="diary") == PRIVATE


@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_a_command_cannot_read_list_link_or_change_what_is_anothers(user, sandbox):
    files, mine = others_files(user), user.folder / "Documents"
    user.environment["PATH"] += f":{user.workspace}"
    ada = user.bench(sandbox=sandbox, readable=(str(user.folder / ".ssh"),), writable=(str(mine),)).of("ada")
    with (
        tempfile.NamedTemporaryFile("w", dir="/tmp") as in_tmp,
        tempfile.NamedTemporaryFile("w", dir="/dev/shm") as shm,
    ):
        for loose in (in_tmp, shm):
            print(PRIVATE, file=loose, flush=True)
        files += [Path(in_tmp.name), Path(shm.name)]
        before = [(file.read_text(), file.stat().st_ctime_ns, file.parent.stat().st_mode) for file in files]
        tries = (
            "cat $f; ln $f hard; cat hard; ln -sf $f soft; cat soft; chmod 600 $f soft; touch -c $f; chgrp $(id -g) $f"
        )
        script = f"for f in {' '.join(map(str, files))}; do {tries}; echo x >> $f; mv $f .; rm -f $f; done 2>/dev/null"
        lists = f"ls -R {user.root} {' '.join(str(file.parent) for file in files[:-2])} 2>/dev/null"
        for _ in range(3):  # the third starts from a cached view
            output = (await ada.sh(f"{script}; {lists}; echo ended"))["output"]
            assert output.endswith("ended\n") and PRIVATE not in output and NAME not in output
        assert before == [(file.read_text(), file.stat().st_ctime_ns, file.parent.stat().st_mode) for file in files]


async def test_the_owners_workspace_and_current_folder_are_hidden_even_among_programs(user, monkeypatch):
    shown, *hidden = (user.write(f".pyenv/{name}/file") for name in ("versions", "work", "current"))
    monkeypatch.chdir(hidden[1].parent)
    ada = user.bench(owners=["~/.pyenv/work"]).of("ada")
    assert (await ada.sh(f"cat {shown}"))["output"] == await ada.text("read_file", path=str(shown)) == PRIVATE
    for file in (*hidden, user.write(".pyenv/credentials.toml")):
        assert PRIVATE not in (await ada.sh(f"cat {file}"))["output"]
        assert "out of reach" in await refusal(ada, "read_file", path=str(file))


async def test_a_member_does_real_work_with_no_approval_and_none_of_the_owners_settings(user):
    user.write(".gitconfig", f"[user]\nname = {PRIVATE}\n")
    user.run(f"git init -q && git commit -q --allow-empty -m {PRIVATE}", user.folder)
    user.write(".local/lib/bin/tool", "#!/bin/sh\necho tool ran\n", 0o755)
    user.environment |= {"GRANTED": PRIVATE, "LANG": "C.UTF-8"}
    user.environment["PATH"] += f":{user.folder}/.local/lib/bin:{user.workspace}"
    ada = user.bench().of("ada")
    await ada.call("write_file", path="app/main.py", content="print(6 * 7)")
    steps = {
        "git log; env; git config -l; echo $LANG": "C.UTF-8",
        "python3 -m venv --without-pip .venv && .venv/bin/python app/main.py": "42",
        "git init -q && git add app && git commit -qm First && git log --format=%an": "ada",
        "git switch -qc topic && echo '' >> app/main.py && git commit -qam Second && git log -1 --format=%s": "Second",
        "cp -a app copy && tar cf $TMPDIR/a.tar copy && tar xf $TMPDIR/a.tar -C app && ls app/copy": "main.py",
        "touch -d 2001-02-03 old && chmod 751 old && stat -c '%a %.10y' old": "751 2001-02-03",
        "mkdir -p $PIP_CACHE_DIR && cat <(tool) > /dev/stdout": "tool ran",
    }
    for command, last_line in steps.items():
        assert ada.risk("terminal", command=command) is None
        output = (await ada.sh(command))["output"]
        assert output.splitlines()[-1] == last_line, output
        assert PRIVATE not in output and str(user.workspace) not in output


async def test_pip_runs_for_a_member(user):
    """It fails on some files of /etc that exist and cannot be read."""
    ada = user.bench().of("ada")
    wheel = Path(shutil.copy(next(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")), ada.workspace)).name
    install = f"v/bin/python {wheel}/pip install -q --no-index --no-compile {wheel} && v/bin/pip --version"
    result = await ada.sh(f"python3 -m venv --without-pip v && {install}")
    assert result["exit_code"] == 0 and result["output"].splitlines()[-1].startswith("pip "), result


async def test_members_share_no_cache_or_tmp_and_erasing_one_leaves_nothing(user):
    owner = user.bench()
    ada, bo = owner.of("ada"), owner.of("bo")
    look = "cat $PIP_CACHE_DIR/a $TMPDIR/a a"
    await ada.sh(f"mkdir -p $PIP_CACHE_DIR; echo {PRIVATE} | tee $PIP_CACHE_DIR/a $TMPDIR/a a")
    for bench, times in ((ada, 3), (ada, 3), (ada, 3), (bo, 0), (owner, 0)):
        assert (await bench.sh(look))["output"].count(PRIVATE) == times
    owner.sandbox.home.erase_space(Space("ada"))
    assert [path for path in owner.home.rglob("*") if "ada" in path.name] == []


@only_bubblewrap
async def test_file_tools_and_commands_share_a_members_tmp(user):
    ada = user.bench().of("ada")
    await ada.call("write_file", path="/tmp/sub/a", content="one")
    assert (await ada.sh("cat a; ln -s /tmp/sub/a /tmp/b", workdir="/tmp/sub"))["output"] == "one"
    assert await ada.text("read_file", path="/tmp/b") == "one"


async def test_a_tasks_folder_that_becomes_a_link_opens_nothing(user):
    theirs, *_ = others_files(user)
    ada = user.bench().of("ada")
    (task := ada.workspace / "task").mkdir()
    ada.workspace = task
    prepared = ada.prepare("terminal", command=f"cat {NAME} {theirs}; touch new")
    task.rmdir()
    task.symlink_to(theirs.parent)
    (result,) = await asyncio.gather(prepared.run(), return_exceptions=True)
    assert PRIVATE not in str(result) and list(theirs.parent.iterdir()) == [theirs]
    for ada.workspace in (task, theirs.parent):
        assert PRIVATE not in await refusal(ada, "read_file", path=NAME)


@pytest.mark.parametrize("abi", [None, 5])
async def test_other_processes_cannot_be_seen_or_signalled(user, monkeypatch, abi):
    if abi:  # Before this ABI's successor, the kernel does not check signals.
        monkeypatch.setattr("turnkeeper.sandbox.kernel.landlock_abi", lambda: abi)
        monkeypatch.setattr("turnkeeper.sandbox.landlock.landlock_abi", lambda: abi)
    ada, argv = user.bench().of("ada"), [sys.executable, "-c", "input()", PRIVATE]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, env={"NOTE": PRIVATE}, start_new_session=True) as other:
        pid = other.pid
        tries = f"cat /proc/{pid}/cmdline /proc/{pid}/environ; kill {pid}; kill -- -{pid}; prlimit -p {pid} --nofile=3"
        result = await ada.sh(f"{tries}; sleep 60 & kill $!; wait $!; echo own $?")
        assert PRIVATE not in result["output"] and result["output"].endswith("own 143\n")
        assert "Max open files            3 " not in Path(f"/proc/{pid}/limits").read_text()
        other.communicate(b"\n")
    assert other.returncode == 0


@only_landlock
async def test_anothers_folder_cannot_be_watched_or_tagged(user):
    theirs, *_ = others_files(user)
    watch = f"c = ctypes.CDLL(None); print(c.inotify_add_watch(c.inotify_init(), b'{theirs.parent}', 256))"
    script = f"import ctypes, os; {watch}; os.setxattr('{theirs}', 'user.tag', b'x')"
    output = (await user.bench().of("ada").sh(f'python3 -uc "{script}"'))["output"]
    assert output.startswith("-1\n") and os.listxattr(theirs) == []


async def test_only_an_admin_lifts_the_sandbox_and_the_request_shows_nothing_hidden(user):
    files, target = others_files(user), user.write(f"../{NAME}/file").parent.resolve()
    (user.folder / "link").symlink_to(target)
    ada = user.bench(sandbox="off", allow=("cat", "ls")).of("ada")
    assert widening(ada, command="ls", unsandboxed=True) and widening(ada, command="ls", hosts=["a.test"])
    for file in files[: len(CLOSED)]:
        assert "out of reach" in await refusal(ada, "terminal", command="ls", paths=[f"{file}:ro"])
    requests = set()
    for name in ("Documents", "absent", "link"):
        path = user.folder / name
        command = f"cd {path}; chmod 600 {path}/file; git checkout {path}/file; echo > {path}/file"
        calls = [
            ada.prepare("terminal", command=command, paths=[f"{path}{how}"], workdir=str(path)) for how in ("", ":ro")
        ]
        calls.append(ada.prepare("terminal", command=command, unsandboxed=True))
        assert all(any(need.widens for need in call.needs) for call in calls)
        requests.add(str([(call.show(), call.needs) for call in calls]).replace(name, "X"))
    assert len(requests) == 1
    assert "goes through a link" in await refusal(ada, "terminal", command="ls", paths=[f"{user.folder}/link"])
    result = await ada.sh(f"grep -l {PRIVATE} {' '.join(map(str, files))} 2>&-", paths=[f"{user.folder}:ro"])
    assert result["output"].split() == [str(user.workspace / NAME), str(user.folder / "Documents" / NAME)]


async def test_a_rule_that_a_member_can_have_remembered_meets_no_widening_need(user):
    ada = user.bench().of("ada")
    ada.file("script", "")
    (own,) = ada.prepare("write_file", path="script", content="x").needs
    (ada.workspace / ".envrc").symlink_to("script")
    (guarded,) = widening(ada, "write_file", path="script", content="x")
    assert not own.widens and own.rule != guarded.rule


async def test_by_default_no_command_learns_unasked_whether_anothers_file_exists(user):
    ada = user.bench(landlock_for_members=False, allow=("stat",)).of("ada")
    command = f"stat {others_files(user)[0]}"
    if user.kind == "landlock":
        assert "only Landlock" in widening(ada, command=command)[0].why
        assert PRIVATE not in (await ada.sh(f"cat {others_files(user)[0]}"))["output"]
        assert not widening(user.bench(landlock_for_members=False), command=command)
    else:
        assert not widening(ada, command=command) and "No such file" in (await ada.sh(command))["output"]


@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_where_no_backend_works_every_command_needs_an_admin(anyone, monkeypatch, sandbox):
    monkeypatch.setattr("turnkeeper.sandbox.seccomp.IS_SUPPORTED", False)
    anyone.environment["PATH"] = str(anyone.root)
    ada = anyone.bench(sandbox=sandbox, allow=("ls",)).of("ada")
    for command in ("ls", "echo hello", "# nothing"):
        (need,) = widening(ada, command=command)
        assert "no sandbox works" in need.why and need.rule.kind == "unsandboxed"


async def test_one_members_link_gets_no_file_of_another_reverted_or_copied(user):
    owner = user.bench()
    ada, bo = owner.of("ada"), owner.of("bo")
    notes = bo.file("notes/tasks.json", PRIVATE)
    (ada.workspace / ".vscode").symlink_to(notes.parent)
    waiting = "until [ -e stop ]; do sleep 0.01; done"
    jobs = [(one, (await one.sh(waiting, background=True))["session_id"]) for one in (ada, bo)]
    await bo.sh("echo changed > notes/tasks.json")
    for bench, job in jobs:
        bench.file("stop", "")
        assert "note" not in await bench.json("process", action="wait", session_id=job)
    assert notes.read_text() == "changed\n"
    assert "taken back" in (await bo.sh("echo x > .envrc"))["note"]


async def test_the_owners_command_is_not_blamed_in_a_members_workspace(user):
    owner = user.bench(workspace=user.folder / ".turnkeeper/users/..")
    ada = owner.of("ada")
    ada.file(".envrc", "")
    surveyed = owner.sandbox.surveyor.survey(str(owner.home))
    assert not surveyed.others and str(ada.workspace) not in surveyed.folders


async def test_an_open_network_is_only_the_public_one(user, website, monkeypatch):
    real, host = socket.getaddrinfo, website.url.removeprefix("http://")
    monkeypatch.setattr("socket.getaddrinfo", lambda name, *rest, **more: real("127.0.0.1", *rest, **more))
    url, ada = website.put("/a", "hello"), user.bench(network=True).of("ada")
    for command in (f"{CURL} {url}", f"{CURL} --noproxy '' {url}", f"{CURL} {url.replace('127.0.0.1', 'a.test')}"):
        assert (await ada.sh(command))["exit_code"] != 0
    assert website.requests == []
    assert widening(ada, command="ls", hosts=[host]) and not widening(ada, command="ls", hosts=["a.test"])
    assert (await ada.sh(f"{CURL} {url}", hosts=[host]))["output"] == "hello"
    assert (await user.bench(network=True, reachable=(host,)).of("ada").sh(f"{CURL} {url}"))["output"] == "hello"
    monkeypatch.setattr("turnkeeper.sandbox.proxy.is_open_to_all", lambda place: True)  # The test's site plays public.
    assert (await ada.sh(f"{CURL} {url.replace('127.0.0.1', 'a.test')}"))["output"] == "hello"
    async with ForwardProxy() as upstream:
        user.environment["ALL_PROXY"] = f"http://{upstream.address}"
        result = await user.bench(network=True).of("ada").sh(f"{CURL} {url.replace('127.0.0.1', 'a.test')}")
    assert result["output"] == "hello" and upstream.hosts == ["127.0.0.1"]


async def test_a_members_server_and_a_listed_socket_are_closed_to_other_members(user):
    with socket.socket(socket.AF_UNIX) as listed:
        listed.bind(path := str(user.root / "socket"))
        listed.listen()
        owner = user.bench(network=True, reachable=(path,))
        ada, bo = owner.of("ada"), owner.of("bo")
        connect = f"""python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("{path}")'"""
        assert [(await bench.sh(connect))["exit_code"] for bench in (owner, ada)] == [0, 1]
    ada.file("page", PRIVATE)
    await ada.sh("python3 -u -m http.server 0 --bind 127.0.0.1 > log", background=True)
    log = ada.workspace / "log"
    port = await until(lambda: log.exists() and log.read_text().partition("port ")[2].partition(" ")[0])
    for bench in (ada, bo):
        assert ((await bench.sh(f"{CURL} http://127.0.0.1:{port}/page"))["output"] == PRIVATE) == (bench is ada)


async def test_a_member_has_a_share_of_the_background_commands_which_end_when_they_are_erased(user):
    owner = user.bench()
    ada, bo = owner.of("ada"), owner.of("bo")
    busy = "while :; do for n in 1 2 3 4 5 6 7 8; do : > $RANDOM; done; sleep 0.001; done"
    starts = (ada.sh(busy if n == 0 else "sleep 600", session=str(n), background=True) for n in range(9))
    *started, refused = await asyncio.gather(*starts, return_exceptions=True)
    assert all(one["status"] == "running" for one in started) and "can run 8" in str(refused)
    await bo.sh("sleep 600", background=True)
    captures = [job.capture for job in owner.builtins._background._jobs.values()]
    await asyncio.to_thread(owner.sandbox.home.erase_space, Space("ada"))
    again = owner.of("ada")
    await until(lambda: sum(capture.exit_code is None for capture in captures) == 1)
    assert (await again.json("process", action="list", session="0"))["processes"] == []
    assert (await bo.json("process", action="list"))["processes"][0]["status"] == "running"
    assert sorted(path.name for path in (owner.home / "users").iterdir()) == ["ada", "bo"]
