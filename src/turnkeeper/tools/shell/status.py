"""What a command's exit status means: whether 0 shows that code works, and whether 1 only says "not found"."""

import re

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.tools.shell import programs
from turnkeeper.tools.shell.programs import CLOSERS, COMPARISONS, CONDITIONS, GREPS, LOOKS, names, real_program
from turnkeeper.tools.shell.syntax import DEEPEST, Simple, TooIntricateError, parse
from turnkeeper.tools.shell.words import UNKNOWN

_NO_CHECKS = LOOKS | names("""
    cp mv rm rmdir mkdir mktemp touch ln chmod chown chgrp install rsync scp tee truncate patch dd sync dos2unix
    tar zip unzip gzip gunzip xz git hg svn gh kill pkill pip pip3 apt apt-get brew false exit return break continue
    """)
# Package managers, and their subcommands that do not run the project's code.
_MANAGERS = names("npm pnpm yarn bun uv poetry cargo go gem bundle composer conda docker")
_UPKEEP = names("install i ci add remove sync list ls show info ps images logs env pip fmt view tree doc outdated")
_LISTING = names("--collect-only --co --listTests --list-tests --fixtures --markers --just-print")
# Inline code checks nothing unless it loads some other code.
_LOADS_CODE = re.compile(r"import|require|include|exec|eval|compile|load|system|\b(use|do)\b")
# Final commands that leave the exit status unchanged. The unknown word is most likely `$?`.
_KEEP_STATUS = [[words] for words in (*([closer] for closer in CLOSERS), ["exit"], ["exit", UNKNOWN])]
_XARGS_FAILED = 123

_Pipeline = list[Simple]


class _Shell(Struct, frozen=True):
    """The options that decide whether a failure reaches a shell's exit status."""

    errexit: bool = False
    pipefail: bool = False
    depth: int = 0

    def after(self, options: list[str]) -> "_Shell":
        """Return a copy with the options of `set`, or of the shell's own command line, applied."""
        is_on = not "".join(options[:1]).startswith("+")
        errexit = any(re.fullmatch(r"[-+][a-z]*e[a-z]*|errexit", word) for word in options)
        return _Shell(is_on if errexit else self.errexit, is_on if "pipefail" in options else self.pipefail, self.depth)


def is_check(command: str) -> bool:
    """Whether the command runs code, and would not exit with 0 if that code failed. Unknown programs count."""
    try:
        return _script_checks(parse(command), _Shell())
    except TooIntricateError:
        return False


def is_plain_no(command: str, exit_code: int | None, output: str) -> bool:
    """Whether the exit status says only that nothing matched, that files differ, or that a condition is false."""
    if exit_code not in (1, _XARGS_FAILED):
        return False
    try:
        commands = parse(command)
    except TooIntricateError:
        return False
    if any(one.is_unparsed for one in commands):
        return False
    lists = _lists(commands)
    if not lists or any(pipelines[0][0].words[:1] == ["set"] for pipelines in lists):
        suspects = [one for pipelines in lists for pipeline in pipelines for one in pipeline]
    else:
        suspects = [pipeline[-1] for pipeline in lists[-1]]
    # Any of these commands may have set the status. A read-only one prints an error if it really fails.
    suspects = [one for one in suspects if one.words[:1] != ["cd"] or "cd: " in output]
    if exit_code == _XARGS_FAILED and not any("xargs" in one.words for one in suspects):
        return False
    if exit_code == 1 and all(_is_a_query(one) and set(one.writes) <= {"/dev/null"} for one in suspects):
        return bool(suspects)
    only_looks = all(_is_a_query(one) or real_program(one.words)[0] in LOOKS for one in suspects)
    return not output.strip() and only_looks and any(map(_is_a_query, suspects))


def _is_a_query(command: Simple) -> bool:
    name, arguments = real_program(command.words)
    if name == "git":
        return programs.after_options(arguments, "-C -c")[:1] in (["grep"], ["diff"], ["check-ignore"])
    return name in programs.QUESTIONS


def _lists(commands: list[Simple]) -> list[list[_Pipeline]]:
    """Group the commands into lists. Each list holds the pipelines that && and || join."""
    lists: list[list[_Pipeline]] = []
    before = ";"
    for command in commands:
        if not (command.words or command.inner or command.writes):
            continue
        if before in ("|", "|&"):
            lists[-1][-1].append(command)
        elif before in ("&&", "||"):
            lists[-1].append([command])
        else:
            lists.append([[command]])
        before = command.then
    return lists


def _script_checks(commands: list[Simple], shell: _Shell) -> bool:
    if shell.depth > DEEPEST:
        raise TooIntricateError
    if any(command.is_unparsed for command in commands):
        return False
    shell, lists = replace(shell, depth=shell.depth + 1), _lists(commands)
    while lists and [one.words for pipeline in lists[-1] for one in pipeline] in _KEEP_STATUS:
        lists.pop()
    for place, pipelines in enumerate(lists, 1):
        for first, *_ in pipelines:
            if first.words[:1] == ["set"]:
                shell = shell.after(first.words[1:])
        decisive = _must_succeed(pipelines, is_last=place == len(lists), errexit=shell.errexit)
        if any(_pipeline_checks(pipeline, shell) for pipeline in decisive):
            return True
    return False


def _must_succeed(pipelines: list[_Pipeline], *, is_last: bool, errexit: bool) -> list[_Pipeline]:
    """The pipelines of one list that must have run and succeeded if the script exits with 0."""
    if pipelines[-1][-1].then == "&" or not CONDITIONS.isdisjoint(pipelines[0][0].words[:2]):
        return []
    last = pipelines[-1][0].words
    if len(pipelines) > 1 and pipelines[-2][-1].then == "||" and last[:1] == ["exit"] and last != ["exit", "0"]:
        pipelines, is_last = pipelines[:-1], True
    # In `a || b && c`, either of the first two may have failed or not have run.
    alternatives = [place for place, pipeline in enumerate(pipelines[:-1]) if pipeline[-1].then == "||"]
    sure = pipelines[alternatives[-1] + 2 :] if alternatives else pipelines
    return sure if is_last else sure[-1:] if errexit else []


def _pipeline_checks(pipeline: _Pipeline, shell: _Shell) -> bool:
    """Whether a pipeline is a check. Only its last command counts, unless it tests output or pipefail is on."""
    name, arguments = real_program(pipeline[-1].words)
    tests_output = name in COMPARISONS or (name in GREPS and programs.has_option(arguments, "q", "--quiet"))
    return any(_checks(one, shell) for one in (pipeline if shell.pipefail or tests_output else pipeline[-1:]))


def _checks(command: Simple, shell: _Shell) -> bool:
    name, arguments = real_program(command.words)
    if not name or name in COMPARISONS:  # a subshell, `out=$(…)`, or `diff <(…) expected`
        return any(_script_checks(inner, shell) for inner in command.inner[-1:])
    if name in programs.SHELLS:
        script = programs.inline_script(arguments)
        if script is None and command.input and not programs.operands(arguments):
            script = command.input[-1]
        if script is not None:
            options = [word for word in arguments if word != script]
            return _script_checks(parse(script, shell.depth), _Shell(depth=shell.depth).after(options))
        return bool(arguments) and not arguments[0].endswith(("/activate", ".env"))
    if name == "find":  # find reports a failed action only in the `-exec … +` form
        return "+" in arguments and any(_runs_code(*real_program(words)) for words in programs.find_actions(arguments))
    return _runs_code(name, arguments)


def _runs_code(name: str, arguments: list[str]) -> bool:
    if programs.INTERPRETER.fullmatch(name) and arguments[:2] in (["-m", "pip"], ["-m", "venv"]):
        return False
    if arguments in (["--version"], ["-V"], ["version"], ["--help"], ["-h"]) or not _LISTING.isdisjoint(arguments):
        return False
    if programs.INTERPRETER.fullmatch(name) and (code := programs.inline_code(name, arguments)):
        return bool(_LOADS_CODE.search(code))
    if name == "perl" and programs.written_paths(name, arguments):
        return False
    if name in _MANAGERS:
        return _UPKEEP.isdisjoint(arguments[:1])
    return name not in _NO_CHECKS and name not in CLOSERS
