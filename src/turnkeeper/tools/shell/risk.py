"""Whether a person should see a command before it runs. A guard rail against mistakes; the sandbox is the boundary."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from msgspec import Struct

from turnkeeper.core.text import one_line
from turnkeeper.tools.home import inside
from turnkeeper.tools.shell import programs
from turnkeeper.tools.shell.syntax import (
    ASSIGNMENT,
    DEEPEST,
    PIPE_FILE,
    UNKNOWN,
    VARIABLE,
    Simple,
    TooIntricateError,
    parse,
)

_KEYWORDS = frozenset({"if", "then", "elif", "else", "while", "until", "do", "!", "{", "coproc"})
_HARMLESS_TARGET = re.compile(r"/dev/(null|zero|stdout|stderr|tty|fd/\d+)")
_LONGEST_PATH = 4096
# The check runs on the event loop, so nesting and variables must not multiply its work. The unit is a character.
_ALLOWANCE = 1_000_000
_PER_WORD = 100  # also for each folder of a path
_UNSEEN = "it runs code that is only known once it runs"


def risk_of(command: str, *, workspace: str, folder: str, environment: Mapping[str, str]) -> str | None:
    """The first reason to ask, as a clause. `command` would run in `folder`."""
    variables = {"HOME": "/home/~", **environment, "PWD": folder}
    review = _Review(workspace, variables)
    try:
        return next(review.text(command, _Scope(folder)), None)
    except TooIntricateError:
        return "it is too intricate to check"


class _Scope(Struct):
    """What a subshell inherits and cannot change for its parent."""

    folder: str
    depth: int = 0

    def inner(self) -> "_Scope":
        if self.depth >= DEEPEST:
            raise TooIntricateError
        return _Scope(self.folder, self.depth + 1)


class _Input(Struct, frozen=True):
    """What a command reads."""

    piped: bool
    texts: list[str]  # its here-documents
    query_risk: str | None  # of the words so far in its pipeline, if they reach a database


class _Review(Struct):
    """Its methods yield reasons."""

    workspace: str
    variables: dict[str, str]
    allowance: int = _ALLOWANCE

    def spend(self, characters: int) -> None:
        self.allowance -= characters
        if self.allowance < 0:
            raise TooIntricateError

    def expand(self, word: str) -> str:
        def value(found: re.Match[str]) -> str:
            self.spend(len(text := self.variables.get(found[1], UNKNOWN)))
            return text

        return VARIABLE.sub(value, word)

    def text(self, script: str, scope: _Scope) -> Iterator[str]:
        self.spend(5 * len(script))  # parsing costs more than copying
        yield from self.script(parse(script), scope.inner())

    def script(self, commands: list[Simple], scope: _Scope) -> Iterator[str]:
        query_risk = None
        for command in commands:
            for inner in command.inner:
                yield from self.script(inner, scope.inner())
            words = [self.expand(word) for word in command.words]
            texts = [self.expand(text) for text in command.input]
            query_risk = (query_risk if command.piped else None) or programs.query_risk(" ".join(words + texts))
            yield from self.writes([self.expand(target) for target in command.writes], scope)
            yield from self.command(words, _Input(command.piped, texts, query_risk), scope)

    def command(self, words: list[str], stdin: _Input, scope: _Scope) -> Iterator[str]:
        self.spend(sum(map(len, words)) + _PER_WORD * (len(words) + 1))
        if not (words := self.after_preamble(words)):
            return
        # A variable may hold a program with its options.
        program, *arguments = (words[0].split() or [""]) + words[1:]
        name = program.rpartition("/")[2]
        if UNKNOWN in name:
            yield _UNSEEN
        if reason := programs.destruction(name, arguments):
            yield reason
        if name in programs.DATABASES and stdin.query_risk:
            yield stdin.query_risk
        yield from self.writes(programs.written_paths(name, arguments), scope)
        yield from self.indirect(name, arguments, stdin, scope)

    def after_preamble(self, words: list[str]) -> list[str]:
        """Skip keywords, and note assignments."""
        for at, word in enumerate(words):
            if assignment := ASSIGNMENT.fullmatch(word):
                self.variables[assignment[1]] = assignment[2]
            elif word not in _KEYWORDS and "function" not in words[max(at - 1, 0) : at + 1]:
                return words[at:]
        return []

    def indirect(self, name: str, arguments: list[str], stdin: _Input, scope: _Scope) -> Iterator[str]:
        """Commands that run others, or change what later ones mean."""
        if name in programs.WRAPPERS:
            yield from self.wrapped(name, arguments, stdin, scope.inner())
        elif name in programs.SHELLS:
            yield from self.shell(arguments, stdin, scope)
        elif programs.INTERPRETER.fullmatch(name):
            yield from _interpreter(arguments, stdin)
        elif name in ("eval", "trap"):
            yield from self.text(" ".join(programs.after_options(arguments, "")), scope)
        elif name == "find":
            for action in programs.find_actions(arguments):
                yield from self.command(action, stdin, scope.inner())
        elif name in ("export", "local", "declare", "readonly"):
            self.after_preamble(programs.operands(arguments))
        elif name in ("cd", "pushd"):
            scope.folder = self.variables["PWD"] = self.resolve([*programs.operands(arguments), "~"][0], scope)

    def wrapped(self, name: str, arguments: list[str], stdin: _Input, scope: _Scope) -> Iterator[str]:
        if name == "command" and arguments[:1] in (["-v"], ["-V"]):
            return
        rest = programs.wrapped_command(name, arguments)
        if name == "xargs":
            stdin = _Input(False, [], stdin.query_risk)
        if name in ("ssh", "watch", "parallel") or len(rest) == 1:  # these take a script
            yield from self.text("\n".join([" ".join(rest), *(() if rest else stdin.texts)]), scope)
        yield from self.command(rest, stdin, scope)

    def shell(self, arguments: list[str], stdin: _Input, scope: _Scope) -> Iterator[str]:
        if (inline := programs.inline_script(arguments)) is not None:
            yield from self.text(inline, scope)
            return
        file = programs.operands(arguments, "-o -O -eo -euo")[:1]
        if file == [PIPE_FILE]:
            yield _UNSEEN
        elif file in ([], ["/dev/stdin"]) or "-s" in arguments:
            if stdin.piped:
                yield _UNSEEN
            for script in stdin.texts:
                yield from self.text(script, scope)

    def writes(self, targets: list[str], scope: _Scope) -> Iterator[str]:
        for target in targets:
            if _HARMLESS_TARGET.fullmatch(target):
                continue
            path = self.resolve(target, scope)
            if not path.startswith(UNKNOWN) and not inside(path, self.workspace):
                yield f"it writes outside the workspace, to {one_line(path.replace(UNKNOWN, '…'))}"

    def resolve(self, path: str, scope: _Scope) -> str:
        """A path that starts with something unknown stays so, and has the benefit of the doubt."""
        if path.startswith("~"):
            user, slash, rest = path.partition("/")
            path = (self.variables["HOME"] if user == "~" else f"/home/{user[1:]}") + slash + rest
        if not path.startswith(("/", UNKNOWN)):
            path = f"{scope.folder}/{path}"
        self.spend(len(path) + _PER_WORD * path.count("/"))
        if len(path) > _LONGEST_PATH:
            raise TooIntricateError
        try:
            return path if path.startswith(UNKNOWN) else os.path.realpath(path)
        except (OSError, ValueError, RecursionError):
            raise TooIntricateError from None


def _interpreter(arguments: list[str], stdin: _Input) -> Iterator[str]:
    inline = [code for option, code in pairwise(arguments) if option in ("-c", "-e", "-r", "--eval")]
    if any(programs.DELETING_CODE.search(code) for code in inline + stdin.texts):
        yield programs.DELETES
    reads_program = arguments[:1] == ["-"] or all(len(word) == 2 and word[0] == "-" for word in arguments)
    if (stdin.piped and reads_program) or arguments[:1] == [PIPE_FILE]:
        yield _UNSEEN
