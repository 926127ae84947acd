"""Enough of the shell's grammar to tell commands from their arguments, in one pass. Bad syntax is read leniently."""

import re

from msgspec import Struct, field

UNKNOWN = "\x01"  # in a word, text that is only known when the command runs
VARIABLE = re.compile("\0(\\w+)\0")  # how a word holds $NAME
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)\+?=(.*)", re.DOTALL)
PIPE_FILE = "/dev/fd/63"  # what <(…) stands for
DEEPEST = 24

_BLANK = re.compile(r"(?:[ \t\r]+|\\\n|#[^\n]*)*+")
_REDIRECT = re.compile(r"\d*+(<<<|<<-?|<>|<&|<(?!\()|>>|>\||>&|>(?!\()|&>>?)")
_SEPARATOR = re.compile(r"&&|\|\||\|&?|[;&\n)]")
_ARITHMETIC = re.compile(r"\(\((?=(?:[^()]|\([^()]*+\))*+\)\))")  # else (( opens two subshells
_BARE = re.compile(r"[^ \t\r\n;&|<>()'\"\\$`]+")
_QUOTED = re.compile(r"[^\"\\$`(){}]+")
_NAME = re.compile(r"\$(?:([A-Za-z_]\w*+)|\{([A-Za-z_]\w*+)\}|[0-9@*#?$!-])")
_ESCAPED = re.compile(r"\$'((?:[^'\\]|\\.)*+)'?", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`?", re.DOTALL)
_SINGLE = re.compile(r"'([^']*)'?")
_LINE = re.compile(r"([^\n]*)\n?")


class TooIntricateError(Exception):
    """The command is nested too deeply, or would take too long to check."""


class Simple(Struct):
    """One command of a script."""

    piped: bool = False  # it reads the output of the one before
    then: str = ""  # the operator after it, such as && or a line break
    words: list[str] = field(default_factory=list)  # without their quotes
    writes: list[str] = field(default_factory=list)  # the targets of its redirections
    appends: list[str] = field(default_factory=list)  # those of them that it adds to
    input: list[str] = field(default_factory=list)  # here-documents and here-strings
    inner: list[list["Simple"]] = field(default_factory=list)  # subshells and substitutions


def parse(text: str, depth: int = 0) -> list[Simple]:
    return _Parser(text, depth).script(nested=False)


def _forget_pattern(commands: list[Simple]) -> None:
    """`a|b)` in a case statement was read as a pipeline."""
    for command in reversed(commands):
        command.words.clear()
        if not command.piped:
            break
        command.piped = False


class _Parser:
    def __init__(self, text: str, depth: int) -> None:
        self.text = text
        self.at = 0
        self.depth = depth
        self.documents: list[tuple[Simple, str, bool]] = []  # whose bodies start on the next line

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def skip(self, *starts: str) -> bool:
        for start in starts:
            if self.text.startswith(start, self.at):
                self.at += len(start)
                return True
        return False

    def descend(self) -> None:
        self.depth += 1
        if self.depth > DEEPEST:
            raise TooIntricateError

    def script(self, *, nested: bool = True) -> list[Simple]:
        self.descend()
        commands = [Simple()]
        open_cases = 0
        while self.take(_BLANK) and self.at < len(self.text):
            command = commands[-1]
            if redirect := self.take(_REDIRECT):
                self.redirection(command, redirect[1])
            elif separator := self.take(_SEPARATOR):
                open_cases += ("case" in command.words[:2]) - (command.words == ["esac"])
                if separator[0] == ")" and open_cases > 0:
                    _forget_pattern(commands)
                elif separator[0] == ")" and nested:
                    break
                elif separator[0] == "\n":
                    self.here_documents()
                if command.words or command.inner or command.writes:
                    command.then = separator[0]
                    commands.append(Simple(piped=separator[0] in ("|", "|&")))
            else:
                self.element(command)
        self.depth -= 1
        return commands

    def element(self, command: Simple) -> None:
        if self.take(_ARITHMETIC):
            self.enclosed(command, ")", opened=2)
        elif self.skip("("):
            inner = self.script()
            if command.words and command.words[-1].endswith("="):  # an array: only its substitutions run
                command.inner += [script for item in inner for script in item.inner]
            elif any(item.words or item.inner or item.writes for item in inner):
                inner[0].piped = command.piped
                command.inner.append(inner)
            else:  # `name()`: the function's body follows
                command.words.clear()
        elif (word := self.word(command)) == "[[":
            self.condition(command)
        else:
            command.words.append(word)

    def condition(self, command: Simple) -> None:
        """Between [[ and ]], operators are only words."""
        while self.take(_BLANK) and self.at < len(self.text) and self.text[self.at] not in ";\n":
            if not self.skip(*"&|<>()") and self.word(command) == "]]":
                break
        command.words.append("test")

    def redirection(self, command: Simple, operator: str) -> None:
        self.take(_BLANK)
        start = self.at
        target = self.word(command)
        if operator == "<<<":
            command.input.append(target)
        elif operator.startswith("<<"):
            self.documents.append((command, target, self.text[start : self.at] == target))
        elif target == PIPE_FILE and operator == "<":
            command.piped = True
        elif ">" in operator and not (operator == ">&" and (target.isdigit() or target == "-")):
            command.writes.append(target)
            command.appends += [target] * operator.endswith(">>")

    def here_documents(self) -> None:
        for command, end, expands in self.documents:
            lines = []
            while self.at < len(self.text) and (line := self.take(_LINE)) and line[1].strip("\t\r") != end:
                lines.append(line[0])
            body = "".join(lines)
            command.input.append(_Parser(body, self.depth).enclosed(command, "") if expands else body)
        self.documents.clear()

    def word(self, command: Simple) -> str:
        if self.skip("<(", ">("):
            command.inner.append(self.script())
            return PIPE_FILE
        pieces = []
        while self.at < len(self.text):
            if found := self.take(_BARE):
                pieces.append(found[0])
            elif found := self.take(_SINGLE):
                pieces.append(found[1])
            elif found := self.take(_ESCAPED):
                pieces.append(UNKNOWN if re.search(r"\\[xuU0-7]", found[1]) else found[1].replace("\\n", "\n"))
            elif self.skip('"', '$"'):
                pieces.append(self.enclosed(command, '"'))
            elif self.text[self.at] in "\\$`":
                pieces.append(self.special(command))
            else:
                break
        return "".join(pieces)

    def enclosed(self, command: Simple, closer: str, opened: int = 1) -> str:
        """Text up to `closer` in which only expansions mean anything."""
        self.descend()
        opener = {")": "(", "}": "{"}.get(closer)
        pieces = []
        while self.at < len(self.text):
            character = self.text[self.at]
            if found := self.take(_QUOTED):
                pieces.append(found[0])
            elif character in "\\$`":
                pieces.append(self.special(command, quoted=True))
            else:
                self.at += 1
                opened += (character == opener) - (character == closer)
                if not opened:
                    break
                pieces.append(character)
        self.depth -= 1
        return "".join(pieces)

    def special(self, command: Simple, *, quoted: bool = False) -> str:
        """What a backslash, dollar or backtick starts."""
        if self.skip("\\"):
            character = self.text[self.at : self.at + 1]
            self.at += 1
            return "" if character == "\n" else "\\" * (quoted and character not in '"\\$`') + character
        if found := self.take(_NAME):
            return f"\0{name}\0" if (name := found[1] or found[2]) else UNKNOWN
        if found := self.take(_BACKTICKS):
            command.inner.append(parse(re.sub(r"\\([`\\$])", r"\1", found[1]), self.depth))
        elif self.skip("$(("):
            self.enclosed(command, ")", opened=2)
        elif self.skip("$("):
            command.inner.append(self.script())
        elif self.skip("${"):
            self.enclosed(command, "}")
        else:
            self.at += 1
            return "$"
        return UNKNOWN
