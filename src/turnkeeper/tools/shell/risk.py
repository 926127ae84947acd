"""Works out what each part of a command would do. This only catches mistakes; the sandbox is the boundary."""

import re
from collections.abc import Iterator, Mapping
from itertools import dropwhile, pairwise

from msgspec import Struct, field
from msgspec.structs import replace

from turnkeeper.sandbox.paths import Access
from turnkeeper.tools.paths import why_not_writable
from turnkeeper.tools.shell import programs
from turnkeeper.tools.shell.harm import Bounds
from turnkeeper.tools.shell.scope import FOLDER, PER_WORD, Scope
from turnkeeper.tools.shell.syntax import KEYWORDS, Simple, TooIntricateError, parse
from turnkeeper.tools.shell.words import ASSIGNMENT, PIPE_FILE, UNKNOWN, VARIABLE

_HEADS = frozenset({"for", "select", "case"})
_DECLARERS = frozenset({"export", "local", "declare", "readonly"})
_ALTERERS = _DECLARERS | {"source", ".", "alias", "unset", "read", "eval"}
_HARMLESS_TARGET = re.compile(r"/dev/(null|zero|stdout|stderr|tty|fd/\d+)")
_PATTERN = re.compile(r"[*?\[]")
_UNSEEN = "it runs code that is only known once it runs"
_UNPARSED = "its syntax cannot be checked"
_TOO_INTRICATE = "it is too intricate to check"
UNCHECKED = (_UNSEEN, _UNPARSED, _TOO_INTRICATE)  # the risks that name no harm


class Part(Struct, frozen=True):
    """One simple command within a compound command."""

    command: Simple
    words: list[str]  # without leading keywords, and with variables left unexpanded
    folder: str | None  # None if the part's effect depends on more than its words and its folder
    risk: str | None  # why the program needs approval, as a clause
    writes: list[str]  # the targets of its redirections, except harmless devices and scratch files
    write_risk: str | None


class Review(Struct):
    parts: list[Part] = field(default_factory=list)
    calls: list[list[str]] = field(default_factory=list)  # each program with its arguments, through wrappers too
    is_unparsed: bool = False
    is_opaque: bool = False  # the command may run a program that is not in `calls`
    folders: list[str] = field(default_factory=list)  # the folders that it enters
    files: list[str] = field(default_factory=list)  # files that it writes, which can safely be created empty first
    filled: list[str] = field(default_factory=list)  # folders that can safely be created empty first
    deleted: list[str] = field(default_factory=list)


def reviewed(command: str, folder: str, environment: Mapping[str, str], bounds: Bounds) -> Review:
    """Review `command` as if it ran in `folder`."""
    reader, scope = _Reader(bounds, Review()), Scope.at_the_start(command, folder, environment, bounds.policy.resolve)
    try:
        scope.script.spend(5 * len(command))
        commands = parse(command)
        reader.review.parts += reader.script(commands, scope)
        reader.review.is_unparsed = any(one.is_unparsed for one in commands)
    except TooIntricateError:
        whole = Part(Simple(), [UNKNOWN], None, _TOO_INTRICATE, [], None)
        return Review([whole], reader.review.calls, is_opaque=True)
    return reader.review


class _Call(Struct, frozen=True):
    """What a program receives besides its arguments."""

    piped: bool
    texts: list[str]  # its here-documents
    query_risk: str | None  # the risk in the pipeline's words so far, should they reach a database
    is_sure: bool  # the variables in its words are certain to have the values that we know


class _Reader(Struct):
    """Walks a script and fills in `review`. The methods that yield strings yield reasons to ask for approval."""

    bounds: Bounds
    review: Review
    is_redirected: bool = False  # after a link or a move, a scratch path may lead to the user's own files

    def unseen(self, why: str = _UNSEEN) -> str:
        self.review.is_opaque = True
        return why

    def text(self, script: str, scope: Scope, call: _Call, *, is_later: bool = False) -> Iterator[str]:
        """Yield the risks of a nested script, such as that of `sh -c`, as risks of the enclosing command."""
        scope.script.spend(5 * len(script))  # parsing costs more than copying
        inner = scope.inner()
        inner.sure = (inner.sure - {FOLDER} if is_later else inner.sure) if call.is_sure else set()
        commands = [
            replace(one, piped=True) if call.piped and not one.has_its_own_input else one for one in parse(script)
        ]
        for part in self.script(commands, inner):
            yield from filter(None, (part.write_risk, part.risk))

    def script(self, commands: list[Simple], scope: Scope) -> Iterator[Part]:
        query_risk, has_branched, at_the_list = None, False, scope.inner()
        for before, command, after in zip([Simple(), *commands], commands, [*commands[1:], Simple()], strict=False):
            for inner in command.inner:
                yield from self.script(inner, scope.inner())
            own = list(dropwhile(KEYWORDS.__contains__, command.words))
            has_branched |= own != command.words or bool(command.defines) or not _HEADS.isdisjoint(own[:1])
            scope.is_sure_to_run = not has_branched and before.then in ("", ";", "\n") and command.then != "|"
            # The script is shown, as in `cat <<END | sh`.
            is_shown = before.then in ("|", "|&") and before.words == ["cat"] and bool(before.input)
            texts = [scope.expand(text) for text in (before if is_shown else command).input]
            said = " ".join([*map(scope.expand, own), *texts])
            query_risk = (query_risk if command.piped else None) or programs.query_risk(said)
            call = _Call(command.piped and not is_shown, texts, query_risk, all(map(scope.is_sure_of, own)))
            yield from self.part(command, own, call, scope)
            leaves_if_it_fails = command.then == "||" and after.words[:1] == ["exit"] and not has_branched
            must_succeed = leaves_if_it_fails or command.then == "&&"
            if before.then in ("||", "|") or "!" in command.words[:2] or not must_succeed:
                scope.end_the_chain()
            elif leaves_if_it_fails:
                scope.while_chained = set()
            if command.then == "&":  # the whole list was a subshell
                scope.variables, scope.sure = dict(at_the_list.variables), set(at_the_list.sure)
            at_the_list = scope.inner() if command.then in (";", "\n", "&") else at_the_list

    def part(self, command: Simple, own: list[str], call: _Call, scope: Scope) -> Iterator[Part]:
        scope.is_altered |= bool(command.defines)
        folder = scope.script.resolve(scope.folder) if FOLDER in scope.sure and not scope.is_altered else None
        targets = [target for target in command.writes if not _HARMLESS_TARGET.fullmatch(target)]
        paths = [scope.resolve(scope.expand(target)) for target in targets]
        self.review.files += paths
        writes = [target for target, path in zip(targets, paths, strict=True) if not self.bounds.is_scratch(path)]
        write_risk = next(self.writes(paths, scope), None)
        risks = [self.unseen(_UNPARSED)] if command.is_unparsed else []
        risks += [self.unseen()] if own and own[0] in command.globs and "=" not in own[0] else []
        risks += self.command(_expanded(own, command, scope), call, scope)
        sets_the_environment = own[:1] in (["for"], ["select"]) and not "".join(own[1:2]).islower()
        is_a_command = own and (own[0] not in programs.CLOSERS | _HEADS or sets_the_environment)
        if is_a_command or writes or command.reads or risks:
            yield Part(command, own, folder, next(iter(risks), None), writes, write_risk)
        if sets_the_environment or (own and (own[0] in _ALTERERS or all(map(ASSIGNMENT.fullmatch, own)))):
            scope.is_altered = True

    def command(self, words: list[str], call: _Call, scope: Scope) -> Iterator[str]:
        scope.script.spend(sum(map(len, words)) + PER_WORD * (len(words) + 1))
        if not (words := _after_assignments(list(dropwhile(KEYWORDS.__contains__, words)), call, scope)):
            return
        name, arguments = words[0].rpartition("/")[2], words[1:]
        self.review.calls.append([name, *arguments, *[UNKNOWN] * (not call.is_sure)])
        self.review.calls += [] if call.is_sure else [[name, *_unsure(arguments, scope)]]
        if UNKNOWN in name and arguments != ["--version"]:
            yield self.unseen()
        reason = programs.destruction(name, arguments) or (call.query_risk if name in programs.DATABASES else None)
        if any(self.may_exist(path, scope) for path in programs.checked_out(name, arguments)):
            reason = programs.DISCARDS
        if reason and self.does_harm(reason, name, arguments, call, scope):
            yield reason
        written = [one for one in programs.written_paths(name, arguments) if not _HARMLESS_TARGET.fullmatch(one)]
        yield from self.writes(paths := list(map(scope.resolve, written)), scope, by=name)
        self.review.files += paths * programs.writes_plain_files(name, arguments)
        self.review.filled += map(scope.resolve, programs.filled_folders(name, arguments))
        self.is_redirected |= programs.links_files(name, arguments)
        self.is_redirected |= name == "mv" and self.may_move_into_scratch(arguments, call, scope)
        yield from self.indirect(name, arguments, call, scope)

    def may_exist(self, path: str, scope: Scope) -> bool:
        return bool(_PATTERN.search(path)) or self.bounds.exists(scope.joined(path))

    def may_move_into_scratch(self, arguments: list[str], call: _Call, scope: Scope) -> bool:
        paths = programs.operands(arguments)
        is_plain = all(re.fullmatch(r"-[finuvT]+|--", word) for word in arguments if word.startswith("-"))
        is_known = call.is_sure and is_plain and not any(UNKNOWN in path for path in paths)
        if not (paths and is_known and all(map(scope.is_anchored, paths))) or _PATTERN.search(paths[-1]):
            return True
        *sources, target = (self.bounds.is_scratch(scope.joined(path)) for path in paths)
        return target and not all(sources)

    def does_harm(self, reason: str, name: str, arguments: list[str], call: _Call, scope: Scope) -> bool:
        targets = programs.destroyed_paths(name, arguments)
        self.review.deleted += map(scope.resolve, targets) if reason == programs.DELETES else []
        names_a_repository = name == "git" and not {"GIT_DIR", "GIT_WORK_TREE"}.isdisjoint(scope.variables)
        is_redirected = self.is_redirected or names_a_repository
        is_sure = call.is_sure and all(map(scope.is_anchored, targets)) and not is_redirected
        return scope.is_remote or not self.bounds.makes_harmless(reason, list(map(scope.joined, targets)) * is_sure)

    def indirect(self, name: str, arguments: list[str], call: _Call, scope: Scope) -> Iterator[str]:
        """Follow commands that run other commands, or that change what later commands mean."""
        if name in programs.WRAPPERS:
            yield from self.wrapped(name, arguments, call, scope)
        elif (rest := programs.run_by_a_runner(name, arguments)) is not None:
            inner = scope.inner()
            if any(word.startswith(("--dir", "--project", "-C")) for word in arguments):
                inner.sure.discard(FOLDER)
            yield from self.command(rest, call, inner)
        elif name in programs.SHELLS:
            yield from self.shell(arguments, call, scope)
            if name in ("source", ".") and not "".join(arguments).endswith("/activate"):
                scope.sure = set()
        elif programs.INTERPRETER.fullmatch(name):
            yield from self.interpreter(arguments, call)
        elif name in ("eval", "trap"):
            script = programs.after_options(arguments, "")[: 1 if name == "trap" else None]
            yield from self.text(" ".join(script), scope, call, is_later=True)
        elif name == "find":
            (root, *others), inner = programs.destroyed_paths(name, arguments) or [UNKNOWN], scope.inner()
            inner.sure -= {FOLDER} if {"-execdir", "-okdir"} & set(arguments) else set()
            for action in programs.find_actions(arguments):
                found = [word.replace("{}", UNKNOWN if others else f"{root}/*") for word in action]
                yield from self.command(found, call, inner)
        else:
            self.note_changes(name, arguments, call, scope)

    def note_changes(self, name: str, arguments: list[str], call: _Call, scope: Scope) -> None:
        operands = programs.operands(arguments)
        if name == "git" and operands[:2] == ["worktree", "remove"]:
            self.review.deleted += map(scope.resolve, operands[2:])
        elif name in _DECLARERS:
            _after_assignments(operands, call, scope)
        elif name in ("for", "select", "read", "unset"):
            for variable in arguments[:1] if name in _HEADS else operands:
                scope.assign(variable, UNKNOWN, is_sure=False)
        elif name in ("cd", "pushd", "popd"):
            is_plain = name != "popd" and operands == arguments
            scope.enter([*operands, "~"][0] if is_plain else UNKNOWN, self.bounds.is_a_folder, is_sure=call.is_sure)
            self.review.folders.append(scope.resolve("."))

    def wrapped(self, name: str, arguments: list[str], call: _Call, scope: Scope) -> Iterator[str]:
        if name == "command" and arguments[:1] in (["-v"], ["-V"]):
            return
        rest = programs.wrapped_command(name, arguments)
        scope = scope if name in ("builtin", "command", "time") else scope.inner(is_remote=name == "ssh")
        if name == "chroot" or (name in ("env", "sudo") and programs.has_option(arguments[:-1], "CD", "--chdir")):
            scope.sure.discard(FOLDER)
        if name == "xargs":
            call = _Call(False, [], call.query_risk, call.is_sure)
        more = [UNKNOWN] * (name in ("xargs", "parallel") and bool(rest))
        if name in ("ssh", "watch", "parallel") or (len(rest) == 1 and " " in rest[0]):  # these take a script
            yield from self.text("\n".join([" ".join(rest + more), *(() if rest else call.texts)]), scope, call)
        yield from self.command(rest + more, call, scope)

    def shell(self, arguments: list[str], call: _Call, scope: Scope) -> Iterator[str]:
        if (inline := programs.inline_script(arguments)) is not None:
            yield from self.text(inline, scope, call)
            return
        file, *rest = programs.operands(arguments, "-o -O -eo -euo") or ["/dev/stdin"]
        self.review.calls.append([file.rpartition("/")[2], *rest])
        if file == PIPE_FILE:
            yield self.unseen()
        elif file == "/dev/stdin" or "-s" in arguments:
            if call.piped:
                yield self.unseen()
            for script in call.texts:
                yield from self.text(script, scope, call)

    def interpreter(self, arguments: list[str], call: _Call) -> Iterator[str]:
        if script := programs.after_options(arguments, "-W -X -c -e"):  # or a module
            self.review.calls.append([script[0].rpartition("/")[2], *script[1:]])
        inline = [code for option, code in pairwise(arguments) if option in ("-c", "-e", "-r", "--eval")]
        if any(programs.DELETING_CODE.search(code) for code in inline + call.texts):
            yield programs.DELETES
        reads_program = arguments[:1] == ["-"] or all(len(word) == 2 and word[0] == "-" for word in arguments)
        if (call.piped and reads_program) or arguments[:1] == [PIPE_FILE]:
            yield self.unseen()

    def writes(self, paths: list[str], scope: Scope, by: str = "") -> Iterator[str]:
        """Yield a reason for each forbidden write that the sandbox would not stop. Unknown paths are skipped."""
        if scope.is_remote or not self.bounds.stops_writes(by):
            for path in (path for path in paths if not path.startswith(UNKNOWN)):
                if (access := self.bounds.policy.access(path)) is not Access.WRITE:
                    yield str(why_not_writable(path.replace(UNKNOWN, "…"), access))


def _expanded(words: list[str], command: Simple, scope: Scope) -> list[str]:
    """Expand variables. A lone one splits into words, unless it is a script. `x=$(mktemp)` gets a stand-in path."""
    match words, command.inner:
        case [word], [[Simple(words=["mktemp", *arguments])]] if word.endswith(f"={UNKNOWN}"):
            tmp = scope.variables.get("TMPDIR", "/tmp")
            if name := programs.made_by_mktemp(list(map(scope.expand, arguments)), tmp):
                return [word.replace(UNKNOWN, name)]
        case _:
            pass
    expanded: list[str] = []
    for before, word in pairwise(["", *words]):
        splits = VARIABLE.fullmatch(word) and before not in ("-c", "-lc", "-m")
        expanded += scope.expand(word).split() if splits else [scope.expand(word)]
    return expanded


def _after_assignments(words: list[str], call: _Call, scope: Scope) -> list[str]:
    """Record and strip leading assignments. Those before a program count too, as it may be a shell that we read."""
    rest = list(dropwhile(ASSIGNMENT.fullmatch, words))
    for assignment in filter(None, map(ASSIGNMENT.fullmatch, words[: len(words) - len(rest)])):
        scope.assign(assignment[1], assignment[2], is_sure=call.is_sure and not rest and "+=" not in assignment[0])
    return rest


def _unsure(arguments: list[str], scope: Scope) -> list[str]:
    """Replace with UNKNOWN each word that may have come from a variable whose value is uncertain."""
    guesses = {word for name, value in scope.variables.items() if name not in scope.sure for word in value.split()}
    return [UNKNOWN if word in guesses else word for word in arguments]
