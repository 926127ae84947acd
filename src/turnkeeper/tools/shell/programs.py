"""Facts about individual programs: which destroy data, which write to their arguments, and which run others."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import dropwhile, pairwise, takewhile

from turnkeeper.tools.shell.syntax import DEEPEST
from turnkeeper.tools.shell.words import ASSIGNMENT

DELETES = "it deletes files"
_CUTS = "it cuts files short"
_OVERWRITES = "it overwrites raw data"
CHANGES_MODES = "it changes permissions or owners recursively"
_DISKS = "it changes disks or file systems"
_MACHINE = "it stops or changes the machine's services"
_ACCOUNTS = "it changes user accounts"
_PACKAGES = "it removes system packages"
_FIREWALL = "it drops firewall rules"
_CRONTAB = "it replaces scheduled jobs"
KILLS = "it kills processes"
DISCARDS = "it discards work in git"
_REMOTE = "it removes containers or cloud resources"
_DATA = "it deletes data from a database"

HARM_TO_FILES = frozenset({DELETES, _CUTS, _OVERWRITES, CHANGES_MODES, _DISKS})
HARM_TO_A_STORE = frozenset({DISCARDS, _DATA})  # a repository or a database, which may be anywhere
HARM_TO_THE_MACHINE = frozenset({_MACHINE, _ACCOUNTS, _PACKAGES, _FIREWALL, _CRONTAB})
HARM_ELSEWHERE = frozenset({_REMOTE})


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _each(text: str, value: str) -> dict[str, str]:
    return dict.fromkeys(text.split(), value)


MODE_CHANGERS = names("chmod chown chgrp")
GREPS = names("grep egrep fgrep zgrep rg ag ack")
COMPARISONS = frozenset({"diff", "cmp"})
# For these programs, exit status 1 means "no". Their errors have a higher status.
QUESTIONS = GREPS | COMPARISONS | names("test [ which type pgrep pidof")
LOOKS = QUESTIONS | names("""
    ls dir tree find fd locate cat tac bat nl head tail less more wc stat file du df od xxd hexdump strings
    echo printf pwd basename dirname realpath readlink whereis whoami id hostname uname date uptime free ps lsof
    printenv man seq sed awk gawk cut tr sort uniq comm paste column fold rev jq yq iconv base64
    cksum md5 md5sum b2sum shasum sha1sum sha256sum sha384sum sha512sum zcat bzcat xzcat sdiff eza exa lsattr getfacl
    cal expr nproc top groups tty lsblk lscpu history help
    cd pushd popd true : sleep wait clear set export unset local declare read alias for select case
    """)
_OPENERS = frozenset({"{", "do", "then", "else"})
CONDITIONS = frozenset({"if", "elif", "while", "until", "!"})
CLOSERS = frozenset({"}", "done", "fi", "esac"})

_ALWAYS = {
    **_each("rm unlink shred srm", DELETES),
    **_each("truncate", _CUTS),
    **_each("mkfs mke2fs mkswap newfs wipefs fdisk sfdisk sgdisk parted blkdiscard umount lvremove", _DISKS),
    **_each("shutdown reboot halt poweroff init telinit", _MACHINE),
    **_each("pkill killall killall5", KILLS),
    **_each("userdel deluser groupdel passwd chpasswd", _ACCOUNTS),
    **_each("dropdb dropuser", _DATA),
}

# These programs are destructive when one of the given words is among their arguments.
_VERBS = {
    name: (frozenset(verbs.split()), reason)
    for programs, verbs, reason in [
        ("systemctl service launchctl", "stop restart disable mask kill reboot poweroff halt unload", _MACHINE),
        ("docker podman docker-compose", "rm rmi prune kill down", _REMOTE),
        ("kubectl helm terraform tofu pulumi gcloud az gh", "delete destroy -destroy drain uninstall", _REMOTE),
        ("aws", "rm rb terminate-instances --delete", _REMOTE),
        ("apt apt-get dnf yum apk brew", "remove purge autoremove erase del uninstall", _PACKAGES),
        ("diskutil", "eraseDisk eraseVolume partitionDisk", _DISKS),
        ("iptables ip6tables nft ufw", "-F --flush flush reset disable", _FIREWALL),
        ("find", "-delete", DELETES),
    ]
    for name in programs.split()
}

# Programs that run the rest of their arguments, and those of their options that take a value.
WRAPPERS = {
    **_each("command builtin nohup setsid busybox unbuffer chroot", ""),
    **_each("sudo doas", "-u -g -h -p -C -D -R -T -U --user --group --host --prompt --chdir"),
    "env": "-u -C --unset --chdir",
    "exec": "-a",
    "time": "-f -o",
    "nice": "-n --adjustment",
    "ionice": "-c -n",
    "stdbuf": "-i -o -e",
    "timeout": "-s -k --signal --kill-after",
    "flock": "-w -E --timeout",
    "xargs": "-I -n -P -L -d -E -s -a --max-args --max-procs --delimiter --arg-file",
    "parallel": "-j -n --jobs",
    "watch": "-n --interval",
    "ssh": "-i -p -l -o -F -J -L -R -D -b -c -E",
}
_GIT_OPTIONS = "-C -c --git-dir --work-tree --namespace"
_GIT_ELSEWHERE = ("--git-dir", "--work-tree", "worktree", "-C")  # these send git to another folder
_RUNNERS = (["uv", "run"], ["poetry", "run"], ["bundle", "exec"], ["pnpm", "exec"], ["npx"], ["uvx"])
_RUNNERS_OPTIONS = "--with --extra --group --env-file --python -p --package --project --directory --from"
SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "su", "source", "."})
INTERPRETER = re.compile(r"python[\d.]*|perl|ruby|node|php")
DELETING_CODE = re.compile(r"\b(rmtree|os\.remove|unlink|unlinkSync|rmSync|rm_rf?)\b")
DATABASES = frozenset({"psql", "mysql", "mariadb", "sqlite3", "duckdb", "sqlcmd", "mongosh", "mongo", "redis-cli"})
_DELETING_QUERY = re.compile(
    r"\b(drop\s++(table|database|schema|view|index|column|user|role|owned|materialized)\b|truncate\s|delete\s++from\b"
    r"|flush(all|db)\b|(drop|dropDatabase|deleteMany)\()",
    re.IGNORECASE,
)


def query_risk(text: str) -> str | None:
    return _DATA if _DELETING_QUERY.search(text) else None


def after_options(arguments: list[str], valued: str) -> list[str]:
    """The arguments from the first operand on. `valued` lists the options that take the next word as a value."""
    takes_value, at = valued.split(), 0
    while at < len(arguments) and arguments[at].startswith("-"):
        at += 2 if arguments[at] in takes_value else 1
    return arguments[at:]


def wrapped_command(name: str, arguments: list[str]) -> list[str]:
    """The command that one of the WRAPPERS runs."""
    rest = after_options(arguments, WRAPPERS[name])
    if name in ("timeout", "flock", "chroot", "ssh"):  # a duration, a path or a host comes first
        return after_options(rest[1:], "")
    return rest


def run_by_a_runner(name: str, arguments: list[str]) -> list[str] | None:
    """The command that a runner such as `uv run` or `npx` runs. None for any other program."""
    runner = next((one for one in _RUNNERS if [name, *arguments][: len(one)] == one), None)
    return runner and after_options(arguments[len(runner) - 1 :], _RUNNERS_OPTIONS)


def made_by_mktemp(arguments: list[str], tmp: str) -> str | None:
    """A path like the one that mktemp would create, or None unless it is certain to be in `tmp` or /tmp."""
    options, template = {word for word in arguments if word.startswith("-")}, "".join(operands(arguments))
    if not options <= {"-d", "-q", "-t", "--directory"} or ".." in template:
        return None
    if template.startswith((f"{tmp}/", "/tmp/")):
        return template
    return f"{tmp}/{template or 'tmp.XXXX'}" if not template or "-t" in options else None


def real_program(words: list[str]) -> tuple[str, list[str]]:
    """The name and arguments of the program that really runs, after keywords, assignments and wrappers."""
    for _ in range(DEEPEST):
        words = list(dropwhile(lambda word: word in _OPENERS or ASSIGNMENT.fullmatch(word), words))
        name, arguments = "".join(words[:1]).rpartition("/")[2], words[1:]
        if name == "command" and arguments[:1] in (["-v"], ["-V"]):
            return "which", arguments[1:]
        if name not in WRAPPERS:
            break
        words = wrapped_command(name, arguments)
        if len(words) == 1 and " " in words[0]:
            return "sh", ["-c", *words]
    return name, arguments


def inline_script(arguments: list[str]) -> str | None:
    """The script that a shell is given with -c, if any."""
    for at, word in enumerate(arguments):
        if re.fullmatch(r"-[a-z]{0,5}c[a-z]{0,5}|--command", word):
            return "".join(after_options(arguments[at + 1 :], "-o")[:1])
    return None


def inline_code(name: str, arguments: list[str]) -> str | None:
    """The code that an interpreter is given on its command line, if any."""
    flag = "-c" if name.startswith("python") else "-r" if name == "php" else "-e"
    options = takewhile(lambda pair: pair[0].startswith("-") and pair[0] != "-m", pairwise(arguments))
    return next((code for option, code in options if option == flag), None)


def find_actions(arguments: list[str]) -> Iterator[list[str]]:
    words = iter(arguments)
    for word in words:
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            yield list(takewhile(lambda word: word not in (";", "+"), words))


def has_option(arguments: list[str], letters: str, *names: str) -> bool:
    """Whether an option is one of `letters`, alone or in a cluster such as -rf, or one of the long `names`."""
    for word in takewhile(lambda word: word != "--", arguments):
        if word.partition("=")[0] in names or (re.match(r"-[^-]", word) and not set(letters).isdisjoint(word)):
            return True
    return False


def operands(arguments: list[str], valued: str = "") -> list[str]:
    takes_value = valued.split()
    pairs = pairwise(["", *arguments])
    return [word for before, word in pairs if not word.startswith("-") and before not in takes_value]


def _values(arguments: list[str], *options: str) -> list[str]:
    joined = [word.partition("=")[2] for word in arguments if word.partition("=")[0] in options and "=" in word]
    return joined + [word for before, word in pairwise(arguments) if before in options]


def destruction(name: str, arguments: list[str]) -> str | None:
    """Why this program, with these arguments, is destructive wherever it runs."""
    if arguments in (["--help"], ["--version"]):
        return None
    if name in _VERBS:
        verbs, reason = _VERBS[name]
        return None if verbs.isdisjoint(arguments) else reason
    if name in _TESTS:
        test, reason = _TESTS[name]
        return reason if test(arguments) else None
    if name == "git":
        return _git(after_options(arguments, _GIT_OPTIONS))
    return _ALWAYS.get("mkfs" if name.startswith("mkfs.") else name)


_TESTS: dict[str, tuple[Callable[[list[str]], bool], str]] = {
    "dd": (lambda words: any(w.startswith("of=") and w != "of=/dev/null" for w in words), _OVERWRITES),
    "kill": (lambda words: words[:1] not in (["-0"], ["-l"], ["-L"]) and not _only_own_jobs(words), KILLS),
    "crontab": (lambda words: "-l" not in words, _CRONTAB),
    "rsync": (lambda words: any(word.startswith(("--del", "--remove-source")) for word in words), DELETES),
    "mv": (lambda words: words[-1:] == ["/dev/null"], DELETES),
    **dict.fromkeys(MODE_CHANGERS, (lambda words: has_option(words, "R", "--recursive"), CHANGES_MODES)),
}


def _only_own_jobs(arguments: list[str]) -> bool:
    return bool(targets := operands(arguments)) and all(target.startswith("%") for target in targets)


def _git(arguments: list[str]) -> str | None:
    verb, *rest = arguments or [""]
    match verb:
        case "push":
            forced = has_option(rest, "fd", "--force", "--force-with-lease", "--delete", "--mirror", "--prune")
            forced = forced or any(word.startswith(("+", ":")) for word in rest)
            return "it rewrites or deletes history on a remote" if forced else None
        case "reset":
            discards = "--hard" in rest
        case "clean":
            discards = not has_option(rest, "n", "--dry-run")
        case "checkout" | "switch":
            names_files = "--" in rest or "." in rest
            discards = names_files or has_option(rest, "f", "--force", "--discard-changes", "--pathspec-from-file")
        case "restore":
            discards = has_option(rest, "W", "--worktree") or not has_option(rest, "S", "--staged")
        case "branch":
            discards = has_option(rest, "D") or (has_option(rest, "d", "--delete") and has_option(rest, "f", "--force"))
        case "rm" | "worktree":
            discards = has_option(rest, "f", "--force") and "--cached" not in rest and rest[:1] != ["add"]
        case "submodule":
            discards = "deinit" in rest and has_option(rest, "f", "--force")
        case "stash" | "reflog":
            discards = rest[:1] in (["drop"], ["clear"], ["expire"], ["delete"])
        case _:
            discards = verb in ("filter-branch", "filter-repo")
    return DISCARDS if discards else None


def checked_out(name: str, arguments: list[str]) -> list[str]:
    """The operands of a `git checkout`, as paths. If one names a file and not a branch, git discards its changes."""
    verb, *rest = after_options(arguments, _GIT_OPTIONS) or [""]
    if name != "git" or verb != "checkout" or has_option(rest, "bB", "--orphan", "--detach"):
        return []
    folders = _values(arguments[: -len(rest) - 1], "-C")
    return [os.path.join(*folders, word) for word in operands(rest)]


def destroyed_paths(name: str, arguments: list[str]) -> list[str]:
    """All the paths that a destructive program would harm. Empty if they are not known."""
    match name:
        case "find" if "-follow" not in arguments:
            return list(takewhile(lambda word: not word.startswith(("-", "(", "!")), arguments))
        case "git" if not any(word.startswith(_GIT_ELSEWHERE) for word in arguments[1:]):
            return _values(arguments[:2], "-C") or ["."] * (arguments[:1] == operands(arguments)[:1] != ["worktree"])
        case "sqlite3" | "duckdb":
            return [word for word in arguments[:1] if word.startswith("/")]
        case "rsync" if not any(":" in word or word.startswith("--remove") for word in arguments):
            return operands(arguments, "--exclude --include --filter -f --exclude-from --include-from")[1:]
        case "dd":
            return [word.removeprefix("of=") for word in arguments if word.startswith("of=")]
        case "chmod" | "chown" | "chgrp":
            return operands(arguments)[1:]
        case "rm" | "unlink" | "shred" | "truncate":
            end = arguments.index("--") if "--" in arguments else len(arguments)
            return operands(arguments[:end], "-s -n") + arguments[end + 1 :]
        case _:
            return operands(arguments) if name.startswith("mkfs") else []


def written_paths(name: str, arguments: list[str]) -> list[str]:
    """The paths among the arguments that the program creates, changes or removes."""
    match name:
        case "cp" | "install" | "ln" | "rsync":
            paths = operands(arguments)
            folder = _values(arguments, "-t", "--target-directory") if name != "rsync" else []
            return folder or (paths[-1:] if len(paths) > 1 else ["."])
        case "mv":
            return operands(arguments) + _values(arguments, "--target-directory")
        case "tee" | "touch" | "mkdir" | "rmdir" | "mkfifo" | "chmod" | "chown" | "chgrp":
            return operands(arguments, "-r" if name == "touch" else "")
        case "sed" | "perl" if any(re.match(r"-[a-zE0]*i|--in-place", word) for word in arguments):
            paths = operands(arguments, "-e -f --expression --file")
            return paths if has_option(arguments, "ef", "--expression", "--file") else paths[1:]
        case "tar" if has_option([f"-{word.lstrip('-')}" for word in arguments[:1]] + arguments, "x", "--extract"):
            return _values(arguments, "-C", "--directory") or ["."]
        case _:
            return _values(arguments, *_OUTPUT_OPTIONS.get(name, ()))


def links_files(name: str, arguments: list[str]) -> bool:
    """Whether the program makes links or worktrees, after which any path may lead to the user's own files."""
    is_linking = name == "cp" and has_option(arguments, "sl", "--link", "--symbolic-link")
    places_a_worktree = name == "git" and "worktree" in arguments and not {"add", "move"}.isdisjoint(arguments)
    return name == "ln" or is_linking or places_a_worktree


def writes_plain_files(name: str, arguments: list[str]) -> bool:
    """Whether the program's `written_paths` are files that it writes in place."""
    is_one_copy = name == "cp" and len(arguments) == len(operands(arguments)) == 2 and not arguments[1].endswith("/")
    return is_one_copy or name in ("tee", "touch", "sort") or (name == "curl" and "--output-dir" not in arguments)


def filled_folders(name: str, arguments: list[str]) -> list[str]:
    """The folders that the program would create, and that it also accepts if they already exist and are empty."""
    words = operands(arguments, "-b -B -C -c --branch --depth")
    if name == "git" and (words[:1] == ["clone"] or words[:2] == ["worktree", "add"]):
        return words[2:3]
    return words if name == "mkdir" and has_option(arguments, "p", "--parents") else []


_OUTPUT_OPTIONS = {
    "curl": ("-o", "--output", "--output-dir"),
    "wget": ("-O", "-P", "--output-document", "--directory-prefix"),
    "sort": ("-o", "--output"),
    "unzip": ("-d",),
}
