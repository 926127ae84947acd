"""Splits a shell script into its commands, with tree-sitter-bash.

The parser fails closed. The grammar misreads some valid text without reporting an error, so whatever it treats as plain
text or whitespace is verified to be just that. Anything else is reported as unparsed.
"""

import re
import time
from collections.abc import Iterator
from functools import cache, lru_cache

import tree_sitter_bash
from msgspec import Struct, field
from tree_sitter import Language, Node, Parser

from turnkeeper.tools.shell.words import ASSIGNMENT, PIPE_FILE, UNKNOWN, Word

DEEPEST = 24
KEYWORDS = frozenset({"if", "then", "elif", "else", "while", "until", "do", "!", "{", "coproc"})
_MOST_NODES = 60_000
_MOST_PIPES = 2000  # the grammar's memory grows with the square of a pipeline's length
_MOST_SECONDS = 0.5  # the grammar's recovery from errors can be quadratic

# Nodes that only group their children. The tokens between the children tell us all that we need.
_GROUPS = frozenset(
    """
    list pipeline command command_name declaration_command unset_command negated_command variable_assignment
    variable_assignments concatenation translated_string redirected_statement file_redirect herestring_redirect
    heredoc_redirect compound_statement if_statement elif_clause else_clause for_statement while_statement do_group
    case_statement ERROR
    """.split()  # noqa: SIM905
)
_COMPOUNDS = frozenset(
    {
        "compound_statement",
        "if_statement",
        "for_statement",
        "c_style_for_statement",
        "while_statement",
        "case_statement",
    }
)
_SEPARATORS = frozenset({"&&", "||", "|", "|&", "&", ";", ";;", ";&", ";;&"})
_REDIRECTIONS = frozenset({"<", ">", ">>", ">|", "&>", "&>>", "<&", ">&", "<<<", "<<", "<<-"})
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_PIPES = (PIPE_FILE, "/dev/stdin", "/dev/fd/0")
_BLANK = re.compile(r"(?:[ \t\n]|\\\n)*+")
_PLAIN = re.compile(r"""(?:\\.|[^\s\\'"`$;&|<>()]|[^\x00-\x7f]|\$(?![\w{(\['"@*#?$!-]))*+""", re.DOTALL)
_PLAIN_IN_QUOTES = re.compile(r"(?:\\.|[^\\`$]|\$(?![({\[]|\\\n))*+", re.DOTALL)
_SIMPLE_EXPANSION = re.compile(r"(?<=[ \t])\$(?:\{\w+\}|\(([\w +%:./-]+)\))")
_IN_QUOTES = re.compile(r"\\\n|\\([\\`$\"])|\$([A-Za-z_]\w*+)|(\$[\d@*#?$!-])", re.ASCII)
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*+)|\$\{([A-Za-z_]\w*+)(?:(?<=\{TMPDIR):-/tmp)?\}", re.ASCII)
_MAY_RUN = re.compile(r"`|[$<>](\\\n)*\((?!\()|@P\}|\$\{[\s|]|\\[';]")
# Common forms that the grammar rejects, each with a replacement that it accepts and that runs the same commands.
_DOCUMENT = r"""(?<= )(<<-? ?['"]?\w+['"]?)((?: \d?>>?&? ?[\w./-]+)*)"""
_RESPELLINGS = (
    (rf"{_DOCUMENT}(?= \|)", r"\2 \1"),
    (rf"{_DOCUMENT} ?;(?= *\S)", r"\2 \1 ||"),
    (rf"{_DOCUMENT} ?&(?=\n)", r"\2 \1 | cat"),
    (r"""\(\((?=[^()'"\\]*+\)[^)])""", "( ("),
    (r"(?<![\\$])\$\$", "${0}"),
    (r"(?<=echo )==|(?<= )==(?= *(?:$|[;\n]|&&))", "''=="),
    (r"(\becho [^\n\[]*? )==", r"\1''=="),
)
_IN_A_SUBSCRIPT = re.compile(r"\w\[\$\(")  # bash runs this even if quoted, when it evaluates the text as a number
_EVALUATORS = frozenset({"let", "declare", "typeset", "local", "export", "unset", "read", "printf", "test", "for"})


class TooIntricateError(Exception):
    """The command is nested too deeply, or would take too long to check."""


class Simple(Struct):
    """One command of a script, with the keywords and assignments that come before it."""

    piped: bool = False  # it reads the output of the previous command, or is in a group that does
    then: str = ""  # the operator after it, such as && or a line break
    words: list[str] = field(default_factory=list)  # without their quotes
    writes: list[str] = field(default_factory=list)  # the targets of its redirections
    appends: list[str] = field(default_factory=list)  # the targets in `writes` that it appends to
    reads: list[str] = field(default_factory=list)
    input: list[str] = field(default_factory=list)  # here-documents and here-strings
    inner: list[list["Simple"]] = field(default_factory=list)  # subshells and substitutions
    globs: list[str] = field(default_factory=list)  # its words and targets that are glob patterns
    defines: str = ""  # the name of the function whose body follows
    is_unparsed: bool = False  # a placeholder for commands that may run but that the parser did not find

    @property
    def has_its_own_input(self) -> bool:
        return bool(self.input or self.reads) and not any(path in _PIPES for path in self.reads)


_UNPARSED = Simple(is_unparsed=True)


@lru_cache(maxsize=8)
def parse(text: str, depth: int = 0) -> list[Simple]:
    """If any part is unparsed, the last command says so. The result is cached, so callers must not change it."""
    commands = _parsed(text, depth)
    if commands[-1:] != [_UNPARSED]:
        return commands
    respelled = text
    for form, other in _RESPELLINGS:
        respelled = re.sub(form, other, respelled)
    return commands if respelled == text else _parsed(respelled, depth)


def _parsed(text: str, depth: int) -> list[Simple]:
    source = _Source(text.encode(errors="replace") + b"\n")
    root = source.tree()
    commands = _Script(source, depth + 1).read(root.children, 0, len(source.data))
    return commands + [_UNPARSED] * (source.is_misread or _has_an_error(root))


def _has_an_error(root: Node) -> bool:
    """Whether the tree has a syntax error. A missing program, as in `name=value 2>file`, is valid in bash."""
    waiting = [root]
    for node in waiting:
        is_no_program = node.type == "command_name" and node.start_byte == node.end_byte
        if node.has_error and not is_no_program:
            if node.is_error or not any(child.has_error for child in node.children):
                return True
            waiting += node.children
    return False


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


class _Source(Struct):
    data: bytes
    is_misread: bool = False

    def tree(self) -> Node:
        if self.data.count(b"|") > _MOST_PIPES:
            raise TooIntricateError
        deadline = time.thread_time() + _MOST_SECONDS
        tree = Parser(_language()).parse(lambda at, _: self.data[at : at + 256] * (time.thread_time() < deadline))
        if time.thread_time() >= deadline or tree.root_node.descendant_count > _MOST_NODES:
            raise TooIntricateError
        return tree.root_node

    def text(self, start: int, end: int) -> str:
        return self.data[start:end].decode(errors="replace")

    def of(self, node: Node) -> str:
        return self.text(node.start_byte, node.end_byte)

    def expect(self, is_as_expected: object) -> None:
        self.is_misread |= not is_as_expected


class _Script:
    """Turns the nodes of one script, subshell or substitution into its commands."""

    def __init__(self, source: _Source, depth: int, *, piped: bool = False) -> None:
        if depth > DEEPEST:
            raise TooIntricateError
        self._source, self._depth = source, depth
        self._commands, self._command = list[Simple](), Simple(piped=piped)
        self._pieces: list[Word] = []  # the pieces of the current word
        self._redirection = ""  # the operator whose target is the current word, if any
        self._documents: list[tuple[Simple, str]] = []  # commands that await a here-document, with its delimiter
        self._at = 0
        self._piped_until = len(source.data) if piped else 0  # the end of the group that a pipe leads into

    def read(self, nodes: list[Node], start: int, end: int) -> list[Simple]:
        self._at, waiting = start, nodes[::-1]
        while waiting:  # no recursion, because the tree is as deep as a list of commands is long
            node = waiting.pop()
            if node.type in _COMPOUNDS and self._command == Simple(piped=True) and not self._pieces:
                self._piped_until = max(self._piped_until, node.end_byte)
            if node.type in _GROUPS and node.children and node.children[0].type != "((":
                waiting += reversed(node.children)
            else:
                waiting += reversed(self._take(node))
        self._skip_to(end)
        self._finish("")
        self._source.expect(not self._documents)
        return self._commands

    def _skip_to(self, start: int) -> None:
        between = self._source.text(self._at, start)
        if between.strip(" ") == "-" and between.startswith(" "):  # the grammar drops a "-" before a here-document
            self._end_word()
            self._pieces, between = [Word.unquoted("-")], " "
        self._source.expect(_BLANK.fullmatch(between))
        if blanks := between.replace("\\\n", ""):
            self._finish("\n") if "\n" in blanks else self._end_word()
        self._at = start

    def _take(self, node: Node) -> list[Node]:
        """Consume one node, and return its children that still have to be read."""
        kind, text = node.type, self._source.of(node)
        if kind == "heredoc_body":
            self._document(node)
        if kind in ("heredoc_body", "heredoc_end"):
            return []
        blank = _BLANK.match(text) if kind != "comment" else None  # some tokens begin with the blanks before them
        self._skip_to(node.start_byte + (blank.end() if blank else 0))
        text, self._at = self._source.text(self._at, node.end_byte), node.end_byte
        if kind in ("case_item", "function_definition", "c_style_for_statement"):
            return self._head(node)
        if kind in _SEPARATORS:
            self._finish(";" if kind.startswith(";") else kind)
        elif kind in _REDIRECTIONS or kind in ("file_descriptor", ">&-", "<&-"):
            self._end_word()
            self._redirection = kind if kind in _REDIRECTIONS else ""
        elif kind == "heredoc_start":
            self._documents.append((self._command, text))
            self._redirection = ""
        elif kind == "comment":
            self._source.expect(not self._pieces)
        elif kind == "subshell":
            self._source.expect(not self._pieces)
            self._nest(node, piped=self._command.piped)
        elif text:
            self._pieces.append(self._piece(node, text))
        return []

    def _head(self, node: Node) -> list[Node]:
        """Read a case pattern, a function's name or a loop's arithmetic, in which only substitutions run."""
        parts, closer = node.children, {"case_item": ")", "c_style_for_statement": "))"}.get(node.type)
        count = next((at + 1 for at, part in enumerate(parts) if part.type == closer), len(parts) - 1)
        if node.type == "function_definition":
            count = parts.index(node.child_by_field_name("body") or parts[-1])
            self._finish(";")
            self._commands.append(Simple(defines=self._source.of(node.child_by_field_name("name") or node)))
        self._at = parts[count - 1].end_byte
        self._command.words += ["for"] * (closer == "))")
        self._search(parts[:count], node.start_byte, self._at)
        self._finish(";")
        return parts[count:]

    def _piece(self, node: Node, text: str) -> Word:
        match node.type:
            case "raw_string":
                return Word.quoted(text[1:-1])
            case "ansi_c_string":
                self._source.expect(re.fullmatch(r"\$'(?:\\.|[^'\\])*+'", text, re.DOTALL))
                plain = text[2:-1].replace("\\n", "\n").replace("\\t", "\t")
                return Word.quoted(UNKNOWN if "\\" in plain else plain)
            case "string":
                return Word.quoted(self._in_quotes(node, node.children[0].end_byte, node.end_byte - 1))
            case "$" if self._source.data.startswith(b'"', node.end_byte):
                return Word()
            case "test_command" | "compound_statement":
                is_a_program = not text.startswith(("[[", "(("))  # inside `[ … ]`, operators still belong to the shell
                self._source.expect(re.match(r"\[\[?\s|\(\(", text))
                self._source.expect(not is_a_program or not re.search(r"[|&<>;\n(]", self._without_words(node)))
                self._search([node], node.start_byte, node.end_byte)
                return Word.unquoted("[" if is_a_program else "test")
            case _ if node.children:
                return self._expansion(node, text)
            case _:
                self._source.expect(_PLAIN.fullmatch(text))
                return Word.unquoted(text)

    def _expansion(self, node: Node, text: str) -> Word:
        if name := _VARIABLE.fullmatch(text):
            return Word.quoted(f"\0{name[1] or name[2]}\0")
        self._source.expect(node.type != "simple_expansion" or len(text) == 2)
        self._source.expect(node.type.endswith(("expansion", "substitution", "array", "subscript", "brace_expression")))
        self._search([node], node.start_byte, node.end_byte)
        if node.type == "subscript":  # of an assignment
            return Word.unquoted(text.partition("[")[0])
        return Word.quoted(PIPE_FILE if node.type == "process_substitution" else UNKNOWN)

    def _in_quotes(self, node: Node, start: int, end: int) -> str:
        """Read the inside of double quotes, or the body of a here-document."""
        pieces = []
        for part in node.named_children:
            if part.type in ("expansion", "arithmetic_expansion", "command_substitution"):
                begins = part.end_byte - len(self._source.of(part).lstrip().encode())
                pieces.append(self._plain(start, begins))
                pieces.append(self._expansion(part, self._source.text(begins, part.end_byte)).text)
                start = part.end_byte
        return "".join([*pieces, self._plain(start, end)])

    def _plain(self, start: int, end: int) -> str:
        """Read quoted text between expansions, where the grammar misses one at the start of an indented line."""
        text = self._source.text(start, end)
        self._source.expect(_PLAIN_IN_QUOTES.fullmatch(_SIMPLE_EXPANSION.sub("", text)))
        for script in filter(None, _SIMPLE_EXPANSION.findall(text)):
            self._command.inner.append(inner := parse(script, self._depth))
            self._source.expect(_UNPARSED not in inner)
        return _IN_QUOTES.sub(_unescaped, _SIMPLE_EXPANSION.sub(UNKNOWN, text))

    def _search(self, nodes: list[Node], start: int, end: int) -> None:
        """Find the substitutions in text that is not otherwise read, such as arithmetic."""
        for found in _outermost(nodes, _SUBSTITUTIONS):
            self._source.expect(not _MAY_RUN.search(self._source.text(start, found.start_byte)))
            self._nest(found)
            start = found.end_byte
        self._source.expect(not _MAY_RUN.search(self._source.text(start, end)))

    def _without_words(self, node: Node) -> str:
        words = _outermost([node], (*_SUBSTITUTIONS, "string", "raw_string", "expansion", "arithmetic_expansion"))
        cuts = [node.start_byte, *(at for word in words for at in (word.start_byte, word.end_byte)), node.end_byte]
        return re.sub(r"(?s)\\.", "", "".join(map(self._source.text, cuts[::2], cuts[1::2])))

    def _nest(self, node: Node, *, piped: bool = False) -> None:
        opener, *parts, closer = node.children
        text = self._source.of(node).lstrip()
        # Bash parses the text between backticks twice, and ends it at the next backtick regardless of quotes.
        self._source.expect(not opener.type.endswith("`") or not re.search(r"[\\`#]", text.lstrip("$")[1:-1]))
        self._source.expect(not text.startswith("$(("))
        script = _Script(self._source, self._depth + 1, piped=piped)
        self._command.inner.append(script.read(parts, opener.end_byte, closer.end_byte - 1))

    def _document(self, body: Node) -> None:
        data, end, redirect = self._source.data, body.next_sibling, body.parent
        self._skip_to(start := data.find(b"\n", self._at) + 1)
        self._at = (end or body).end_byte
        if not (self._documents and end and redirect):
            self._source.is_misread = True
            return
        command, marker = self._documents.pop()
        last = max(data.rfind(b"\n", 0, end.end_byte) + 1, start)
        text, closing = self._source.text(start, last), self._source.text(last, data.find(b"\n", last))
        self._source.expect(_ends_there(text, closing, marker, any(one.type == "<<-" for one in redirect.children)))
        ours, self._command = self._command, command
        command.input.append(text if re.search(r"""['"\\]""", marker) else self._in_quotes(body, start, last))
        self._command = ours

    def _end_word(self) -> None:
        if not self._pieces:
            return
        word, self._pieces, command = Word.joined(self._pieces), [], self._command
        operator, self._redirection = self._redirection, ""
        is_evaluated = ASSIGNMENT.fullmatch(word.bare) or not _EVALUATORS.isdisjoint(command.words[:3])
        self._source.expect(not (operator == ">&" and _MAY_RUN.search(word.text)))
        self._source.expect(not (is_evaluated and _IN_A_SUBSCRIPT.search(word.text)))
        self._source.expect(not (word.bare == "{" and "coproc" in command.words[:1] and command.words[1:]))
        leads = not operator and all(one in KEYWORDS or ASSIGNMENT.fullmatch(one) for one in command.words[-1:])
        if leads and word.bare in KEYWORDS:
            self._source.expect(not any(map(ASSIGNMENT.fullmatch, command.words[-1:])))
        is_assigned = leads and ASSIGNMENT.fullmatch(word.bare)
        self._source.expect(is_assigned or not (leads and ASSIGNMENT.fullmatch(word.text)))  # quoted: a program
        for one in [word] if is_assigned or operator == "<<<" else word.alternatives():
            command.globs += [one.spelled] * (one.is_glob and not is_assigned)
            if operator:
                _redirect(command, operator, one)
            else:
                command.words.append(one.spelled)

    def _finish(self, operator: str) -> None:
        self._end_word()
        self._source.expect(not self._redirection)
        is_empty = self._command == Simple(piped=self._command.piped)
        awaits_a_document = any(self._command is one for one, _ in self._documents)
        if not is_empty or awaits_a_document:
            self._command.then = operator
            follows_a_pipe = not self._commands or self._commands[-1].then in ("|", "|&")
            if (self._command.has_its_own_input or awaits_a_document) and not follows_a_pipe:
                self._command.piped = False  # It does not read the pipe that leads into its group.
            self._commands.append(self._command)
            self._command = Simple(piped=operator in ("|", "|&") or self._at < self._piped_until)


def _ends_there(body: str, closing: str, marker: str, strips_tabs: bool) -> bool:
    """Whether bash too would end a here-document at the line `closing`."""
    delimiter, tabs = re.sub(r"""['"\\]""", "", marker), "\t" * strips_tabs
    joined = body.replace("\\\n", "") if delimiter == marker else body
    lines = (line.lstrip(tabs) for line in joined.split("\n"))
    is_early = any(line == delimiter or (line.startswith(delimiter) and ")" in line) for line in lines)
    is_closed = closing.lstrip(tabs) == delimiter and not (delimiter == marker and body.endswith("\\\n"))
    return bool(re.fullmatch(r"[\w.-]+", delimiter)) and is_closed and not is_early


def _outermost(nodes: list[Node], kinds: tuple[str, ...]) -> Iterator[Node]:
    waiting = nodes[::-1]
    while waiting:
        node = waiting.pop()
        if node.type in kinds:
            yield node
        else:
            waiting += reversed(node.children)


def _unescaped(found: re.Match[str]) -> str:
    escaped, name, special = found.groups()
    return f"\0{name}\0" if name else UNKNOWN if special else escaped or ""


def _redirect(command: Simple, operator: str, target: Word) -> None:
    if operator == "<<<":
        command.input.append(target.text)
    elif operator == "<":
        command.reads.append(target.spelled)
        command.piped |= target.text == PIPE_FILE
    elif ">" in operator and not (operator == ">&" and re.fullmatch(r"\d+-?|-", target.text)):
        command.writes.append(target.spelled)
        command.appends += [target.spelled] * operator.endswith(">>")
