"""What the system prompt says of the project in the workspace: how to work there, git's state, and its instructions."""

import asyncio
import logging
import os
import platform
from collections.abc import Collection, Iterator

from msgspec import Struct

from turnkeeper.core.text import clean, count, fenced, one_line, size
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.runtime.prompt import INSTRUCTION_FILES
from turnkeeper.sandbox.paths import inside, upward
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.system.decoding import is_misread
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.files.encoding import as_text, misread_note
from turnkeeper.tools.paging import start_of
from turnkeeper.tools.paths import to_read
from turnkeeper.tools.protocol import Context, Tool, ToolError

log = logging.getLogger(__name__)

_READING = "Search and read before you answer; cite code as path:line."
_EDITING = "Keep to the project's conventions, and change only what the task needs."
_RUNNING = (
    "Run the tests that cover your change. Never discard changes that you did not make. "
    "Commit, push or rewrite history only when asked."
)
_BELOW = "A subfolder's AGENTS.md or CLAUDE.md holds for its files."
# A repository's own settings can name programs for git to run, and there may be no sandbox. So the file monitor,
# signatures, submodules and fetching are off, and files are not compared if the repository has a filter of its own.
_GIT = """export GIT_OPTIONAL_LOCKS=0 GIT_NO_LAZY_FETCH=1 GIT_ALLOW_PROTOCOL=none LC_ALL=C
g() { git --no-pager -c core.fsmonitor=false -c core.quotePath=false -c color.status=false "$@"; }
g rev-parse --git-dir >/dev/null || exit
if g config --show-scope --name-only --get-regexp '^filter[.]' | grep -qvE '^(system|global)'; then
  echo "## $(g branch --show-current) (changes are not listed)"
else
  g status --short --branch --ignore-submodules=all || exit
fi
echo
g log -5 --no-show-signature --no-color --format='%h %s' || true"""
_GIT_SECONDS = 3
_MOST_CHANGES = 20
_INSTRUCTIONS_SHARE = 0.15  # of the context window
_MOST_INSTRUCTIONS = 64_000  # bytes


class Project(Struct, frozen=True):
    """Reads only what the agent's tools could read without asking, and runs git where they would run it."""

    _context: Context
    _sandbox: Sandbox
    _script: Tool
    _scanner: Scanner

    async def described(self, tools: Collection[str], window: int) -> str:
        context = self._context
        policy = self._sandbox.policy(context.workspace, context.session, context.space)
        root = await in_thread(lambda: policy.checkout)
        room = min(int(4 * window * _INSTRUCTIONS_SHARE), _MOST_INSTRUCTIONS)
        instructions = await in_thread(self._instructions, root or policy.workspace, room)
        parts = [_repository(root, tools, await self._git_state()), *instructions] if root else instructions
        return "\n\n".join(parts)

    async def _git_state(self) -> str:
        """The model can run git itself, so a failure here only leaves the state out."""
        try:
            prepared = self._script.prepare({"command": _GIT}, self._context)
            if prepared.needs:
                return ""
            output = await asyncio.wait_for(prepared.run(), _GIT_SECONDS)
        except (ToolError, OSError, TimeoutError) as error:
            log.info("The state of git is left out of the prompt: %r", error)
            return ""
        return "" if output.failed else self._scanner.mask(_abridged(output.text))

    def _instructions(self, root: str, room: int) -> list[str]:
        """From the root down. Where there is too little room, the files nearest to the workspace come first."""
        folders = [folder for folder in upward(str(self._context.workspace)) if inside(folder, root)]
        sections, seen = list[str](), set[str]()
        for path, text in (found for folder in folders if (found := next(self._files_in(folder), None))):
            if text not in seen:
                seen.add(text)
                text = self._scanner.mask_configured(text)  # before the cut, which could leave half a secret
                shown = start_of(text, max(room, 0))
                rest = "" if shown == text else f"\n[Cut here, for lack of room. Read the rest in {path}.]"
                sections.insert(0, f"# Instructions in {path}\n{shown}{rest}")
                room -= size(shown)
        return sections

    def _files_in(self, folder: str) -> Iterator[tuple[str, str]]:
        for path in (f"{folder}/{name}" for name in INSTRUCTION_FILES):
            try:
                if os.access(path, os.F_OK) and (text := self._text(path)):
                    yield path, text
            except ToolError as error:
                log.warning("%s is left out of the prompt. %s", path, error)

    def _text(self, path: str) -> str:
        target = to_read(path, self._context, self._sandbox, is_one_file=True)
        if target.needs:
            raise ToolError("It leads to a file that is hidden from tools.")
        with CheckedPath(target.path, path, self._sandbox.home) as place:
            place.status()
            with place.open() as file:
                if (reader := as_text(file, "")) is None:
                    raise ToolError("It is a binary file.")
                text = reader.read(2 * _MOST_INSTRUCTIONS)  # more than is shown, so that a secret at the cut is whole
        return (misread_note(text, reader.encoding) if is_misread(text) else "") + clean(text).strip()


def _repository(root: str, tools: Collection[str], git_state: str) -> str:
    may_edit = not {"patch", "write_file", "terminal"}.isdisjoint(tools)
    advice = [_READING, _EDITING * may_edit, _RUNNING * ("terminal" in tools), _BELOW]
    lines = [f"# The repository\nIts root is {root}, on {_system()}.", " ".join(filter(None, advice))]
    return "\n".join([*lines, f"Git, when this was written:\n{fenced(git_state)}"] if git_state else lines)


def _system() -> str:
    try:
        name = platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        name = ""
    return f"{platform.system()} {platform.machine()}" + (f" ({one_line(name, 60)})" if name else "")


def _abridged(printed: str) -> str:
    status, _, commits = printed.partition("\n\n")
    branch, *changes = status.splitlines() or [""]
    if rest := changes[_MOST_CHANGES:]:
        changes[_MOST_CHANGES:] = [f"… and {'over ' * ('left out' in status)}{count(len(rest), 'more change')}"]
    lines = [branch, *(changes or ["(no changes)"] * ("not listed" not in branch)), *commits.splitlines()]
    return "\n".join(line if len(line) <= 120 else line[:119] + "…" for line in lines)
