"""What each part of a command would do. A guard rail against mistakes; the sandbox is the boundary."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import dropwhile, pairwise

from msgspec import Struct, field

from turnkeeper.sandbox.paths import Access
from turnkeeper.tools.paths import why_not_writable
from turnkeeper.tools.shell import programs
from turnkeeper.tools.shell.harm import Bounds
from turnkeeper.tools.shell.syntax import DEEPEST, KEYWORDS, Simple, TooIntricateError, parse
from turnkeeper.tools.shell.words import ASSIGNMENT, PIPE_FILE, UNKNOWN, VARIABLE

_HEADS = frozenset({"for", "select", "case"})
_HARMLESS_TARGET = re.compile(r"/dev/(null|zero|stdout|stderr|tty|fd/\d+)")
_LONGEST_PATH = 4096
# The check runs on the event loop, so nesting and variables must not multiply its work. The unit is a character.
_ALLOWANCE = 1_000_000
_PER_WORD = 100  # also for each folder of a path
_UNSEEN = "it runs code that is only known once it runs"
_UNPARSED = "its syntax cannot be checked"
_TOO_INTRICATE = "it is too intricate to check"


class Part(Struct, frozen=True):
    """One command of a compound one."""

    command: Simple
    words: list[str]  # from the first that is no keyword, with no variable filled in
    folder: str | None  # None if that is not sure
    risk: str | None  # of the program, as a clause
    writes: list[str]  # the targets of its redirections that matter
    write_risk: str | None


class Review(Struct):
    parts: list[Part] = field(default_factory=list)
    calls: list[list[str]] = field(default_factory=list)  # each program with its arguments, through wrappers too
    is_unparsed: bool = False
    is_opaque: bool = False  # it may run something that is not among those
    folders: list[str] = field(default_factory=list)  # that it enters
    written: list[str] = field(default_factory=list)  # files, by redirection
    deleted: list[str] = field(default_factory=list)


def reviewed(command: str, folder: str, environment: Mapping[str, str], bounds: Bounds) -> Review:
    """`command` would run in `folder`."""
    reader = _Reader(bounds, {"HOME": "/home/~", **environment, "PWD": folder})
    try:
        reader.spend(5 * len(command))
        commands = parse(command)
        reader.review.parts += reader.script(commands, _Scope(folder, sure={"PWD", *environment}))
        reader.review.is_unparsed = any(one.is_unparsed for one in commands)
    except TooIntricateError:
        whole = Part(Simple(), [UNKNOWN], None, _TOO_INTRICATE, [], None)
        return Review([whole], reader.review.calls, is_opaque=True)
    return reader.review


class _Scope(Struct):
    """What a subshell inherits and cannot change for its parent."""

    folder: str
    depth: int = 0
    sure: set[str] = field(default_factory=set)  # the variables whose values are known, PWD among them
    while_chained: set[str] = field(default_factory=set)  # those of them that are so only as long as && follows
    is_sure_to_run: bool = True  # the present command is
    is_remote: bool = False  # on another machine, where the sandbox is no help

    def inner(self, *, is_remote: bool = False) -> "_Scope":
        if self.depth >= DEEPEST:
            raise TooIntricateError
        return _Scope(self.folder, self.depth + 1, set(self.sure), is_remote=self.is_remote or is_remote)

    def learn(self, name: str, *, cannot_fail: bool) -> None:
        self.sure.add(name)
        if not (cannot_fail and self.is_sure_to_run):
            self.while_chained.add(name)


class _Input(Struct, frozen=True):
    """What a command reads."""

    piped: bool
    texts: list[str]  # its here-documents
    query_risk: str | None  # of the words so far in its pipeline, if they reach a database


class _Reader(Struct):
    """Its generators yield reasons to ask."""

    bounds: Bounds
    variables: dict[str, str]
    review: Review = field(default_factory=Review)
    assignments: Counter[str] = field(default_factory=Counter)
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

    def unseen(self, why: str = _UNSEEN) -> str:
        self.review.is_opaque = True
        return why

    def text(self, script: str, scope: _Scope) -> Iterator[str]:
        """A script within a command is a part of that command."""
        self.spend(5 * len(script))  # parsing costs more than copying
        for part in self.script(parse(script), scope.inner()):
            yield from filter(None, (part.write_risk, part.risk))

    def script(self, commands: list[Simple], scope: _Scope) -> Iterator[Part]:
        query_risk, has_branched, before = None, False, ""
        for command in commands:
            for inner in command.inner:
                yield from self.script(inner, scope.inner())
            own = list(dropwhile(KEYWORDS.__contains__, command.words))
            has_branched |= own != command.words or bool(command.defines) or not _HEADS.isdisjoint(own[:1])
            scope.is_sure_to_run = not has_branched and before in ("", ";", "\n") and command.then not in ("&", "|")
            texts = [self.expand(text) for text in command.input]
            said = " ".join([*map(self.expand, own), *texts])
            query_risk = (query_risk if command.piped else None) or programs.query_risk(said)
            part = self.part(command, own, _Input(command.piped, texts, query_risk), scope)
            if (own and own[0] not in programs.CLOSERS | _HEADS) or part.writes or command.reads or part.risk:
                yield part
            if command.then != "&&" or before in ("||", "|") or "!" in command.words[:2]:
                scope.sure, scope.while_chained = scope.sure - scope.while_chained, set()
            before = command.then

    def part(self, command: Simple, own: list[str], stdin: _Input, scope: _Scope) -> Part:
        folder = scope.folder if "PWD" in scope.sure and UNKNOWN not in scope.folder else None
        targets = [target for target in command.writes if not _HARMLESS_TARGET.fullmatch(target)]
        paths = [self.resolve(self.expand(target), scope) for target in targets]
        self.review.written += paths
        writes = [target for target, path in zip(targets, paths, strict=True) if not self.bounds.is_scratch(path)]
        write_risk = next(self.writes(paths, scope), None)
        words = [self.expand(word) for word in self.with_mktemp(own, command)]
        used = {name for word in own for name in VARIABLE.findall(word)}
        is_sure = used <= scope.sure and all(self.assignments[name] <= 1 for name in used)
        risks = [self.unseen(_UNPARSED)] if command.is_unparsed else []
        risks += [self.unseen()] if own and own[0] in command.globs and own[0] != "[" and "=" not in own[0] else []
        risks += self.command(words, stdin, scope, is_sure=is_sure)
        return Part(command, own, folder, next(iter(risks), None), writes, write_risk)

    def with_mktemp(self, words: list[str], command: Simple) -> list[str]:
        """`work=$(mktemp -d)` is known well enough."""
        match words, command.inner:
            case [word], [[Simple(words=["mktemp", *options]), *rest]] if word.endswith(f"={UNKNOWN}"):
                if set(options) <= {"-d", "-q", "--directory"} and not any(one.words for one in rest):
                    return [word.replace(UNKNOWN, f"{self.variables.get('TMPDIR', '/tmp')}/tmp.new")]
            case _:
                pass
        return words

    def command(self, words: list[str], stdin: _Input, scope: _Scope, *, is_sure: bool) -> Iterator[str]:
        """`is_sure` says that the variables in its words have the values that we know of."""
        self.spend(sum(map(len, words)) + _PER_WORD * (len(words) + 1))
        if not (words := self.after_assignments(list(dropwhile(KEYWORDS.__contains__, words)), scope, is_sure=is_sure)):
            return
        # A variable may hold a program with its options.
        program, *arguments = (words[0].split() or [""]) + words[1:]
        name = program.rpartition("/")[2]
        self.review.calls.append([name, *arguments])
        if UNKNOWN in name:
            yield self.unseen()
        if (reason := programs.destruction(name, arguments)) and self.does_harm(
            reason, name, arguments, scope, is_sure
        ):
            yield reason
        if name in programs.DATABASES and stdin.query_risk:
            yield stdin.query_risk
        written = [one for one in programs.written_paths(name, arguments) if not _HARMLESS_TARGET.fullmatch(one)]
        yield from self.writes([self.resolve(one, scope) for one in written], scope, by=name)
        yield from self.indirect(name, arguments, stdin, scope, is_sure)

    def does_harm(self, reason: str, name: str, arguments: list[str], scope: _Scope, is_sure: bool) -> bool:
        targets = programs.destroyed_paths(name, arguments)
        paths = [self.resolve(target, scope) for target in targets]
        self.review.deleted += paths if reason == programs.DELETES else []
        is_sure &= "PWD" in scope.sure or all(target.startswith(("/", "~")) for target in targets)
        return scope.is_remote or not self.bounds.makes_harmless(reason, paths if is_sure else [])

    def after_assignments(self, words: list[str], scope: _Scope, *, is_sure: bool) -> list[str]:
        rest = list(dropwhile(ASSIGNMENT.fullmatch, words))
        for assignment in filter(None, map(ASSIGNMENT.fullmatch, words[: len(words) - len(rest)])):
            self.assign(assignment[1], assignment[2], scope)
            if is_sure and not rest and "+=" not in assignment[0]:
                scope.learn(assignment[1], cannot_fail=True)
        return rest

    def assign(self, name: str, value: str, scope: _Scope) -> None:
        self.assignments[name] += 1 + (name in self.variables and not self.assignments[name])
        self.variables[name] = value
        scope.sure.discard(name)

    def indirect(self, name: str, arguments: list[str], stdin: _Input, scope: _Scope, is_sure: bool) -> Iterator[str]:
        """Commands that run others, or change what later ones mean."""
        if name in programs.WRAPPERS:
            yield from self.wrapped(name, arguments, stdin, scope, is_sure)
        elif name in programs.SHELLS:
            yield from self.shell(arguments, stdin, scope)
        elif programs.INTERPRETER.fullmatch(name):
            yield from self.interpreter(arguments, stdin)
        elif name in ("eval", "trap"):
            yield from self.text(" ".join(programs.after_options(arguments, "")), _anywhere(scope, is_sure))
        elif name == "find":
            for action in programs.find_actions(arguments):
                found = [word.replace("{}", UNKNOWN) for word in action]
                yield from self.command(found, stdin, _anywhere(scope, is_sure), is_sure=is_sure)
        else:
            self.note_changes(name, arguments, scope, is_sure)
        if name in ("eval", "builtin", "command") and {"cd", "pushd"} & set(" ".join(arguments).split()):
            scope.sure.discard("PWD")

    def note_changes(self, name: str, arguments: list[str], scope: _Scope, is_sure: bool) -> None:
        operands = programs.operands(arguments)
        if name == "git" and operands[:2] == ["worktree", "remove"]:
            self.review.deleted += [self.resolve(path, scope) for path in operands[2:]]
        elif name in ("export", "local", "declare", "readonly"):
            self.after_assignments(operands, scope, is_sure=is_sure)
        elif name in ("for", "select", "read", "unset"):
            for variable in arguments[:1] if name in _HEADS else operands:
                self.assign(variable, UNKNOWN, scope)
        elif name in ("cd", "pushd", "popd"):
            self.enter(UNKNOWN if name == "popd" or "-" in arguments else [*operands, "~"][0], scope, is_sure)

    def enter(self, target: str, scope: _Scope, is_sure: bool) -> None:
        is_sure &= "PWD" in scope.sure or target.startswith(("/", "~"))
        scope.folder = self.variables["PWD"] = self.resolve(target, scope)
        self.review.folders.append(scope.folder)
        scope.sure.discard("PWD")
        if is_sure:
            scope.learn("PWD", cannot_fail=self.bounds.is_a_folder(scope.folder))

    def wrapped(self, name: str, arguments: list[str], stdin: _Input, scope: _Scope, is_sure: bool) -> Iterator[str]:
        if name == "command" and arguments[:1] in (["-v"], ["-V"]):
            return
        rest, scope = programs.wrapped_command(name, arguments), scope.inner(is_remote=name == "ssh")
        if name == "chroot" or (name in ("env", "sudo") and programs.has_option(arguments[:-1], "CD", "--chdir")):
            scope.sure.discard("PWD")
        if name == "xargs":
            stdin = _Input(False, [], stdin.query_risk)
        if name in ("ssh", "watch", "parallel") or (len(rest) == 1 and name != "xargs"):  # these take a script
            more = [UNKNOWN] * (name == "parallel")
            yield from self.text("\n".join([" ".join(rest + more), *(() if rest else stdin.texts)]), scope)
        more = [UNKNOWN] * (name in ("xargs", "parallel") and bool(rest))
        yield from self.command(rest + more, stdin, scope, is_sure=is_sure)

    def shell(self, arguments: list[str], stdin: _Input, scope: _Scope) -> Iterator[str]:
        if (inline := programs.inline_script(arguments)) is not None:
            yield from self.text(inline, scope)
            return
        file = programs.operands(arguments, "-o -O -eo -euo")[:1]
        if file == [PIPE_FILE]:
            yield self.unseen()
        elif file in ([], ["/dev/stdin"]) or "-s" in arguments:
            if stdin.piped:
                yield self.unseen()
            for script in stdin.texts:
                yield from self.text(script, scope)

    def interpreter(self, arguments: list[str], stdin: _Input) -> Iterator[str]:
        if arguments[:1] == ["-m"] and arguments[1:]:
            self.review.calls.append(arguments[1:])
        inline = [code for option, code in pairwise(arguments) if option in ("-c", "-e", "-r", "--eval")]
        if any(programs.DELETING_CODE.search(code) for code in inline + stdin.texts):
            yield programs.DELETES
        reads_program = arguments[:1] == ["-"] or all(len(word) == 2 and word[0] == "-" for word in arguments)
        if (stdin.piped and reads_program) or arguments[:1] == [PIPE_FILE]:
            yield self.unseen()

    def writes(self, paths: list[str], scope: _Scope, by: str = "") -> Iterator[str]:
        """A path that starts with something unknown has the benefit of the doubt."""
        if scope.is_remote or not self.bounds.stops_writes(by):
            for path in (path for path in paths if not path.startswith(UNKNOWN)):
                if (access := self.bounds.policy.access(path)) is not Access.WRITE:
                    yield str(why_not_writable(path.replace(UNKNOWN, "…"), access))

    def resolve(self, path: str, scope: _Scope) -> str:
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


def _anywhere(scope: _Scope, is_sure: bool) -> _Scope:
    """For what runs later, or in each of several folders."""
    inner = scope.inner()
    inner.sure = inner.sure - {"PWD"} if is_sure else set()
    return inner
