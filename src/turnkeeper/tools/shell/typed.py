"""Reviews the input to a background command, so that typing is no way around approvals or the deny list."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from turnkeeper.system.threads import in_thread
from turnkeeper.tools.protocol import Need
from turnkeeper.tools.shell import needs, programs
from turnkeeper.tools.shell.command import read_by
from turnkeeper.tools.shell.effects import effects_of
from turnkeeper.tools.shell.risk import UNCHECKED, Review

if TYPE_CHECKING:
    from turnkeeper.tools.shell.execution import Execution

INTERRUPT = "\x03"  # Ctrl-C
_OPEN_A_SHELL = programs.names("ssh mosh tmux screen script nix-shell chroot nsenter unshare newgrp su")
# Completion, history and aliases make a shell run something other than what was typed.
_REWRITTEN = re.compile(
    r"[\0-\t\v-\x1f\x7f]|(?<![$\[{])![^\s=(\"']|^\^|(?:^|[;&|])\s*(?:alias|bind|fc)\s", re.MULTILINE
)
_CHANGES_THE_SHELL = re.compile(r"\b(cd|pushd|popd|ln|mv)\b|\w=")
_UNFINISHED = re.compile(r"unexpected (EOF|end of file)|here-document|end of file unexpected|Unterminated")
_CONTEXT = 20_000  # characters of earlier input that are read again with each new one
_MOST_LINES = 50  # of a text that is no script, to review one by one


class Typed:
    """What one command has been given so far. Any program may pass its input to a shell, so all input is reviewed."""

    def __init__(self, execution: "Execution", allowed: list[list[str]], denied: list[list[str]]) -> None:
        self._execution, self._allowed, self._denied = execution, allowed, denied
        review = execution.review
        self._is_a_shell = review.is_opaque or any(map(_reads_commands, review.calls))
        self._programs = {call[0] for call in review.calls}
        self._earlier = [execution.call.command] * (not review.is_opaque)  # what may have set a folder or a variable
        # A host is approved for the whole session, and anything else only for the command as it was shown.
        approved = (need for need in execution.needs(allowed, denied) if need.why)
        self._inherited = [need for need in approved if not (need.rule and need.rule.kind == "host")]
        self.unfinished = ""  # the start of a line or of a command, which the next input continues

    def needs(self, data: str) -> Iterator[Need]:
        """`data` is empty for the end of the input. Raises ForbiddenError for a denied command."""
        yield Need(None)
        if (data == INTERRUPT and self._execution.call.pty) or not (data or self.unfinished):
            return
        for need in self._inherited:
            yield Need(f"it is input to a command that needs approval, as {need.why}", widens=need.widens)
        text = self._text(data)
        found = list(self._of_a_shell(text, data) if self._is_a_shell else self._of_a_program(text))
        if self.unfinished:  # Another program may have read what came before.
            found += self._of_a_program(text[len(self.unfinished) :])
        yield from (Need(need.why, widens=need.widens) for need in found if need.why)
        if any(map(programs.INTERPRETER.search, self._programs)) and programs.DELETING_CODE.search(text):
            yield Need(programs.DELETES)
        if (self._is_a_shell or self._programs & programs.DATABASES) and (why := programs.query_risk(text)):
            yield Need(why)

    def effects(self, data: str) -> tuple[str, ...]:
        return effects_of(self._text(data)) if self._is_a_shell and data != INTERRUPT else ()

    async def record(self, data: str) -> None:
        """Call before `data` is sent."""
        text = "" if data == INTERRUPT and self._execution.call.pty else self._text(data)
        lines = text[: text.rfind("\n") + 1]
        if not self._is_a_shell:  # A statement of SQL goes on until its semicolon.
            ended = text.rfind(";") + 1 if self._programs & programs.DATABASES else len(lines)
            self.unfinished = text[ended:][-_CONTEXT:].lstrip()
            return
        review = self._execution.reviewed(lines)
        self._programs |= {call[0] for call in review.calls if programs.INTERPRETER.fullmatch(call[0])}
        if lines.endswith("\\\n") or (lines and await in_thread(self._goes_on, lines)):
            self.unfinished = text
            return
        self.unfinished = text[len(lines) :]
        if _CHANGES_THE_SHELL.search(lines) and not review.is_opaque:
            self._earlier.append(lines)
        while sum(map(len, self._earlier)) > _CONTEXT:
            del self._earlier[0]

    def _goes_on(self, lines: str) -> bool:
        """Whether a shell would wait for more lines, and not report a mistake and start afresh."""
        try:
            return bool(_UNFINISHED.search(read_by(self._execution.trusted_shell, lines.replace("\0", ""))[1]))
        except OSError:  # It is too long to be an argument.
            return True

    def _text(self, data: str) -> str:
        if not self._execution.call.pty:
            return self.unfinished + data.replace("\0", "")  # A shell drops NUL.
        return self.unfinished + data.rstrip("\x04").replace("\r\n", "\n").replace("\r", "\n")

    def _of_a_shell(self, text: str, data: str) -> Iterator[Need]:
        review = self._after_the_earlier(text)
        may_run = not data or bool(re.search(r"[\r\n\x04]", data))
        if review.is_unparsed and not may_run:
            review = Review()  # It is reviewed again with the rest of its line.
        if self._execution.call.pty and _REWRITTEN.search(text):
            review = replace(review, is_opaque=True)
            yield Need("it uses a shell's editing keys, history or aliases, so what it runs cannot be checked")
        yield from needs.of_the_deny_list(review, self._denied)
        yield from self._execution.needs_of_the_parts(review, self._allowed)

    def _of_a_program(self, text: str) -> Iterator[Need]:
        """Prose and code are no shell script, so only what is plainly a denied or a destructive command counts."""
        reviews = [self._execution.reviewed(text)]
        if reviews[0].is_unparsed and len(text) <= _CONTEXT:
            reviews += map(self._execution.reviewed, text.splitlines()[:_MOST_LINES])
        list(needs.of_the_deny_list(Review(calls=[call for one in reviews for call in one.calls]), self._denied))
        risky = [part for one in reviews for part in one.parts if part.risk and part.risk not in UNCHECKED]
        yield from self._execution.needs_of_the_parts(Review(risky), self._allowed)

    def _after_the_earlier(self, text: str) -> Review:
        """Review `text` in the folder and with the variables that earlier input may have set, but need not have."""
        alone = self._execution.reviewed(text)
        if alone.is_unparsed:
            return alone
        # In a branch, values are guesses. The `cd` makes the folder one too, since a sourced file may have changed it.
        earlier = "\n".join(["if :; then :", *self._earlier, 'cd "$PWD"', "fi\n"])
        before, both = self._execution.reviewed(earlier), self._execution.reviewed(earlier + text)
        parts, calls = both.parts[len(before.parts) :], both.calls[len(before.calls) :]
        if both.is_opaque:
            return Review(alone.parts + (parts or both.parts), alone.calls + calls, is_opaque=True)
        return Review(parts, calls)


def _reads_commands(call: list[str]) -> bool:
    """Whether the call starts a shell that reads its input, as `bash -l`, `sudo -i` and `docker exec -i db sh` do."""
    name, *arguments = call
    if name in programs.SHELLS and name not in _OPEN_A_SHELL:
        files = programs.operands(arguments, "-o -O -eo -euo --rcfile --init-file")
        return programs.inline_script(arguments) is None and ("-s" in arguments or files[:1] in ([], ["/dev/stdin"]))
    if name in ("sudo", "doas"):
        return not programs.wrapped_command(name, arguments)
    last = "".join(programs.operands(arguments)[-1:]).rpartition("/")[2]
    return name in _OPEN_A_SHELL or last in (programs.SHELLS | {"shell"}) - {".", "source"}
