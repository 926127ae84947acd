"""Tracks a shell's folder and variables at one point in a script, and which of them are certain.

A guessed value is enough reason to ask for approval. Skipping approval requires a value that is certain.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping

from msgspec import Struct, field

from turnkeeper.tools.shell.syntax import DEEPEST, TooIntricateError
from turnkeeper.tools.shell.words import UNKNOWN, VARIABLE

FOLDER = "PWD"
_LONGEST_PATH = 4096
# The check runs on the event loop, so nesting and variables must not multiply its work. The unit is a character.
_ALLOWANCE = 1_000_000
PER_WORD = 100  # also for each folder of a path
_NAMED = re.compile(r"(?<![\w$/.-])(?<!\$\{)[A-Za-z_]\w*")
_REPEATS = re.compile(r"\bdo\s|\bfunction\s+[\w-]+\s*[({]|\b(eval|trap)\s|\(\s*\)\s*[({]")


class Script(Struct):
    """Facts about the whole script, which all of its scopes share."""

    mentions: dict[str, int]  # how often each name appears other than as $NAME, which bounds how often it is set
    wanders: bool  # the script changes folder, and parts of it may run again or later
    resolve: Callable[[str], str]  # gives a real path
    allowance: int = _ALLOWANCE

    def spend(self, characters: int) -> None:
        self.allowance -= characters
        if self.allowance < 0:
            raise TooIntricateError


class Scope(Struct):
    """The state of one shell. A subshell gets a copy, so it cannot change its parent's state."""

    script: Script
    variables: dict[str, str]
    sure: set[str]  # the variables whose values are certain
    while_chained: set[str] = field(default_factory=set)  # variables that are certain only while the && chain lasts
    is_sure_to_run: bool = True  # the current command is certain to run
    is_altered: bool = False  # a variable, a function or a sourced file may have changed what the same words mean
    is_remote: bool = False  # on another machine, where the sandbox is no help
    depth: int = 0

    @classmethod
    def at_the_start(
        cls, text: str, folder: str, environment: Mapping[str, str], resolve: Callable[[str], str]
    ) -> "Scope":
        mentions = Counter(_NAMED.findall(text))
        wanders = not {"cd", "pushd"}.isdisjoint(mentions) and bool(_REPEATS.search(text))
        variables = {"HOME": "/home/~", **environment, FOLDER: folder}
        sure = {name for name in (*environment, FOLDER) if name not in mentions} - ({FOLDER} if wanders else set())
        return cls(Script(mentions, wanders, resolve), variables, sure)

    @property
    def folder(self) -> str:
        """The working folder as the shell has it, with links unresolved."""
        return self.variables[FOLDER]

    def inner(self, *, is_remote: bool = False) -> "Scope":
        if self.depth >= DEEPEST:
            raise TooIntricateError
        self.script.spend(len(self.variables))
        remote, depth = self.is_remote or is_remote, self.depth + 1
        return Scope(self.script, dict(self.variables), set(self.sure), set(), True, self.is_altered, remote, depth)

    def is_sure_of(self, word: str) -> bool:
        return {*VARIABLE.findall(word), *["HOME"] * word.startswith("~")} <= self.sure

    def expand(self, word: str) -> str:
        def value(found: re.Match[str]) -> str:
            self.script.spend(len(text := self.variables.get(found[1], UNKNOWN)))
            return text

        return VARIABLE.sub(value, word)

    def assign(self, name: str, value: str, *, is_sure: bool) -> None:
        is_first = self.script.mentions.get(name) == 1 and name not in self.variables
        self.variables[name] = value
        self._learn(name, is_sure=is_sure and is_first and len(value.split()) == 1, cannot_fail=True)

    def enter(self, target: str, exists: Callable[[str], bool], *, is_sure: bool) -> None:
        is_sure &= not self.script.wanders and "CDPATH" not in self.variables and self.is_anchored(target)
        self.variables[FOLDER] = folder = os.path.normpath(self.joined(target))
        self._learn(FOLDER, is_sure=is_sure and UNKNOWN not in folder, cannot_fail=exists(folder))

    def is_anchored(self, path: str) -> bool:
        return FOLDER in self.sure or path.startswith(("/", "~"))

    def joined(self, path: str) -> str:
        """Make `path` absolute, unless it starts with unknown text."""
        if path.startswith("~"):
            user, slash, rest = path.partition("/")
            named = f"/home/{user[1:]}" if user[1:2].isalpha() else UNKNOWN
            path = (self.variables["HOME"] if user == "~" else f"{named}{UNKNOWN}") + slash + rest
        if not path.startswith(("/", UNKNOWN)):
            path = f"{self.folder}/{path}"
        self.script.spend(len(path) + PER_WORD * path.count("/"))
        if len(path) > _LONGEST_PATH:
            raise TooIntricateError
        return path

    def resolve(self, path: str) -> str:
        try:
            return whole if (whole := self.joined(path)).startswith(UNKNOWN) else self.script.resolve(whole)
        except (OSError, ValueError, RecursionError):
            raise TooIntricateError from None

    def end_the_chain(self) -> None:
        self.sure, self.while_chained = self.sure - self.while_chained, set()

    def _learn(self, name: str, *, is_sure: bool, cannot_fail: bool) -> None:
        self.sure = self.sure | {name} if is_sure else self.sure - {name}
        if not (cannot_fail and self.is_sure_to_run):
            self.while_chained.add(name)
