"""Identifies a command's side effects, so that a repeat of them can be recognised.

Each program or script is one effect, so `./pay.py 31` and `timeout 600 python3 /srv/pay.py -v 32` share one. Each
operand adds another effect, whose outcome stays unknown when a person approves a run with different operands.
"""

import hashlib
import re
from collections.abc import Iterator
from itertools import dropwhile

from turnkeeper.tools.shell import programs
from turnkeeper.tools.shell.programs import CLOSERS, CONDITIONS, LOOKS, names, real_program
from turnkeeper.tools.shell.syntax import DEEPEST, Simple, TooIntricateError, parse
from turnkeeper.tools.shell.words import UNKNOWN

# These leave the same result however often they run.
_IDEMPOTENT = LOOKS | CLOSERS | names("""
    exit return break continue false yes trap ping dig nslookup host traceroute journalctl
    mkdir mktemp touch cp rm rmdir chmod chown ln rsync scp tar zip unzip gzip gunzip xz
    pytest py.test unittest tox nox mypy pyright ruff black flake8 pylint coverage venv
    tsc eslint prettier jest vitest mocha playwright rspec phpunit ctest
    gcc g++ cc clang clang++ rustc javac cmake ninja configure ffmpeg pandoc pdflatex latexmk
    http.server uvicorn gunicorn vite next webpack
    """)  # fmt: skip
# A project defines its own tasks, so only the conventional names can be trusted.
_TASK_RUNNERS = names("make just mvn mvnw gradle gradlew")
_IDEMPOTENT_TASK = (
    rf"all|compile|package|verify|install|clean|dev|serve|runserver|typecheck|fmt|format|\w+=.*|\d+|{UNKNOWN}"
    r"|(build|tests?|check|lint)([:_-](?!.*(deploy|push|publish|release|upload)).*)?"
)
_SCRIPT_RUNNERS = names("npm pnpm yarn bun")
_WITH_SUBCOMMANDS = _SCRIPT_RUNNERS | names("""
    uv poetry pip pip3 cargo go dotnet gem bundle composer conda manage.py
    apt apt-get dnf yum apk brew docker podman kubectl git
    """)  # fmt: skip
_IDEMPOTENT_SUBCOMMANDS = names("""
    i ci add sync lock update upgrade download get mod restore clippy vet clone fetch pull
    status log logs diff show blame grep list ls ls-remote ps images info describe wait
    """)
_MOST_OPERANDS = 20
_UNPARSED = "\0"  # A placeholder for unparsed text. `effects_of` replaces it with the whole command.
_VALUED = "-C -c -n -f --prefix"
_TEST_SCRIPT = r"(run[_-]?)?tests?([_-]\w+)?\.\w+"
_READ_ONLY_VERBS = names("status list show get check help --status --list --check --help --version --dry-run")
_SENDING = r"-[a-zA-Z]*?[dFTK]|--(data|form|json|upload-file|config|post-|body-)"
_OTHER_METHOD = r"(?:^| )(?:-[a-zA-Z]*X ?|--request[ =]|--method[ =])(?!GET|HEAD)[^ ]"


def effects_of(command: str) -> tuple[str, ...]:
    """A hash for each effect. Empty for a command that is known only to read, build, test or install."""
    try:
        found = [command if one == _UNPARSED else one for one in _in_script(parse(command), 0)]
    except TooIntricateError:
        found = [command]
    return tuple(dict.fromkeys(hashlib.sha256(one.encode(errors="replace")).hexdigest()[:12] for one in found))


def _in_script(commands: list[Simple], depth: int) -> Iterator[str]:
    for command in commands:
        if command.is_unparsed:
            yield _UNPARSED
        for inner in command.inner:
            yield from _in_script(inner, depth + 1)
        yield from (f">> {_without_folder(target)}" for target in command.appends if target != "/dev/null")
        yield from _in_command(command.words, "".join(command.input), depth)


def _in_command(words: list[str], stdin: str, depth: int) -> Iterator[str]:
    if depth > DEEPEST:
        raise TooIntricateError
    name, arguments = real_program(list(dropwhile(CONDITIONS.__contains__, words)))
    piped_script = "" if programs.operands(arguments) else stdin
    if (rest := programs.run_by_a_runner(name, arguments)) is not None:
        yield from _in_command(rest, stdin, depth + 1)
    elif name in programs.SHELLS and (script := programs.inline_script(arguments) or piped_script):
        yield from _in_script(parse(script, depth), depth + 1)
    elif name in programs.SHELLS or programs.INTERPRETER.fullmatch(name):
        yield from _of_an_interpreter(name, arguments, stdin, depth)
    elif name == "find":
        for action in programs.find_actions(arguments):
            yield from _in_command(action, "", depth + 1)
    elif name and not _is_idempotent(name, arguments):
        yield from _of_a_program(name, arguments)


def _of_an_interpreter(name: str, arguments: list[str], stdin: str, depth: int) -> Iterator[str]:
    """An interpreter's effects are those of the script, module or inline code that it is given."""
    script = programs.after_options(arguments, "-W -X -o --require --import")
    if code := programs.inline_code(name, arguments) or (stdin if "-" in arguments or not script else ""):
        yield code
    elif not script:  # the code comes from a pipe
        yield from [] if "--test" in arguments else [name]
    elif not script[0].endswith(("/activate", ".env")):
        yield from _in_command(script, "", depth + 1)


def _is_idempotent(name: str, arguments: list[str]) -> bool:
    operands = programs.operands(arguments, _VALUED)
    if name in _TASK_RUNNERS:
        return all(re.fullmatch(_IDEMPOTENT_TASK, task) for task in operands)
    if name in _WITH_SUBCOMMANDS:
        verb, *rest = list(dropwhile(("pip", "compose").__contains__, operands)) or ["install"]  # as a bare `yarn` does
        task = "".join(rest[:1]) if verb == "run" and name in _SCRIPT_RUNNERS else verb
        return verb in _IDEMPOTENT_SUBCOMMANDS or bool(re.fullmatch(_IDEMPOTENT_TASK, task))
    if name in ("curl", "wget"):
        has_a_body = any(re.match(_SENDING, word) for word in arguments if name == "curl" or word.startswith("--"))
        return not (has_a_body or re.search(_OTHER_METHOD, " ".join(arguments)))
    if name == "tee":
        return not programs.has_option(arguments, "a", "--append")
    if name in _IDEMPOTENT:
        return not (name == "sed" and programs.written_paths(name, arguments))
    return bool(re.fullmatch(_TEST_SCRIPT, name)) or not _READ_ONLY_VERBS.isdisjoint(arguments[:1])


def _of_a_program(name: str, arguments: list[str]) -> Iterator[str]:
    program = re.sub(r"\.(py|sh|js|ts|rb)$", "", name)  # so that `pay.py` matches `python -m pay`
    if name in _WITH_SUBCOMMANDS:  # `git commit` is not a repeat of `git push`
        program = " ".join([name, *programs.operands(arguments, _VALUED)[:1]])
    yield program
    for word in arguments[:_MOST_OPERANDS]:
        if operand := word.partition("=")[2] if word.startswith("-") else word:
            yield f"{program} {_without_folder(operand)}"


def _without_folder(word: str) -> str:
    return word.rpartition("/")[2] if re.fullmatch(r"[\w.~/-]+", word) else word
