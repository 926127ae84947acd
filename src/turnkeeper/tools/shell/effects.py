"""What a command would do twice if it ran again.

Each effect is a digest of one program and its operands. Paths, options, numbers and wrappers are left out of it, so
`./pay.py 31` and `timeout 600 python3 /srv/pay.py -v 31` have the same one.
"""

import hashlib
import re
from collections.abc import Iterator
from itertools import dropwhile

from turnkeeper.tools.shell import programs
from turnkeeper.tools.shell.status import CLOSERS, CONDITIONS, LOOKS, names, real_program
from turnkeeper.tools.shell.syntax import DEEPEST, Simple, TooIntricateError, parse

# These leave the same result however often they run.
_IDEMPOTENT = LOOKS | CLOSERS | names("""
    exit return break continue false yes trap ping dig nslookup host traceroute
    mkdir mktemp touch cp rm rmdir chmod chown ln rsync scp tar zip unzip gzip gunzip xz
    pytest py.test unittest tox nox mypy pyright ruff black flake8 pylint coverage venv
    tsc eslint prettier jest vitest mocha playwright rspec phpunit ctest
    gcc g++ cc clang clang++ rustc javac cmake ninja configure ffmpeg pandoc pdflatex latexmk
    http.server uvicorn gunicorn vite
    """)  # fmt: skip
# A project defines its own tasks, so only the conventional names can be trusted.
_TASK_RUNNERS = names("make just mvn mvnw gradle gradlew")
_IDEMPOTENT_TASK = re.compile(
    r"all|build|compile|package|install|clean|dev|serve|typecheck|fmt|format|(tests?|check|lint)([:_-].*)?|\w+=.*"
)
_SCRIPT_RUNNERS = names("npm pnpm yarn bun")
_WITH_SUBCOMMANDS = _SCRIPT_RUNNERS | names("""
    uv poetry pip pip3 cargo go dotnet gem bundle composer conda apt apt-get dnf yum apk brew docker podman git
    """)  # fmt: skip
_IDEMPOTENT_SUBCOMMANDS = names("""
    i ci add sync lock update upgrade download get mod restore clippy vet clone fetch pull
    status log logs diff show blame grep list ls ls-remote ps images info
    """)  # fmt: skip
_RUNNERS = (["uv", "run"], ["poetry", "run"], ["bundle", "exec"], ["pnpm", "exec"], ["npx"], ["uvx"])
_SENDING = ("--data", "--form", "--json", "--upload-file", "--request", "--config", "--post-", "--method", "--body-")


def effects_of(command: str) -> tuple[str, ...]:
    """Empty for a command that only looks, builds, tests or installs."""
    try:
        found = list(_in_script(parse(command), 0))
    except TooIntricateError:
        found = [[command]]
    digests = (hashlib.sha256("\0".join(words).encode(errors="replace")).hexdigest()[:12] for words in found)
    return tuple(dict.fromkeys(digests))


def _in_script(commands: list[Simple], depth: int) -> Iterator[list[str]]:
    for command in commands:
        for inner in command.inner:
            yield from _in_script(inner, depth + 1)
        yield from ([">>", target] for target in _essentials(command.appends) if target != "null")
        yield from _in_command(command.words, command.input, depth)


def _in_command(words: list[str], stdin: list[str], depth: int) -> Iterator[list[str]]:
    if depth > DEEPEST:
        raise TooIntricateError
    name, arguments = real_program(list(dropwhile(CONDITIONS.__contains__, words)))
    if runner := next((one for one in _RUNNERS if [name, *arguments][: len(one)] == one), None):
        yield from _in_command(programs.after_options(arguments[len(runner) - 1 :], "--with"), stdin, depth + 1)
    elif name in programs.SHELLS and (script := programs.inline_script(arguments) or "".join(stdin)):
        yield from _in_script(parse(script, depth), depth + 1)
    elif name == "find":
        for action in programs.find_actions(arguments):
            yield from _in_command(action, [], depth + 1)
    elif programs.INTERPRETER.fullmatch(name) and arguments[:1] == ["-m"]:
        yield from _in_command(arguments[1:], stdin, depth + 1)
    elif name and not _is_idempotent(name, arguments):
        is_a_scripts = name in programs.SHELLS or programs.INTERPRETER.fullmatch(name)
        yield sorted(_essentials(arguments if is_a_scripts else [name, *arguments])) + stdin


def _is_idempotent(name: str, arguments: list[str]) -> bool:
    operands = programs.operands(arguments, "-C -c -f --prefix")
    if name in _TASK_RUNNERS:
        return all(_IDEMPOTENT_TASK.fullmatch(task) or task.isdigit() for task in operands)
    if name in _WITH_SUBCOMMANDS:
        verb, *rest = list(dropwhile(("pip", "compose").__contains__, operands)) or ["install"]  # as a bare `yarn` does
        task = "".join(rest[:1]) if verb == "run" and name in _SCRIPT_RUNNERS else verb
        return verb in _IDEMPOTENT_SUBCOMMANDS or bool(_IDEMPOTENT_TASK.fullmatch(task))
    if name in ("curl", "wget"):
        has_a_body = name == "curl" and any(re.match(r"-[a-zA-Z]*?[dFTXK]", word) for word in arguments)
        return not (has_a_body or any(word.startswith(_SENDING) for word in arguments))
    if name in programs.SHELLS:
        return "".join(arguments[:1]).endswith(("/activate", ".env"))
    if name == "tee":
        return not programs.has_option(arguments, "a", "--append")
    return name in _IDEMPOTENT and not (name == "sed" and programs.written_paths(name, arguments))


def _essentials(words: list[str]) -> list[str]:
    """A retry often changes the rest: an option, a limit, or the folder that a file is named from."""
    kept = (word for word in words if not re.fullmatch(r"-.*|[\d.]+[smh]?", word, re.DOTALL))
    return [word.rpartition("/")[2] if re.fullmatch(r"[\w.~/-]+", word) else word for word in kept]
