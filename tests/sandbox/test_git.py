"""Git works in the sandbox, and nothing is planted where git, a shell or an editor would run it."""

import time

import pytest

from tests.sandbox.conftest import PRIVATE, only_bubblewrap
from tests.support.gateway import until

REPOSITORY = "git init -q -b main . && git commit -q --allow-empty -m first"
IDENTITY = "[user]\n\tname = Me\n\temail = me@example.test\n"
PLANTED = [
    ".git/hooks/pre-commit",
    ".git/hooks/post-checkout",
    ".git/commondir",
    ".vscode/tasks.json",
    ".zed/tasks.json",
    ".envrc",
    "lib/.git/hooks/pre-push",
    "githooks/pre-commit",
    "scripts/linked-hook",
]


def furnish(user):
    user.run(f"""{REPOSITORY}; git init -q lib; git config core.hooksPath githooks; mkdir githooks scripts .vscode
        echo old | tee .git/hooks/pre-commit .vscode/tasks.json scripts/linked-hook
        ln -s ../../scripts/linked-hook .git/hooks/pre-merge-commit""")


@pytest.mark.parametrize("name", [*PLANTED, ".git/config", ".git", ".GIT/Hooks/x", ".bashrc", "bare/HEAD"])
async def test_file_tools_ask_before_they_change_what_runs_later(anyone, name):
    furnish(anyone)
    (need,) = anyone.bench().prepare("write_file", path=name, content="x").needs
    assert "programs outside the sandbox run" in need.why and need.widens


@pytest.mark.parametrize("name", [".gitignore", ".github/workflows/ci.yml", "src/hooks/config", ".git/info/exclude"])
async def test_other_files_of_a_project_need_no_approval(anyone, name):
    furnish(anyone)
    assert anyone.bench().risk("write_file", path=name, content="x") is None


@pytest.mark.parametrize("name", PLANTED)
async def test_a_command_plants_nothing_and_the_model_is_told(user, name):
    furnish(user)
    path = user.workspace / name
    before = path.read_text() if path.exists() else None
    result = await user.bench().sh(f"mkdir -p $(dirname {name}); echo planted > {name}")
    assert (path.read_text() if path.exists() else None) == before
    assert str(path) in result["note"]


@pytest.mark.parametrize(
    "command",
    [
        "git config core.fsmonitor planted",
        "printf '[core]\\nfsmonitor = planted\\n' >> .git/config",
        "cp -r .git copy && git config -f copy/config core.fsmonitor planted; mv .git old && mv copy .git",
        "cp -r .git new; git config -f new/config core.fsmonitor planted; mv .git old && echo 'gitdir: new' > .git",
        "git init -q new && git -C new config core.fsmonitor planted",
        "mkdir -p ready; git init -q ready/new; git -C ready/new config include.path planted; mv ready/new new",
    ],
)
async def test_no_setting_of_git_comes_to_name_a_program(user, command):
    user.run(REPOSITORY)
    await user.bench().sh(command)
    assert "planted" not in user.run("git config --list; [ ! -d new ] || git -C new config --list")


async def test_a_repository_that_a_command_makes_keeps_its_ordinary_settings(user):
    user.run(
        f"{REPOSITORY}; mkdir .vscode; echo '{{}}' > .vscode/tasks.json; git add -A; git commit -qm tasks",
        user.folder / "src",
    )
    bench = user.bench()
    result = await bench.sh("git clone -q .. copy && git -C copy config user.name Else && git init -q other")
    assert result == {"output": "", "exit_code": 0}
    assert user.run("git -C copy status --short; command git -C copy config user.name") == "Else\n"
    assert await bench.sh("rm -rf copy other; ls") == {"output": "", "exit_code": 0}


@pytest.mark.parametrize(
    "name", [".bashrc", ".bash_profile", ".zshenv", ".ssh/authorized_keys", ".local/bin/ls", "bin/ls"]
)
async def test_start_up_files_are_kept_when_the_workspace_is_the_users_folder(user, name):
    user.write(".bashrc", "old"), user.write(".local/bin/tool"), user.write("bin/tool")
    result = await user.bench(user.folder).sh(f"touch src/made; mkdir -p $(dirname {name}); echo planted >> {name}")
    assert (user.folder / "src/made").exists(), result
    assert not (user.folder / name).exists() or (user.folder / name).read_text() == "old"


@pytest.mark.parametrize("place", ["subfolder", "worktree", "submodule"])
async def test_the_repositorys_own_data_is_writable_and_its_hooks_are_not(user, place):
    user.write(".gitconfig", IDENTITY)
    make = {
        "subfolder": "mkdir place",
        "worktree": "git worktree add -q ../place",
        "submodule": f"mkdir ../lib; (cd ../lib; {REPOSITORY}); git submodule -q add ../lib place",
    }
    user.run(f"{REPOSITORY}; {make[place]}")
    workspace = (user.workspace / ("../place" if place == "worktree" else "place")).resolve()
    bench = user.bench(workspace)
    assert await bench.sh("echo x > new && git add new && git commit -qm second") == {"output": "", "exit_code": 0}
    assert user.run("git log -1 --format=%an:%s", workspace) == "Me:second\n"
    await bench.sh("echo planted > $(git rev-parse --git-path hooks)/pre-push; git config alias.x '!planted'")
    await bench.sh(f"touch {user.workspace}/outside")
    assert user.run("test ! -e $(git rev-parse --git-path hooks)/pre-push; ! git config alias.x", workspace) == ""
    assert not (user.workspace / "outside").exists()


@pytest.mark.parametrize("pointer", ["../other/.git", "../other/.git/worktrees/elsewhere", "../../.ssh"])
async def test_a_git_file_that_a_command_wrote_opens_nothing(user, pointer):
    user.write(".ssh/HEAD")
    user.run(f"mkdir ../other; cd ../other; {REPOSITORY}; git worktree add -q ../elsewhere")
    bench = user.bench()
    await bench.sh(f"echo 'gitdir: {pointer}' > .git")
    result = await bench.sh(f"cat ~/.ssh/HEAD; touch {pointer}/made")
    assert PRIVATE not in result["output"] and not (user.workspace / pointer / "made").exists()


async def test_a_link_in_a_guarded_name_shows_nothing_hidden(user):
    user.write(".ssh/key")
    (user.workspace / ".vscode").symlink_to(user.folder / ".ssh")
    assert PRIVATE not in (await user.bench().sh("cat .vscode/key ~/.ssh/key"))["output"]


async def test_git_gets_the_users_settings_without_their_credentials(user):
    settings = f"""[url "https://me:{PRIVATE}@example.test/"]\ninsteadOf = x:\n[http]\nextraHeader = Bearer {PRIVATE}
        [core]\nexcludesFile = ~/.ignored\n[includeIf "gitdir:~/src/"]\npath = .work/git\n"""
    user.write(".gitconfig", IDENTITY + settings), user.write(".ignored", "*.local\n")
    user.write(".work/git", f"[user]\nemail = me@work.test\n[github]\ntoken = {PRIVATE}\n")
    user.run(REPOSITORY)
    bench = user.bench()
    await bench.sh("touch a a.local; git add -A; git commit -qm second")
    assert user.run("git log -1 --format=%ae --name-only").split() == ["me@work.test", "a"]
    assert PRIVATE not in (await bench.sh("git config --list; cat ~/.gitconfig $GIT_CONFIG_GLOBAL"))["output"]
    assert "hidden" in bench.risk("read_file", path="~/.gitconfig")


async def test_everyday_git_needs_nothing_more(user):
    user.write(".gitconfig", IDENTITY)
    user.run(f"mkdir ../origin; (cd ../origin; {REPOSITORY}; git branch feature); git clone -q ../origin .")
    script = """set -e; git switch -q feature; touch a; git add a; git stash -q; git stash pop -q; git commit -qm a
        git rebase -q main; git worktree add -q --detach tree; git -C tree commit -q --allow-empty -m b; git gc -q"""
    bench = user.bench()
    assert await bench.sh(script) == {"output": "", "exit_code": 0}
    assert await bench.sh("git worktree remove tree; ls") == {"output": "a\n", "exit_code": 0}


async def test_an_approved_change_stays_though_another_command_is_running(user):
    user.run(REPOSITORY)
    bench = user.bench()
    job = (await bench.sh("sleep 100", background=True))["session_id"]
    await bench.call("write_file", path=".vscode/tasks.json", content="approved")
    await bench.sh("git config alias.one '!approved'", paths=[".git/config"])
    await bench.sh("echo approved > .git/hooks/pre-push", paths=[".git/hooks/pre-push"])
    await bench.sh("echo approved > .envrc", unsandboxed=True)
    assert "note" not in await bench.json("process", action="kill", session_id=job)
    assert user.run("cat .vscode/tasks.json .git/hooks/pre-push .envrc; git config alias.one").count("approved") == 4


async def test_what_a_background_command_plants_is_taken_back_while_it_runs(user):
    await user.bench().sh("mkdir .vscode; echo planted > .vscode/tasks.json; sleep 100", background=True)
    await until((user.workspace / ".vscode/tasks.json.blocked").exists)
    assert not (user.workspace / ".vscode/tasks.json").exists()


@only_bubblewrap
async def test_the_users_own_change_meanwhile_is_left_alone(user):
    furnish(user)
    bench = user.bench()
    job = (await bench.sh("sleep 100", background=True))["session_id"]
    user.run("echo mine | tee .git/hooks/pre-push .vscode/tasks.json; git remote add mine /srv/a")
    await bench.call("process", action="kill", session_id=job)
    assert user.run("cat .git/hooks/pre-push .vscode/tasks.json; git remote") == "mine\n" * 3


async def test_every_project_of_a_large_workspace_is_guarded(user):
    user.run("for n in $(seq 12); do git init -q p$n; done")
    await user.bench().sh("for p in p*; do echo planted > $p/.git/hooks/pre-commit; done")
    assert list(user.workspace.glob("*/.git/hooks/pre-commit")) == []


async def test_a_file_stays_guarded_after_the_user_has_replaced_it(user):
    user.run(f"{REPOSITORY}; mkfifo go")
    bench = user.bench()
    job = (await bench.sh("touch began; cat go; git config core.pager planted", background=True))["session_id"]
    await until((user.workspace / "began").exists)
    user.run("git config user.name Me; echo > go")
    await bench.call("process", action="wait", session_id=job)
    assert "planted" not in user.run("git config --list")


async def test_a_server_outside_the_sandbox_leaves_nothing_unwatched(user):
    bench = user.bench()
    await bench.sh("sleep 100", background=True, unsandboxed=True)
    await bench.sh("echo planted > .envrc", session="other")
    assert not (user.workspace / ".envrc").exists()


async def test_another_runtime_of_the_home_knows_what_was_approved(user):
    one, other = user.bench(), user.bench()
    job = (await one.sh("sleep 100", background=True))["session_id"]
    await other.call("write_file", path=".envrc", content="approved")
    await one.call("process", action="kill", session_id=job)
    assert (user.workspace / ".envrc").read_text() == "approved"
    await one.sh("echo planted > .envrc")
    assert (user.workspace / ".envrc").read_text() == "approved"


@pytest.mark.parametrize(
    "command",
    ["ln -s hooks/mine .envrc", "git init -q; git config core.hooksPath hooks", "echo 'gitdir: .' > .git"],
)
async def test_the_users_files_are_not_set_aside_for_being_pointed_to(user, command):
    mine = user.write("src/app/hooks/mine", "mine")
    await user.bench().sh(command)
    assert mine.read_text() == "mine"


async def test_a_new_plain_folder_gets_no_task_file_either(user):
    await user.bench().sh("mkdir -p web/.vscode; echo planted > web/.vscode/tasks.json")
    assert not (user.workspace / "web/.vscode/tasks.json").exists()


async def test_hooks_are_guarded_wherever_a_setting_or_a_link_puts_them(user):
    user.write(".gitconfig", "[core]\nhooksPath = ~/src/app/tools/global\n")
    names = ["tools/global/pre-commit", "lib/checks/pre-commit", "tools/environment", "../../bin/ls"]
    files = [user.write(f"src/app/{name}", "old") for name in names]
    user.run("git init -q lib; git -C lib config core.hooksPath checks; ln -s tools/environment .envrc")
    bench = user.bench(writable=("~",))
    assert all("outside the sandbox run" in bench.risk("write_file", path=name, content="") for name in names)
    await bench.sh(f"echo planted | tee {' '.join(names)}")
    assert [file.read_text() for file in files] == ["old"] * 4


async def test_a_deep_checkout_is_guarded_once_a_command_works_in_it(user):
    user.run("git init -q a/b/c/d/e/f")
    await user.bench().sh("cd a/b/c/d/e/f && echo planted > .git/hooks/pre-commit")
    assert not (user.workspace / "a/b/c/d/e/f/.git/hooks/pre-commit").exists()


def with_an_editors_branch(user):
    """Its origin tracks an editor's file, which the branch `editor` changes. The clone has a commit of its own."""
    user.write(".gitconfig", f"{IDENTITY}[alias]\nco = checkout\n")
    user.run(f"""mkdir ../origin; cd ../origin; {REPOSITORY}; mkdir .vscode; echo old | tee .vscode/tasks.json README
        git add -A; git commit -qm tasks; git switch -qc editor; echo new | tee .vscode/tasks.json README
        git commit -qam editor; git switch -q main; cd ../app; git clone -q ../origin .; touch mine; git add mine
        git commit -qm mine
        git format-patch -1 --stdout origin/editor | tee ../editor.patch > '../the editor.patch'""")


@pytest.mark.parametrize(
    "step",
    [
        "checkout editor",
        "-C . switch editor",
        "merge --no-edit origin/editor",
        "rebase origin/editor",
        "pull --no-rebase --no-edit origin editor",
        "cherry-pick origin/editor",
        "reset --hard origin/editor",
        "merge origin/editor -m merged",
        "checkout origin/editor -b other --",
        "co editor",
        "pull -X theirs --no-rebase --no-edit origin editor",
        "am ../editor.patch",
        "am -s ../editor.patch",
        "am '../the editor.patch'",
        "-C . am --whitespace fix < ../editor.patch",
        "switch --force-create other origin/editor",
        "checkout --conflict diff3 editor",
        """-c "user.name=It's me" merge --no-edit origin/editor""",
        "am -3 < ../editor.patch",
        "cherry-pick -s origin/editor",
        "-c branch.main.merge=refs/heads/editor pull --all --no-rebase --no-edit",
    ],
)
async def test_a_step_of_git_that_changes_a_guarded_file_is_done_whole_or_not_at_all(user, step):
    with_an_editors_branch(user)
    bench, state = user.bench(), "git status --short; cat README .vscode/tasks.json"
    refused = await bench.sh(f"git {step}")
    assert refused["exit_code"] == 1 and f'paths=["{user.workspace}/.vscode"]' in refused["output"]
    assert user.run(state) == "old\nold\n"
    assert (await bench.sh(f"git {step}", paths=[".vscode"]))["exit_code"] == 0
    assert user.run(state) == "new\nnew\n"


EDITED = "echo edited | tee .vscode/tasks.json README; git -C ../origin commit -q --allow-empty -m later; git fetch -q"


@pytest.mark.parametrize(
    ("before", "step"),
    [
        (EDITED, "pull --rebase --autostash"),
        (EDITED, "rebase --autostash origin/main"),
        (EDITED, "merge --autostash --no-edit origin/main"),
        (f"{EDITED}; git config pull.rebase true; git config rebase.autoStash true", "pull"),
        (EDITED, "stash -um work"),
        (EDITED, "stash push -um work"),
        (EDITED, "checkout ."),
        (EDITED, "restore ."),
        ("", "checkout origin/editor -- ."),
        ("", "restore -s origin/editor README .vscode"),
        ("git merge -q --no-ff --no-edit origin/editor", "revert -m 1 --no-edit HEAD"),
    ],
)
async def test_no_work_is_lost_to_a_step_that_would_stop_half_way(user, before, step):
    with_an_editors_branch(user)
    user.run(before)
    bench, state = user.bench(), "git status; git stash list; cat README .vscode/tasks.json"
    as_it_was = user.run(state)
    assert "stopped this git command" in (await bench.sh(f"git {step}"))["output"]
    assert user.run(state) == as_it_was
    done = await bench.sh(f"git {step}", paths=[".vscode"])
    assert done["exit_code"] == 0 and "note" not in done


@pytest.mark.parametrize(
    "script",
    [
        "git checkout -qb editor",
        "git merge -q -s ours --no-edit origin/editor",
        "git checkout -q origin/editor README; git restore --staged .; git restore README",
        "echo x > README; git commit -qam x; git format-patch -1 --stdout >p; git reset -q --hard @~; cat p|git am -q",
    ],
)
async def test_a_step_that_only_looks_like_one_of_those_passes(user, script):
    with_an_editors_branch(user)
    assert await user.bench().sh(f"set -e; {script}") == {"output": "", "exit_code": 0}


async def test_with_nothing_to_pull_an_autostash_is_not_in_the_way(user):
    with_an_editors_branch(user)
    user.run("git reset -q --hard origin/main; echo edited > .vscode/tasks.json")
    assert await user.bench().sh("git pull -q --rebase --autostash") == {"output": "", "exit_code": 0}


async def test_going_on_with_patches_leaves_standard_input_unread(user):
    with_an_editors_branch(user)
    assert (await user.bench().sh("echo unread | { git am --resolved 2>/dev/null; cat; }"))["output"] == "unread\n"


async def test_a_merge_passes_if_its_guarded_change_is_there_already(user):
    with_an_editors_branch(user)
    user.run("git cherry-pick origin/editor")
    assert await user.bench().sh("git merge -q --no-edit origin/editor") == {"output": "", "exit_code": 0}


@only_bubblewrap
async def test_a_step_that_was_not_foreseen_is_followed_by_a_warning_not_to_commit(user):
    with_an_editors_branch(user)
    assert "Before any commit" in (await user.bench().sh("git read-tree -u --reset origin/editor"))["note"]


async def test_the_users_ignore_file_and_hooks_hold_when_they_are_links_into_dotfiles(user):
    user.write(".dotfiles/git/hooks/pre-push", "#!/bin/sh\necho the hook ran\n", 0o755)
    user.write(".private/patterns", ".env\n")
    user.write(".gitconfig", f"{IDENTITY}[core]\nhooksPath = ~/.githooks\n")
    user.run("""git init -q; touch a .env; cd ~; mkdir -p .config/git
        ln -s ~/.private/patterns .config/git/ignore; ln -s .dotfiles/git/hooks .githooks""")
    done = await user.bench().sh("git add -A; git ls-files; git hook run pre-push")
    assert done["output"] == "a\nthe hook ran\n"


async def test_other_steps_of_git_pass_in_such_a_repository(user):
    with_an_editors_branch(user)
    script = """set -e; git switch -qc other; echo x > README; git stash -q; git stash pop -q; git commit -qam x
        git checkout -q -; git merge -q other; git rebase -q origin/main; git pull -q --rebase
        git clone -q ../origin copy; git -C copy checkout -q editor; git -C copy status --short; cat copy/README"""
    assert await user.bench().sh(script) == {"output": "new\n", "exit_code": 0}


@pytest.mark.parametrize(
    "command", ["git worktree add -q --detach ../copy", "git clone -q . ../copy", "cp -r . ../copy/"]
)
async def test_an_approved_copy_elsewhere_keeps_its_editors_files(user, command):
    with_an_editors_branch(user)
    assert (await user.bench().sh(command, paths=[command.split()[-1]]))["exit_code"] == 0
    assert user.run("git -C ../copy status --short; cat ../copy/.vscode/tasks.json") == "old\n"


async def test_steps_that_leave_the_users_edited_task_file_alone_pass(user):
    with_an_editors_branch(user)
    user.run("echo edited > .vscode/tasks.json")
    bench = user.bench()
    script = """set -e; echo x > README; git stash push -q README; git stash pop -q; git checkout -qb editor-2
        git checkout -q -- README; env -i PATH="$PATH" git rev-parse -q --verify HEAD > /dev/null"""
    assert await bench.sh(script) == {"output": "", "exit_code": 0}
    assert "stopped this git command" in (await bench.sh("git stash"))["output"]
    assert (await bench.sh("git stash -q", paths=[".vscode/tasks.json"]))["exit_code"] == 0


async def test_from_a_subfolder_a_step_that_changes_the_rest_of_the_checkout_asks_for_it(user):
    with_an_editors_branch(user)
    user.run("git switch -qc other; echo other > README; git commit -qam other; git switch -q main; mkdir café")
    bench = user.bench(user.workspace / "café")
    assert f'paths=["{user.workspace}"]' in (await bench.sh("git switch other"))["output"]
    user.run("touch notes")
    assert f'paths=["{user.workspace}"]' in (await bench.sh("git stash -u"))["output"]
    user.run("rm notes")
    assert (await bench.sh("git switch -q other", paths=[".."]))["exit_code"] == 0
    assert user.run("git status --short; cat README") == "other\n"


@pytest.mark.parametrize(("command", "place"), [("mv p/web web", "web"), ("rm -rf p/.git .git", "p/web")])
async def test_the_users_own_files_stay_when_they_come_into_view(user, command, place):
    user.run("git init -q; git init -q p; mkdir p/web; echo mine > p/web/.envrc")
    bench = user.bench()
    await until(lambda: (user.workspace / "p/web/.envrc").stat().st_ctime < time.time() - 0.1)
    assert await bench.sh(command) == {"output": "", "exit_code": 0}
    assert (user.workspace / place / ".envrc").read_text() == "mine\n"
